"""`lsa terms`: list the words related to a word."""

from dataclasses import asdict
from typing import Annotated

import typer

import lsa
from lsa.cli.options import IndexOption, TopOption, WhereOption, open_index
from lsa.cli.output import Format, FormatOption, print_rows
from lsa.cli.terminal import print_notice


def terms(
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="WORD...", help="A word, several words, a text, or a document's id or file."
        ),
    ],
    index_directory: IndexOption = None,
    top: TopOption = 10,
    where: WhereOption = None,
    format: FormatOption = Format.table,
) -> None:
    """List the words that occur in the same contexts as this one, or a text's subject.

    Example: lsa terms physician
    """
    related_terms = lsa.terms(open_index(index_directory), " ".join(words), top=top, where=where)
    if not related_terms:
        print_notice("No related words.")
        raise typer.Exit(1)
    print_rows(map(asdict, related_terms), format)
