"""One file that holds a manifest and named arrays: a zip of `manifest.json` and `.npy` members."""

import os
import zipfile
import zlib
from collections.abc import Mapping
from io import BytesIO
from typing import Any

import numpy as np

from lsa.errors import StorageError
from lsa.storage.atomic import replace_atomically
from lsa.storage.manifest import dump_manifest, load_manifest

_MANIFEST = "manifest.json"
_DAMAGE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    KeyError,
    ValueError,
    EOFError,
    RuntimeError,
    OSError,
)


def write_archive(
    path: str | os.PathLike[str],
    kind: str,
    version: int,
    content: dict[str, Any],
    arrays: Mapping[str, np.ndarray],
) -> None:
    """Replace `path` atomically. The same content always gives the same bytes."""
    manifest = dump_manifest(kind, version, {"content": content, "arrays": list(arrays)})
    try:
        with replace_atomically(path) as draft, zipfile.ZipFile(draft, "w") as archive:
            archive.writestr(zipfile.ZipInfo(_MANIFEST), manifest)
            for name, array in arrays.items():
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}.") from error


def read_archive(
    path: str | os.PathLike[str], kind: str, max_version: int
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the content and arrays of an archive whose format is at most `max_version`."""
    try:
        file = open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise StorageError(f"Cannot read the {kind} {path}: {error.strerror}.") from error
    try:
        with file, zipfile.ZipFile(file) as archive:
            manifest = load_manifest(archive.read(_MANIFEST), kind, max_version, path)
            arrays = {name: _read_array(archive, name) for name in manifest["arrays"]}
            return manifest["content"], arrays
    except _DAMAGE_ERRORS as error:
        raise StorageError(f"{path} is damaged, or is not an lsa {kind}.") from error


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    # Reading the whole member verifies its CRC before the array header is parsed.
    member = BytesIO(archive.read(f"{name}.npy"))
    return np.lib.format.read_array(member, allow_pickle=False)
