"""A corrupt byte anywhere gives the error "damaged" or has no effect; never another answer."""

import random
from pathlib import Path

import numpy as np
import pytest

from lsa import Document, Index, LsaError
from lsa.indexing import incremental
from lsa.storage import array_file
from lsa.storage.array_file import ArrayFile, ArrayFileWriter

COMMANDS = [
    "search t1w3 t0w2 --explain --format json",
    "similar 3 --format json",
    "similar --all -n 2 --format csv",
    "show 7",
    "terms t1w3",
    "export tfidf -o out.npz",
    "info --format json",
]


@pytest.fixture
def index_files(cli, themed_texts, monkeypatch):
    """The files of an index with two segments and a deletion, checksummed in 256-byte blocks."""
    monkeypatch.setattr(array_file, "_BLOCK_SHIFT", 8)
    monkeypatch.setattr(array_file, "_BLOCK_BYTES", 256)
    monkeypatch.setattr(incremental, "MIN_INCREMENTAL_BYTES", 0)
    documents = [Document(str(n), themed_texts[n], metadata={"n": n}) for n in range(42)]
    Index.build(documents[:40], path=".lsa", n_components=4).add(documents[40:]).remove("5")
    return sorted(path for path in Path(".lsa").iterdir() if path.suffix in (".arrays", ".json"))


def flip_bit(path, offset, bit):
    content = bytearray(path.read_bytes())
    content[offset] ^= 1 << bit
    path.write_bytes(content)


def test_corrupt_byte_never_changes_the_output_of_a_command(cli, index_files):
    def run_command(command):
        result = cli(*command.split())
        return result, Path("out.npz").read_bytes() if "export" in command else result.out

    expected = {command: run_command(command) for command in COMMANDS}
    assert all(result.code == 0 for result, _ in expected.values())
    rng, error_count = random.Random(0), 0
    sizes = [path.stat().st_size for path in index_files]
    for path in [*index_files, *rng.choices(index_files, sizes, k=30)]:
        position = rng.randrange(path.stat().st_size), rng.randrange(8)
        flip_bit(path, *position)
        for command in COMMANDS:
            result, output = run_command(command)
            if result.code == 2:
                assert "damaged" in result.err
                error_count += 1
            else:
                assert (result.code, output) == (0, expected[command][1])
        assert "damaged" in cli("info", "--verify").err
        flip_bit(path, *position)
    assert error_count > 40


def test_refresh_does_not_copy_corrupt_data(cli, index_files):
    expected, rng, error_count = list(Index.open(".lsa")), random.Random(1), 0
    originals = {path: path.read_bytes() for path in index_files}
    for path in [path for path in index_files if "documents" in path.name] * 6:
        for original, content in originals.items():
            original.write_bytes(content)
        flip_bit(path, rng.randrange(path.stat().st_size), 0)
        try:
            assert list(Index.open(".lsa").refresh()) == expected
        except LsaError as error:
            assert "damaged" in str(error)
            error_count += 1
    assert error_count > 3


def test_partial_reads_verify_exactly_the_blocks_that_they_use(tmp_path):
    values = np.arange(1_000_000) * 2
    writer = ArrayFileWriter(tmp_path / "file")
    writer.append("values", values)
    entry = writer.finish()
    writer.stream.close()
    flip_bit(tmp_path / "file", 8 * 500_000, 3)
    array = ArrayFile.open(tmp_path / "file", entry)["values"]
    assert array[10:12].tolist() == array.take(np.array([10, 11])).tolist() == [20, 22]
    assert array.searchsorted(np.array([1_999_998])).tolist() == [999_999]
    for read in (
        lambda: array[:],
        lambda: array[499_999:500_001],
        lambda: array.take(np.array([3, 500_000])),
        lambda: array.searchsorted(np.array([1_000_000])),
    ):
        with pytest.raises(LsaError, match="damaged"):
            read()
