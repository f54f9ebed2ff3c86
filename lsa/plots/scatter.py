"""Score plots: rows colored by the target in one, two or three dimensions, and loading arrows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_hex, to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Circle
from matplotlib.transforms import Bbox
lazy from scipy.optimize import isotonic_regression

from lsa.plots.figure import COLORS, GRID_COLOR, MUTED_COLOR, TEXT_COLOR, escape_label, style_axes

_CLASS_COLORS = (*COLORS, "#000000", "#B2DF8A", "#F0E442", "#7F0000")
_MAX_VECTOR_POINTS = 3000  # More would make an SVG or PDF slow to open.
_MAX_ARROWS = 12
_LABEL_BOX = {"boxstyle": "round,pad=0.15", "facecolor": "white", "alpha": 0.8, "lw": 0}


@dataclass(frozen=True)
class PointColors:
    """An RGBA color per point, with a class legend or a continuous scale."""

    colors: np.ndarray
    title: str = ""
    legend: tuple[tuple[str, str], ...] = ()  # (label, color) per class.
    scale: ScalarMappable | None = None

    @classmethod
    def create_uniform(cls, count: int) -> Self:
        return cls(to_rgba_array(COLORS[0]).repeat(count, axis=0))

    @classmethod
    def from_target(
        cls, y: np.ndarray, title: str, levels: Sequence[str], is_ordered: bool
    ) -> Self:
        """`y` holds numbers, or indices into `levels`; NaN is a missing target.

        Three or more ordered classes get a sequential palette.
        """
        is_known = ~np.isnan(y)
        values, counts = np.unique(y[is_known], return_counts=True)
        colors = to_rgba_array(MUTED_COLOR).repeat(len(y), axis=0)
        if not levels and len(values) > len(_CLASS_COLORS):
            scale = ScalarMappable(Normalize(*np.quantile(y[is_known], [0.01, 0.99])), "viridis")
            return cls(np.where(is_known[:, None], scale.to_rgba(y), colors), title, scale=scale)
        shown = np.sort(values[np.argsort(-counts, kind="stable")[: len(_CLASS_COLORS)]])
        legend, palette = [], list(_CLASS_COLORS)
        if is_ordered and len(shown) > 2:
            palette = list(map(to_hex, colormaps["viridis"](np.linspace(0, 0.92, len(shown)))))
        for value, color in zip(shown, palette, strict=False):
            colors[y == value] = to_rgba_array(color)
            legend.append((levels[int(value)] if levels else f"{value:.10g}", color))
        if not np.isin(y, shown).all():
            legend.append(("(other)" if len(values) > len(shown) else "(missing)", MUTED_COLOR))
        return cls(colors, title, tuple(legend))

    def draw_legend(self, axes: Axes) -> None:
        """Draw the legend or color bar outside `axes`."""
        if self.scale is not None:
            bar = axes.figure.colorbar(self.scale, ax=axes, shrink=0.7, aspect=25, extend="both")
            bar.set_label(escape_label(self.title))
            bar.outline.set_visible(False)  # type: ignore[operator]
        elif self.legend:
            # Constrained layout reserves no space for a legend of 3-D axes.
            position: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
            parent = axes.figure if axes.name == "3d" else axes
            parent.legend(
                [Line2D([], [], marker="o", linestyle="", color=c) for _, c in self.legend],
                [escape_label(label, 22) for label, _ in self.legend],
                title=escape_label(self.title, 22),
                frameon=False,
                fontsize=9,
                alignment="left",
                handletextpad=0.1,
                **(position if parent is axes else {"loc": "outside right center"}),
            )


def draw_scores(
    axes: Any,
    scores: np.ndarray,
    axis_labels: list[str],
    colors: PointColors,
    title: str,
    clip: bool = True,
) -> None:
    """Draw one column of `scores` as a histogram, and two or three as a scatter plot.

    If `clip`, extreme outliers of a large sample are left outside the axes.
    """
    limits = np.array([_compute_limits(column, clip) for column in scores.T])
    is_clipped = ((scores < limits[:, 0]) | (scores > limits[:, 1])).any(axis=1)
    style = {  # Smaller and more transparent points keep the density of many rows visible.
        "s": float(np.clip(400 / np.sqrt(len(scores)), 1.2, 26)),
        "alpha": float(np.clip(4 / len(scores) ** 0.22, 0.25, 0.85)),
        "linewidths": 0,
        "rasterized": len(scores) > _MAX_VECTOR_POINTS,
    }
    if scores.shape[1] == 1:
        _draw_histogram(axes, scores[:, 0], limits[0], colors)
        style_axes(axes, title, axis_labels[0], "Rows")
    elif scores.shape[1] == 2:
        axes.scatter(*scores.T, c=colors.colors, **style)
        axes.set(xlim=limits[0], ylim=limits[1])
        axes.grid(color=GRID_COLOR, linewidth=0.6)
        style_axes(axes, title, *axis_labels)
    else:
        axes.scatter(
            *scores[~is_clipped].T, c=colors.colors[~is_clipped], depthshade=False, **style
        )
        axes.set(xlim=limits[0], ylim=limits[1], zlim=limits[2])
        _style_3d_axes(axes, title, axis_labels)
    if count := int(is_clipped.sum()):
        _draw_footnote(
            axes, f"{count:,} far {'point' if count == 1 else 'points'} not shown", "right"
        )


def draw_loadings(axes: Axes, loadings: np.ndarray, names: list[str]) -> None:
    """Overlay `loadings`, shape (n_features, 2), scaled to fill a scatter plot."""
    extent = np.array([max(np.abs(axes.get_xlim())), max(np.abs(axes.get_ylim()))])
    _draw_arrows(axes, loadings * 0.8 / np.max(np.abs(loadings) / extent), names, extent)


def draw_correlation_circle(axes: Axes, correlations: np.ndarray, names: list[str]) -> None:
    """Draw each feature's correlations with two components inside the unit circle."""
    axes.add_patch(Circle((0, 0), 1, fill=False, color=MUTED_COLOR, linewidth=0.9))
    axes.axhline(0, color=GRID_COLOR, linewidth=0.8, zorder=0)
    axes.axvline(0, color=GRID_COLOR, linewidth=0.8, zorder=0)
    _draw_arrows(axes, correlations, names, np.ones(2))
    axes.set(
        aspect="equal", xlim=(-1.7, 1.7), xticks=np.linspace(-1, 1, 5), yticks=np.linspace(-1, 1, 5)
    )


def _draw_arrows(axes: Axes, vectors: np.ndarray, names: list[str], extent: np.ndarray) -> None:
    """Draw the longest `vectors` with labels that do not overlap, within ±`extent`."""
    longest = np.argsort(-np.hypot(*vectors.T), kind="stable")[:_MAX_ARROWS]
    tips = vectors[longest]
    axes.set(xlim=(-1.45 * extent[0], 1.45 * extent[0]), ylim=(-1.05 * extent[1], 1.05 * extent[1]))
    if len(names) > _MAX_ARROWS:
        _draw_footnote(axes, f"The {_MAX_ARROWS} longest of {len(names):,} arrows", "left")
    arrow = {"arrowstyle": "-|>", "color": TEXT_COLOR, "linewidth": 1, "shrinkA": 0, "shrinkB": 0}
    leader = {"arrowstyle": "-", "color": MUTED_COLOR, "linewidth": 0.6, "shrinkA": 0, "shrinkB": 1}
    for side in (-1, 1):
        indices = np.flatnonzero((tips[:, 0] >= 0) == (side > 0))
        indices = indices[np.argsort(tips[indices, 1])]
        heights = _separate_labels(tips[indices, 1], 0.1 * extent[1], extent[1])
        for index, height in zip(indices, heights, strict=True):
            axes.annotate("", tuple(tips[index]), (0, 0), arrowprops=arrow)
            axes.annotate(
                escape_label(names[longest[index]], 20),
                tuple(tips[index]),
                (side * (abs(tips[index, 0]) + 0.07 * extent[0]), height),
                arrowprops=leader | {"relpos": (0 if side > 0 else 1, 0.5)},
                bbox=_LABEL_BOX,
                ha="left" if side > 0 else "right",
                va="center",
                fontsize=8.5,
                color=TEXT_COLOR,
            )


def draw_point_labels(
    axes: Axes, points: np.ndarray, labels: list[str], is_highlighted: np.ndarray
) -> None:
    """Label `points`, shape (n, 1 or 2), and circle those that are highlighted.

    Highlighted and outer points are labeled first, in the first free corner. A label that would
    overlap another is omitted; highlighted points that coincide share one.
    """
    if points.shape[1] == 1:
        points = np.column_stack([points, np.full(len(points), 0.04 * axes.get_ylim()[1])])
    axes.plot(*points[is_highlighted].T, "o", color=COLORS[3], fillstyle="none", markersize=10)
    lower, upper = np.array([axes.get_xlim(), axes.get_ylim()]).T
    size = (
        np.asarray(axes.bbox.size) * 72 / axes.figure.dpi
    )  # In typographic points, as are the boxes.
    positions = (points - lower) / (upper - lower) * size
    distances = np.linalg.norm(positions - np.median(positions, axis=0), axis=1)
    boxes, is_labeled = list[Bbox](), np.zeros(len(points), bool)
    for index in np.lexsort((-distances, ~is_highlighted)):
        is_near = (np.abs(positions - positions[index]) < 8).all(axis=1) & is_highlighted
        group = np.flatnonzero(is_near) if is_highlighted[index] else [index]
        text = ", ".join(escape_label(labels[i], 20) for i in group[:4]) + ", …" * (len(group) > 4)
        margin = 7 if is_highlighted[index] else 3
        for signs in () if is_labeled[index] else ((1, 1), (-1, 1), (1, -1), (-1, -1)):
            offset = np.multiply(signs, (margin, 1))
            corner = positions[index] + offset
            box = Bbox(np.sort([corner, corner + np.multiply(signs, (4.6 * len(text), 8))], axis=0))
            if box.x0 > 0 and box.x1 < size[0] and not box.count_overlaps(boxes):
                axes.annotate(
                    text,
                    tuple(points[index]),
                    tuple(offset),
                    textcoords="offset points",
                    ha="left" if signs[0] > 0 else "right",
                    va="bottom" if signs[1] > 0 else "top",
                    fontsize=8,
                    color=COLORS[3] if is_highlighted[index] else "#555555",
                )
                boxes.append(box)
                is_labeled[group] = True
                break
    if count := int((~is_labeled).sum()):
        _draw_footnote(
            axes, f"{count} overlapping {'label' if count == 1 else 'labels'} omitted", "right"
        )


def _separate_labels(heights: np.ndarray, min_gap: float, limit: float) -> np.ndarray:
    """Return the least-squares adjustment of ascending `heights` that is `min_gap` apart."""
    if not len(heights):
        return heights
    offsets = min_gap * np.arange(len(heights))
    return np.clip(isotonic_regression(heights - offsets).x, -limit, limit - offsets[-1]) + offsets


def _style_3d_axes(axes: Any, title: str, labels: list[str]) -> None:
    axes.set(xlabel=labels[0], ylabel=labels[1], zlabel=labels[2])
    axes.set_title(title, loc="left", fontsize=11, fontweight="bold", color=TEXT_COLOR)
    axes.tick_params(labelsize=8, pad=1)
    axes.locator_params(nbins=5)
    axes.view_init(22, -62)
    axes.set_box_aspect(None, zoom=0.92)
    for axis in (axes.xaxis, axes.yaxis, axes.zaxis):
        axis.set_pane_color((0.975, 0.975, 0.975))


def _compute_limits(values: np.ndarray, clip: bool) -> tuple[float, float]:
    """Return axis limits that include all `values` except extreme outliers of a large sample."""
    low, high = float(values.min()), float(values.max())
    if clip and len(values) >= 500:
        inner_low, inner_high = np.quantile(values, [0.004, 0.996])
        if (span := inner_high - inner_low) > 0:
            low = low if low > inner_low - span else inner_low - span / 4
            high = high if high < inner_high + span else inner_high + span / 4
    margin = 0.05 * (high - low) or 1.0
    return low - margin, high + margin


def _draw_footnote(axes: Axes, text: str, side: str) -> None:
    position = (0.99 if side == "right" else 0.01, 0.01)
    axes.annotate(text, position, xycoords="axes fraction", ha=side, va="bottom", fontsize=8)


def _draw_histogram(
    axes: Axes, scores: np.ndarray, limits: np.ndarray, colors: PointColors
) -> None:
    bin_count = int(np.clip(2.5 * np.sqrt(len(scores)), 15, 90))
    edges = np.linspace(limits[0], limits[1], bin_count).tolist()
    if colors.scale is not None:  # Each bar gets the mean color of its rows.
        counts = np.histogram(scores, edges)[0]
        sums = [np.histogram(scores, edges, weights=channel)[0] for channel in colors.colors.T]
        means = np.clip(np.array(sums).T / np.maximum(counts, 1)[:, None], 0, 1)
        axes.bar(edges[:-1], counts, np.diff(edges), align="edge", color=means)
        return
    for color in [color for _, color in colors.legend] or [COLORS[0]]:
        class_scores = scores[(colors.colors == to_rgba_array(color)).all(axis=1)]
        axes.hist(class_scores, edges, histtype="stepfilled", color=color, alpha=0.45)
        axes.hist(class_scores, edges, histtype="step", color=color)
