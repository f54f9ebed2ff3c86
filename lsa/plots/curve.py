"""Plot ranking quality against the number of components."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lsa.plots.figure import (
    COLORS,
    GRID_COLOR,
    MUTED_COLOR,
    TEXT_COLOR,
    create_figure,
    escape_label,
    style_axes,
)

if TYPE_CHECKING:
    from lsa.evaluation.evaluator import Evaluation

_MODE_COLORS = {"blend": COLORS[0], "latent": COLORS[1], "keyword": MUTED_COLOR}


def plot_curve(results: Sequence[Evaluation]) -> Figure:
    """Draw a panel for each measure and a line for each mode, with its best k circled."""
    measures = list(results[0].scores)
    column_count = min(len(measures), 2)
    row_count = -(-len(measures) // column_count)
    figure = create_figure(1.6 + 3.6 * column_count, 0.9 + 2.7 * row_count)
    for panel_index, measure in enumerate(measures):
        axes = figure.add_subplot(row_count, column_count, panel_index + 1)
        is_bottom_row = panel_index + column_count >= len(measures)
        style_axes(axes, escape_label(measure), "components (k)" if is_bottom_row else "")
        for mode in dict.fromkeys(result.mode for result in results):
            _draw_mode(axes, [result for result in results if result.mode == mode], measure)
        _set_rank_ticks(axes, sorted({result.components or 0 for result in results} - {0}))
        axes.grid(axis="y", color=GRID_COLOR)
        axes.margins(x=0.06, y=0.16)
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=3,
        frameon=False,
        labelcolor=TEXT_COLOR,
    )
    return figure


def _draw_mode(axes: Axes, results: list[Evaluation], measure: str) -> None:
    mode, scores = results[0].mode, [result.scores[measure] for result in results]
    color, ranks = _MODE_COLORS[mode], [result.components or 0 for result in results]
    if not ranks[0]:
        axes.axhline(scores[0], color=color, linestyle="--", linewidth=1.4, label=mode)
        return
    axes.plot(ranks, scores, color=color, marker="o", markersize=3.5, label=mode)
    best_index = scores.index(max(scores))
    axes.plot(
        ranks[best_index], scores[best_index], "o", color=color, markersize=10, fillstyle="none"
    )


def _set_rank_ticks(axes: Axes, ranks: list[int]) -> None:
    """Put a tick at each of `ranks` on a log scale, skipping those whose labels would overlap."""
    axes.set_xscale("log")
    ticks = ranks[-1:]
    for k in reversed(ranks):
        if ticks[-1] / k > (ranks[-1] / ranks[0]) ** (1 / 13):
            ticks.append(k)
    axes.set_xticks(ticks, list(map(str, ticks)))
    axes.minorticks_off()
