"""`lsa compare`: print the similarity matrix of documents and texts."""

from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lsa.cli.options import IndexOption, Mode, ModeOption, open_index
from lsa.cli.output import Format, FormatOption, format_csv_line, print_rows
from lsa.errors import InputError
lazy from lsa.plots.figure import check_figure_path, save_figure
lazy from lsa.plots.heatmap import plot_comparison

if TYPE_CHECKING:
    from lsa.search.comparison import Comparison

_MAX_LABEL_LENGTH = 48


def compare(
    items: Annotated[
        list[str], typer.Argument(metavar="ITEM", help="Ids, files, or texts in quotes.")
    ],
    columns: Annotated[
        list[str] | None,
        typer.Option(
            "--against", metavar="ITEM", help="A column; by default each item is one. May repeat."
        ),
    ] = None,
    index_directory: IndexOption = None,
    mode: ModeOption = Mode.blend,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw a heat map: .png, .svg or .pdf.")
    ] = None,
    format: FormatOption = Format.table,
) -> None:
    """Print the similarity of each pair of documents or texts, on the scale of `similar`.

    Example: lsa compare essay.txt answer.txt "the moon landing" --plot similarity.png
    """
    if len(items) < 2 and not columns:
        raise InputError("Give at least two items, or one and --against ITEM.")
    if plot:
        check_figure_path(plot)
    comparison = open_index(index_directory).compare(items, columns or None, mode=mode.value)
    if plot:
        save_figure(plot_comparison(comparison), plot)
    rows = zip(comparison.rows, comparison.scores.tolist(), strict=True)
    if format == Format.table:
        _print_matrix(comparison, is_square=not columns)
    elif format == Format.csv:
        print(format_csv_line(["item", *comparison.columns]))
        print("\n".join(format_csv_line([label, *scores]) for label, scores in rows))
    else:
        pairs = (
            {"row": label, "column": column, "score": score}
            for label, scores in rows
            for column, score in zip(comparison.columns, scores, strict=True)
        )
        print_rows(pairs, format)


def _print_matrix(comparison: Comparison, *, is_square: bool) -> None:
    """Head the columns with numbers, since labels are too wide, and list what they stand for."""
    headers = [f"[{number}]" for number in range(1, len(comparison.columns) + 1)]
    labels = list(map(_truncate_label, comparison.rows))
    if is_square:
        labels = [f"{header} {label}" for header, label in zip(headers, labels, strict=True)]
    # A float under 0.001 would be printed with an exponent.
    cells = ([Decimal(f"{score:z.4f}") for score in row] for row in comparison.scores.tolist())
    rows = zip(labels, cells, strict=True)
    print_rows(
        ({"item": label, **dict(zip(headers, scores, strict=True))} for label, scores in rows),
        Format.table,
    )
    if not is_square:
        print()
        legend = zip(headers, map(_truncate_label, comparison.columns), strict=True)
        print_rows(({"column": header, "item": label} for header, label in legend), Format.table)


def _truncate_label(label: str) -> str:
    """Keep both ends: paths differ at the end, and texts at the start."""
    half = _MAX_LABEL_LENGTH // 2
    return label if len(label) <= _MAX_LABEL_LENGTH else f"{label[: half - 1]}…{label[-half:]}"
