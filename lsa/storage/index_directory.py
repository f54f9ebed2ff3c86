"""The layout of an index directory, and read access to its current commit.

manifest.json       lists the files of the current commit; replaced atomically, last
KIND-XXXX.arrays    array files, which never change once a manifest lists them
lsa.lock            held by the one writer
.gitignore          keeps the documents' text out of git, and marks the directory as an index
"""

import json
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from xxhash import xxh3_64_hexdigest

from lsa.errors import StorageError
from lsa.storage.array_file import ArrayFile, FileEntry, make_damage_error
from lsa.storage.manifest import load_manifest

KIND = "index"
VERSION = 2
MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Snapshot:
    """One commit, with its files mapped. It stays readable after a writer has deleted them."""

    directory: Path
    manifest: dict[str, Any]
    files: dict[str, ArrayFile]

    @classmethod
    def from_manifest(
        cls,
        directory: Path,
        manifest: dict[str, Any],
        previous: Snapshot | None = None,
        *,
        in_memory: bool = False,
    ) -> Snapshot:
        """Open the files of `manifest`, sharing those that `previous` has open."""
        opened = previous.files if previous and previous.directory == directory else {}
        files = {
            name: opened[name]
            if name in opened
            else ArrayFile.open(directory / name, FileEntry(*entry), in_memory=in_memory)
            for name, entry in manifest.get("files", {}).items()  # Format 1 has no "files".
        }
        return cls(directory, manifest, files)

    def verify(self) -> None:
        """Read every file, and raise StorageError if one differs from what was written."""
        for file in self.files.values():
            file.verify()


def open_snapshot(directory: Path, previous: Snapshot | None = None) -> Snapshot:
    """Open the current commit. If it is that of `previous`, return `previous` itself."""
    manifest = read_manifest(directory)
    if previous and previous.manifest["generation"] == manifest["generation"]:
        return previous if previous.directory == directory else open_snapshot(directory)
    while True:
        try:
            return Snapshot.from_manifest(directory, manifest, previous)
        except StorageError:
            # A writer may have committed and deleted a file since the manifest was read.
            latest = read_manifest(directory)
            if latest["generation"] == manifest["generation"]:
                raise
            manifest = latest


def read_manifest(directory: Path) -> dict[str, Any]:
    try:
        data = (directory / MANIFEST).read_bytes()
    except FileNotFoundError, NotADirectoryError:
        raise StorageError(f"No index at {directory}. Make one with `lsa index SOURCE`.") from None
    return parse_manifest(data, directory)


@lru_cache(maxsize=2)  # One transaction reads the same manifest several times.
def parse_manifest(data: bytes, directory: Path) -> dict[str, Any]:
    """Return the verified manifest, which callers share and must not change."""
    manifest = load_manifest(data, KIND, VERSION, directory / MANIFEST)
    is_intact = manifest.pop("checksum", None) == compute_manifest_checksum(manifest)
    # The checksum does not cover "version", but only format 1 has "arrays".
    if not is_intact or manifest["version"] != (1 if "arrays" in manifest else VERSION):
        raise make_damage_error(directory, f"{MANIFEST} fails its checksum")
    return manifest


def compute_manifest_checksum(manifest: dict[str, Any]) -> str:
    content = {key: value for key, value in manifest.items() if key not in ("format", "version")}
    return xxh3_64_hexdigest(json.dumps(content, sort_keys=True).encode())


def has_index(directory: Path) -> bool:
    return (directory / MANIFEST).exists()
