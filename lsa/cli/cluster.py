"""`lsa cluster`: assign each document, or each record of a new file, to a cluster."""

from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import lsa
from lsa.cli.index_options import Encoding, IdColumn, TextColumn, parse_setting
from lsa.cli.options import IndexOption, WhereOption, open_index
from lsa.cli.output import Format, FormatOption, Row, print_rows
from lsa.cli.similar import read_documents
from lsa.cli.terminal import print_notice
from lsa.errors import InputError, LsaError, NotFoundError, format_suggestion
lazy from lsa.index.fields import name_field_columns

FieldsOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAMES", help="The fields to include, with commas, or none. Default: all."
    ),
]


def cluster(
    index_directory: IndexOption = None,
    n_clusters: Annotated[
        int | None,
        typer.Option(
            "--clusters", "-n", min=1, metavar="N", help="Number of clusters. Default: automatic."
        ),
    ] = None,
    summary: Annotated[
        bool, typer.Option("--summary", help="List the clusters, not the documents.")
    ] = False,
    assign: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Assign the documents of this file or directory instead."
        ),
    ] = None,
    text_column: TextColumn = None,
    id_column: IdColumn = None,
    encoding: Encoding = None,
    where: WhereOption = None,
    fields: FieldsOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Assign each document to a cluster, and label each cluster by its words.

    Example: lsa cluster --clusters 8 --format csv
    """
    if assign is None and (text_column or id_column or encoding):
        raise InputError("--text-column, --id-column and --encoding describe the file of --assign.")
    if summary and (assign is not None or fields is not None):
        raise InputError("--summary lists clusters, not documents; drop --assign and --fields.")
    index, names = (
        open_index(index_directory),
        parse_setting("fields", "all" if fields is None else fields),
    )
    if format == Format.table and names is None:
        names = []  # A table has space for the requested fields only.
    if assign is None:
        clustering = lsa.cluster(index, n_clusters, where=where, fields=[] if summary else names)
        ids, labels, metadata = clustering.ids, clustering.labels, clustering.metadata
    else:
        documents = _read_documents(index, assign, text_column, id_column, encoding)
        metadata = _collect_fields(documents, names)
        clustering = lsa.cluster(index, n_clusters, where=where, fields=[])
        ids = [document.id for document in documents]
        labels = clustering.predict([f"{each.title}\n{each.text}" for each in documents])
    if summary:
        clusters = clustering.clusters
        if format == Format.table:
            clusters = sorted(clusters, key=lambda each: -each.size)
        print_rows(map(asdict, clusters), format, ["cluster", "size", "words"])
        if count := int((labels == 0).sum()):
            print_notice(f"Unassigned, with too few words in common with the rest: {count:,}.")
        return

    label_names, numbers = ["", *(each.label for each in clustering.clusters)], labels.tolist()
    columns = name_field_columns(metadata, ("id", "cluster", "label"))

    def build_row(i: int) -> Row:
        row = {"id": ids[i], "cluster": numbers[i], "label": label_names[numbers[i]]}
        if format == Format.json:
            return row | {"metadata": get_row_metadata(metadata, i)}
        return row | {columns[name]: values[i] for name, values in metadata.items()}

    order = labels.argsort(stable=True).tolist() if format == Format.table else range(len(ids))
    print_rows(map(build_row, order), format, ["cluster", "label", "id", *columns.values()])


def _read_documents(
    index: lsa.Index,
    path: Path,
    text_column: list[str] | None,
    id_column: str | None,
    encoding: str | None,
) -> list[lsa.Document]:
    """Read `path` with the index's columns. For an index of records, a line is a record."""
    settings, documents = index.info()["settings"], index.reader.documents
    read = partial(read_documents, path, split_lines=2 * len(documents.paths) < len(documents))
    if settings["text_column"] and not (text_column or id_column) and str(path) != "-":
        with suppress(LsaError):
            return read(settings["text_column"], settings["id_column"], encoding)
    return read(text_column, id_column, encoding)


def _collect_fields(documents: list[lsa.Document], names: list[str] | None) -> dict[str, list[Any]]:
    known = dict.fromkeys(name for document in documents for name in document.metadata)
    for name in names or ():
        if name not in known:
            raise NotFoundError(f'No record has the field "{name}"{format_suggestion(name, known)}')
    return {
        name: [document.metadata.get(name) for document in documents]
        for name in (known if names is None else names)
    }


def get_row_metadata(metadata: dict[str, list[Any]], row: int) -> Row:
    return {name: values[row] for name, values in metadata.items() if values[row] is not None}
