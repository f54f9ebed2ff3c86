"""Plot topic prevalence: a heat map for categories, and small multiples for dates or numbers."""

from datetime import date

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from lsa.explore.topic_tables import TopicTable
from lsa.plots.figure import COLORS, GRID_COLOR, TEXT_COLOR, create_figure, escape_label, style_axes

_MAX_CATEGORIES, _MAX_TOPICS = 30, 40
_MIN_ANNOTATED_SHARE = 0.05


def plot_topics(table: TopicTable) -> Figure:
    """Draw the share of each topic by the table's field, for the largest topics and categories."""
    topics = np.argsort(-table.counts.sum(axis=0), stable=True)[:_MAX_TOPICS]
    title = f"Share of documents in each topic, by {escape_label(table.field)}"
    if len(topics) < len(table.topics):
        title += f" ({len(topics)} largest of {len(table.topics):,} topics)"
    if table.positions is not None and len(table.positions) > 2:
        figure = _plot_trends(table, topics, table.positions)
    else:
        figure = _plot_heat_map(table, topics)
    figure.suptitle(title, x=0.01, ha="left", fontsize=11, fontweight="bold", color=TEXT_COLOR)
    return figure


def _plot_heat_map(table: TopicTable, topics: np.ndarray) -> Figure:
    shares = table.shares[:_MAX_CATEGORIES, topics].T
    # Ordering topics by the category in which they peak gives a block diagonal.
    order = np.argsort(shares.argmax(axis=1), stable=True)
    shares, topics = shares[order], topics[order]
    figure = create_figure(max(3.4 + 0.4 * shares.shape[1], 6.4), 2 + 0.27 * len(topics))
    note = f"{_MAX_CATEGORIES} largest of {len(table.values):,} values"
    axes = style_axes(figure.add_subplot(), x=note if len(table.values) > _MAX_CATEGORIES else "")
    axes.imshow(shares, cmap="Blues", vmin=0, aspect="auto")
    for (row, column), share in np.ndenumerate(shares):
        if share >= _MIN_ANNOTATED_SHARE:
            color = "white" if share > 0.55 * shares.max() else TEXT_COLOR
            axes.text(column, row, f"{share:.0%}", ha="center", va="center", size=8, color=color)
    sizes = table.counts.sum(axis=1)
    names = [f"{escape_label(table.values[i])} ({sizes[i]:,})" for i in range(shares.shape[1])]
    axes.set_xticks(range(len(names)), names, rotation=40, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(topics)), [_format_topic(table, topic) for topic in topics])
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    return figure


def _plot_trends(table: TopicTable, topics: np.ndarray, positions: list[object]) -> Figure:
    column_count = min(len(topics), 3 if len(topics) < 10 else 4)
    row_count = -(-len(topics) // column_count)
    figure = create_figure(max(2.9 * column_count, 6.4), 0.9 + 1.5 * row_count)
    x, shares, sizes = np.array(positions), table.shares, table.counts.sum(axis=1)
    for panel, topic in enumerate(topics):
        first = figure.axes[0] if panel else None
        axes = figure.add_subplot(row_count, column_count, panel + 1, sharex=first, sharey=first)
        style_axes(axes).set_title(_format_topic(table, topic), loc="left", fontsize=9)
        axes.plot(x, shares[:, topic], color=COLORS[0], linewidth=1.2)
        # Marker area shows the number of documents, since a share of few is noisy.
        axes.scatter(x, shares[:, topic], 2 + 18 * sizes / sizes.max(), COLORS[0], linewidths=0)
        axes.grid(axis="y", color=GRID_COLOR)
        is_bottom = panel + column_count >= len(topics)
        axes.tick_params(labelbottom=is_bottom, labelleft=panel % column_count == 0, labelsize=8)
    axes.set_ylim(0, 1.08 * shares[:, topics].max())
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    if isinstance(positions[0], date):
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=6))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=isinstance(positions[0], int)))
    return figure


def _format_topic(table: TopicTable, topic: int) -> str:
    return escape_label(f"{topic + 1}. {', '.join(table.topics[topic].words[:3])}", 36)
