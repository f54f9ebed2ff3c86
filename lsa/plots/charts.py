"""Charts with one mark per component or column: scree plot, correlation heat map and bars."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from lsa.plots.figure import COLORS, GRID_COLOR, MUTED_COLOR, TEXT_COLOR, escape_label, style_axes

MAX_BARS = 40
_MAX_TICK_LABELS = 60
_MAX_ANNOTATED_COLUMNS = 16


def draw_scree(axes: Axes, ratios: np.ndarray, kept_count: int, quantity: str) -> None:
    """Draw each component's explained ratio of `quantity`, the cumulative ratio and the cutoff."""
    ratios = ratios[: max(30, 2 * kept_count)]
    ranks, cumulative = np.arange(1, len(ratios) + 1), np.cumsum(ratios)
    is_short = len(ratios) <= MAX_BARS
    colors = [COLORS[0] if rank <= kept_count else MUTED_COLOR for rank in ranks]
    bars = axes.bar(ranks, ratios, 0.8 if is_short else 1, color=colors, linewidth=0)
    (line,) = axes.plot(ranks, cumulative, color=COLORS[3], marker="o" * is_short, markersize=4)
    cutoff = axes.axvline(kept_count + 0.5, color=TEXT_COLOR, linestyle=(0, (4, 3)), linewidth=0.9)
    axes.set(xlim=(0.4, len(ratios) + 0.6), ylim=(0, 1.04))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y", color=GRID_COLOR, linewidth=0.6)
    style_axes(axes, f"{quantity.capitalize()} explained", "Component", f"Share of {quantity}")
    labels = ["Each", "Cumulative", f"k = {kept_count} keeps {cumulative[kept_count - 1]:.1%}"]
    axes.legend([bars[0], line, cutoff], labels, fontsize=9, framealpha=0.95, edgecolor="none")


def draw_heatmap(
    axes: Axes, correlations: np.ndarray, names: list[str], support: np.ndarray, title: str
) -> None:
    """Draw a correlation matrix. Columns outside `support` get gray labels marked with ×."""
    count = len(names)
    image = axes.imshow(correlations, cmap="RdBu_r", vmin=-1, vmax=1, interpolation="nearest")
    style_axes(axes, title, "" if support.all() or count > _MAX_TICK_LABELS else "× dropped")
    axes.spines[:].set_visible(False)
    ticks = np.arange(0, count, -(-count // _MAX_TICK_LABELS))
    labels = [("" if support[index] else "× ") + escape_label(names[index], 22) for index in ticks]
    angle = 45 if count <= 25 else 90
    axes.set_xticks(ticks, labels, rotation=angle, ha="right", va="center", rotation_mode="anchor")
    axes.set_yticks(ticks, labels)
    axes.tick_params(length=0, pad=5, labelsize=9 if count <= 30 else 7)
    for tick_labels in (axes.get_xticklabels(), axes.get_yticklabels()):
        for label, index in zip(tick_labels, ticks, strict=True):
            label.set_color(TEXT_COLOR if support[index] else "#777777")
    for (row, column), r in np.ndenumerate(correlations if count <= _MAX_ANNOTATED_COLUMNS else []):
        text = f"{round(r, 2) + 0.0:.2f}".replace("-", "−")
        color = "white" if abs(r) > 0.6 else TEXT_COLOR
        axes.text(column, row, text, ha="center", va="center", fontsize=7.5, color=color)
    colorbar = axes.figure.colorbar(image, ax=axes, shrink=0.7, aspect=25, label="Pearson's r")
    colorbar.ax.tick_params(labelsize=9)
    colorbar.outline.set_visible(False)  # type: ignore[operator]


def draw_bars(
    axes: Axes,
    values: np.ndarray,
    annotations: list[str],
    names: list[str],
    support: np.ndarray,
    title: str,
    axis_label: str,
) -> None:
    """Draw the `MAX_BARS` largest `values` as horizontal bars, colored by `support`."""
    order = np.argsort(-values, kind="stable")[:MAX_BARS]
    colors = [COLORS[0] if support[index] else MUTED_COLOR for index in order]
    bars = axes.barh(range(len(order)), values[order], 0.72, color=colors)
    box = {"facecolor": "white", "linewidth": 0, "pad": 0.8}
    labels = [annotations[index] for index in order]
    axes.bar_label(bars, labels, padding=3, fontsize=8, color=TEXT_COLOR, bbox=box)
    axes.set_yticks(range(len(order)), [escape_label(names[index]) for index in order])
    axes.set(ylim=(len(order) - 0.4, -0.6), xlim=(0, 1.18 * values.max() or 1))
    axes.grid(axis="x", color=GRID_COLOR, linewidth=0.6)
    suffix = f" (first {len(order)} of {len(names):,})" if len(order) < len(names) else ""
    style_axes(axes, title + suffix, axis_label)
    axes.tick_params(axis="y", length=0)
    handles = [Patch(color=COLORS[0], label="Kept"), Patch(color=MUTED_COLOR, label="Dropped")]
    axes.legend(handles=handles, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
