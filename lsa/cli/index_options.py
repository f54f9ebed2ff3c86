"""The flags of `lsa index`. A setting that is not given is None, so that a refresh keeps it."""

import os
import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from lsa.cli.options import parse_components
from lsa.errors import InputError
from lsa.index import defaults
lazy from lsa.streams.decoding import decode_text


def _create_option(metavar: str, help: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=help, show_default=False)


Sources = Annotated[
    list[str] | None,
    Argument(metavar="[SOURCE]...", help="Directories, files, tables of records, or - for stdin."),
]
Add = Annotated[bool, Option("--add", help="Add these sources to those that the index has.")]
Remove = Annotated[bool, Option("--remove", help="Drop these sources, and keep the rest.")]
Replace = Annotated[bool, Option("--replace", help="Start again from these sources and flags.")]
Strict = Annotated[bool, Option("--strict", help="Make a file that cannot be indexed an error.")]
Components = Annotated[
    str | None,
    _create_option(
        "K", "Components: a count, a fraction (0.5), elbow or auto.", "--components", "-k"
    ),
]
Solver = Annotated[
    str | None, _create_option("NAME", "lanczos (exact, the default) or randomized.")
]

Include = Annotated[list[str] | None, _create_option("GLOB", "Take only these files. May repeat.")]
Exclude = Annotated[list[str] | None, _create_option("GLOB", "Leave these files out. May repeat.")]
Ignore = Annotated[
    bool | None,
    Option("--ignore/--no-ignore", help="Leave out hidden and git-ignored files (the default)."),
]
FollowLinks = Annotated[
    bool | None,
    Option("--follow-links/--no-follow-links", help="Follow symbolic links out of the sources."),
]
Split = Annotated[
    str | None, _create_option("PART", "Index each section, page, paragraph or line; or none.")
]
TextColumn = Annotated[list[str] | None, _create_option("COL", "The records' text. May repeat.")]
IdColumn = Annotated[str | None, _create_option("COL", "The records' ids.")]
Fields = Annotated[
    str | None,
    _create_option("NAMES", "The fields to store, with commas; none; or all (the default)."),
]
Sheet = Annotated[str | None, _create_option("NAME", "The sheet of a workbook of records.")]
Encoding = Annotated[
    str | None, _create_option("NAME", "Of text files that are not UTF-8, or auto.")
]

Language = Annotated[
    str | None,
    _create_option("NAME", "A name or code, several with commas, or auto (the default)."),
]
StopWords = Annotated[
    str | None,
    _create_option("WORDS", "A file of words, words with commas, none, or auto (the default)."),
]
Stemmer = Annotated[
    str | None,
    _create_option("NAME", "snowball (the default), none, or nltk's porter, lancaster..."),
]
Splitter = Annotated[
    str | None,
    _create_option("NAME", "unicode (the default), or nltk's treebank, wordpunct, tweet..."),
]
Ngrams = Annotated[
    str | None,
    _create_option("N", "Also count runs of up to N words; or a range, as 2-3.", "--ngrams"),
]
Phrases = Annotated[
    bool | None, Option("--phrases/--no-phrases", help="Learn the corpus's two-word phrases.")
]

LocalWeight = Annotated[
    str | None,
    _create_option("NAME", f"raw, binary, log or bm25. Default: {defaults.LOCAL_WEIGHT}."),
]
GlobalWeight = Annotated[
    str | None, _create_option("NAME", f"idf, entropy or none. Default: {defaults.GLOBAL_WEIGHT}.")
]
MinDf = Annotated[
    str | None, _create_option("N", "Latent terms are in at least this count or fraction.")
]
MaxDf = Annotated[
    str | None, _create_option("N", "Latent terms are in at most this count or fraction.")
]
MaxFeatures = Annotated[
    int | None,
    _create_option("N", f"Maximum number of latent terms. Default: {defaults.MAX_LATENT_TERMS}."),
]
Scheduler = Annotated[
    str | None, _create_option("ADDRESS", "Build on this Dask cluster.", "--scheduler")
]


def parse_setting(name: str, value: Any) -> Any:
    """Return the setting that a flag's value stands for."""
    return _PARSERS[name](value) if name in _PARSERS else value


def _parse_stop_words(text: str) -> bool | list[str]:
    if text.lower() in ("auto", "none"):
        return text.lower() == "auto"
    if "," in text and not os.path.exists(text):
        return text.replace(",", " ").split()
    if not os.path.exists(text):
        raise InputError(
            f'There is no file of stop words "{text}"; give a file, "auto", "none", or words with '
            f'commas, as in "{text},".'
        )
    # Published lists have comments: after "#" in most, and after "|" in Snowball's.
    content = re.sub(r"(?m)(?:^|\s)[#|][^\r\n]*", " ", decode_text(Path(text).read_bytes()))
    return content.replace(",", " ").split()


def _parse_fields(text: str) -> list[str] | None:
    if text in ("all", "none"):
        return None if text == "all" else []
    return [name.strip() for name in text.split(",") if name.strip()]


def _parse_ngram_range(text: str) -> tuple[int, int]:
    match text.replace(",", "-").split("-"):
        case [longest] if longest.isdecimal():
            return 1, int(longest)
        case [shortest, longest] if shortest.isdecimal() and longest.isdecimal():
            return int(shortest), int(longest)
    raise InputError(f'--ngrams cannot be "{text}"; give the longest (2) or a range (2-3).')


def _parse_document_frequency(text: str) -> float | str:
    try:
        return text if text == "auto" else int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise InputError(
            f'"{text}" is not a number of documents (5) or a fraction (0.5).'
        ) from None


_PARSERS: dict[str, Any] = {
    "n_components": lambda text: text if text == "auto" else parse_components(text),
    "split": lambda text: None if text == "none" else text,
    "encoding": lambda text: None if text == "auto" else text,
    "fields": _parse_fields,
    "stop_words": _parse_stop_words,
    "ngram_range": _parse_ngram_range,
    "min_df": _parse_document_frequency,
    "max_df": _parse_document_frequency,
}
