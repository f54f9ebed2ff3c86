"""Write the report: one HTML file with inline styles, scripts and data."""

import base64
import hashlib
import html
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from lsa.api.index import Index, get_reader
from lsa.corpus.format_detection import is_report
from lsa.errors import InputError
from lsa.explore.arguments import check_output_path, select_documents
from lsa.explore.clusters import check_cluster_count
from lsa.index.fields import Where
from lsa.index.index_reader import IndexReader
from lsa.plots.report_data import ReportOptions, build_report_data
from lsa.storage.atomic import replace_atomically
from lsa.validation import check_count

_SCRIPTS = (
    *("dom", "matching", "sources", "colors", "viewport", "map"),
    *("panel", "explorer", "sections", "main"),
)


@dataclass(frozen=True)
class Report:
    """A written report. Its map has `mapped` documents, a random sample if `sampled`."""

    path: str
    documents: int
    mapped: int
    sampled: bool
    bytes: int


def report(
    index: Index,
    path: str | os.PathLike[str],
    *,
    n_clusters: int | None = None,
    n_topics: int | None = None,
    title: str | None = None,
    excerpts: bool = True,
    fields: str | Sequence[str] = (),
    where: Where = None,
) -> Report:
    """Write an HTML overview of an index. Like the index, the file is readable only by its owner.

    Args:
        n_clusters, n_topics: Chosen by default, as `cluster` and `topics` choose them.
        title: The heading. Default: the names of the sources.
        excerpts: False leaves out every document's text, title and keywords; ids remain.
        fields: The fields to show with each document. By default the page has none.
        where: Conditions on fields, as for `Index.search`; only matching documents are reported.
    """
    reader, path = get_reader(index), Path(os.path.expanduser(path))
    _check_report_path(reader, path)
    check_cluster_count(reader, n_clusters, select_documents(reader, where))
    check_count("n_topics", 1 if n_topics is None else n_topics)
    fields = [fields] if isinstance(fields, str) else list(fields)
    for name in fields:
        reader.fields.get_values(name)  # Raises for an unknown field.
    directory = Path(os.path.abspath(path)).parent.resolve()
    options = ReportOptions(directory, n_clusters, n_topics, title, excerpts, fields, where)
    with replace_atomically(path) as temporary_path:
        if temporary_path.is_file():
            temporary_path.chmod(0o600)
        data = build_report_data(index, options)
        size = temporary_path.write_bytes(render_page(data))
    mapped = len(data["map"]["ids"]) if data["map"] else 0
    return Report(os.path.abspath(path), data["documentCount"], mapped, data["isSampled"], size)


def _check_report_path(reader: IndexReader, path: Path) -> None:
    if os.path.isfile(path):
        if is_report(path):  # An earlier report may always be overwritten.
            return
    elif os.path.exists(path):  # replace_atomically writes to a pipe, and rejects a directory.
        return
    check_output_path(reader, path)
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"Cannot write a report to {path}; end its name in .html.")


def render_page(data: dict[str, Any] | None) -> bytes:
    """Return the page with `data` embedded, or for None the page that queries `lsa serve`."""
    style = _read_asset("style.css")
    script = '"use strict";\n' + "\n".join(_read_asset(f"{name}.js") for name in _SCRIPTS)
    # The Content-Security-Policy allows only this style and script, and a static page no request.
    policy = (
        f"default-src 'none'; style-src {_hash_source(style)}; script-src {_hash_source(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    ) + ("" if data else "; connect-src 'self'")
    data_json = json.dumps(data, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
    page = Template(_read_asset("page.html")).substitute(
        title=html.escape(data["title"] if data else "Documents"),
        policy=policy,
        style=style,
        script=script,
        data=data_json.replace("<", r"\u003c"),
    )
    return page.encode(errors="replace")


def _read_asset(name: str) -> str:
    return files("lsa.plots").joinpath("page", name).read_text("utf-8")


def _hash_source(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
