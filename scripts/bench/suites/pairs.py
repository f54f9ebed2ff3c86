"""All pairs of documents: `similar --all` and `duplicates` beside faiss, and planted copies."""

import json
import random
import subprocess
from collections import Counter
from difflib import SequenceMatcher
from functools import cache

import numpy as np

import lsa
from bench.measure import LSA, Row, time_call, time_process
from lsa.explore.duplicates import duplicates
from lsa.indexing.vectors import LATENT_WEIGHT, compute_unit_vectors

PEER = "faiss IndexFlatIP, all pairs"


@cache
def _build_dictionary_index(data):
    directory = data.work / "pairs-index"
    subprocess.run(
        [LSA, "index", data.write_dictionary(), "-i", directory, "--replace"], check=True
    )
    return lsa.Index.open(directory)


@cache
def _time_faiss(data):
    """Time the search alone, of vectors already in memory."""
    import faiss

    vectors = compute_unit_vectors(_build_dictionary_index(data).reader)
    flat = faiss.IndexFlatIP(vectors.shape[1])
    flat.add(vectors)
    return time_call(lambda: flat.search(vectors, 11), repeats=1)


def time_similar_all(data):
    index = _build_dictionary_index(data)
    for format in ("table", "json", "trec"):
        command = LSA, "similar", "--all", "-i", index.path, "--format", format
        ours = time_process(*command, repeats=2)
        check = ""
        if format == "json":
            check = f"scores within {_compute_max_error(index, ours.result):.0e} of brute force"
        yield Row(f"`similar --all`, {format}", "dictionary", ours, PEER, _time_faiss(data), check)


def _compute_max_error(index, output):
    """Compare the hits of a sample of documents with the best of all their scores."""
    vectors, rows, ids = (
        compute_unit_vectors(index.reader),
        index.reader.compute_tfidf_matrix(),
        index.ids,
    )
    sample = random.Random(0).sample(np.flatnonzero(index.reader.lengths).tolist(), 300)
    hits_by_id = {ids[document_index]: [] for document_index in sample}
    for hit in map(json.loads, output.rstrip("\n").split("\n")):
        hits_by_id.get(hit["query"], []).append(hit)
    index_by_id, max_error = {id: document_index for document_index, id in enumerate(ids)}, 0.0
    for document_index in sample:
        scores = LATENT_WEIGHT * (vectors @ vectors[document_index])
        scores += (1 - LATENT_WEIGHT) * (rows @ rows[[document_index]].toarray()[0])
        scores[document_index] = -1
        hits, expected = hits_by_id[ids[document_index]], -np.sort(-scores)[:10]
        for actual in (
            [hit["score"] for hit in hits],
            [scores[index_by_id[hit["id"]]] for hit in hits],
        ):
            max_error = max(max_error, np.abs(expected - actual).max())
    return max_error


def time_identical_documents(data):
    for count in (30_000, 90_000):
        index = lsa.Index.build(["the same words in every document"] * count + ["another text"])
        ours = time_call(index.similar_many, repeats=2)
        yield Row("`similar_many()`", f"{count:,} identical documents", ours)


def time_duplicates(data):
    index = _build_dictionary_index(data)
    ours = time_process(LSA, "duplicates", "-i", index.path, "--format", "json", repeats=2)
    check = f"{ours.result.count(chr(10)):,} groups"
    yield Row("`duplicates`", "dictionary", ours, PEER, _time_faiss(data), check)


def measure_duplicate_recall(data):
    """Measure the recall of synthetic near-duplicates with random, rare or new words."""
    corpora = {"20 Newsgroups": data.load_newsgroups()[0], "dictionary": data.load_dictionary()}
    for name, texts in corpora.items():
        copies = generate_near_duplicates(texts, 1000)
        documents = {str(n): text for n, text in enumerate(texts)} | copies
        index = lsa.Index.build(documents, n_components=8)
        groups = [group.ids for group in duplicates(index)]
        group_by_id = {id: group for group in groups for id in group}
        for kind in ("random", "rare", "new"):
            ids = [id for id in copies if id.startswith(kind)]
            detected = [id for id in ids if id.partition("-")[2] in group_by_id.get(id, ())]
            false_match_count = sum(
                _has_false_match(id, documents, group_by_id[id]) for id in group_by_id.keys() & ids
            )
            # Under 10 words, the one changed word is over 10% of a text.
            long_miss_count = sum(len(copies[id].split()) >= 10 for id in {*ids} - {*detected})
            check = (
                f"{false_match_count} of {len(ids):,} grouped with an unrelated document; "
                f"{long_miss_count} of those missed have 10 words or more"
            )
            yield Row(
                f"planted copies found, {kind} words", name, len(detected) / len(ids), check=check
            )


def generate_near_duplicates(texts, count):
    """Return copies of `count` texts of each kind, with 5% of the words changed, and at least 1."""
    rng = random.Random(0)
    frequencies = Counter(word for text in texts for word in text.split() if word.isalpha())
    random_words = rng.choices(list(frequencies), list(frequencies.values()), k=100_000)
    rare = [word for word, frequency in frequencies.items() if frequency == 1]
    generators = {
        "random": lambda: rng.choice(random_words),
        "rare": lambda: rng.choice(rare),
        "new": lambda: "".join(rng.choices("bcdfghjklmnpqrtvwxz", k=9)),
    }
    copies = {}
    for kind, generate_word in generators.items():
        for document_index in rng.sample(range(len(texts)), count):
            words = texts[document_index].split()
            for position in rng.sample(range(len(words)), max(1, round(0.05 * len(words)))):
                words[position] = generate_word()
            copies[f"{kind}-{document_index}"] = " ".join(words)
    return copies


def _has_false_match(id, documents, group):
    """Whether difflib finds a member with under 60% of its words in common with the original."""
    original = documents[id.partition("-")[2]].lower().split()
    others = (documents[other].lower().split() for other in group)
    return any(SequenceMatcher(None, original, words).quick_ratio() < 0.6 for words in others)


JOBS = [time_similar_all, time_identical_documents, time_duplicates, measure_duplicate_recall]
