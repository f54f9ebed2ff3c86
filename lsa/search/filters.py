"""Select documents by globs on their paths and ids."""

import os
import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import PurePath

import numpy as np

from lsa.corpus.gitignore import GlobMatcher
from lsa.index.index_reader import IndexReader


def match_path_globs(reader: IndexReader, globs: Sequence[str]) -> np.ndarray:
    """Return a mask of the documents that match. A leading "!" excludes; no glob matches none."""
    GlobMatcher(globs, "")  # Reports a malformed glob as the caller wrote it.
    included = [glob for glob in globs if not glob.startswith("!")]
    excluded = [glob[1:] for glob in globs if glob.startswith("!")]
    mask = _match_any(reader, included) if included else np.full(len(reader.lengths), bool(globs))
    return mask & ~_match_any(reader, excluded) if excluded else mask


def _match_any(reader: IndexReader, globs: Sequence[str]) -> np.ndarray:
    """Match globs at any depth of an id or a source-relative path, and as absolute paths."""
    documents = reader.documents
    match_relative = _compile_globs(
        [f"**/{glob}" for glob in globs if not os.path.isabs(glob)]
    ).match_path
    match_absolute = _compile_globs([_resolve_glob(glob) for glob in globs]).match_path
    # Ancestors of a source are stripped, or "*old*" would match all of /home/harold.
    parents = sorted(set(map(os.path.dirname, reader.source_paths)), key=len)
    parent_pattern = re.compile(
        "|".join(f"^{re.escape(_convert_to_posix(path))}" for path in parents[::-1])
    )

    def match_name(name: str) -> bool:
        return bool(match_relative("_/" + parent_pattern.sub("", name, 1).lstrip("/")))

    paths = map(_convert_to_posix, documents.paths.tolist())
    path_mask = [
        bool(path) and (match_name(path) or bool(match_absolute(path.lstrip("/"))))
        for path in paths
    ]
    mask = np.repeat(np.array(path_mask, bool), np.diff(documents.path_documents))
    unmatched = np.flatnonzero(~mask)
    mask[unmatched] = list(map(match_name, documents.ids.take(unmatched).tolist()))
    return mask


def _compile_globs(globs: Sequence[str]) -> GlobMatcher:
    """Compile globs so that a directory also matches its descendants."""
    return GlobMatcher([glob.rstrip("/") + suffix for glob in globs for suffix in ("", "/**")], "")


def _resolve_glob(glob: str) -> str:
    """Resolve the directories before the first wildcard, as stored paths are."""
    parts = PurePath(os.path.expanduser(glob)).parts
    literal_parts = list(takewhile(lambda part: not re.search(r"[*?\[{]", part), parts))
    directory = re.sub(
        r"[*?\[]", r"[\g<0>]", _convert_to_posix(os.path.realpath(os.path.join("", *literal_parts)))
    )
    return "/" + "/".join([directory.strip("/"), *parts[len(literal_parts) :]]).lstrip("/")


def _convert_to_posix(path: str) -> str:
    return path.replace(os.sep, "/")
