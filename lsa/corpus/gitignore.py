"""Match paths against gitignore patterns, for ignore files and the include and exclude globs."""

import os
import re
from collections.abc import Iterable
from itertools import chain, groupby, pairwise
from typing import NamedTuple

lazy import gitmatch

from lsa.errors import InputError
from lsa.streams.decoding import decode_text

_LITERAL_NAME = re.compile(r"\*?[^*?\[\\/\s]+")
_MATCH_NOTHING = "(?!)"
# Consecutive "**" segments are equivalent to one, and a leading one needs no anchoring slash.
_GLOBSTARS = re.compile(r"(?:^/?|(?<=/))\*{2,}(?:/\*{2,})*(?=/| *$)")


class PatternList:
    """Gitignore patterns, of which the last one that matches takes precedence."""

    def __init__(self, lines: Iterable[str]) -> None:
        lines = [line for line in lines if line.strip() and not line.startswith("#")]
        self._groups = [
            (not is_negated, _PatternSet(line[is_negated:] for line in group))
            for is_negated, group in groupby(lines, key=lambda line: line.startswith("!"))
        ][::-1]

    def match_path(self, path: str) -> bool | None:
        """Return True if `path` matches, False if a "!" pattern matches it, and otherwise None.

        `path` is relative to the patterns' directory, and ends with "/" if it is a directory.
        """
        for result, patterns in self._groups:
            if patterns.match_path(path):
                return result
        return None


class _PatternSet:
    """A union of patterns. Most are a name or `*.ext`, which need only a suffix comparison."""

    def __init__(self, patterns: Iterable[str]) -> None:
        suffixes, name_regexes, path_regexes = [], [], []
        for pattern in patterns:
            if _LITERAL_NAME.fullmatch(pattern):
                suffixes.append(pattern[1:] if pattern.startswith("*") else "/" + pattern)
            elif "/" in pattern.rstrip(" ").removesuffix("/"):
                path_regexes.append(_translate_pattern(pattern))
            else:
                name_regexes.append(_translate_pattern("/" + pattern))
        self._suffixes = tuple(suffixes)
        self._name_regex = re.compile("|".join(name_regexes) or _MATCH_NOTHING)
        self._path_regex = re.compile("|".join(path_regexes) or _MATCH_NOTHING)

    def match_path(self, path: str) -> bool:
        name = path[path.rfind("/", 0, -1) + 1 :]
        return bool(
            f"/{name.rstrip('/')}".endswith(self._suffixes)
            or self._name_regex.fullmatch(name)
            or self._path_regex.fullmatch(path)
        )


def _translate_pattern(pattern: str) -> str:
    """Return a regular expression for the paths that `pattern` names; a directory ends in "/"."""
    try:
        result = gitmatch.pattern2regex(_GLOBSTARS.sub("**", re.sub("^(?=[!#])", r"\\", pattern)))
    except gitmatch.InvalidPatternError:
        result = None  # As in git, a malformed pattern matches nothing.
    return f"{result.regex}(?<!/)/{'' if result.dir_only else '?'}" if result else _MATCH_NOTHING


class GlobMatcher(PatternList):
    """User-supplied globs. They may contain braces, and may start with the source's `id_prefix`."""

    def __init__(self, globs: Iterable[str], id_prefix: str) -> None:
        lines = []
        for glob in chain.from_iterable(map(_expand_braces, globs)):
            line = re.sub(r"^\./", "/", glob.replace(os.sep, "/"))
            line = "\\" + line if line.startswith("#") else line
            if _translate_pattern(line.removeprefix("!")) == _MATCH_NOTHING:
                raise InputError(f'"{glob}" is not a glob; write one such as "*.pdf" or "drafts/".')
            lines.append(line)
            relative_glob = line.lstrip("/").removeprefix(id_prefix.lstrip("/"))
            if relative_glob and relative_glob != line.lstrip("/"):
                lines.append("/" + relative_glob)
        super().__init__(lines)


def _expand_braces(glob: str) -> list[str]:
    """Expand `*.{pdf,docx}` to one glob for each alternative."""
    braces = re.search(r"\{([^{}]*,[^{}]*)\}", glob)
    if braces is None:
        return [glob]
    prefix, suffixes = glob[: braces.start()], _expand_braces(glob[braces.end() :])
    return [prefix + choice + suffix for choice in braces[1].split(",") for suffix in suffixes]


class IgnoreFile(NamedTuple):
    """Its patterns apply to `prefix + path[start:]`, for a `path` relative to the source."""

    patterns: PatternList
    start: int = 0
    prefix: str = ""


def is_ignored(ignore_files: Iterable[IgnoreFile], relative_path: str) -> bool:
    """Apply `ignore_files`, ordered innermost first, to a path relative to the source."""
    for patterns, start, prefix in ignore_files:
        result = patterns.match_path(prefix + relative_path[start:])
        if result is not None:
            return result
    return False


def load_ignore_files(directory: str, start: int = 0) -> list[IgnoreFile]:
    """Return the ignore files of `directory`, in descending precedence."""
    ignore_files = []
    for name in (".gitignore", ".git/info/exclude"):
        path = os.path.join(directory, name)
        if os.path.isfile(path) and os.access(path, os.R_OK):
            with open(path, "rb") as file:
                patterns = PatternList(re.split("\r?\n", decode_text(file.read())))
            ignore_files.append(IgnoreFile(patterns, start))
    return ignore_files


def load_ancestor_ignore_files(source_path: str) -> list[IgnoreFile]:
    """Return the ignore files between a source directory and the root of its git repository.

    The result is empty outside a repository, and if those files ignore the source itself.
    """
    directories = [source_path]
    while not os.path.lexists(os.path.join(directories[0], ".git")):
        if os.path.dirname(directories[0]) == directories[0]:
            return []
        directories.insert(0, os.path.dirname(directories[0]))
    ignore_files: list[IgnoreFile] = []
    for directory, child in pairwise(directories):
        ignore_files = [
            file._replace(prefix=f"{file.prefix}{os.path.basename(child)}/")
            for file in (*load_ignore_files(directory), *ignore_files)
        ]
        if is_ignored(ignore_files, ""):
            return []
    return ignore_files
