"""`lsa search`: find the documents that answer a query."""

import os
import re
import sys
import time
from itertools import islice, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from lsa.cli.hits import check_hit_format, print_hits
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
lazy from lsa.api.cache import cached_index
lazy from lsa.cli.index import report_update
lazy from lsa.evaluation.query_files import read_queries, read_query_stream

if TYPE_CHECKING:
    from lsa.api.index import Index

_MAX_BATCH_NOTICES = 10


class Command(TyperCommand):
    """Takes an argument such as -asyncio for an excluded word, not for a run of short options."""

    def parse_args(self, context: Any, arguments: list[str]) -> list[str]:
        flags = {flag: parameter for parameter in self.params for flag in parameter.opts}
        escaped = []
        for previous, argument in pairwise(["", *arguments]):
            is_value = not getattr(flags.get(previous), "is_flag", True)
            if not is_value and _is_query_text(argument):
                if f"-{argument}" in (*flags, "--help"):
                    print_notice(f"{argument} is part of the query; the option is -{argument}.")
                argument = f" {argument}"
            escaped.append(argument)
        try:
            return super().parse_args(context, escaped)
        except typer.TyperException as error:
            if re.match("-[^-]", name := getattr(error, "option_name", "")) and name not in flags:
                error.message += "; if it is part of the query, put the whole query in quotes"
            raise


def _is_query_text(argument: str) -> bool:
    """Return whether `argument` starts with one dash, but is an exclusion or several words."""
    is_option = re.match(r"-n=?\d+$|-i[./~=]", argument) or (
        argument[:2] == "-i" and os.path.isdir(argument[2:])
    )
    return not is_option and re.match(r'-(?:[^\W\d].|"|(?!-)\S*\s)', argument) is not None


def search(
    query: Annotated[
        list[str] | None,
        typer.Argument(metavar="QUERY", help='Words, "an exact phrase", -excluded, prefix*.'),
    ] = None,
    queries: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Many queries: one a line, JSON Lines with _id and text, a table of id and text, "
            "or TREC topics. - is standard input.",
        ),
    ] = None,
    source: Annotated[
        Path | None,
        typer.Option(
            "--in", metavar="DIR", help="Search a directory, through an index kept in the cache."
        ),
    ] = None,
    directory: IndexOption = None,
    top: TopOption = 10,
    mode: ModeOption = Mode.blend,
    path: PathOption = None,
    where: WhereOption = None,
    min_score: MinScoreOption = None,
    plain: Annotated[
        bool, typer.Option("--plain", help='Treat ", - and * as punctuation.')
    ] = False,
    explain: ExplainOption = False,
    format: HitFormatOption = HitFormat.table,
) -> None:
    """Find documents by meaning and by keyword.

    Example: lsa search "moon landing" --in ~/notes
    """
    if bool(query) == bool(queries):
        raise InputError('Give either a query, as in lsa search "moon landing", or --queries FILE.')
    if source and directory and directory != Path(os.environ.get("LSA_INDEX", "")):
        raise InputError("Give --in DIR, which keeps its own index, or -i DIR, not both.")
    check_hit_format(format, explain)
    texts = _read_queries(queries) if queries else {}
    index = _open_cached_index(source) if source else open_index(directory)
    options: dict[str, Any] = {"top": top, "mode": mode.value, "path": path}
    options |= {"where": where, "min_score": min_score, "explain": explain, "plain": plain}
    field_names = list(index.reader.fields.types) if format == HitFormat.csv else []
    if queries:
        results = index.search_many(texts, **options)
        print_hits(results, format, explain=explain, field_names=field_names, show_query=True)
        _print_batch_notices(index, texts, plain)
        if missing := [id for id, hits in zip(texts, results, strict=True) if not hits]:
            print_notice(
                f"No hits for {len(missing):,} of {len(texts):,} queries: {format_names(missing)}."
            )
        return
    text = " ".join(argument.strip() for argument in query or ())
    hits = index.search(text, **options)
    for notice in index.parse_query(text, plain=plain).notices:
        print_notice(notice)
    if not hits:
        print_notice(f"No hits{_explain_no_hits(index, text, options)}.")
        raise typer.Exit(1)
    print_hits([hits], format, explain=explain, field_names=field_names)


def _print_batch_notices(index: Index, texts: dict[str, str], plain: bool) -> None:
    notices = (
        f'Query "{id}": {notice}'
        for id, text in texts.items()
        for notice in index.parse_query(text, plain=plain).notices
    )
    for notice in islice(notices, _MAX_BATCH_NOTICES):
        print_notice(notice)
    if next(notices, None):
        print_notice("Notices about later queries are omitted.")


def _read_queries(file: Path) -> dict[str, str]:
    return read_query_stream(sys.stdin.buffer) if str(file) == "-" else read_queries(file)


def _open_cached_index(source: Path) -> Index:
    start = time.perf_counter()
    index = cached_index(source)
    if index.changes and (index.changes.rebuilt or index.changes.incremental):
        report_update(index, time.perf_counter() - start)
    return index


def _explain_no_hits(index: Index, text: str, options: dict[str, Any]) -> str:
    mode, plain = options["mode"], options["plain"]
    if not index.tokenizer(text):
        return ": the query is empty or only stop words"
    if index.search(text, top=1, mode=mode, plain=plain):
        return " pass the filters"
    query = index.parse_query(text, plain=plain)
    if query.terms and (query.required or query.excluded or query.excluded_terms):
        return " satisfy the query's phrases and exclusions; --plain turns them off"
    if mode == Mode.latent and index.search(text, top=1, plain=plain):
        return ": these words are too rare to have a latent meaning; leave out --mode latent"
    return ""
