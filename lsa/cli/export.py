"""`lsa export`: write vectors or the TF-IDF matrix for other tools."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import lsa
from lsa.cli.cluster import FieldsOption, get_row_metadata
from lsa.cli.index_options import parse_setting
from lsa.cli.options import IndexOption, WhereOption, open_index
from lsa.cli.output import Format, print_rows
from lsa.cli.terminal import print_notice
from lsa.cli.topics import TopicCountOption
from lsa.errors import InputError
lazy from lsa.explore.export import build_labeled_matrix, iter_frames
lazy from lsa.tables.writer import write_table

if TYPE_CHECKING:
    from lsa.explore.export import LabeledMatrix

_MAX_TABLE_CELLS = 2_000_000


class ExportMatrix(StrEnum):
    documents = "documents"
    terms = "terms"
    tfidf = "tfidf"
    topics = "topics"


def export(
    what: Annotated[
        ExportMatrix,
        typer.Argument(
            help="Document vectors, term vectors, TF-IDF or topic weights.", case_sensitive=False
        ),
    ] = ExportMatrix.documents,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Ends in .npy, .npz, .mtx, .csv, .tsv, .parquet or .xlsx. Default: print.",
        ),
    ] = None,
    index_directory: IndexOption = None,
    n_topics: TopicCountOption = None,
    where: WhereOption = None,
    fields: FieldsOption = None,
    format: Annotated[
        Format,
        typer.Option(
            help="How to print, without -o. json is one object a line.", case_sensitive=False
        ),
    ] = Format.csv,
) -> None:
    """Write document or term vectors, the TF-IDF matrix or topic weights, with their labels.

    Example: lsa export terms -o terms.parquet
    """
    index, names = (
        open_index(index_directory),
        parse_setting("fields", "all" if fields is None else fields),
    )
    if output is None or str(output) == "-":
        _print_matrix(build_labeled_matrix(index, what.value, n_topics, where, names), format)
    elif format != Format.csv:
        raise InputError(f"With -o, the file suffix selects the format; drop --format {format}.")
    else:
        paths = lsa.export(
            index, output, what=what.value, n_topics=n_topics, where=where, fields=names
        )
        print_notice(f"Wrote {' and '.join(map(str, paths))}.")


def _print_matrix(matrix: LabeledMatrix, format: Format) -> None:
    if format == Format.csv:
        write_table(iter_frames(matrix), "-")
    elif format == Format.json and not hasattr(matrix.values, "nnz"):
        key, labels = next(iter(matrix.labels.items()))
        vector_key = "weights" if "topics" in matrix.labels else "vector"
        rows = (
            {key[:-1]: label, vector_key: matrix.values[i]}
            | ({"metadata": get_row_metadata(matrix.metadata, i)} if key == "ids" else {})
            for i, label in enumerate(labels)
        )
        print_rows(rows, format)
    elif format == Format.table and matrix.values.size > _MAX_TABLE_CELLS:
        raise InputError("This is too large to align as a table; use --format csv or json, or -o.")
    else:
        print_rows(
            (row for frame in iter_frames(matrix) for row in frame.iter_rows(named=True)), format
        )
