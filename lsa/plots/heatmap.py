"""The heat map of a similarity matrix."""

import numpy as np
from matplotlib.figure import Figure

from lsa.plots.figure import TEXT_COLOR, create_figure, escape_label, style_axes
from lsa.search.comparison import Comparison

_MAX_TICK_LABELS, _MAX_ANNOTATED_ITEMS = 40, 16


def plot_comparison(comparison: Comparison) -> Figure:
    """Draw the result of `Index.compare`, with the scores in the cells if there are few."""
    scores = comparison.scores
    height, width = (min(0.5 * count, 8.0) for count in scores.shape)
    figure = create_figure(width + 3.8, max(height, 1.0) + 2.2)
    axes = style_axes(figure.add_subplot(), "Similarity")
    image = axes.imshow(scores, "Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    figure.colorbar(image, label="cosine", extend="min" if (scores < -0.005).any() else "neither")
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, pad=5, labelsize=9 if max(scores.shape) <= 25 else 7)
    paths = [label for label in comparison.rows + comparison.columns if "/" in label]
    # The labels' common prefix is that of the first and the last in sorted order.
    first, last = min(paths, default=""), max(paths, default="")
    ends = [index + 1 for index, character in enumerate(first) if character == "/"]
    shared = [end for end in ends if first != last and last.startswith(first[:end])]
    directory = first[: max(shared, default=0)]
    x_ticks, y_ticks = (
        _select_ticks([label.removeprefix(directory) for label in labels])
        for labels in (comparison.columns, comparison.rows)
    )
    axes.set_xticks(*x_ticks, rotation=45, ha="right", va="center", rotation_mode="anchor")
    axes.set_yticks(*y_ticks)
    if max(scores.shape) <= _MAX_ANNOTATED_ITEMS:
        for (row, column), score in np.ndenumerate(scores):
            color = "white" if score > 0.6 else TEXT_COLOR
            label = f"{score:z.2f}"
            axes.text(column, row, label, ha="center", va="center", color=color, fontsize=8)
    return figure


def _select_ticks(labels: list[str]) -> tuple[range, list[str]]:
    positions = range(0, len(labels), -(-len(labels) // _MAX_TICK_LABELS) or 1)
    return positions, [escape_label(labels[position], 32) for position in positions]
