"""The JSON manifest that gives a stored object's kind and format version."""

import json
from typing import Any

from lsa.errors import StorageError


class NewerFormatError(StorageError):
    """The format is from a later release, so the object must not be overwritten as damaged."""


def dump_manifest(kind: str, version: int, content: dict[str, Any]) -> bytes:
    # ASCII escapes preserve the surrogates in file names that are not UTF-8.
    return json.dumps({"format": f"lsa-{kind}", "version": version, **content}).encode()


def load_manifest(data: bytes, kind: str, max_version: int, path: object) -> dict[str, Any]:
    """Parse a manifest of `kind` whose format version is at most `max_version`."""
    try:
        manifest = json.loads(data)
        stored_kind, is_newer = manifest["format"], manifest["version"] > max_version
    except (ValueError, KeyError, TypeError) as error:
        raise StorageError(f"{path} is damaged, or is not an lsa {kind}.") from error
    if stored_kind != f"lsa-{kind}":
        raise StorageError(f"{path} is damaged, or is not an lsa {kind}.")
    if is_newer:
        raise NewerFormatError(
            f"{path} was written by a newer lsa (format version {manifest['version']}; "
            f"this one reads up to {max_version}). Upgrade lsa to open it."
        )
    return manifest
