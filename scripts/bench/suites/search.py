"""Query speed: in a process beside bm25s and faiss, and of `lsa search` as a whole.

Queries are excerpts of the documents, so their punctuation is not syntax: `plain=True`.
"""

import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np

import lsa
from bench.datasets import read_records
from bench.measure import LSA, Row, Timing, time_alternately, time_call, time_process
from bench.peers.hybrid import HybridRetriever
from lsa.indexing.vectors import LATENT_WEIGHT, compute_unit_vectors

LARGE_DOCUMENT_COUNT = 1_200_000
CHECKED_QUERY_COUNT = 20


def _build_index(data, name, source):
    """Return the directory of an index, which is refreshed if it exists."""
    directory = data.work / f"search-{name}"
    subprocess.run([LSA, "index", source, "-i", directory], check=True, capture_output=True)
    return directory


@cache
def _load_corpus(data, passage_count=None):
    """Return the index directory, texts and peer of the dictionary, or of some passages."""
    source = data.write_passages(passage_count) if passage_count else data.write_dictionary()
    directory = _build_index(data, source.stem, source)
    texts = [record["text"] for record in read_records(source)]
    peer = HybridRetriever(texts, compute_unit_vectors(lsa.Index.open(directory).reader))
    return directory, texts, peer


def _sample_queries(texts, word_count, query_count):
    """Return runs of `word_count` words, each from anywhere in a text."""
    rng = random.Random(word_count)
    entries = (text.split() for text in rng.choices(texts, k=query_count))
    starts = ((entry, rng.randrange(max(1, len(entry) - word_count))) for entry in entries)
    return [" ".join(entry[start : start + word_count]) for entry, start in starts]


def _divide_timing(timing, count):
    return Timing(timing.seconds / count, timing.result)


def _time_cold(directory, function, repeats=3):
    """Time `function(index)` on a newly opened index, so that no repeat uses an earlier cache."""
    return time_call(lambda: function(lsa.Index.open(directory)), repeats)


def _search_each(queries, index, **options):
    return [index.search(query, plain=True, **options) for query in queries]


def _check_unpruned(directory, queries, results):
    """With `top` at the document count, no threshold rises, so every document is scored."""
    index, largest_error = lsa.Index.open(directory), 0.0
    for query, hits in zip(queries[:CHECKED_QUERY_COUNT], results, strict=False):
        expected = index.search(query, top=len(index), plain=True)[:10]
        assert [hit.id for hit in hits] == [hit.id for hit in expected], query
        errors = (abs(a.score - b.score) for a, b in zip(hits, expected, strict=True))
        largest_error = max([largest_error, *errors])
    return f"scores within {largest_error:.0e} of an unpruned search"


def similar(data):
    directory, _, peer = _load_corpus(data)
    vectors, indices = peer.vectors, random.Random(0).sample(range(len(peer.vectors)), 500)
    theirs = time_call(lambda: [peer.flat.search(vectors[n : n + 1], 11) for n in indices], 2)
    ours = _time_cold(directory, lambda index: [index.similar(str(n)) for n in indices])
    rows, largest_error = lsa.Index.open(directory).reader.compute_tfidf_matrix(), 0.0
    for index, hits in zip(indices[:CHECKED_QUERY_COUNT], ours.result, strict=False):
        weight = LATENT_WEIGHT * (vectors[index].any() | vectors.any(axis=1))
        scores = weight * (vectors @ vectors[index])
        scores += (1 - weight) * (rows @ rows[[index]].toarray()[0])
        scores[index] = 0
        errors = np.sort(scores)[::-1][: len(hits)] - [hit.score for hit in hits]
        largest_error = max(largest_error, np.abs(errors).max(initial=0))
    check = f"scores within {largest_error:.0e} of brute force"
    ours, theirs = (_divide_timing(timing, len(indices)) for timing in (ours, theirs))
    yield Row("`Index.similar`, one at a time", "dictionary", ours, "faiss", theirs, check)


def single(data):
    directory, texts, peer = _load_corpus(data)
    for word_count in (3, 12):
        queries = _sample_queries(texts, word_count, 300)
        theirs = time_call(lambda queries=queries: [peer.search([q]) for q in queries], 2)
        ours = _time_cold(directory, partial(_search_each, queries))
        check = _check_unpruned(directory, queries, ours.result)
        ours, theirs = (_divide_timing(timing, len(queries)) for timing in (ours, theirs))
        name = f"dictionary, {word_count} words"
        yield Row("`Index.search`, one at a time", name, ours, peer.name, theirs, check)


def batch(data):
    for passage_count in (300, 8000, None):
        directory, texts, peer = _load_corpus(data, passage_count)
        corpus = f"{passage_count:,} passages" if passage_count else "dictionary"
        for word_count in (3, 12):
            queries = _sample_queries(texts, word_count, min(1000, len(texts)))
            search_many = partial(lsa.Index.search_many, texts=queries, plain=True)
            measurements = (
                partial(time_call, partial(peer.search, queries), 2),
                partial(_time_cold, directory, search_many, 2),
            )
            theirs, ours = time_alternately(measurements, 7 if passage_count else 1)
            check = _check_unpruned(directory, queries, ours.result)
            job = f"`Index.search_many`, {len(queries):,} at once"
            yield Row(job, f"{corpus}, {word_count} words", ours, peer.name, theirs, check)


def threads(data):
    directory, texts, _ = _load_corpus(data)
    index, queries = lsa.Index.open(directory), _sample_queries(texts, 12, 600)
    halves = queries[::2], queries[1::2]
    with ThreadPoolExecutor(2) as pool:
        calls = (
            partial(_search_each, queries, index),
            lambda: list(pool.map(partial(_search_each, index=index), halves)),
        )
        one, two = time_alternately([partial(time_call, call, 1) for call in calls], 7)
    yield Row("`Index.search`, two threads", "dictionary", two, "one thread", one)


def filters(data):
    texts = _load_corpus(data)[1][::3]
    documents = [
        lsa.Document(str(n), text, metadata={"year": n % 50}) for n, text in enumerate(texts)
    ]
    index, queries = lsa.Index.build(documents), _sample_queries(texts, 3, 300)
    unfiltered = time_call(partial(_search_each, queries, index))
    for where in ("year>=25", "year=7"):
        ours = time_call(partial(_search_each, queries, index, where=where))
        job = f'`Index.search(where="{where}")`'
        yield Row(job, f"{len(texts):,} entries", ours, "no filter", unfiltered)


def _time_search_process(directory, query, repeats=9):
    timing = time_process(LSA, "search", query, "-i", directory, repeats=repeats)
    assert timing.result, f"no hits for {query}"
    return timing


def _compare_times(job, corpus, ours, peer, theirs):
    return Row(job, corpus, ours, peer, theirs, f"{ours.seconds / theirs.seconds:.2f}x its time")


def process(data):
    directory = _build_index(data, "news", data.unpack_newsgroups())
    measurements = (
        partial(_time_search_process, directory, "space shuttle launch", 1),
        partial(time_process, sys.executable, "-c", "import numpy, typer", repeats=1),
    )
    ours, theirs = time_alternately(measurements, 21)
    yield _compare_times("`lsa search`", "20 Newsgroups", ours, "`import numpy, typer`", theirs)


def large(data):
    small = _build_index(data, "news", data.unpack_newsgroups())
    directory = _build_index(data, "large", data.write_large_corpus(LARGE_DOCUMENT_COUNT))
    # Common words need few cosines; a rare one needs a scan of every document.
    for query in ("a ship that sails on the sea", "telepathy"):
        ours, theirs = _time_search_process(directory, query), _time_search_process(small, query)
        corpus = f"{LARGE_DOCUMENT_COUNT:,} documents"
        yield _compare_times(f'`lsa search "{query}"`', corpus, ours, "on 20 Newsgroups", theirs)


JOBS = [similar, single, batch, threads, filters, process, large]
