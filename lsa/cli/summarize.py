"""`lsa summarize`: print a document's most representative sentences."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Annotated

import typer

from lsa.cli.options import IndexOption, WhereOption, open_index
from lsa.cli.output import Format, FormatOption, print_rows
from lsa.cli.terminal import format_single_line
from lsa.errors import NotFoundError, StorageError


def summarize(
    document: Annotated[
        str | None,
        typer.Argument(metavar="DOCUMENT", help="An id, or a file, which needs no index."),
    ] = None,
    index_directory: IndexOption = None,
    sentences: Annotated[
        int, typer.Option("--sentences", "-n", min=1, metavar="N", help="Number of sentences.")
    ] = 3,
    where: WhereOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Print the most representative sentences of a document, in document order.

    Example: lsa summarize paper.pdf -n 5
    """
    try:
        index = open_index(index_directory)
    except StorageError as error:
        if document is None:
            raise
        if not os.path.exists(document):
            raise NotFoundError(f'There is no file "{document}". {error}') from error
        index = None

    # nltk imports these if they are installed, which takes half a second. Punkt needs neither.
    with _block_imports("sklearn", "scipy.stats"):
        from lsa.explore.summary import summarize as summarize_document

    summary = summarize_document(index, document, sentences=sentences, where=where)
    if format == Format.table:
        print("\n\n".join(format_single_line(sentence.text) for sentence in summary))
    else:
        print_rows(map(asdict, summary), format)


@contextmanager
def _block_imports(*modules: str) -> Iterator[None]:
    """Make importing any of `modules` raise ImportError, unless it is already loaded."""
    blocked = [name for name in modules if name not in sys.modules]
    sys.modules.update(dict.fromkeys(blocked))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in blocked:
            del sys.modules[name]
