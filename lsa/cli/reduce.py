"""`lsa reduce`: a table to a few components."""

from typing import Annotated

import typer

from lsa.cli import table_options as shared
from lsa.cli.options import parse_components
from lsa.cli.table_summary import write_results
from lsa.errors import InputError
lazy from lsa.tabular.reduction import NO_CONTRIBUTIONS_MESSAGE, NO_LOADINGS_MESSAGE, reduce_table


@shared.expand_option_groups
def reduce(
    table: shared.TableArgument,
    *,
    method: Annotated[
        str, shared.make_choice_option("NAME", "pca, kpca, lda, svd or randomized.")
    ] = "pca",
    n_components: Annotated[
        str | None,
        typer.Option(
            "--components",
            "-k",
            metavar="K",
            help='A count, a fraction of the variance, "elbow" or (pca) "parallel". Default: 0.95, '
            "up to the number of columns.",
        ),
    ] = None,
    role_options: shared.RoleOptions,
    read_options: shared.ReadOptions,
    output: shared.OutputOption = None,
    loadings: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Write each column's loading on each component."),
    ] = None,
    contributions: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="pca: write each column's contributions and cos²."),
    ] = None,
    diagnostics: shared.DiagnosticsOption = False,
    plot: shared.PlotOption = None,
    plot_kind: Annotated[
        str | None,
        typer.Option(
            metavar="KIND",
            help="scree, scatter, scatter3d, biplot, circle (correlations), compare (PCA beside "
            "LDA) or heatmap. Default: an overview.",
        ),
    ] = None,
    plot_components: Annotated[
        str | None, typer.Option(metavar="I,J", help="The components to plot. Default: the first.")
    ] = None,
    save: shared.SaveOption = None,
    scale: Annotated[
        bool | None,
        typer.Option(
            "--scale/--no-scale", help="Standardise the columns. Default: for pca and kpca."
        ),
    ] = None,
    whiten: Annotated[
        bool, typer.Option("--whiten", help="pca: give each component a variance of 1.")
    ] = False,
    rotation: Annotated[
        str | None, shared.make_choice_option("varimax", "pca: rotate to simple loadings.")
    ] = None,
    kernel: Annotated[
        str | None,
        shared.make_choice_option("NAME", "kpca: rbf (default), poly, sigmoid, cosine or linear."),
    ] = None,
    gamma: Annotated[
        float | None,
        typer.Option(metavar="X", help="kpca: the kernel's scale. Default: 1 / columns."),
    ] = None,
    degree: Annotated[
        int | None, typer.Option(metavar="N", help="kpca: the degree of poly. Default: 3.")
    ] = None,
    coef0: Annotated[
        float | None,
        typer.Option(metavar="X", help="kpca: the offset of poly and sigmoid. Default: 1."),
    ] = None,
    shrinkage: Annotated[
        str | None,
        typer.Option(
            metavar="X", help='lda: from 0 to 1, or "auto". Default: auto if rows are few.'
        ),
    ] = None,
    format: shared.SummaryOption = shared.SummaryFormat.table,
) -> None:
    """Reduce a table to a few components, by PCA, kernel PCA, LDA or an SVD.

    Example: lsa reduce corpora/tables/birds.csv --target species -o reduced.csv --plot birds.png
    """
    shared.limit_polars_threads(read_options)
    shared.check_outputs(
        [table], output=output, loadings=loadings, contributions=contributions, plot=plot, save=save
    )
    shared.check_plot(plot, plot_kind, method, role_options.target)
    if loadings is not None and method == "kpca":
        raise InputError(NO_LOADINGS_MESSAGE)
    if contributions is not None and method != "pca":
        raise InputError(NO_CONTRIBUTIONS_MESSAGE)
    plotted = shared.parse_plot_components(plot_components, plot)
    rank: int | float | str | None = n_components and n_components.lower()
    if n_components is not None and rank != "parallel":
        rank = parse_components(n_components)
    result = reduce_table(
        table,
        method,
        rank,
        **vars(role_options),
        **vars(read_options),
        scale=scale,
        whiten=whiten or None,
        rotation=rotation,
        diagnostics=diagnostics or None,
        kernel=kernel,
        gamma=gamma,
        degree=degree,
        coef0=coef0,
        shrinkage=shared.parse_number_or_keyword(shrinkage),
    )
    write_results(
        result,
        format,
        output,
        save=save,
        plot=plot,
        plot_kind=plot_kind,
        plot_components=plotted,
        loadings=loadings,
        contributions=contributions,
    )
