"""`lsa duplicates`: list the groups of exact and near duplicates."""

from typing import Annotated

import typer

import lsa
from lsa.cli.options import IndexOption, WhereOption, open_index
from lsa.cli.output import Format, FormatOption, Row, format_count, print_rows
from lsa.cli.terminal import format_single_line, print_notice, style_text


def duplicates(
    index_directory: IndexOption = None,
    threshold: Annotated[
        float,
        typer.Option(metavar="RATIO", help="Minimum fraction of shared words, from 0.5 to 1."),
    ] = 0.85,
    where: WhereOption = None,
    format: FormatOption = Format.table,
) -> None:
    """List groups of exact and near duplicates, largest first. Nothing is deleted.

    Example: lsa duplicates --threshold 0.95 --format json
    """
    index = open_index(index_directory)
    groups = lsa.duplicates(index, threshold=threshold, where=where)
    numbered = list(enumerate(groups, 1))
    if format == Format.json:
        print_rows(({"group": number, **vars(group)} for number, group in numbered), format)
    elif format == Format.csv:
        print_rows((row for each in numbered for row in _build_member_rows(*each)), format)
    else:
        for number, group in numbered:
            _print_group(number, group)
    mask = index.reader.fields.match(where)
    total = format_count(len(index) if mask is None else int(mask.sum()), "document")
    member_count = sum(len(g.ids) for g in groups)
    if groups:
        print_notice(f"{member_count:,} of {total} are in {format_count(len(groups), 'group')}.")
    else:
        print_notice(f"No duplicates among {total}.")


def _build_member_rows(number: int, group: lsa.DuplicateGroup) -> list[Row]:
    columns = {"similarity": group.similarity, "exact": group.exact, "title": group.title}
    return [{"group": number, "id": id, **columns} for id in group.ids]


def _print_group(number: int, group: lsa.DuplicateGroup) -> None:
    # Rounded down, so that 100% means that no word differs.
    similarity = "identical" if group.exact else f"{int(group.similarity * 100 + 1e-9)}% alike"
    heading = style_text(f"{number}. {len(group.ids):,} documents, {similarity}:", "1")
    print(heading, format_single_line(group.title))
    for id in group.ids:
        print(f"   {format_single_line(id)}")
