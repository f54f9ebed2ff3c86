"""Ranking quality beside bm25s, scikit-learn's LSA and a neural model; checks of the constants."""

import json
import random
import re
import string
import subprocess
import time
from functools import cache
from statistics import mean
from unittest.mock import patch

import ir_measures
import numpy as np

import lsa
from bench.datasets import read_records
from bench.measure import Row, create_peer_environment, get_peer_command
from lsa.search import hybrid_scoring

ABSTRACTS = ("cranfield", "med", "cisi", "cacm", "scifact")
LONG_DOCUMENTS = ("python-manual", "qmsum")
STEMMERS = {"de": "german", "en": "english", "hi": "hindi", "tr": "turkish", "zh": None}
MANUAL_EXCLUDES = ["genindex*", "py-modindex.html", "search.html", "contents.html"]
# The values tried for each constant; the default is among them.
# The name of a module's constant, or of a field of `hybrid_scoring.CONSTANTS`.
CONSTANTS = {
    "hybrid_scoring.RERANKED_DOCUMENTS": (20, 50, 100),
    "hybrid_scoring.FEEDBACK_DOCUMENTS": (3, 10, 30),
    "query_analysis.VARIANT_WEIGHT": (0.1, 0.3, 0.9),
    "short_window_weight": (0.0, 0.7, 1.4),
    "long_window_weight": (0.0, 0.35, 0.7),
    "bigram_weight": (0.0, 0.2, 0.5),
    "length_exponent": (0.0, 0.3, 0.6),
    "short_window": (8, 16, 32),
    "long_window": (64, 128, 256),
    "heading_weight": (1.0, 3.0, 6.0),
    "latent_weight": (0.4, 0.55, 0.7),
    "full_coverage": (0.001, 0.1, 0.3),
    "feedback_weight": (0.0, 1.0, 3.0, 9.0),
    "feedback_temperature": (0.05, 0.1, 0.2),
}


class Collection:
    """A judged collection in BEIR's layout, and its index under default settings."""

    def __init__(self, data, name):
        directory = data.get_collection_path(name)
        self.name, self.qrels = name, {}
        for line in (directory / "qrels.tsv").read_text().splitlines()[1:]:
            query, document, grade = line.split("\t")
            self.qrels.setdefault(query, {})[document] = int(grade)
        records = read_records(directory / "queries.jsonl")
        self.records = [record for record in records if record["_id"] in self.qrels]
        self.queries = [record["text"] for record in self.records]
        start = time.process_time()
        if name == "python-manual":
            html = data.unpack_debian_package("python3.11-doc") / "usr/share/doc/python3.11/html"
            self.index = lsa.Index.build(html, include=["*.html"], exclude=MANUAL_EXCLUDES)
        else:
            self.index = lsa.Index.build(directory / "corpus.jsonl")
        self.build_seconds = time.process_time() - start
        self.ids = [re.sub(r".*/(?=html/)", "", id) for id in self.index.ids]
        self.judged_ids = dict(zip(self.index.ids, self.ids, strict=True))
        self.texts = [f"{document.title} {document.text}" for document in self.index]

    def compute_ndcg(self, rankings):
        """Return nDCG@10 of a list of ids for each query. A query with no hits scores 0."""
        run = {
            record["_id"]: {id: -float(rank) for rank, id in enumerate(ids)}
            for record, ids in zip(self.records, rankings, strict=True)
        }
        scores = ir_measures.iter_calc([ir_measures.nDCG @ 10], self.qrels, run)
        return sum(score.value for score in scores) / len(self.queries)

    def evaluate_search(self, queries=None, **options):
        results = self.index.search_many(queries or self.queries, **options)
        return self.compute_ndcg([self.judged_ids[hit.id] for hit in hits] for hits in results)

    def evaluate_scores(self, scores):
        return self.compute_ndcg([self.ids[n] for n in np.argsort(-row)[:10]] for row in scores)

    def score_with_bm25s(self, language="english"):
        import bm25s

        retriever = bm25s.BM25()
        retriever.index(_tokenize_for_bm25s(self.texts, language), show_progress=False)
        queries = _tokenize_for_bm25s(self.queries, language)
        return np.array([retriever.get_scores(query or ["\0"]) for query in queries])


def _tokenize_for_bm25s(texts, language):
    """Give bm25s the right stemmer, its stop words if it has them, and Chinese as bigrams."""
    import bm25s
    import Stemmer

    if language is None:
        runs = (re.findall(r"\w+", text.lower()) for text in texts)
        return [[w[i : i + 2] for w in words for i in range(max(1, len(w) - 1))] for words in runs]
    return bm25s.tokenize(
        texts,
        token_pattern=r"[\w\u0900-\u0963]{2,}",  # \w alone would split Hindi at its vowel signs.
        stopwords=None if language == "hindi" else language,
        stemmer=Stemmer.Stemmer(language),
        return_ids=False,
        show_progress=False,
    )


def _create_sklearn_lsa(k):
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import Normalizer

    tfidf = TfidfVectorizer(stop_words="english", sublinear_tf=True, min_df=2, dtype=np.float32)
    return make_pipeline(tfidf, TruncatedSVD(k, random_state=0), Normalizer())


load_collection = cache(Collection)


def abstracts(data):
    table = []
    for collection in (load_collection(data, name) for name in ABSTRACTS):
        model = _create_sklearn_lsa(300)
        documents = model.fit_transform(collection.texts)
        peers = collection.score_with_bm25s(), model.transform(collection.queries) @ documents.T
        modes = [collection.evaluate_search(mode=mode) for mode in ("blend", "latent", "keyword")]
        table.append([*modes, *map(collection.evaluate_scores, peers)])
    for name, row in zip((*ABSTRACTS, "mean"), [*table, np.mean(table, axis=0)], strict=True):
        blend, latent, keyword, bm25, sklearn = map(float, row)
        others = f"latent {latent:.3f}, keyword {keyword:.3f}, scikit-learn's LSA {sklearn:.3f}"
        yield Row("nDCG@10", name, blend, "bm25s", bm25, others)


def long_documents(data):
    """Also products, the shortest documents. bm25s gets the text that lsa extracted."""
    for collection in (load_collection(data, name) for name in (*LONG_DOCUMENTS, "abt-buy")):
        bm25 = collection.evaluate_scores(collection.score_with_bm25s())
        yield Row("nDCG@10", collection.name, collection.evaluate_search(), "bm25s", bm25)
    meetings, overlaps = load_collection(data, "qmsum"), []
    for record, hits in zip(
        meetings.records, meetings.index.search_many(meetings.queries), strict=True
    ):
        if hits and hits[0].id in meetings.qrels[record["_id"]]:
            start = meetings.index.document(hits[0].id).text.index(hits[0].passage)
            stop = start + len(hits[0].passage)
            overlaps.append(any(first < stop and start < last for first, last in record["spans"]))
    yield Row(
        "a right first hit's passage overlaps a relevant span", "qmsum", float(mean(overlaps))
    )


def languages(data):
    for code, language in STEMMERS.items():
        collection = load_collection(data, f"xquad-{code}")
        bm25 = collection.evaluate_scores(collection.score_with_bm25s(language))
        detected = f"detected {', '.join(collection.index.tokenizer.languages)}"
        yield Row("nDCG@10", f"XQuAD {code}", collection.evaluate_search(), "bm25s", bm25, detected)


def _add_typo(query, rng):
    """Delete, insert, replace or transpose a letter in one word of at least five letters."""
    if not (words := list(re.finditer(r"\b[A-Za-z]{5,}\b", query))):
        return query
    word, letter = rng.choice(words), rng.choice(string.ascii_lowercase)
    index = rng.randrange(word.start(), word.end() - 1)
    first, second = query[index : index + 2]
    edit = rng.choice([second, letter + first + second, letter + second, second + first])
    return query[:index] + edit + query[index + 2 :]


def typos(data):
    for collection in (load_collection(data, name) for name in ("python-manual", "scifact")):
        rng = random.Random(0)
        score = collection.evaluate_search([_add_typo(query, rng) for query in collection.queries])
        job = "nDCG@10, one typo a query"
        yield Row(job, collection.name, score, "no typo", collection.evaluate_search())


def calibration(data):
    """How well the top score separates a collection's own queries from another's."""
    from sklearn.metrics import roc_auc_score

    for names in ("scifact", "cranfield"), ("cranfield", "scifact"), ("python-manual", "qmsum"):
        own, other = (load_collection(data, name) for name in names)
        results = own.index.search_many(own.queries + other.queries, top=1)
        scores = [hits[0].score if hits else 0 for hits in results]
        count = len(own.queries)
        auc = float(roc_auc_score(np.arange(len(scores)) < count, scores))
        medians = f"median {np.median(scores[:count]):.2f} and {np.median(scores[count:]):.2f}"
        yield Row("AUC of the top score", " against ".join(names), auc, check=medians)


def _load_embeddings(data, collection):
    path = data.work / f"minilm-{collection.name}.npz"
    if not path.exists():
        # onnxruntime has no wheel for Python 3.15.
        requirements = "onnxruntime", "huggingface-hub", "tokenizers>=1.0"
        python = create_peer_environment(data.work / "minilm-venv", *requirements, python="3.14")
        source = path.with_suffix(".json")
        source.write_text(
            json.dumps({"documents": collection.texts, "queries": collection.queries})
        )
        subprocess.run([*get_peer_command("minilm_embeddings", python), source, path], check=True)
    return np.load(path)


def _scale_rows(scores):
    shifted = scores - scores.min(axis=1, keepdims=True)
    return shifted / np.maximum(shifted.max(axis=1, keepdims=True), 1e-9)


def neural(data):
    """The first run downloads the model and takes about 15 minutes; WORK keeps the embeddings."""
    table = []
    for collection in (load_collection(data, name) for name in ABSTRACTS):
        embeddings = _load_embeddings(data, collection)
        cosines = embeddings["queries"] @ embeddings["documents"].T
        hybrid = _scale_rows(cosines) + _scale_rows(collection.score_with_bm25s())
        scores = collection.evaluate_search(), *map(collection.evaluate_scores, (hybrid, cosines))
        table.append([*scores, collection.build_seconds, float(embeddings["seconds"])])
    for name, row in zip((*ABSTRACTS, "mean"), [*table, np.mean(table, axis=0)], strict=True):
        ours, hybrid, alone, our_seconds, their_seconds = map(float, row)
        check = f"model alone {alone:.3f}; indexing {our_seconds:.1f} and {their_seconds:.0f} CPU s"
        yield Row("nDCG@10", name, ours, "bm25s + all-MiniLM-L6-v2", hybrid, check)


def neighbours(data):
    from sklearn.neighbors import NearestNeighbors

    index = lsa.Index.build(data.unpack_newsgroups())
    group = {id: id.split("/")[-2] for id in index.ids}

    def compute_precision(mode):
        hits = (hit for hits in index.iter_similar(mode=mode) for hit in hits)
        return sum(group[hit.id] == group[hit.query] for hit in hits) / (10 * len(index))

    texts, groups = data.load_newsgroups()
    nearest = NearestNeighbors(n_neighbors=10).fit(_create_sklearn_lsa(200).fit_transform(texts))
    labels = np.array(groups)
    theirs = float(np.mean(labels[nearest.kneighbors(return_distance=False)] == labels[:, None]))
    others = f"latent {compute_precision('latent'):.3f}, keyword {compute_precision('keyword'):.3f}"
    job, ours = "neighbours in the same group", compute_precision("blend")
    yield Row(job, "20 Newsgroups", ours, "scikit-learn's LSA", theirs, others)


def _patch_constant(name, value):
    if "." in name:
        return patch(f"lsa.search.{name}", value)
    changed = hybrid_scoring.CONSTANTS._replace(**{name: value})
    return patch.object(hybrid_scoring, "CONSTANTS", changed)


def constants(data):
    """Choose each constant on six collections and score it on the seventh, in turn."""
    collections = [load_collection(data, name) for name in (*ABSTRACTS, *LONG_DOCUMENTS)]
    default = mean(collection.evaluate_search() for collection in collections)
    for name, values in CONSTANTS.items():
        scores = np.zeros((len(values), len(collections)))
        for row, value in zip(scores, values, strict=True):
            with _patch_constant(name, value):
                row[:] = [collection.evaluate_search() for collection in collections]
        choices = (scores.sum(axis=1, keepdims=True) - scores).argmax(axis=0)
        held_out = float(scores[choices, range(len(collections))].mean())
        tried = ", ".join(f"{v}: {m:.3f}" for v, m in zip(values, scores.mean(axis=1), strict=True))
        yield Row(name.split(".")[-1], "each set left out", held_out, "the default", default, tried)


JOBS = [abstracts, long_documents, languages, typos, calibration, neural, neighbours, constants]
