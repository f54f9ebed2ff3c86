"""Options that several commands share, and the functions that interpret them."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from lsa.errors import InputError, StorageError
lazy from lsa.api.index import Index

DEFAULT_INDEX = ".lsa"


class Mode(StrEnum):
    blend = "blend"
    latent = "latent"
    keyword = "keyword"


class HitFormat(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
    trec = "trec"


IndexOption = Annotated[
    Path | None,
    typer.Option(
        "--index",
        "-i",
        envvar="LSA_INDEX",
        metavar="DIR",
        help=f"The index directory. Default: {DEFAULT_INDEX}, here or above.",
    ),
]
TopOption = Annotated[int, typer.Option("--top", "-n", min=1, help="How many results to list.")]
MemoryOption = Annotated[
    str | None,
    typer.Option(metavar="SIZE", help="Memory budget, such as 1GB. Default: 60% of what is free."),
]
JobsOption = Annotated[int | None, typer.Option(metavar="N", help="Cores to use. Default: all.")]
ModeOption = Annotated[
    Mode, typer.Option(help="Rank by meaning, by shared words, or by both.", case_sensitive=False)
]
HitFormatOption = Annotated[
    HitFormat, typer.Option("--format", help="json is one object a line.", case_sensitive=False)
]
PathOption = Annotated[
    list[str] | None,
    typer.Option(metavar="GLOB", help="List only documents whose path or id matches. Repeatable."),
]
MinScoreOption = Annotated[
    float | None,
    typer.Option(metavar="X", help="List no score below this. Under 0, list unrelated ones too."),
]
ExplainOption = Annotated[
    bool, typer.Option("--explain", help="Split each score into the words that made it.")
]
WhereOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FIELD=VALUE", help="Only documents that match; also !=, <, <=, >, >=. May repeat."
    ),
]


def find_index_directory(directory: Path | None) -> Path:
    """Return `directory`, or if None the nearest .lsa in the working directory or a parent."""
    if directory is not None:
        return directory
    for parent in (Path.cwd(), *Path.cwd().parents):
        if (parent / DEFAULT_INDEX).is_dir():
            return parent / DEFAULT_INDEX
    raise StorageError("No index here or above. Make one with `lsa index SOURCE`, or give -i DIR.")


def open_index(directory: Path | None) -> Index:
    return Index.open(find_index_directory(directory))


def parse_components(text: str) -> int | float | str:
    """Parse -k: a count, a fraction of the variance ("0.95" or "95%"), or "elbow"."""
    if text.lower() == "elbow":
        return "elbow"
    if text.isdecimal() and int(text) > 0:
        return int(text)
    try:
        fraction = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        fraction = 0.0
    if not 0 < fraction < 1:
        raise InputError(f'-k cannot be "{text}"; give a count (20), a fraction (0.95) or "elbow".')
    return fraction
