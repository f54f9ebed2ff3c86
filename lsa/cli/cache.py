"""`lsa cache`: list or delete the indexes that `lsa search --in` has built."""

from dataclasses import asdict
from enum import StrEnum
from typing import Annotated

import typer

from lsa.cli.output import Format, FormatOption, format_count, print_rows
from lsa.cli.terminal import print_notice
from lsa.errors import InputError
lazy from lsa.api.cache import clear_cache, list_cache
lazy from lsa.storage.output_registry import get_cache_directory


class CacheAction(StrEnum):
    list = "list"
    clear = "clear"


def cache(
    action: Annotated[CacheAction, typer.Argument(help="What to do.")] = CacheAction.list,
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SOURCE]...", help="Clear only the indexes of these."),
    ] = None,
    format: FormatOption = Format.table,
) -> None:
    """List or clear the indexes that `lsa search --in` keeps. Your own files are never touched.

    Example: lsa cache clear ~/notes
    """
    if action == CacheAction.clear:
        cleared = clear_cache(sources or None)
        megabytes = sum(index.bytes for index in cleared) / 1e6
        source_count = format_count(len(cleared), "source")
        print_notice(f"Cleared the index of {source_count}, freeing {megabytes:,.1f} MB.")
    elif sources:
        raise InputError("`lsa cache list` takes no source; did you mean `lsa cache clear`?")
    elif indexes := list_cache():
        print_rows(map(asdict, indexes), format)
    else:
        print_notice(f"No index is cached in {get_cache_directory()}.")
