"""The paths to index, and the options that control how they are read."""

import os
import posixpath
from dataclasses import dataclass

from lsa.errors import InputError
from lsa.streams.decoding import check_encoding
from lsa.validation import check_choice

SPLIT_UNITS = ("section", "page", "paragraph", "line")


@dataclass(frozen=True)
class Source:
    """A directory or file. `name`, as typed, is the prefix of its ids; `path` is its real path."""

    name: str
    path: str

    @classmethod
    def from_path(cls, path: str | os.PathLike[str]) -> Source:
        path = os.fsdecode(path)
        if not path or "\0" in path:
            raise InputError(f'{path!r} is not a path; use "." for the current directory.')
        name = escape_file_name(posixpath.normpath(path.replace(os.sep, "/")))
        expanded_path = path if os.path.lexists(path) else os.path.expanduser(path)
        return cls(name, os.path.realpath(expanded_path))


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Which files are read, and how they become documents. See docs/sources.md."""

    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    ignore: bool = True
    follow_links: bool = False
    split: str | None = None
    text_column: tuple[str, ...] = ()
    id_column: str | None = None
    sheet: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        # Lists from JSON, and single values, are normalized to tuples of strings.
        for name in ("include", "exclude", "text_column"):
            value = getattr(self, name)
            items = (value,) if isinstance(value, str | int) else tuple(value or ())
            if not all(isinstance(item, str | int) and item != "" for item in items):
                raise InputError(f"`{name}` cannot be {value!r}; give one or more names.")
            object.__setattr__(self, name, tuple(map(str, items)))
        for name in ("id_column", "sheet"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, str(getattr(self, name)))
        for name in ("ignore", "follow_links"):
            check_choice(name, getattr(self, name), (True, False))
        check_encoding(self.encoding)
        if self.split is not None:
            check_choice("split", self.split, SPLIT_UNITS)


def escape_file_name(name: str) -> str:
    r"""Return a file name as valid UTF-8, with each undecodable byte escaped: caf\xe9.txt."""
    return os.fsencode(name).decode("utf-8", "backslashreplace")
