import json
import os
import subprocess
import sys
import threading

import psutil
import pytest

from lsa import Index
from lsa.corpus.walk import list_files
from lsa.errors import InputError
from lsa.indexing.ingestion_workers import IngestionWorkers


@pytest.fixture
def remote_only(monkeypatch):
    """Use small shards, and keep this process from taking tasks, so that a worker gets them."""
    monkeypatch.setattr("lsa.indexing.ingestion.SHARD_BYTES", 4000)
    monkeypatch.setattr(IngestionWorkers, "_run_preload", lambda *_: None)


def _fail_in_this_process(*arguments, **keywords):
    raise AssertionError("The shard was not sent to a worker.")


def test_tasks_go_to_a_worker_until_the_preload_returns():
    is_finished = threading.Event()
    with IngestionWorkers().accept_tasks(1, is_finished.wait) as workers:
        process_id = workers.run_task(os.getpid, (), os.getpid)
        is_finished.set()
    assert process_id != os.getpid()


def test_workers_give_the_documents_and_notices_of_one_job(tmp_path, write, remote_only, caplog):
    records = ({"body": f"owl {n} hunts mice " * 9, "n": n, "x": "y"} for n in range(90))
    write({f"docs/{n}.txt": f"tide {n} rises " * 30 for n in range(40)} | {"docs/z.bin": bytes(99)})
    write({"a.jsonl": "\n".join(map(json.dumps, records))})

    def build_index(jobs):
        caplog.clear()
        index = Index.build([tmp_path / "docs", tmp_path / "a.jsonl"], jobs=jobs)
        documents = list(index.reader.documents.take(range(len(index))))
        notices = [r.getMessage() for r in caplog.records if r.name.startswith("lsa.corpus")]
        return documents, index.skipped, notices

    expected = build_index(jobs=1)
    assert [len(part) for part in expected] == [130, 1, 1]
    assert build_index(jobs=2) == expected


def test_worker_packs_a_shard_with_a_few_files_that_need_a_parser(
    tmp_path, write, remote_only, monkeypatch
):
    write({f"docs/{n}.txt": f"tide {n} rises " * 10 for n in range(9)})
    write({"docs/3.html": "<title>Owls</title><p>They hunt.</p>", "docs/6.pdf": "damaged"})
    monkeypatch.setattr("lsa.indexing.ingestion.SHARD_BYTES", 8000)
    expected = Index.build(tmp_path / "docs", jobs=1)
    monkeypatch.setattr("lsa.indexing.ingestion.WorkerEstimator.add_files", lambda *_: 1)
    monkeypatch.setattr("lsa.indexing.ingestion.create_shard", _fail_in_this_process)
    index = Index.build(tmp_path / "docs", jobs=2)
    assert (list(index), index.skipped) == (list(expected), expected.skipped)
    assert (len(index), len(index.skipped)) == (10, 1)


def test_error_in_a_worker_is_raised_unchanged(tmp_path, write, remote_only):
    write({"a.jsonl": '{"text": "owls hunt mice"}\n' * 900})
    with pytest.raises(InputError, match='No column "body"'):
        Index.build(tmp_path / "a.jsonl", text_column="body", jobs=2)


@pytest.mark.parametrize(
    ("options", "suffix", "expected_count"),
    [
        ({"jobs": 3}, "txt", 2),
        ({"jobs": 9}, "txt", 3),
        ({"jobs": 1}, "txt", 0),
        ({"jobs": 3}, "html", 0),
        ({"jobs": 3, "memory": "2GB"}, "txt", 0),
    ],
)
def test_workers_start_during_the_listing_and_stop_if_it_fails(
    tmp_path, write, monkeypatch, options, suffix, expected_count
):
    write({f"docs/{n}/a.{suffix}": "tide " * 800 for n in range(3)})
    previous_children, worker_counts = set(psutil.Process().children()), [0]
    resize = IngestionWorkers.resize

    def record_resize(workers, worker_count):
        worker_counts.append(worker_count)
        resize(workers, worker_count)

    def list_and_fail(*arguments, **keywords):
        list_files(*arguments, **keywords)
        raise KeyboardInterrupt

    monkeypatch.setattr("lsa.indexing.ingestion.SHARD_BYTES", 4000)
    monkeypatch.setattr(IngestionWorkers, "resize", record_resize)
    monkeypatch.setattr("lsa.indexing.update.list_files", list_and_fail)
    with pytest.raises(KeyboardInterrupt):
        Index.build(tmp_path / "docs", **options)
    assert max(worker_counts) == expected_count
    assert set(psutil.Process().children()) <= previous_children


def test_read_stage_starts_before_scipy_and_llvmlite_are_imported():
    script = "import sys, lsa.indexing.build; print({'scipy', 'llvmlite'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
