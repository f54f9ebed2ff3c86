"""`lsa evaluate`: score each ranking mode on judged queries."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lsa.cli.options import IndexOption, Mode, open_index
from lsa.cli.output import Format, FormatOption, print_rows
from lsa.cli.terminal import print_notice
from lsa.errors import InputError
lazy from lsa.plots.curve import plot_curve
lazy from lsa.plots.figure import check_figure_path, save_figure

if TYPE_CHECKING:
    from lsa.evaluation.evaluator import Evaluation


def evaluate(
    queries: Annotated[
        Path, typer.Option(metavar="FILE", help="The queries, as for lsa search --queries.")
    ],
    qrels: Annotated[
        Path, typer.Option(metavar="FILE", help="Relevance judgements, in BEIR or TREC format.")
    ],
    index_directory: IndexOption = None,
    modes: Annotated[
        list[Mode] | None,
        typer.Option(
            "--mode", help="A mode to score. Repeatable. Default: all.", case_sensitive=False
        ),
    ] = None,
    measures: Annotated[
        list[str] | None,
        typer.Option(
            "--measure",
            metavar="NAME",
            help="Such as P@5. Repeatable. Default: nDCG@10, MAP, MRR, Recall@100.",
        ),
    ] = None,
    sweep: Annotated[
        bool, typer.Option("--sweep", help="Try a range of k, up to that of the index.")
    ] = False,
    components: Annotated[
        str | None,
        typer.Option("--components", "-k", metavar="N,N...", help="The values of k to try."),
    ] = None,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Sweep k and draw the curve, as .png, .svg or .pdf."),
    ] = None,
    plain: Annotated[bool, typer.Option("--plain", help="Turn the query syntax off.")] = False,
    format: FormatOption = Format.table,
) -> None:
    """Measure how well each mode ranks, on queries with known answers.

    Example: lsa evaluate --queries queries.jsonl --qrels qrels.tsv --plot k.png
    """
    from lsa.evaluation.evaluator import MEASURES, MODES, evaluate

    if plot:
        check_figure_path(plot)
    ranks: Any = _parse_counts(components) if components else "sweep" if sweep or plot else None
    results = evaluate(
        open_index(index_directory),
        queries,
        qrels,
        modes=[mode.value for mode in modes or ()] or MODES,
        measures=measures or MEASURES,
        components=ranks,
        plain=plain,
    )
    rows = (
        {"mode": r.mode, "components": r.components, "queries": r.queries, **r.scores}
        for r in results
    )
    print_rows(rows, format)
    _print_best_k(results)
    if plot:
        save_figure(plot_curve(results), plot)


def _parse_counts(text: str) -> list[int]:
    parts = text.replace(",", " ").split()
    if not parts or not all(part.isdecimal() for part in parts):
        raise InputError(f'-k cannot be "{text}"; give counts, such as 50,100,200.')
    return list(map(int, parts))


def _print_best_k(results: list[Evaluation]) -> None:
    measure = next(iter(results[0].scores))
    for mode in dict.fromkeys(result.mode for result in results):
        mode_results = [result for result in results if result.mode == mode]
        if len(mode_results) > 1:
            best = max(mode_results, key=lambda result: result.scores[measure])
            print_notice(f"Best {measure} in {mode} mode: k = {best.components}.")
