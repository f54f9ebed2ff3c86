"""Record the files that lsa writes, so that a directory walk does not index them.

Most output formats cannot carry a marker, so the records are kept in the user's cache. A file is
identified by its inode, size and mtime: renaming it keeps it an output, and editing it does not.
"""

import os
from contextlib import suppress
from pathlib import Path
from struct import Struct

lazy from platformdirs import user_cache_path

_RECORD = Struct("<QQq")
_MAX_RECORD_COUNT = 20_000

type FileIdentity = tuple[int, int, int]


def get_cache_directory() -> Path:
    """Return $LSA_CACHE, or else the platform's user cache directory."""
    if directory := os.environ.get("LSA_CACHE"):
        return Path(directory).expanduser().absolute()
    return user_cache_path("lsa", appauthor=False)


def get_file_identity(status: os.stat_result) -> FileIdentity:
    return status.st_ino & (2**64 - 1), status.st_size, status.st_mtime_ns


def register_output(path: Path) -> None:
    """Record `path` as an output. An unwritable cache does not fail the write of the output."""
    registry_path = get_cache_directory() / "outputs"
    with suppress(OSError):
        registry_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(registry_path, "ab") as file:  # Small appends are atomic between processes.
            file.write(_RECORD.pack(*get_file_identity(path.stat())))
            is_full = file.tell() > _MAX_RECORD_COUNT * _RECORD.size
        if is_full:
            newest_records = registry_path.read_bytes()[-_MAX_RECORD_COUNT // 2 * _RECORD.size :]
            registry_path.write_bytes(newest_records)


def load_output_identities() -> set[FileIdentity]:
    try:
        records = (get_cache_directory() / "outputs").read_bytes()
    except OSError:
        return set()
    # Records are aligned to the end, so a partial write invalidates only the older ones.
    return set(_RECORD.iter_unpack(records[len(records) % _RECORD.size :]))
