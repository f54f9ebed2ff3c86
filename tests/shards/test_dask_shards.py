"""These tests start a real Dask cluster, on the loopback interface only."""

import json
import os
import socket
import sys

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster

from lsa import Index, LsaError
from lsa.indexing import ingestion
from lsa.shards.dask_client import connect_cluster
from lsa.shards.dask_shards import DaskShards


@pytest.fixture(scope="module")
def cluster():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as local,
        Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster):
    cluster.wait_for_workers(2)
    return cluster


@pytest.fixture
def records(tmp_path, themed_texts, monkeypatch):
    monkeypatch.setattr(ingestion, "SHARD_BYTES", 20_000)
    path = tmp_path / "records.jsonl"
    path.write_text(
        "".join(json.dumps({"id": n, "text": t}) + "\n" for n, t in enumerate(themed_texts))
    )
    return path


def intercept_pass(pass_number, action, monkeypatch):
    """Call `action` with the shards just before a pass of the factorisation."""
    passes, original = [], DaskShards.map_groups

    def count_pass(self, *arguments):
        passes.append(len(set(self._locate_shards())))
        if len(passes) == pass_number:
            action(self)
        return original(self, *arguments)

    monkeypatch.setattr(DaskShards, "map_groups", count_pass)
    return passes


def kill_worker(client):
    psutil.Process(min(client.run(os.getpid).values())).kill()


def test_a_worker_killed_during_the_factorisation_changes_nothing(client, records, monkeypatch):
    passes = intercept_pass(3, lambda shards: kill_worker(client), monkeypatch)
    remote = Index.build(records, n_components=10, client=client)
    local = Index.build(records, n_components=10)
    assert passes[0] == 2 and len(passes) > 3
    assert list(remote) == list(local)
    assert (remote.reader.get_count_matrix() != local.reader.get_count_matrix()).nnz == 0
    np.testing.assert_allclose(remote.singular_values, local.singular_values, rtol=1e-4)


def test_a_source_that_changes_before_a_lost_shard_is_recomputed_is_an_error(
    client, records, monkeypatch
):
    def change_and_kill(shards):
        records.write_text(records.read_text().replace("w1 ", "w2 "))
        kill_worker(client)

    intercept_pass(2, change_and_kill, monkeypatch)
    with pytest.raises(LsaError, match="had changed"):
        Index.build(records, n_components=10, client=client)


def test_the_command_builds_and_refreshes_on_a_cluster(client, cli, docs, write):
    write({"docs/page.html": "<title>Okapis</title><p>An okapi grazes.</p>"})
    assert cli("index", "docs", "--scheduler", client.scheduler.address).code == 0
    write({"docs/new.txt": "A tapir swims."})
    assert cli("index", "--scheduler", client.scheduler.address).code == 0
    assert list(Index.open(".lsa")) == list(Index.build("docs"))


def test_an_unreachable_scheduler_is_one_clear_line(cli, docs, monkeypatch):
    monkeypatch.setattr("lsa.shards.dask_client._CONNECT_TIMEOUT", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = cli("index", "docs", "--scheduler", f"tcp://127.0.0.1:{closed.getsockname()[1]}")
    assert result.code == 2 and result.err.count("\n") == 1 and "Cannot reach" in result.err


def test_a_worker_with_another_version_or_none_is_named(client, docs):
    worker = [min(client.nthreads())]
    client.run(lambda: setattr(__import__("lsa"), "__version__", "0.0.1"), workers=worker)
    with pytest.raises(LsaError, match=f"{worker[0]} has lsa 0.0.1"):
        Index.build(docs, client=client)
    client.run(lambda: delattr(__import__("lsa"), "__version__"), workers=worker)

    client.run(lambda: sys.modules.update(kept=sys.modules["lsa"], lsa=None), workers=worker)
    with pytest.raises(LsaError, match="has no lsa"):
        Index.build(docs, client=client)
    client.run(lambda: sys.modules.update(lsa=sys.modules.pop("kept")), workers=worker)


def test_a_source_that_workers_cannot_see_is_named(client, docs):
    # The workers run in another directory, so a relative path is visible to this process alone.
    with pytest.raises(LsaError, match='cannot see the source "docs"'):
        connect_cluster(client, {"docs": "docs/cat.txt"}).__enter__()
