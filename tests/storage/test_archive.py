import os
import zipfile

import numpy as np
import pytest

from lsa.errors import LsaError, StorageError
from lsa.storage.archive import read_archive, write_archive

ARRAYS = {"matrix": np.arange(6.0).reshape(2, 3).T, "none": np.zeros(0, np.int8)}


@pytest.fixture
def path(tmp_path):
    write_archive(tmp_path / "saved", "model", 2, {"version": "é"}, ARRAYS)
    return tmp_path / "saved"


def test_later_version_reads_content_and_arrays(path):
    np.testing.assert_equal(read_archive(path, "model", 3), ({"version": "é"}, ARRAYS))


def test_same_content_gives_the_same_bytes(path, tmp_path):
    write_archive(tmp_path / "again", "model", 2, {"version": "é"}, ARRAYS)
    assert (tmp_path / "again").read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    ("kind", "version", "message"), [("index", 2, "not an lsa index"), ("model", 1, "newer")]
)
def test_another_kind_or_a_newer_format_is_refused(path, kind, version, message):
    with pytest.raises(StorageError, match=message):
        read_archive(path, kind, version)


def test_corruption_or_truncation_is_detected_or_harmless(path):
    original, expected, error_count = path.read_bytes(), read_archive(path, "model", 2), 0
    for offset in range(0, len(original), 3):
        for damaged in (
            original[:offset],
            original[:offset] + bytes([original[offset] ^ 0x0F]) + original[offset + 1 :],
        ):
            path.write_bytes(damaged)
            try:
                np.testing.assert_equal(read_archive(path, "model", 2), expected)
            except StorageError:
                error_count += 1
    assert error_count > 0.5 * len(original)


def test_foreign_and_missing_files_are_named(tmp_path):
    np.savez(tmp_path / "arrays.npz", matrix=ARRAYS["matrix"])
    (tmp_path / "table.csv").write_text("a,b\n")
    for name in ("arrays.npz", "table.csv", "absent", "."):
        with pytest.raises(StorageError, match=tmp_path.name):
            read_archive(tmp_path / name, "model", 1)


def test_pickled_array_is_never_loaded(path, tmp_path):
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "pickled", "w") as new:
        new.writestr("manifest.json", old.read("manifest.json"))
        for name in ARRAYS:
            with new.open(f"{name}.npy", "w") as member:
                np.save(member, np.array([{}]))
    with pytest.raises(StorageError, match="damaged"):
        read_archive(tmp_path / "pickled", "model", 2)


def test_failed_write_keeps_the_previous_file(path):
    before = path.read_bytes()
    with pytest.raises(ValueError, match="pickle"):
        write_archive(path, "model", 2, {}, {"objects": np.array([{}])})
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


@pytest.mark.skipif(os.name != "posix", reason="elsewhere a file has no such mode")
def test_replaced_file_keeps_its_mode(path):
    path.chmod(0o666)
    write_archive(path, "model", 2, {}, {})
    assert path.stat().st_mode & 0o777 == 0o666


def test_read_only_file_is_not_replaced(path, monkeypatch):
    before = path.read_bytes()
    monkeypatch.setattr(os, "access", lambda *_: False)  # A mode would not stop root.
    with pytest.raises(LsaError, match="read-only"):
        write_archive(path, "model", 2, {}, {})
    assert path.read_bytes() == before


def test_missing_directory_is_named(tmp_path):
    with pytest.raises(LsaError, match="no directory"):
        write_archive(tmp_path / "absent" / "saved", "model", 1, {}, {})
