"""The options that `reduce`, `select` and `apply` share, and their validation."""

import os
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from enum import StrEnum
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from lsa.cli.options import JobsOption, MemoryOption
from lsa.errors import InputError
from lsa.storage.atomic import check_writable
lazy from lsa.plots.figure import check_figure_path
lazy from lsa.plots.tables import resolve_plot_kind
lazy from lsa.tables.writer import check_table_path
lazy from lsa.tabular.budget import TableBudget
lazy from lsa.tabular.result import check_not_input


class SummaryFormat(StrEnum):
    table = "table"
    json = "json"


def make_choice_option(metavar: str, help: str) -> typer.models.OptionInfo:
    """Declare a case-insensitive option whose value the library validates."""
    return typer.Option(metavar=metavar, help=help, parser=str.lower)


def _make_column_option(help: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="COLS", help=help)


TableArgument = Annotated[
    str,
    typer.Argument(metavar="TABLE", help="CSV, TSV, xlsx, xls, ods, Parquet, .npy; - is input."),
]
OutputOption = Annotated[
    str | None,
    typer.Option(
        "--output",
        "-o",
        metavar="OUT",
        help="Write .csv, .tsv, .xlsx, .parquet or .npy, or - to print.",
    ),
]
PlotOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Draw to a .png, .svg or .pdf file.")
]
SaveOption = Annotated[
    Path | None, typer.Option(metavar="MODEL", help="Save the model, for `lsa apply`.")
]
DiagnosticsOption = Annotated[
    bool, typer.Option("--diagnostics", help="pca: add the outlier statistics T2 and residual.")
]
SummaryOption = Annotated[
    SummaryFormat, typer.Option("--format", help="Of the summary.", case_sensitive=False)
]


@dataclass(frozen=True)
class RoleOptions:
    """Column preprocessing. A saved model fixes these."""

    target: Annotated[
        str | None,
        typer.Option(metavar="COL", help="The class or outcome column, by name or number from 1."),
    ] = None
    columns: Annotated[
        list[str] | None,
        _make_column_option(
            'Use only these columns: names, numbers, ranges or globs, as "3-9,q*".'
        ),
    ] = None
    drop: Annotated[list[str] | None, _make_column_option("Leave columns out.")] = None
    keep: Annotated[
        list[str] | None, _make_column_option("Use columns that look like ids or dates.")
    ] = None
    category: Annotated[
        list[str] | None, _make_column_option("Treat columns as unordered categories.")
    ] = None
    ordinal: Annotated[
        list[str] | None,
        typer.Option(metavar="COLS=A,B,C", help="Rank the levels of columns, from the lowest."),
    ] = None
    log: Annotated[
        bool, typer.Option("--log", help="Take logarithms of the numbers; of 1 + x if one is 0.")
    ] = False
    log_columns: Annotated[
        list[str] | None, _make_column_option("Take logarithms of only these columns.")
    ] = None
    impute: Annotated[
        bool, typer.Option("--impute", help="Fill missing values with the mean or mode.")
    ] = False


@dataclass(frozen=True)
class ReadOptions:
    """Table reading, for fitting and for applying a model."""

    carry: Annotated[
        list[str] | None, _make_column_option("Copy columns to the output unused.")
    ] = None
    sheet: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The sheet, by name or number. Default: the first table."
        ),
    ] = None
    header_row: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=0, help="The row of column names, or 0 for none. Default: detected."
        ),
    ] = None
    transpose: Annotated[
        bool, typer.Option("--transpose", help="Swap rows and columns: each column is a sample.")
    ] = False
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="The text encoding. Default: detected.")
    ] = None
    missing: Annotated[
        list[str] | None,
        typer.Option(metavar="WORD", help="An additional missing-value marker, such as -999."),
    ] = None
    decimal: Annotated[
        str | None,
        make_choice_option("point|comma", "How to read 1,234 if it is ambiguous."),
    ] = None
    date_order: Annotated[
        str | None,
        make_choice_option("dmy|mdy", "How to read 01/02/2024 if it is ambiguous."),
    ] = None
    memory: MemoryOption = None
    jobs: JobsOption = None


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Expose each field of a dataclass parameter of `command` to typer as an option."""
    parameters = signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in parameters.items() if is_dataclass(p.annotation)
    }

    @wraps(command)
    def run_command(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in fields(group)})
        command(**values)

    options = [
        option.replace(kind=option.KEYWORD_ONLY)
        for name, p in parameters.items()
        for option in (signature(groups[name]).parameters.values() if name in groups else [p])
    ]
    run_command.__annotations__ = {option.name: option.annotation for option in options}
    run_command.__signature__ = Signature(options)  # type: ignore[attr-defined]
    return run_command


def parse_number_or_keyword(text: str | None) -> float | str | None:
    """Parse a number, or a keyword such as "auto" that the reducer validates."""
    if text is None:
        return None
    try:
        return float(text)
    except ValueError:
        return text.lower()


def parse_plot_components(text: str | None, plot: Path | None) -> list[int] | None:
    if text is None:
        return None
    if plot is None:
        raise InputError("--plot-components needs an output file; add --plot FILE.")
    if not all(part.strip().isdecimal() for part in text.split(",")):
        raise InputError(f'--plot-components cannot be "{text}"; give numbers, such as 1,3.')
    return [int(part) for part in text.split(",")]


def limit_polars_threads(options: ReadOptions) -> None:
    """Size polars' thread pool, which is only possible before polars is imported."""
    if options.jobs is not None or options.memory is not None:
        budget = TableBudget(options.memory, options.jobs)
        os.environ["POLARS_MAX_THREADS"] = str(budget.polars_thread_count)


def check_outputs(inputs: list[str | Path], **outputs: str | Path | None) -> None:
    """Before any work, reject an output that is unwritable, an input, or another output."""
    options_by_path: dict[str, str] = {}
    for option, path in outputs.items():
        if path is None:
            continue
        is_table = option not in ("plot", "save")
        if str(path) == "-" and not is_table:
            raise InputError(f"--{option} cannot go to standard output; give a file name.")
        check_not_input(path, *inputs)
        if (other := options_by_path.setdefault(os.path.realpath(path), option)) != option:
            raise InputError(f"--{other} and --{option} both name {path}; change one.")
        check_writable(path)
        if is_table:
            check_table_path(path)


def check_plot(plot: Path | None, kind: str | None, method: str, target: str | None) -> None:
    if plot is None and kind is not None:
        raise InputError("--plot-kind needs an output file; add --plot FILE.")
    if plot is not None:
        check_figure_path(plot)
        resolve_plot_kind(kind or "overview", method, has_target=target is not None)
