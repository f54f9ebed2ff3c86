"""Shared figure style, and saving. Nothing here uses pyplot or changes rcParams."""

import logging
import os
import warnings
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.text import Text

from lsa.errors import InputError
from lsa.storage.atomic import replace_atomically

logger = logging.getLogger(__name__)

# Based on the Okabe-Ito palette, which is distinguishable with common color vision deficiencies.
COLORS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#5D3A9B", "#8C6D31")
TEXT_COLOR, MUTED_COLOR, GRID_COLOR = "#222222", "#9A9A9A", "#E6E6E6"

_DPI = 200
# Omitting the dates makes the files reproducible.
_METADATA: dict[str, dict[str, None]] = {
    ".png": {},
    ".svg": {"Date": None},
    ".pdf": {"CreationDate": None},
}


def create_figure(width: float = 6.4, height: float = 4.4) -> Figure:
    """Return an empty figure with constrained layout. The size is in inches."""
    return Figure(figsize=(width, height), layout="constrained", facecolor="white")


def style_axes(axes: Axes, title: str = "", x: str = "", y: str = "") -> Axes:
    """Apply the shared style, a title and axis labels. Pass user text through `escape_label`."""
    axes.set_title(title, loc="left", fontsize=11, fontweight="bold", color=TEXT_COLOR)
    axes.set_xlabel(x, color=TEXT_COLOR)
    axes.set_ylabel(y, color=TEXT_COLOR)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(MUTED_COLOR)
    axes.tick_params(color=MUTED_COLOR, labelcolor=TEXT_COLOR, labelsize=9)
    axes.set_axisbelow(True)
    return axes


def escape_label(text: object, max_length: int = 28) -> str:
    """Return user text on one line, truncated, and escaped so that it is not parsed as mathtext."""
    line = "".join(char for char in " ".join(str(text).split()) if char.isprintable())
    if len(line) > max_length:  # Keep the end, where long names tend to differ.
        tail_length = max_length // 3
        line = f"{line[: max_length - tail_length - 1]}…{line[-tail_length:]}"
    return line.replace("$", r"\$")


def check_figure_path(path: str | os.PathLike[str]) -> None:
    """Raise InputError if `save_figure` does not support the suffix of `path`."""
    if Path(path).suffix.lower() not in _METADATA:
        raise InputError(f"Cannot draw to {path}; end its name in .png, .svg or .pdf.")


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write a figure as PNG, SVG or PDF, by the suffix, replacing `path` atomically."""
    check_figure_path(path)
    suffix = Path(path).suffix.lower()
    _add_fallback_fonts(figure)
    with replace_atomically(path) as draft, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(draft, format=suffix[1:], dpi=_DPI, metadata=_METADATA[suffix])


def _add_fallback_fonts(figure: Figure) -> None:
    """Add installed fonts for the glyphs that the default font lacks, such as Chinese."""
    texts = [text for text in figure.findobj(Text) if not text.get_text().isascii()]
    missing = {ord(char) for text in texts for char in text.get_text() if char.isprintable()}
    missing -= get_font(findfont(FontProperties())).get_charmap().keys()
    families = []
    for font in sorted(fontManager.ttflist, key=lambda font: (font.weight != 400, font.name)):
        is_usable = missing and "Last Resort" not in font.name and os.path.exists(font.fname)
        if is_usable and (covered := missing & get_font(font.fname).get_charmap().keys()):
            families.append(font.name)
            missing -= covered
    for text in texts if families else ():
        text.set_fontfamily([*text.get_fontfamily(), *families])
    if missing:
        examples = "".join(map(chr, sorted(missing)[:5]))
        logger.warning("No installed font has glyphs such as %s; the plot shows boxes.", examples)
