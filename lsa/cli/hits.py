"""Print hits as a readable list, JSON Lines, CSV or a TREC run."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import quote

from lsa.cli.options import HitFormat
from lsa.cli.output import format_csv_line, format_json_line
from lsa.cli.terminal import (
    escape_controls,
    find_line_spans,
    format_single_line,
    style_text,
    wrap_text,
)
from lsa.errors import InputError
lazy from lsa.index.fields import name_field_columns

if TYPE_CHECKING:
    from lsa.search.hits import Contribution, Hit

_INDENT = " " * 5
_MAX_EXPLANATION_ROWS = 8


def check_hit_format(format: HitFormat, explain: bool) -> None:
    if explain and format == HitFormat.trec:
        raise InputError("A TREC run cannot hold --explain; use --format table, json or csv.")


def print_hits(
    results: Iterable[list[Hit]],
    format: HitFormat,
    *,
    explain: bool,
    field_names: Iterable[str] = (),
    show_query: bool = False,
    cache_by_id: bool = False,
) -> None:
    """Print the hits of each query.

    Args:
        field_names: The metadata fields that get a column in CSV.
        show_query: In the table format, print each query above its hits.
        cache_by_id: Format each document once; valid if its snippet is the same in all its hits.
    """
    results, cache_by_id = filter(None, results), cache_by_id and not explain
    if format == HitFormat.trec:
        _print_trec(results)
    elif format == HitFormat.table:
        _print_table(results, show_query, cache_by_id)
    else:
        _print_records(results, format == HitFormat.json, explain, field_names, cache_by_id)


def _print_trec(results: Iterable[list[Hit]]) -> None:
    escape_id = cache(_escape_trec_id)
    for hits in results:
        query, lines, max_score = _escape_trec_id(hits[0].query), [], float("inf")
        for hit in hits:
            # trec_eval sorts by float32 score and then by id, so ties are lowered by a few ulps.
            score = min(hit.score, max_score)
            max_score = score - abs(score) * 2**-22 - 1e-30
            lines.append(f"{query} Q0 {escape_id(hit.id)} {hit.rank} {score:.9g} lsa")
        print("\n".join(lines))


def _escape_trec_id(id: str) -> str:
    """Percent-encode whitespace, which separates the fields of a run."""
    if id.isalnum():
        return id
    return escape_controls(re.sub(r"\s", lambda space: quote(space[0]), id)) or "-"


def _print_records(
    results: Iterable[list[Hit]],
    as_json: bool,
    explain: bool,
    field_names: Iterable[str],
    cache_by_id: bool,
) -> None:
    trailing = ["title", "snippet", "location", *["highlights"] * as_json]
    trailing += [*["explanation"] * explain, "anchor", "passage", *["metadata"] * as_json]
    header = ["query", "rank", "id", "path", "score", *trailing]
    columns = name_field_columns(() if as_json else field_names, header)

    def format_fields(hit: Hit, names: Iterable[str]) -> str:
        row = {name: getattr(hit, name) for name in names}
        if columns and "title" in row:
            row |= {column: hit.metadata.get(name) for name, column in columns.items()}
        if "explanation" in row:
            row["explanation"] = [
                {**asdict(part), "score": part.score}
                if as_json
                else f"{part.word} {part.score:.6g}"
                for part in hit.explanation
            ]
        return format_json_line(row)[1:-1] if as_json else format_csv_line(row.values())

    def format_document(hit: Hit) -> tuple[str, str]:
        return format_fields(hit, ["id", "path"]), format_fields(hit, trailing)

    formatter = _memoize_by_id(format_document) if cache_by_id else format_document
    template = '{%s, "rank": %d, %s, "score": %r, %s}\n' if as_json else "%s,%d,%s,%r,%s\n"
    for query_index, hits in enumerate(results):
        if not (query_index or as_json):
            print(format_csv_line([*header, *columns.values()]))
        query, rows = (
            format_fields(hits[0], ["query"]),
            zip(hits, map(formatter, hits), strict=True),
        )
        lines = [template % (query, hit.rank, head, hit.score, tail) for hit, (head, tail) in rows]
        sys.stdout.write("".join(lines))


def _print_table(results: Iterable[list[Hit]], show_query: bool, cache_by_id: bool) -> None:
    formatter = _memoize_by_id(_format_entry) if cache_by_id else _format_entry
    for hits in results:
        lines = [f"{hit.rank:>3}. {hit.score:.3f}  {formatter(hit)}" for hit in hits]
        if show_query:
            lines = [style_text(f"# {format_single_line(hits[0].query)}", "1"), *lines, ""]
        print("\n".join(lines))


def _format_entry(hit: Hit) -> str:
    location = f" ({format_single_line(hit.location)})" if hit.location else ""
    name = f"{hit.id}#{hit.anchor}" if hit.anchor and "#" not in hit.id else hit.id
    lines = [style_text(format_single_line(name), "1;36") + location]
    if not hit.snippet.startswith(hit.title.removesuffix("…")):
        lines.append(style_text(wrap_text(hit.title, len(_INDENT)), "1"))
    if hit.snippet:
        spans = find_line_spans(hit.snippet, len(_INDENT))
        lines += (_highlight_line(hit, start, stop) for start, stop in spans)
    if hit.explanation:
        lines += _format_explanation(hit.explanation)
    return f"\n{_INDENT}".join(lines)


def _highlight_line(hit: Hit, start: int, stop: int) -> str:
    pieces = []
    for first, last in hit.highlights:
        first, last = max(first, start), min(last, stop)
        if first < last:
            pieces.append(escape_controls(hit.snippet[start:first]))
            pieces.append(style_text(escape_controls(hit.snippet[first:last]), "1;33"))
            start = last
    return "".join(pieces) + escape_controls(hit.snippet[start:stop])


def _format_explanation(parts: Sequence[Contribution]) -> Iterator[str]:
    yield style_text("  score  keyword   latent  word", "2")
    for part in parts[:_MAX_EXPLANATION_ROWS]:
        yield _format_totals([part], format_single_line(part.word) + " (shared)" * part.shared)
    if remaining := parts[_MAX_EXPLANATION_ROWS:]:
        yield _format_totals(remaining, f"{len(remaining):,} more")


def _format_totals(parts: Sequence[Contribution], label: str) -> str:
    keyword, latent = sum(part.keyword for part in parts), sum(part.latent for part in parts)
    return f"{keyword + latent:7.3f}  {keyword:7.3f}  {latent:7.3f}  {label}"


def _memoize_by_id[T](formatter: Callable[[Hit], T]) -> Callable[[Hit], T]:
    formatted: dict[str, T] = {}
    return lambda hit: formatted.get(hit.id) or formatted.setdefault(hit.id, formatter(hit))
