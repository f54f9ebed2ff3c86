"""The figures of `lsa reduce` and `lsa select`."""

import os
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lsa.errors import InputError
from lsa.plots.charts import MAX_BARS, draw_bars, draw_heatmap, draw_scree
from lsa.plots.figure import TEXT_COLOR, create_figure, save_figure, style_axes
from lsa.plots.scatter import (
    PointColors,
    draw_correlation_circle,
    draw_loadings,
    draw_point_labels,
    draw_scores,
)
from lsa.reducers.correlation_filter import compute_correlations
from lsa.reducers.moments import Moments, compute_moments
from lsa.tabular.diagnostics import get_row_labels
from lsa.tabular.methods import METHODS, REDUCTIONS
from lsa.tabular.reduction import Reduction, refit_reduction
from lsa.tabular.result import TableResult, check_not_input
from lsa.tabular.schema import CARRIED_ROLES, Encoding
from lsa.tabular.selection import Selection
from lsa.validation import check_choice, check_count

_MAX_POINTS = 200_000
_MAX_HEATMAP_COLUMNS = 400
_MAX_LABELED_ROWS = 50
_MIN_P_VALUE = 1e-20


def plot_table(
    result: TableResult,
    path: str | os.PathLike[str] | None = None,
    kind: str = "overview",
    *,
    components: Sequence[int] | None = None,
) -> Figure:
    """Draw the result of `reduce_table` or `select_table`, and save the figure if given a path.

    `kind` is "overview", "scree", "scatter", "scatter3d", "biplot", "circle" (correlations),
    "compare" (PCA beside LDA), "heatmap" or "importances". `components` has the 1-based
    components to draw, such as `(1, 3)`; by default, the first.
    """
    if not isinstance(result, Reduction | Selection):
        raise InputError("Only the result of reduce_table or select_table can be plotted.")
    kind = resolve_plot_kind(kind, result.method, has_target=result.data.schema.target is not None)
    create_plot, _, dimensions = _PLOT_KINDS[kind]
    if dimensions and isinstance(result, Reduction):
        figure = create_plot(result, _resolve_components(result, kind, components, dimensions))
    elif components is None:
        figure = create_plot(result)
    else:
        raise InputError(f"The {kind} plot has no choice of components.")
    if path is not None:
        check_not_input(path, result.data.reader.path)
        save_figure(figure, path)
    return figure


def resolve_plot_kind(kind: str, method: str, *, has_target: bool) -> str:
    """Return the canonical name of `kind`, or raise InputError if `method` does not support it."""
    kind = kind.lower().replace("-", "").replace("_", "")
    kind = _KIND_ALIASES.get(kind, kind)
    check_choice("kind", kind, _PLOT_KINDS)
    if method in METHODS and method not in _PLOT_KINDS[kind][1]:
        kinds = ", ".join(
            name for name, (_, methods, _) in _PLOT_KINDS.items() if method in methods
        )
        raise InputError(f"Method {method} has no {kind} plot; choose from {kinds}.")
    if kind == "compare" and not has_target:
        raise InputError("Comparing PCA with LDA needs classes; name them with `target`.")
    return kind


def _resolve_components(
    result: Reduction, kind: str, components: Sequence[int] | None, dimensions: range
) -> list[int]:
    """Return 0-based component indices, whose count is in `dimensions`."""
    if components is None:
        components = range(1, max(dimensions[0], min(dimensions[-1], len(result.names))) + 1)
    for component in components:
        check_count("components", component)
    if len(set(components)) != len(components) or len(components) not in dimensions:
        raise InputError(f"The {kind} plot takes {dimensions[-1]} different components.")
    if (count := max(components)) > len(result.names):
        remedy = f"use `n_components={count}`"
        if result.method in ("pca", "lda") and len(result.spectrum) < count:
            remedy = "this table has no more"
        raise InputError(f"This plot needs {count} components, not {len(result.names)}; {remedy}.")
    return [component - 1 for component in components]


def _plot_overview(result: Any, indices: Sequence[int] = ()) -> Figure:
    if isinstance(result, Selection):
        return (
            _plot_heatmap(result) if result.method == "correlation" else _plot_importances(result)
        )
    if len(result.spectrum) == 1:
        return _plot_scatter(result, indices)
    figure = create_figure(11, 4.4)
    left, right = figure.subplots(1, 2, width_ratios=[1, 1.15])
    _draw_spectrum(left, result)
    _draw_rows(right, result, indices).draw_legend(right)
    return figure


def _plot_scree(result: Reduction) -> Figure:
    figure = create_figure()
    _draw_spectrum(figure.add_subplot(), result)
    return figure


def _plot_scatter(result: Reduction, indices: Sequence[int]) -> Figure:
    figure = create_figure(7.5, 5.8 if len(indices) == 3 else 5.2)
    axes = figure.add_subplot(projection="3d" if len(indices) == 3 else None)
    _draw_rows(axes, result, indices).draw_legend(axes)
    return figure


def _plot_biplot(result: Reduction, indices: Sequence[int]) -> Figure:
    figure = create_figure(8.5, 5.6)
    axes = figure.add_subplot()
    _draw_rows(axes, result, indices, with_loadings=True).draw_legend(axes)
    return figure


def _plot_circle(result: Reduction, indices: Sequence[int]) -> Figure:
    figure = create_figure(8.2, 5.4)
    title = "Correlations with the components"
    axes = style_axes(figure.add_subplot(), title, *_format_axis_labels(result, indices))
    correlations = result.compute_correlations()[:, 1:].to_numpy()[:, indices]
    draw_correlation_circle(axes, correlations, result.features)
    return figure


def _plot_comparison(result: Reduction) -> Figure:
    figure = create_figure(11, 4.6)
    for axes, method in zip(figure.subplots(1, 2), ("pca", "lda"), strict=True):
        is_reusable = result.method == method and len(result.names) >= min(2, len(result.spectrum))
        reduction = result if is_reusable else refit_reduction(result, method, 2)
        colors = _draw_rows(axes, reduction, range(min(2, len(reduction.names))))
    colors.draw_legend(axes)
    return figure


def _plot_heatmap(result: TableResult) -> Figure:
    names, total = result.features[:_MAX_HEATMAP_COLUMNS], len(result.features)
    batches = result.data.read_training_rows("Drawing", with_target=False, dense=True)
    moments = reduce(Moments.merge, (compute_moments(X[:, : len(names)]) for X, _ in batches))
    suffix = f" (first {len(names)} of {total:,})" if len(names) < total else ""
    size = float(np.clip(2.6 + 0.4 * len(names), 4.5, 9.5))
    figure = create_figure(size + 1, size)
    title, support = f"Correlations between columns{suffix}", result.support[: len(names)]
    draw_heatmap(figure.add_subplot(), compute_correlations(moments), names, support, title)
    return figure


def _plot_importances(result: Selection) -> Figure:
    names, model, support = result.features, result.model, result.support
    figure = create_figure(7.5, 1.4 + 0.26 * max(min(len(names), MAX_BARS), 5))
    axes = figure.add_subplot()
    if result.method == "importance":
        texts = [f"{fraction:.1%}" for fraction in model.importances]
        draw_bars(
            axes, model.importances, texts, names, support, "Importance", "Share of the total"
        )
        axes.xaxis.set_major_formatter(lambda fraction, _: f"{100 * fraction:.3g}%")
        return figure
    alpha = result.fitted.parameters.get("alpha", 0.05)
    values = -np.log10(np.maximum(model.pvalues, _MIN_P_VALUE))
    texts = [f"{p:.2g}" if p > _MIN_P_VALUE else f"< {_MIN_P_VALUE:g}" for p in model.pvalues]
    axis_label = f"−log₁₀ p, in the final fit or when dropped (dashes: p = {alpha:g})"
    draw_bars(axes, values, texts, names, support, "Backward elimination", axis_label)
    threshold = -np.log10(max(alpha, _MIN_P_VALUE))
    axes.axvline(threshold, color=TEXT_COLOR, linestyle=(0, (4, 3)), linewidth=0.9, zorder=1.5)
    return figure


def _draw_spectrum(axes: Axes, result: Reduction) -> None:
    draw_scree(axes, result.spectrum, len(result.names), METHODS[result.method].explained_quantity)


def _draw_rows(
    axes: Axes, result: Reduction, indices: Sequence[int], with_loadings: bool = False
) -> PointColors:
    """Draw the scores of all complete rows, or of a seeded sample of a large table.

    Dominant rows are always drawn and labeled, and so is every row of a small table.
    """
    data, target = result.data, result.data.schema.target
    sample_interval, random = -(-data.row_count // _MAX_POINTS), np.random.default_rng(0)
    dominant = [found for found in result.dominant_rows if found.component in indices]
    dominant_lines = [line for found in dominant for line in found.labels]
    has_names = any(column.role in CARRIED_ROLES for column in result.columns)
    labels_all = has_names and len(indices) == 2 and data.row_count <= _MAX_LABELED_ROWS
    scores, targets, lines, labels = [], [], [], dict[int, str]()
    for batch in data.encode_batches("Drawing", with_target=True):
        batch_lines = batch.lines[batch.is_complete]
        is_labeled = np.isin(batch_lines, dominant_lines) | labels_all
        is_sampled = is_labeled | (random.random(len(batch_lines)) * sample_interval < 1)
        labels |= get_row_labels(batch, np.flatnonzero(is_labeled), data)
        scores.append(result.transform(batch.X[is_sampled])[:, indices])
        lines.append(batch_lines[is_sampled])
        if batch.y is not None:
            targets.append(batch.y[batch.is_complete][is_sampled])
    # Shuffle, since in a table sorted by class the last class would hide the others.
    order = random.permutation(sum(map(len, scores)))
    points, point_lines = np.concatenate(scores)[order], np.concatenate(lines)[order]
    colors = PointColors.create_uniform(len(order))
    if target is not None:
        name = target.name if data.table.has_header else f"column {target.name}"
        is_ordered = not target.levels or target.encoding is Encoding.ordinal
        colors = PointColors.from_target(
            np.concatenate(targets)[order], name, target.levels, is_ordered
        )
    title = result.title + f" ({len(order):,} rows drawn at random)" * (sample_interval > 1)
    draw_scores(
        axes, points, _format_axis_labels(result, indices), colors, title, clip=not dominant
    )
    if with_loadings:
        draw_loadings(axes, result.loadings()[:, 1:].to_numpy()[:, indices], result.features)
    if labels and len(indices) < 3:
        rows = np.flatnonzero(np.isin(point_lines, list(labels)))
        rows = rows[np.argsort(point_lines[rows])]
        is_dominant = np.isin(point_lines[rows], dominant_lines)
        draw_point_labels(axes, points[rows], list(labels.values()), is_dominant)
    return colors


def _format_axis_labels(result: Reduction, indices: Sequence[int]) -> list[str]:
    return [f"{result.names[i]} ({result.explained_variance_ratio[i]:.1%})" for i in indices]


# Kind -> the function that draws it, the methods that support it, and its numbers of components.
_PLOT_KINDS: dict[str, tuple[Callable[..., Figure], list[str], range]] = {
    "overview": (_plot_overview, [*METHODS], range(1, 3)),
    "scree": (_plot_scree, [*REDUCTIONS], range(0)),
    "scatter": (_plot_scatter, [*REDUCTIONS], range(1, 3)),
    "scatter3d": (_plot_scatter, [*REDUCTIONS], range(3, 4)),
    "biplot": (_plot_biplot, [method for method in REDUCTIONS if method != "kpca"], range(2, 3)),
    "circle": (_plot_circle, ["pca", "lda"], range(2, 3)),
    "compare": (_plot_comparison, ["pca", "lda"], range(0)),
    "heatmap": (_plot_heatmap, [*METHODS], range(0)),
    "importances": (_plot_importances, ["importance", "backward"], range(0)),
}
_KIND_ALIASES = {
    "3d": "scatter3d",
    "scatter2d": "scatter",
    "correlation": "heatmap",
    "importance": "importances",
}
