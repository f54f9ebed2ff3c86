import mmap
import os

import numpy as np
import pytest
from scipy import sparse

from lsa import LsaError
from lsa.runtime import memory
from lsa.runtime.threads import map_in_threads
from lsa.shards.local import LocalShards
from lsa.shards.spill import SpillStore


@pytest.mark.parametrize("max_resident_bytes", [0, 2000, 10**9])
@pytest.mark.parametrize("jobs", [1, 3])
def test_shards_give_the_same_results_in_memory_and_spilled(max_resident_bytes, jobs, tmp_path):
    blocks = [sparse.random(20, 9, 0.3, "csr", random_state=seed) for seed in range(7)]
    shards = LocalShards(blocks[:2], jobs=jobs, spill=SpillStore(max_resident_bytes, tmp_path))
    shards.extend(blocks.__getitem__, range(2, 7))
    doubled = shards.derive(lambda block, factor: block * factor, 2)
    assert all((shard != 2 * block).nnz == 0 for shard, block in zip(doubled, blocks, strict=True))
    assert list(shards.map(lambda block: block.nnz)) == [block.nnz for block in blocks]
    sums = shards.map_groups(lambda group: sum(block.toarray() for block in group))
    np.testing.assert_allclose(sum(sums), sum(blocks).toarray())


def test_a_spill_is_not_overwritten_if_mapping_moves_the_position_as_on_windows(monkeypatch):
    def rewind_and_map(descriptor, *arguments, original=mmap.mmap, **options):
        os.lseek(descriptor, 0, os.SEEK_SET)
        return original(descriptor, *arguments, **options)

    monkeypatch.setattr(mmap, "mmap", rewind_and_map)
    spill, loaders = SpillStore(0), []
    for value in range(3):
        loaders.append(spill.store_item(np.full(5000, value)))
        assert [set(load()) for load in loaders] == [{index} for index in range(value + 1)]


def test_released_shards_free_their_bytes():
    spill = SpillStore(1000)
    shards = LocalShards([np.zeros(100)], spill=spill)
    assert spill.available_bytes == 200
    shards.clear()
    assert spill.available_bytes == 1000


def test_map_in_threads_has_bounded_read_ahead():
    items = iter(range(100))
    assert next(map_in_threads(str, items, 2)) == "0"
    assert next(items) <= 5


@pytest.mark.parametrize(
    ("text", "size"),
    [("1GB", 10**9), ("700mb", 7 * 10**8), ("1.5 G", 15 * 10**8), ("2GiB", 2**31), (4096, 4096)],
)
def test_sizes_are_decimal_unless_marked(text, size):
    assert memory.resolve_memory_budget(text) == size


def test_an_invalid_size_is_rejected():
    with pytest.raises(LsaError, match="700MB"):
        memory.resolve_memory_budget("plenty")


def test_the_default_budget_respects_a_container_limit(tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text("3000000\n")
    (tmp_path / "memory.stat").write_text("anon 1000000\nfile 900000\n")
    monkeypatch.setattr(memory, "_CGROUP_FILES", [(tmp_path, "memory.max", "anon")])
    assert memory.resolve_memory_budget() == 1_200_000
