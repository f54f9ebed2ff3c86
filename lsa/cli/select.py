"""`lsa select`: keep a table's useful columns."""

from typing import Annotated

import typer

from lsa.cli import table_options as shared
from lsa.cli.options import parse_components
from lsa.cli.table_summary import write_results
lazy from lsa.tabular.selection import select_table


@shared.expand_option_groups
def select(
    table: shared.TableArgument,
    *,
    method: Annotated[
        str, shared.make_choice_option("NAME", "correlation, backward or importance.")
    ],
    role_options: shared.RoleOptions,
    read_options: shared.ReadOptions,
    output: shared.OutputOption = None,
    plot: shared.PlotOption = None,
    plot_kind: Annotated[
        str | None,
        typer.Option(
            metavar="KIND", help="heatmap or importances. Default: what suits the method."
        ),
    ] = None,
    save: shared.SaveOption = None,
    threshold: Annotated[
        str | None,
        typer.Option(
            metavar="X",
            help="correlation: the maximum correlation between kept columns (default 0.9). "
            'importance: the minimum fraction to keep, "mean" (default) or "median".',
        ),
    ] = None,
    alpha: Annotated[
        float | None,
        typer.Option(metavar="P", help="backward: the significance level. Default: 0.05."),
    ] = None,
    fit_intercept: Annotated[
        bool | None,
        typer.Option("--intercept/--no-intercept", help="backward: fit a constant term."),
    ] = None,
    n_components: Annotated[
        str | None,
        typer.Option(
            "--components",
            "-k",
            metavar="K",
            help='importance: a count, a fraction of the importance, or "elbow".',
        ),
    ] = None,
    format: shared.SummaryOption = shared.SummaryFormat.table,
) -> None:
    """Keep a table's useful columns, by correlation, backward elimination or importance.

    Example: lsa select corpora/tables/birds.csv --method importance --target species -o kept.csv
    """
    shared.limit_polars_threads(read_options)
    shared.check_outputs([table], output=output, plot=plot, save=save)
    shared.check_plot(plot, plot_kind, method, role_options.target)
    result = select_table(
        table,
        method,
        **vars(role_options),
        **vars(read_options),
        threshold=shared.parse_number_or_keyword(threshold),
        alpha=alpha,
        fit_intercept=fit_intercept,
        n_components=None if n_components is None else parse_components(n_components),
    )
    write_results(result, format, output, save=save, plot=plot, plot_kind=plot_kind)
