"""`lsa similar`: find the nearest neighbours of documents, or match the records of a file."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import lsa
from lsa.cli.hits import check_hit_format, print_hits
from lsa.cli.index_options import Encoding, IdColumn, TextColumn
from lsa.cli.options import (
    ExplainOption,
    HitFormat,
    HitFormatOption,
    IndexOption,
    MinScoreOption,
    Mode,
    ModeOption,
    PathOption,
    TopOption,
    WhereOption,
    open_index,
)
from lsa.cli.terminal import print_notice
from lsa.errors import InputError, format_names
lazy from lsa.corpus.document import Document, Skipped
lazy from lsa.corpus.reader import CorpusReader
lazy from lsa.corpus.sources import ReadOptions, Source
lazy from lsa.corpus.stream_sources import read_stream
lazy from lsa.corpus.walk import list_files
lazy from lsa.search.term_vector import get_full_text

if TYPE_CHECKING:
    from lsa.search.hits import Hit


def similar(
    documents: Annotated[
        list[str] | None,
        typer.Argument(metavar="DOCUMENT", help="Ids, or files that need not be in the index."),
    ] = None,
    unlike: Annotated[
        list[str] | None, typer.Option(metavar="DOCUMENT", help="A negative example. May repeat.")
    ] = None,
    all_documents: Annotated[
        bool, typer.Option("--all", help="List every document's neighbours.")
    ] = False,
    queries: Annotated[
        Path | None,
        typer.Option(
            exists=True,
            allow_dash=True,
            metavar="FILE",
            help="Match each record or line of a file. - is standard input.",
        ),
    ] = None,
    one_to_one: Annotated[
        bool, typer.Option("--one-to-one", help="Give each record one document, and none twice.")
    ] = False,
    ngrams: Annotated[
        bool | None,
        typer.Option(
            help="Match records by character n-grams too. Default: if the documents are short."
        ),
    ] = None,
    text_column: TextColumn = None,
    id_column: IdColumn = None,
    encoding: Encoding = None,
    index_directory: IndexOption = None,
    top: TopOption = 10,
    mode: ModeOption = Mode.blend,
    path: PathOption = None,
    where: WhereOption = None,
    min_score: MinScoreOption = None,
    explain: ExplainOption = False,
    format: HitFormatOption = HitFormat.table,
) -> None:
    """Find the documents most similar to others. Scores are cosines: a copy scores 1.

    Example: lsa similar docs/notes/a.txt
    """
    if bool(documents) + all_documents + bool(queries) != 1:
        raise InputError(
            "Give documents, as in lsa similar notes/a.txt, or --all, or --queries FILE."
        )
    if unlike and not documents:
        raise InputError("--unlike needs documents, as in lsa similar a.txt --unlike b.txt.")
    if not queries and (one_to_one or ngrams is not None or text_column or id_column or encoding):
        raise InputError(
            "--one-to-one, --ngrams, --text-column, --id-column and --encoding need --queries FILE."
        )
    check_hit_format(format, explain)
    index = open_index(index_directory)
    options: dict[str, Any] = {"top": top, "mode": mode.value, "path": path, "where": where}
    options |= {"min_score": min_score, "explain": explain}
    field_names = list(index.reader.fields.types) if format == HitFormat.csv else []
    if documents:
        if not (hits := index.similar(documents, unlike=unlike or (), **options)):
            print_notice(f"No hits: no other document is similar to {format_names(documents)}.")
            raise typer.Exit(1)
        print_hits([hits], format, explain=explain, field_names=field_names)
        return
    if queries:
        records = read_records(queries, text_column, id_column, encoding)
        results = index.iter_similar(records, one_to_one=one_to_one, ngrams=ngrams, **options)
        results = _report_unmatched(results, list(records))
    else:
        results = index.iter_similar(**options)
    print_hits(
        results, format, explain=explain, field_names=field_names, show_query=True, cache_by_id=True
    )


def read_records(
    path: Path, text_column: list[str] | None, id_column: str | None, encoding: str | None = None
) -> dict[str, str]:
    """Return texts by id: the records of a table or JSON file, or the lines of a text file.

    Any other file, or a directory, gives the documents that `lsa index` would read from it.
    """
    documents = read_documents(path, text_column, id_column, encoding, split_lines=True)
    return {document.id: get_full_text(document) for document in documents}


def read_documents(
    path: Path,
    text_column: list[str] | None,
    id_column: str | None,
    encoding: str | None,
    *,
    split_lines: bool,
) -> list[lsa.Document]:
    """Read `path` for `read_records`. Unless `split_lines`, a text file is one document."""
    columns: dict[str, Any] = {"text_column": text_column, "id_column": id_column}
    options = ReadOptions(**columns, encoding=encoding)
    items: list[Document | Skipped] = []
    if str(path) == "-":
        items += read_stream(sys.stdin.buffer, options)
    else:
        listing = list_files([Source.from_path(path)], options)
        is_text_file = path.suffix.lower() in ("", ".txt") and not path.is_dir()
        if split_lines and is_text_file and not any(columns.values()):
            options = ReadOptions(split="line", encoding=encoding)
        items += listing.skipped
        with CorpusReader(options, suggest_records=False) as reader:
            for result in reader.read(listing.files):
                items += [*result.documents, *result.skipped]
    documents = [item for item in items if isinstance(item, Document)]
    if reasons := Counter(item.reason for item in items if isinstance(item, Skipped)):
        counts = ", ".join(f"{count:,} {reason}" for reason, count in reasons.items())
        print_notice(f'Skipped in "{path}": {counts}.')
    if not documents:
        raise InputError(f'"{path}" has no records with text.')
    if repeated := [id for id, count in Counter(d.id for d in documents).items() if count > 1]:
        raise InputError(
            f'These ids repeat in "{path}": {format_names(repeated)}. Choose another `id_column`.'
        )
    return documents


def _report_unmatched(results: Iterable[list[Hit]], ids: list[str]) -> Iterator[list[Hit]]:
    """Yield `results`, then print a notice that names the `ids` without hits."""
    unmatched = []
    for id, hits in zip(ids, results, strict=True):
        if not hits:
            unmatched.append(id)
        yield hits
    if unmatched:
        counts = f"{len(unmatched):,} of {len(ids):,}"
        print_notice(f"No hits for {counts} records: {format_names(unmatched)}.")
