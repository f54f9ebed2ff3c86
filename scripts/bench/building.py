"""Time whole builds, by `lsa index` and by the peers' scripts."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter

import numpy as np
from scipy.sparse.linalg import svds

import lsa
from bench.measure import LSA, Row, get_peer_command, time_process
from lsa.index.defaults import MAX_LATENT_TERMS

K = "200"


def time_build(source, index_directory, *flags, repeats=3, k=K, warms_cache=True):
    def prepare_run():
        shutil.rmtree(index_directory, ignore_errors=True)
        if warms_cache:
            _warm_page_cache(source)

    return time_process(
        *(LSA, "index", source, "-i", index_directory, *(("-k", k) if k else ()), *flags),
        repeats=repeats,
        before=prepare_run,
    )


def compare_core_counts(source, index_directory, name, repeats):
    """Time a build that is pinned to two cores against one that is pinned to one.

    The control is two independent one-core builds at once. It gives the speed-up that the machine
    allows, which is under 2x if the cores share a cache, memory bandwidth or execution units.
    """
    first, second = sorted(os.sched_getaffinity(0))[:2]

    def time_pinned(cores, directory=index_directory, warms_cache=True):
        os.sched_setaffinity(0, cores)  # Of this thread, and so of the processes that it starts.
        return time_build(source, directory, repeats=1, warms_cache=warms_cache)

    rounds = []
    with ThreadPoolExecutor(2) as pool:
        for _ in range(repeats):
            both, one = (pool.submit(time_pinned, c).result() for c in ({first, second}, {first}))
            directories = index_directory, index_directory.with_name("index-control")
            for directory in directories:
                shutil.rmtree(directory, ignore_errors=True)
            pair = pool.map(time_pinned, ({first}, {second}), directories, (False, False))
            rounds.append((both, one, max(pair, key=attrgetter("seconds"))))
    both, one, pair = (min(runs, key=attrgetter("seconds")) for runs in zip(*rounds, strict=True))
    check = f"two independent builds: {2 * one.seconds / pair.seconds:.2f}x"
    return Row("`lsa index`, two cores", name, both, "one core", one, check)


def time_sklearn(data, source, repeats=1, k=K):
    script = (
        *get_peer_command("sklearn_index"),
        source,
        data.work / "peer.pickle",
        k,
        str(MAX_LATENT_TERMS),
    )
    return time_process(*script, repeats=repeats, before=lambda: _warm_page_cache(source))


def _warm_page_cache(source):
    """Bring a source into the page cache, so that neither side waits for the disk."""
    for path in source.rglob("*") if source.is_dir() else [source]:
        if path.is_file():
            path.read_bytes()


def compare_with_arpack(index_directory):
    """Describe the error of an index's singular values against ARPACK's in float64."""
    reader = lsa.Index.open(index_directory).reader
    matrix = reader.compute_tfidf_matrix()[:, np.flatnonzero(reader.latent_columns >= 0)].astype(
        np.float64
    )
    norms = np.sqrt(matrix.multiply(matrix).sum(axis=1))
    matrix.data /= np.repeat(norms, np.diff(matrix.indptr))
    exact = svds(
        matrix, len(reader.singular_values), tol=1e-4, return_singular_vectors=False, rng=0
    )
    return format_difference(reader.singular_values, np.sort(exact)[::-1], "ARPACK's")


def format_difference(values, reference, reference_name):
    return f"σ within {np.abs(values / reference - 1).max():.0e} of {reference_name}"
