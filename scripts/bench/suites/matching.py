"""`lsa similar --queries` against scikit-learn's character trigrams: accuracy and speed."""

import json
import random
import subprocess
from dataclasses import replace

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

import lsa
from bench.datasets import read_records
from bench.measure import LSA, Row, time_call, time_process

PEER = "scikit-learn, character trigrams"
RECORD_COUNT, PEER_QUERY_COUNT, TOP = 100_000, 5_000, 10


def measure_accuracy(data):
    for name in ("abt-buy", "amazon-google"):
        directory = data.get_collection_path(name)
        documents, queries = (
            {record["_id"]: record["text"] for record in read_records(directory / file)}
            for file in ("corpus.jsonl", "queries.jsonl")
        )
        lines = (directory / "qrels.tsv").read_text().splitlines()[1:]
        pairs = {tuple(line.split("\t")[:2]) for line in lines}
        neighbours = search_chunked(*vectorize_trigrams(documents.values(), queries.values()))
        ids = np.array(list(documents))[neighbours[:, 0]]
        theirs = len(pairs.intersection(zip(queries, ids, strict=True))) / len(queries)
        index = lsa.Index.build(documents)
        for job, one_to_one in ("first hit is right", False), ("with `--one-to-one`", True):
            results = index.similar_many(queries, top=1, one_to_one=one_to_one)
            correct = sum((hits[0].query, hits[0].id) in pairs for hits in results if hits)
            yield Row(job, name, correct / len(queries), PEER, theirs)


def time_matching(data):
    """Our time covers both commands, from files to printed hits; the peer's starts in memory."""
    documents, queries = generate_records(data.load_dictionary())
    paths = [data.work / f"matching-{name}.jsonl" for name in ("documents", "queries")]
    for path, texts in zip(paths, (documents, queries), strict=True):
        rows = (json.dumps({"_id": str(id), "text": text}) for id, text in enumerate(texts))
        path.write_text("\n".join(rows))
    index_option = "-i", data.work / "matching-index"
    subprocess.run([LSA, "index", paths[0], *index_option, "--replace"], check=True)
    build = time_process(LSA, "index", paths[0], *index_option, "--replace", repeats=1)

    fit = time_call(lambda: vectorize_trigrams(documents, queries), 1)
    product = time_call(lambda: search_chunked(fit.result[0], fit.result[1][:PEER_QUERY_COUNT]), 1)
    seconds = fit.seconds + product.seconds * RECORD_COUNT / PEER_QUERY_COUNT
    theirs = replace(product, seconds=seconds, peak=fit.peak + product.peak)
    peer_accuracy = np.mean(product.result[:, 0] == np.arange(PEER_QUERY_COUNT))
    for flags in [], ["--one-to-one"]:
        arguments = "--queries", paths[1], *index_option, "--format", "trec", *flags
        ours = time_process(LSA, "similar", *arguments, repeats=1)
        hits = map(str.split, ours.result.splitlines())
        correct = sum(query == id and rank == "1" for query, _, id, rank, *_ in hits)
        check = (
            f"first hit: {correct / RECORD_COUNT:.3f} against {peer_accuracy:.3f}; the peer's "
            f"product is extrapolated from {PEER_QUERY_COUNT:,} queries"
        )
        ours = replace(ours, seconds=build.seconds + ours.seconds, peak=max(build.peak, ours.peak))
        job = " ".join(["`index`, then `similar --queries", *flags]) + "`"
        yield Row(job, "100,000 × 100,000 records", ours, PEER, theirs, check)


def generate_records(entries):
    """Return the first 12 words of dictionary entries, and copies with gaps and typos."""
    rng = random.Random(0)
    documents = [entry.split()[:12] for entry in rng.sample(entries, RECORD_COUNT)]

    def corrupt_word(word):
        position = rng.randrange(len(word))
        return word[:position] + word[position + 1 :] if rng.random() < 0.3 else word

    queries = [[corrupt_word(word) for word in words if rng.random() < 0.8] for words in documents]
    return [" ".join(words) for words in documents], [" ".join(words) or "x" for words in queries]


def vectorize_trigrams(documents, queries):
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), dtype=np.float32)
    return vectorizer.fit_transform(documents).T.tocsr(), vectorizer.transform(queries)


def search_chunked(columns, rows):
    """Return the best `TOP` columns of each row of the sparse product."""
    blocks = []
    for start in range(0, rows.shape[0], 250):
        scores = (rows[start : start + 250] @ columns).toarray()
        best = np.argpartition(scores, -TOP)[:, -TOP:]
        blocks.append(np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1)), 1))
    return np.concatenate(blocks)


JOBS = [measure_accuracy, time_matching]
