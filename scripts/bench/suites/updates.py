"""Incremental updates: their time beside tantivy's, and their effect on search."""

import itertools
import random
import shutil
import statistics
import time

import numpy as np
import tantivy

import lsa
from bench.datasets import read_records
from bench.measure import LSA, Row, Timing, time_call, time_process

_UPDATE_COUNT = 60
_COLLECTIONS = ("cranfield", "med", "cisi", "scifact")


def single(data):
    yield from _compare_updates(data, data.write_dictionary(), "dictionary")


def single_large(data):
    yield from _compare_updates(data, data.write_large_corpus(1_200_000), "1.2 million documents")


def many_adds(data):
    index = _build_index(data, data.write_dictionary())
    rng, texts = random.Random(0), data.load_dictionary()
    queries = [" ".join(rng.choice(texts).split()[:8]) for _ in range(300)]

    def time_searches():
        searched = lsa.Index.open(index.path)
        return time_call(lambda: [searched.search(query) for query in queries], 5)

    before, start = time_searches(), time.perf_counter()
    for number in range(10_000):
        index.add({f"new{number}": f"{rng.choice(texts)} word{number}"})
    mean = (time.perf_counter() - start) / 10_000
    folded_in, segments = index.info()["folded_in"], len(index.reader.segments)
    check = f"{folded_in:,} folded in; {segments} segments; mean add {mean * 1e3:.1f} ms"
    job = f"{len(queries)} searches after 10,000 adds"
    yield Row(job, "dictionary", time_searches(), "before them", before, check)


def fold_in(data):
    """Compare nDCG@10 with a tenth of the documents folded in against a rebuild's."""
    for name in _COLLECTIONS:
        directory = data.get_collection_path(name)
        rebuilt = lsa.Index.build(directory / "corpus.jsonl")
        documents = list(rebuilt)
        rebuilt_score = _compute_ndcg(rebuilt, directory)
        # The documents at either end of a leading component share a subject.
        directions = rebuilt.vectors[:, 1:3].T * rebuilt.reader.inverse_norms
        orders = {
            "a random tenth": [
                np.random.default_rng(s).permutation(len(documents)) for s in range(4)
            ],
            "a tenth on one subject": np.argsort([*directions, *-directions]),
        }
        for label, samples in orders.items():
            scores = [
                _compute_ndcg(_fold_in_tenth(documents, order), directory) for order in samples
            ]
            check = f"mean of {len(scores)}; lowest {min(scores):.3f}"
            yield Row(
                f"nDCG@10, {label}",
                name,
                statistics.mean(scores),
                "a rebuild",
                rebuilt_score,
                check,
            )


def search_in(data):
    source = data.work / "edited-newsgroups"
    shutil.rmtree(source, ignore_errors=True)
    shutil.copytree(data.unpack_newsgroups(), source)
    files = iter(sorted(path for path in source.rglob("*") if path.is_file()))

    def edit_file():
        with open(next(files), "a") as file:
            file.write("\nAn okapi grazes.\n")

    command = LSA, "search", "okapi", "--in", source
    lsa.cached_index(source)
    unchanged, edited = time_process(*command), time_process(*command, before=edit_file)
    lsa.clear_cache(source)
    yield Row("`search --in` after an edit", "20 Newsgroups", edited, "with no edit", unchanged)


def _compare_updates(data, source, name):
    """Time the median durable update of one document; tantivy also commits and reloads."""
    index, records = _build_index(data, source), read_records(source)
    directory = data.work / "tantivy"
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    schema = tantivy.SchemaBuilder()
    schema.add_text_field("id", stored=True, tokenizer_name="raw")
    schema.add_text_field("text", stored=True, tokenizer_name="en_stem")
    peer = tantivy.Index(schema.build(), path=str(directory))
    writer = peer.writer()
    for record in records:
        writer.add_document(tantivy.Document(id=record["_id"], text=record["text"]))
    writer.commit()
    writer.wait_merging_threads()
    writer = peer.writer()

    def update_peer(removed_id, added_id, text):
        if removed_id:
            writer.delete_documents_by_term("id", removed_id)
        if added_id:
            writer.add_document(tantivy.Document(id=added_id, text=text))
        writer.commit()
        peer.reload()

    updates = {
        "add": (lambda id, text: index.add({f"+{id}": text}), lambda id: (None, f"+{id}")),
        "upsert": (lambda id, text: index.upsert({id: text}), lambda id: (id, id)),
        "remove": (lambda id, text: index.remove(id), lambda id: (id, None)),
    }
    sample = iter(random.Random(0).sample(records, len(updates) * _UPDATE_COUNT))
    for method, (update, get_peer_ids) in updates.items():
        seconds = []
        for record in itertools.islice(sample, _UPDATE_COUNT):
            id, text, start = record["_id"], f"{record['text']} okapi", time.perf_counter()
            update(id, text)
            middle = time.perf_counter()
            update_peer(*get_peer_ids(id), text)
            seconds.append((middle - start, time.perf_counter() - middle))
        ours, theirs = zip(*seconds, strict=True)
        check = (
            f"means {statistics.mean(ours) * 1e3:.1f} and {statistics.mean(theirs) * 1e3:.1f} ms"
        )
        timings = Timing(statistics.median(ours)), Timing(statistics.median(theirs))
        yield Row(f"`Index.{method}`, one document", name, timings[0], "tantivy", timings[1], check)
    writer.wait_merging_threads()


def _fold_in_tenth(documents, order):
    """Index `documents`, folding in as many of the first in `order` as does not cause a refit."""
    sizes = np.cumsum([len(documents[i].title + documents[i].text) + 2 for i in order])
    count = min(len(order) // 10, sizes.searchsorted(0.0995 * sizes[-1]))
    index = lsa.Index.build([documents[i] for i in sorted(order[count:])])
    assert index.add([documents[i] for i in order[:count]]).changes.incremental
    return index


def _build_index(data, source):
    return lsa.Index.build(source, path=data.work / "updated-index", existing="replace")


def _compute_ndcg(index, directory):
    paths = directory / "queries.jsonl", directory / "qrels.tsv"
    [evaluation] = lsa.evaluate(index, *paths, modes=["blend"], measures=["nDCG@10"])
    return evaluation.scores["nDCG@10"]


JOBS = [single, fold_in, search_in, many_adds, single_large]
