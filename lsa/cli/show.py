"""`lsa show`: print a stored document, or one section of it."""

import sys
from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from lsa.cli.options import IndexOption, open_index
from lsa.cli.output import Format, FormatOption, Row, print_rows
from lsa.cli.terminal import escape_controls, format_single_line, style_text
lazy from lsa.index.fields import name_field_columns

if TYPE_CHECKING:
    from lsa.corpus.document import Document
    from lsa.index.index_reader import IndexReader


def show(
    id: Annotated[
        str, typer.Argument(metavar="ID", help="A document's id or file; ID#ANCHOR is a section.")
    ],
    section: Annotated[
        str | None,
        typer.Option(metavar="NAME", help='Print one section, by anchor, heading or "page 3".'),
    ] = None,
    directory: IndexOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Print the stored text of a document, or of one section.

    Example: lsa show docs/notes/a.txt
    """
    index = open_index(directory)
    reader, (document_id, _, anchor) = index.reader, id.rpartition("#")
    if section is None and anchor and id not in index and document_id and document_id in index:
        id, section = document_id, anchor
    if section is None:
        documents = reader.documents.take(
            reader.find_documents(id) or [reader.get_document_index(id)]
        )
    else:
        documents = iter([index.section(_find_part(reader, id, section), section)])
    if format != Format.table:
        print_rows(
            (_convert_to_row(document, format, reader.fields.types) for document in documents),
            format,
        )
        return
    previous_title, previous_fields = "", None
    for document in documents:
        # The parts of a file repeat its title and fields, which are printed once.
        title, fields = document.title, document.metadata
        if fields and fields != previous_fields:
            line = format_single_line("; ".join(f"{name}: {fields[name]}" for name in fields))
            print(style_text(line, "2"), file=sys.stdout if sys.stdout.isatty() else sys.stderr)
        if title and title != previous_title and title not in document.text[: len(title) + 20]:
            print(style_text(escape_controls(title), "1"), end="\n\n")
        previous_title, previous_fields = title, fields
        print(escape_controls(document.text).removesuffix("\n"))


def _find_part(reader: IndexReader, id: str, section: str) -> str:
    """Return the id of the part of a split file `id` that has `section`, or else `id`."""
    store, parts = reader.documents, reader.find_documents(id)
    if len(parts) < 2:
        return id
    sections = [(part, each) for part in parts for each in store.get_sections(part)]
    matches = [part for part, each in sections if each.anchor == section] or [
        part for part, each in sections if each.label.casefold() == section.casefold()
    ]
    return store.ids[matches[0]] if len(matches) == 1 else id


def _convert_to_row(document: Document, format: Format, field_names: Iterable[str]) -> Row:
    row = asdict(document)
    if format == Format.json:
        return row | {"sections": [section._asdict() for section in document.sections]}
    del row["sections"], row["metadata"]
    columns = name_field_columns(field_names, row)
    return row | {column: document.metadata.get(name) for name, column in columns.items()}
