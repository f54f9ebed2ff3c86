"""List the files of the sources, in a deterministic order."""

import os
import stat
from collections import Counter, deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from lsa.corpus.document import Skipped
from lsa.corpus.format_detection import detect_record_format, is_report
from lsa.corpus.gitignore import (
    GlobMatcher,
    IgnoreFile,
    is_ignored,
    load_ancestor_ignore_files,
    load_ignore_files,
)
from lsa.corpus.sources import ReadOptions, Source, escape_file_name
from lsa.errors import InputError
from lsa.storage.output_registry import get_file_identity, load_output_identities

_MAX_TIMESTAMP = 2**37  # Within the range of `datetime`.


class SourceFile(NamedTuple):
    """A file to read, or its byte range from `start` to `stop`.

    `fingerprint` is a hash of its size, mtime and ctime. `has_records` marks a table or JSON
    file that was named as a source. `record_offset` counts the lines or messages before `start`.
    """

    id: str
    path: str
    size: int
    fingerprint: int
    has_records: bool
    source_index: int
    modified_seconds: int = 0
    start: int = 0
    stop: int | None = None
    record_offset: int = 0

    @property
    def range_bytes(self) -> int | None:
        return None if self.stop is None else self.stop - self.start


@dataclass
class FileListing:
    """`ignored` counts the deliberately omitted entries by reason; a directory counts once."""

    files: list[SourceFile] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    ignored: Counter[str] = field(default_factory=Counter)


def list_files(
    sources: Sequence[Source],
    options: ReadOptions,
    *,
    excluded_directories: Sequence[str] = (),
    only_paths: Collection[str] | None = None,
    on_listed: Callable[[list[SourceFile]], None] | None = None,
) -> FileListing:
    """List each real file once. `excluded_directories` and `only_paths` contain real paths.

    `only_paths` restricts the result to the entries at or below those paths, which need not exist.
    Their ancestors are not scanned. `on_listed` receives the files of each directory or file source
    as soon as they are found.
    """
    on_listed = on_listed or (lambda files: None)
    listing = FileListing()
    # A table that is named as a source yields records, even if its directory is a source too.
    record_paths = {
        source.path
        for source in sources
        if os.path.isfile(source.path) and detect_record_format(source.name, source.path, options)
    }
    visited: set[str] = set()
    for source_index, source in enumerate(sources):
        if only_paths is not None and not any(_are_nested(source.path, p) for p in only_paths):
            continue
        status = _stat_source(source)
        if source.path in visited:
            continue
        if stat.S_ISDIR(status.st_mode):
            omitted_paths = {*visited, *record_paths, *excluded_directories}
            walker = _DirectoryWalker(
                sources, source_index, options, omitted_paths, excluded_directories, on_listed
            )
            result = walker.walk_source(only_paths)
            visited |= walker.visited - record_paths
            listing.files += result.files
            listing.skipped += result.skipped
            listing.ignored += result.ignored
        else:
            visited.add(source.path)
            is_records, file_count = source.path in record_paths, len(listing.files)
            _add_file(listing, source.name, source.path, status, is_records, source_index)
            on_listed(listing.files[file_count:])
    _escape_ids(listing.files)
    return listing


type _Entry = os.DirEntry[str] | Path


class _WalkEntry(NamedTuple):
    """A directory to scan or a symbolic link to resolve."""

    path: str
    relative_path: str  # Relative to the source. A directory ends with "/"; the source is "".
    ignore_files: list[IgnoreFile]
    is_included: bool


class _DirectoryWalker:
    """A depth-first walk of one source. Links are resolved last, so a file keeps its own name."""

    def __init__(
        self,
        sources: Sequence[Source],
        source_index: int,
        options: ReadOptions,
        omitted_paths: set[str],
        excluded_directories: Sequence[str],
        on_listed: Callable[[list[SourceFile]], None],
    ) -> None:
        source = sources[source_index]
        self._root, self._source_index, self._options = source.path, source_index, options
        self._id_prefix = "" if source.name == "." else source.name.rstrip("/") + "/"
        self._include = GlobMatcher(options.include, self._id_prefix) if options.include else None
        self._exclude = GlobMatcher(options.exclude, self._id_prefix) if options.exclude else None
        self._omitted_paths, self._on_listed = omitted_paths, on_listed
        self.visited: set[str] = set()
        self._output_identities = load_output_identities() if options.ignore else set()
        self._source_prefixes = tuple(os.path.join(other.path, "") for other in sources)
        # A link's target inside a later source keeps the id that it has there.
        self._excluded_prefixes = (
            *self._source_prefixes[source_index + 1 :],
            *(os.path.join(path, "") for path in excluded_directories),
        )

    def walk_source(self, only_paths: Collection[str] | None) -> FileListing:
        self._walk_from_root(only_paths, self._options.ignore)
        if not self._listing.ignored["git-ignored"]:
            return self._listing
        listing, visited = self._listing, self.visited
        if not listing.files and only_paths is not None:
            self._walk_from_root(None, self._options.ignore, stop_at_first_file=True)
        if self._listing.files:
            self.visited = visited
            return listing
        # Data directories often ignore all their contents, but this one was requested.
        self._walk_from_root(only_paths, use_root_ignore_files=False)
        return self._listing

    def _walk_from_root(
        self,
        only_paths: Collection[str] | None,
        use_root_ignore_files: bool,
        stop_at_first_file: bool = False,
    ) -> None:
        self._listing, self._use_root_ignore_files = FileListing(), use_root_ignore_files
        self._only_prefixes = tuple(os.path.join(path, "") for path in only_paths or ())
        self._is_complete, self._stop_at_first_file = only_paths is None, stop_at_first_file
        self.visited = set()
        self._links: deque[_WalkEntry] = deque()
        ignore_files = load_ancestor_ignore_files(self._root) if use_root_ignore_files else []
        self._walk_tree(_WalkEntry(self._root, "", ignore_files, self._include is None))
        while self._links:
            self._resolve_link(self._links.popleft())

    def _walk_tree(self, root: _WalkEntry) -> None:
        stack = [root]
        while stack and not (self._stop_at_first_file and self._listing.files):
            directory = stack.pop()
            if directory.path in self.visited or directory.path in self._omitted_paths:
                continue
            self.visited.add(directory.path)
            file_count = len(self._listing.files)
            try:
                stack += reversed(self._scan_directory(directory))
            except OSError as error:
                self._skip_unreadable(directory.path, error.strerror or "")
            self._on_listed(self._listing.files[file_count:])

    def _scan_directory(self, directory: _WalkEntry) -> list[_WalkEntry]:
        """List the files of `directory`, and return its subdirectories."""
        entries, may_have_ignore_file = self._list_entries(directory.path)
        _, parent_path, ignore_files, is_parent_included = directory
        use_ignore_files = self._options.ignore if parent_path else self._use_root_ignore_files
        if use_ignore_files and may_have_ignore_file:
            ignore_files = load_ignore_files(directory.path, len(parent_path)) + ignore_files
        subdirectories = []
        for entry in entries:
            if (path := os.fspath(entry)) in self._omitted_paths:
                continue
            is_directory = _is_directory(entry)
            relative_path = parent_path + entry.name + "/" * is_directory
            match = self._include.match_path(relative_path) if self._include else None
            is_included = is_parent_included if match is None else match
            if reason := self._get_ignore_reason(
                entry.name, relative_path, ignore_files, is_included or is_directory
            ):
                self._listing.ignored[reason] += 1
            elif entry.is_symlink():
                self._links.append(_WalkEntry(path, relative_path, ignore_files, is_included))
            elif is_directory:
                subdirectories.append(_WalkEntry(path, relative_path, ignore_files, is_included))
            else:
                self._visit_file(path, relative_path)
        return subdirectories

    def _list_entries(self, path: str) -> tuple[Sequence[_Entry], bool]:
        """Return the sorted entries of a directory, and whether it may have an ignore file."""
        prefix = os.path.join(path, "")
        if self._is_complete or prefix.startswith(self._only_prefixes):
            with os.scandir(path) as scan:
                entries = sorted(scan, key=attrgetter("name"))
            return entries, any(entry.name in (".gitignore", ".git") for entry in entries)
        descendants = (p.removeprefix(prefix) for p in self._only_prefixes if p.startswith(prefix))
        names = sorted({descendant.partition(os.sep)[0] for descendant in descendants})
        return [Path(path, name) for name in names if os.path.lexists(prefix + name)], True

    def _get_ignore_reason(
        self, name: str, relative_path: str, ignore_files: list[IgnoreFile], is_included: bool
    ) -> str:
        # Office creates a hidden ~$ lock file beside each open document.
        if self._options.ignore and name.startswith((".", "~$")):
            return "hidden"
        if not is_included or (self._exclude and self._exclude.match_path(relative_path)):
            return "excluded"
        return "git-ignored" if ignore_files and is_ignored(ignore_files, relative_path) else ""

    def _resolve_link(self, link: _WalkEntry) -> None:
        target = os.path.realpath(link.path)
        target_prefix = os.path.join(target, "")
        if not (self._options.follow_links or target_prefix.startswith(self._source_prefixes)):
            self._listing.ignored["external link"] += 1
            return
        try:
            os.stat(link.path)
        except OSError as error:  # The target may be on an unmounted drive.
            self._skip_unreadable(link.path, f"broken link: {error.strerror}")
            return
        # A partial walk cannot tell whether a target outside it is listed under its own name.
        is_unvisited = _are_nested(self._root, target) and not self._is_complete
        if is_unvisited or target_prefix.startswith(self._excluded_prefixes):
            return
        if not link.relative_path.endswith("/"):
            self._visit_file(target, link.relative_path)
        elif link.path.startswith(target_prefix) or self._root.startswith(target_prefix):
            self._listing.ignored["link loop"] += 1
        else:
            self._walk_tree(link._replace(path=target))

    def _visit_file(self, path: str, relative_path: str) -> None:
        if path in self.visited or path in self._omitted_paths:
            return
        self.visited.add(path)
        try:
            status = os.stat(path)
        except OSError as error:
            self._skip_unreadable(path, error.strerror or "")
            return
        if self._options.ignore and self._is_output(path, status):
            self._listing.ignored["lsa output"] += 1
        else:
            id = self._id_prefix + relative_path
            _add_file(self._listing, id, path, status, False, self._source_index)

    def _is_output(self, path: str, status: os.stat_result) -> bool:
        """A report identifies itself; other outputs are known only from the registry."""
        if self._output_identities and get_file_identity(status) in self._output_identities:
            return True
        is_html = path.endswith((".html", ".htm", ".HTML", ".HTM"))
        return is_html and stat.S_ISREG(status.st_mode) and is_report(path)

    def _skip_unreadable(self, path: str, detail: str) -> None:
        self._listing.skipped.append(Skipped(path, "unreadable", detail))


def _add_file(
    listing: FileListing,
    id: str,
    path: str,
    status: os.stat_result,
    is_records: bool,
    source_index: int,
) -> None:
    if not stat.S_ISREG(status.st_mode):
        listing.skipped.append(Skipped(path, "unsupported", "a pipe, socket or device"))
        return
    # The multipliers are odd, so a change in any one of the three terms changes the low 63 bits.
    time_hash = status.st_mtime_ns * 0x1E3779B97F4A7C15 + status.st_ctime_ns * 0x42B2AE3D27D4EB4F
    fingerprint = (time_hash + status.st_size) & (2**63 - 1)
    modified_seconds = min(max(int(status.st_mtime), 0), _MAX_TIMESTAMP)
    listing.files.append(
        SourceFile(
            id, path, status.st_size, fingerprint, is_records, source_index, modified_seconds
        )
    )


def _are_nested(first_path: str, second_path: str) -> bool:
    first_prefix, second_prefix = os.path.join(first_path, ""), os.path.join(second_path, "")
    return first_prefix.startswith(second_prefix) or second_prefix.startswith(first_prefix)


def _is_directory(entry: _Entry) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return False


def _stat_source(source: Source) -> os.stat_result:
    try:
        return os.stat(source.path)
    except FileNotFoundError, NotADirectoryError:
        raise InputError(
            f'The source "{source.name}" does not exist ({escape_file_name(source.path)}); '
            "check the name, and that its drive is mounted. To drop it from an index, use "
            '"lsa index --remove".'
        ) from None
    except OSError as error:
        raise InputError(f'The source "{source.name}" cannot be read: {error.strerror}.') from None


def _escape_ids(files: list[SourceFile]) -> None:
    """Escape the ids that are not valid UTF-8, in place, avoiding collisions with other ids."""
    non_ascii_indices = [index for index, file in enumerate(files) if not file.id.isascii()]
    used_ids = {file.id for file in files} if non_ascii_indices else set()
    for index in non_ascii_indices:
        id = escape_file_name(files[index].id)
        if id != files[index].id:
            while id in used_ids:
                id = id.replace("\\", "\\\\", 1)
            used_ids.add(id)
            files[index] = files[index]._replace(id=id)
