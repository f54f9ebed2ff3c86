"""Extract the text of JSON, JSON Lines and Jupyter notebook files, each as one document."""

import re
from collections.abc import Iterator
from typing import Any

from lsa.corpus.content import ExtractedText, strip_base64
from lsa.corpus.field_selection import flatten_value
from lsa.corpus.formats.markdown import extract_markdown
from lsa.corpus.json_records import parse_json, parse_json_line
from lsa.corpus.limits import ExtractionError

_ESCAPES = re.compile(r'\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt])(?:\\u[0-9a-fA-F]{4})*+')
_LINE_BREAKS_TO_SPACES = str.maketrans("\n\r\f", "   ")
_OBJECT_REPR = re.compile(r"<[^\n]*>\s*")  # <Figure size 640x480 with 1 Axes>


def extract_json(source: str, name: str) -> ExtractedText:
    """Decode the escape sequences, which would otherwise become part of the adjacent tokens."""
    text = _ESCAPES.sub(
        lambda match: parse_json(f'"{match[0]}"').translate(_LINE_BREAKS_TO_SPACES), source
    )
    return ExtractedText(strip_base64(text), preserves_lines=True)


def extract_json_lines(source: str, name: str) -> ExtractedText:
    """Replace each record by its values."""
    lines = []
    for line in source.encode().splitlines():
        record = parse_json_line(line)
        text = flatten_value(record) if isinstance(record, dict) else line.decode()
        lines.append(" ".join(text.split()))
    return ExtractedText(strip_base64("\n".join(lines)), preserves_lines=True)


def extract_notebook(source: str, name: str) -> ExtractedText:
    """Return the Markdown cells, the code cells and their text output."""
    notebook = parse_json(source)
    if not isinstance(notebook, dict) or not notebook.keys() & {"cells", "worksheets"}:
        raise ExtractionError("damaged", "it has no cells")
    title, parts = str(notebook.get("metadata", {}).get("title") or ""), []
    for worksheet in notebook.get("worksheets", [notebook]):
        for cell in worksheet["cells"]:
            cell_text = _join_lines(cell.get("source") or cell.get("input"))
            if cell.get("cell_type") == "markdown":
                content = extract_markdown(cell_text, name)
                cell_text, title = content.text, title or content.title
            parts += [cell_text, *_get_text_outputs(cell)]
    return ExtractedText(strip_base64("\n\n".join(filter(None, parts))), title)


def _get_text_outputs(cell: dict[str, Any]) -> Iterator[str]:
    for output in cell.get("outputs") or ():
        text = _join_lines(output.get("text") or output.get("data", {}).get("text/plain"))
        if not _OBJECT_REPR.fullmatch(text):
            yield text


def _join_lines(lines: str | list[str] | None) -> str:
    return "".join(lines or "").strip("\n")
