"""Exceptions for expected failures. Each message gives the value, the cause and the remedy."""

from collections.abc import Collection, Iterable
from importlib import import_module
from itertools import islice
from types import ModuleType
lazy from difflib import get_close_matches


class LsaError(Exception):
    """Base of every expected failure."""


class InputError(LsaError, ValueError):
    """A setting, file or value cannot be used."""


class NotFoundError(LsaError, LookupError):
    """A named document, word or column does not exist."""


class StorageError(LsaError):
    """A stored index or model is missing, damaged, too new, or busy."""


class ClusterError(LsaError):
    """A Dask cluster cannot be reached or cannot do the work."""


class MissingExtraError(LsaError, ImportError):
    """An optional dependency is not installed."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or raise MissingExtraError that names its `extra`."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'This needs the "{extra}" extra; install it with: pip install "lsa-toolkit[{extra}]"'
        ) from error


def format_suggestion(name: str, candidates: Iterable[str]) -> str:
    """Return the end of a "no such name" message: the closest candidate, or a full stop."""
    matches = get_close_matches(name, list(candidates), n=1)
    return f'; did you mean "{matches[0]}"?' if matches else "."


def format_names(names: Collection[object], max_count: int = 10) -> str:
    """Return the first `max_count` names, quoted, and a count of the rest."""
    listed = ", ".join(f'"{name}"' for name in islice(names, max_count))
    return f"{listed} and {len(names) - max_count:,} more" if len(names) > max_count else listed
