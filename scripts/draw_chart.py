"""Draw docs/images/speed.png from the first table of docs/benchmarks.md."""

import re
from pathlib import Path

from lsa.plots.figure import COLORS, MUTED_COLOR, TEXT_COLOR, create_figure, style_axes

DOCS = Path(__file__).resolve().parent.parent / "docs"


def main():
    table = re.search(r"(^\|.*\n)+", (DOCS / "benchmarks.md").read_text("utf-8"), re.MULTILINE)[0]
    rows = [line.replace("`", "").strip("| ").split(" | ") for line in table.splitlines()[2:]]
    labels = [f"{job}, {source}" for job, source, *_ in rows]
    ratios = [float(row[5].removesuffix("x")) for row in rows]
    notes = [f"{row[5]} {row[3]}" for row in rows]

    figure = create_figure(8, 0.3 * len(rows) + 1)
    axes = style_axes(figure.add_subplot(), "Speed beside each peer, on two cores", "times as fast")
    bars = axes.barh(labels, ratios, color=COLORS[0], height=0.65)
    axes.bar_label(bars, notes, padding=4, fontsize=9, color=TEXT_COLOR)
    axes.axvline(1, color=MUTED_COLOR, linewidth=1)
    axes.set(xlim=(0, 1.3 * max(ratios)), ylim=(len(rows) - 0.4, -0.6))
    figure.savefig(DOCS / "images/speed.png", dpi=110)


if __name__ == "__main__":
    main()
