"""Large corpora: under a memory budget, at ten times the size, and on a Dask cluster."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
from distributed import Client

import lsa
from bench.building import K, compare_core_counts, format_difference, time_build, time_sklearn
from bench.measure import Row, create_gensim_environment, get_peer_command, time_process
from lsa.shards.dask_shards import DaskShards


def linux(data):
    source, directory = data.unpack_linux(), data.work / "index"
    unbounded = time_build(source, directory, repeats=2)
    yield Row("`lsa index`", "Linux tree", unbounded, "scikit-learn", time_sklearn(data, source))


def linux_cores(data):
    yield compare_core_counts(data.unpack_linux(), data.work / "index", "Linux tree", repeats=1)


def linux_distributed(data):
    source, directory = data.unpack_linux(), data.work / "index"
    unbounded = time_build(source, directory, repeats=1)
    values = lsa.Index.open(directory).singular_values.copy()
    yield _time_with_budget(source, directory, "Linux tree", "1GB", unbounded, values)
    with _start_cluster(data, workers=2) as address:
        remote = time_build(source, directory, "--scheduler", address, repeats=2)
    check = format_difference(lsa.Index.open(directory).singular_values, values, "the local ones")
    remote.peak = 0  # The workers are outside the monitored process tree.
    yield Row("`--scheduler`, 2 workers", "Linux tree", remote, "one machine", unbounded, check)


def dictionary(data):
    source, directory = data.write_dictionary(), data.work / "index"
    unbounded = time_build(source, directory)
    values = lsa.Index.open(directory).singular_values.copy()
    script = get_peer_command("gensim_index", create_gensim_environment(data))
    gensim = time_process(*script, source, data.work / "gensim", K, repeats=1)
    yield Row("`lsa index`", "dictionary", unbounded, "gensim", gensim)
    yield _time_with_budget(source, directory, "dictionary", "700MB", unbounded, values)


def growth(data):
    directory = data.work / "index"
    tenth = time_build(data.write_large_corpus(120_000), directory, repeats=2)
    full = time_build(data.write_large_corpus(1_200_000), directory, repeats=1)
    check = f"{full.seconds / tenth.seconds:.1f} times as long"
    yield Row("`lsa index`", "1.2 million documents", full, "a tenth of them", tenth, check)
    values = lsa.Index.open(directory).singular_values.copy()
    yield _time_with_budget(
        data.write_large_corpus(1_200_000), directory, "1.2 million documents", "1GB", full, values
    )


def traffic(data):
    """Compare the bytes that cross the loopback interface in a pass with the model in the docs."""
    map_groups, passes = DaskShards.map_groups, []

    def map_and_count_bytes(shards, function, *arguments):
        before = _count_loopback_bytes()
        results = map_groups(shards, function, *arguments)
        block = max((getattr(argument, "nbytes", 0) for argument in arguments), default=0)
        passes.append((block, _count_loopback_bytes() - before))
        return results

    DaskShards.map_groups = map_and_count_bytes
    try:
        for workers in (1, 2, 4):
            passes.clear()
            with _start_cluster(data, workers) as address:
                lsa.Index.build(data.write_dictionary(), n_components=int(K), client=address)
            block, sent = sorted(passes)[len(passes) // 2]
            job, note = f"MB a pass, {workers} workers", f"{len(passes)} passes"
            yield Row(job, "dictionary", sent / 1e6, "the model", 2 * workers * block / 1e6, note)
    finally:
        DaskShards.map_groups = map_groups


def _time_with_budget(source, directory, name, memory, unbounded, values):
    bounded = time_build(source, directory, "--memory", memory, repeats=1)
    difference = format_difference(lsa.Index.open(directory).singular_values, values, "those")
    check = f"{bounded.private / 1e6:,.0f} MB private; {difference}"
    return Row(f"`--memory {memory}`", name, bounded, "no budget", unbounded, check)


def _count_loopback_bytes():
    counters = psutil.net_io_counters(pernic=True)
    return sum(counter.bytes_sent for name, counter in counters.items() if name.startswith("lo"))


@contextmanager
def _start_cluster(data, workers):
    """Run a scheduler and single-thread workers on the loopback interface; yield the address."""
    file = data.work / "scheduler.json"
    file.unlink(missing_ok=True)
    dask = Path(sys.executable).with_name("dask")
    common_flags = ["--scheduler-file", os.fspath(file), "--host", "127.0.0.1", "--no-dashboard"]
    common_flags += ["--dashboard-address", "127.0.0.1:0"]
    commands = [["scheduler", "--port", "0"], *[["worker", "--nthreads", "1"]] * workers]
    processes = [
        subprocess.Popen([dask, *c, *common_flags], stderr=subprocess.DEVNULL) for c in commands
    ]
    try:
        with Client(scheduler_file=os.fspath(file)) as client:
            client.wait_for_workers(workers)
            yield client.scheduler.address
    finally:
        for process in reversed(processes):
            process.terminate()
            process.wait()


JOBS = [linux, linux_cores, linux_distributed, dictionary, growth, traffic]
