"""Pruned top-k selection equals a brute-force evaluation of docs/ranking.md."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA

from lsa import Index, jit
from lsa.indexing import incremental
from lsa.search import bm25, heaps, hybrid_scoring, latent_space, posting_scorer, ranker, top_k
from lsa.search.top_k import select_top_k

MODES = ["blend", "latent", "keyword"]


def normalize_rows(rows):
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-30)


class BruteForce:
    def __init__(self, texts, **options):
        self.index, self.texts = Index.build(texts, **options), texts
        self.counts = [Counter(text.split()) for text in texts]
        self.lengths = np.array([counts.total() for counts in self.counts])
        self.damping = 1.5 * (0.25 + 0.75 * self.lengths / self.lengths.mean())
        squares, energy_ratio = (
            self.index.singular_values.astype(float) ** 2,
            self.index.info()["share"],
        )
        self.shrinkage = (
            1 - squares[-1] * len(squares) / (len(squares) + 1) / squares if energy_ratio else 1
        )
        self.plain, self.shrunk = (
            normalize_rows(self.index.vectors),
            normalize_rows(self.index.vectors * self.shrinkage),
        )

    def compute_keyword_scores(self, query, blended):
        """Return BM25 scores, their upper bound, and each word's weight in a window."""
        scores, total_weight, window_weights = np.zeros(len(self.texts)), 0, {}
        for word, count in Counter(query.split()).items():
            tf = np.array([counts[word] for counts in self.counts])
            df = np.count_nonzero(tf)
            burstiness = (np.sum(2.5 * tf / (tf + 1.5)) + 1) / (df + 1)
            factor = burstiness * np.log1p(count) if blended else count
            weight = factor * np.log(1 + (len(tf) - df + 0.5) / (df + 0.5))
            scores += weight * 2.5 * tf / (tf + self.damping)
            total_weight += weight
            window_weights[word] = (
                factor / burstiness**0.5 * np.log1p(self.lengths.sum() / 16 / (tf.sum() + 0.5))
            )
        return scores, 2.5 * total_weight, window_weights

    def compute_proximity(self, query, weights, document):
        words, features = self.texts[document].split(), []
        for size in 16, 128:
            windows = (Counter(words[i : i + size]) for i in range(0, len(words), size // 2))
            features.append(
                max(
                    sum(w * 2.5 * tf[t] / (tf[t] + 1.5) for t, w in weights.items())
                    for tf in windows
                )
            )
        tf, damping = Counter(pairwise(words)), self.damping[document]
        pairs = {a: b for a, b in pairwise(query.split()) if a != b}.items()
        return *features, sum(
            (weights[a] + weights[b]) * 1.25 * tf[a, b] / (tf[a, b] + damping) for a, b in pairs
        )

    def search(self, query, mode):
        scores, upper_bound, weights = self.compute_keyword_scores(query, mode == "blend")
        point, matched = self.index.transform([query])[0], scores > 0
        if mode == "keyword" or not matched.any():
            return scores
        if mode == "latent":
            cosines = self.plain @ normalize_rows(point)
            return cosines * (matched | (cosines >= 0.4))
        calibration = scores.max() / upper_bound
        reranked = np.argsort(-scores.astype("f4"), stable=True)[: min(50, matched.sum())]
        short, long, bigram = np.transpose(
            [self.compute_proximity(query, weights, d) for d in reranked]
        )
        gains = (0.7 * short + 0.2 * bigram) / short.max() + 0.35 * long / long.max()
        scores[reranked] += gains * scores.max() * (self.lengths.mean() / 100) ** 0.3
        scores /= scores.max()
        feedback = reranked[np.argsort(-scores[reranked], stable=True)[:10]]
        softmax = np.exp(scores[feedback] / 0.1)
        centroid = softmax @ self.shrunk[feedback] / softmax.sum()
        cosines = self.shrunk @ normalize_rows(
            normalize_rows(point * self.shrinkage) + 3 * centroid
        )
        confidence = min(1, np.linalg.norm(point) / 0.1) if self.index.info()["share"] else 1
        scores = (1 - 0.55 * confidence) * scores + 0.55 * confidence * cosines
        return calibration * scores * (matched | (confidence * cosines >= 0.4))

    def similarities(self, mode):
        rows = self.index.reader.compute_tfidf_matrix().toarray()
        vectors = self.plain if mode == "latent" else self.shrunk
        latent_weight = {"blend": 1 / 3, "latent": 1, "keyword": 0}[mode]
        scores = latent_weight * vectors @ vectors.T + (1 - latent_weight) * rows @ rows.T
        np.fill_diagonal(scores, 0)
        return scores * (scores >= 0.01)


@pytest.fixture(
    scope="module", params=[{"n_components": 20}, {"local_weight": "bm25", "reducer": PCA(12)}]
)
def brute(request, themed_texts):
    return BruteForce(themed_texts + themed_texts[:20] * 2, **request.param)


@pytest.fixture(params=["as for a small corpus", "as for a large one"])
def pruning(request, monkeypatch):
    monkeypatch.setattr(posting_scorer, "_DENSE_RATIO", 20)
    if "large" in request.param:
        monkeypatch.setattr(latent_space, "_MIN_SKETCHED_DOCUMENTS", 1)
        monkeypatch.setattr(latent_space, "_SCANS_BEFORE_SKETCHING", 0)
        monkeypatch.setattr(latent_space, "_MIN_SKETCHED_COMPONENTS", 4)
        monkeypatch.setattr(latent_space, "_SKETCH_COMPONENTS", 3)
        monkeypatch.setattr(latent_space, "_BLOCK_ROWS", 100)
        monkeypatch.setattr(posting_scorer, "_CHUNK_POSTINGS", 100)
        monkeypatch.setattr(posting_scorer, "_MAX_CACHE_BYTES", 20_000)


def reopen_index(brute):
    return Index(brute.index.reader, None)


def assert_top_k(hits, scores, top):
    expected = np.sort(scores[scores > 0])[::-1][:top]
    actual = [hit.score for hit in hits]
    np.testing.assert_allclose(actual, expected, atol=2e-5)
    np.testing.assert_allclose(actual, scores[[int(hit.id) for hit in hits]], atol=2e-5)
    order = [(-hit.score, int(hit.id)) for hit in hits]
    assert order == sorted(order)


def get_ranking(hits):
    return [(hit.rank, hit.id, hit.score) for hit in hits]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.usefixtures("pruning")
def test_search_equals_brute_force_alone_and_in_a_batch(brute, mode):
    rng, index = np.random.default_rng(1), reopen_index(brute)
    queries = [" ".join(rng.choice(t.split(), rng.integers(1, 6))) for t in brute.texts[:30]]
    for query, together in zip(queries, index.search_many(queries, mode=mode), strict=True):
        scores = brute.search(query, mode)
        assert get_ranking(index.search(query, mode=mode)) == get_ranking(together)
        for top in 1, 10, 300:
            assert_top_k(index.search(query, mode=mode, top=top), scores, top)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.usefixtures("pruning")
def test_similar_equals_brute_force_alone_in_a_batch_and_for_all(brute, mode):
    index, scores = reopen_index(brute), brute.similarities(mode)
    some = index.ids[::20]
    for id, together in zip(some, index.similar_many(some, mode=mode), strict=True):
        assert get_ranking(index.similar(id, mode=mode)) == get_ranking(together)
        assert_top_k(together, scores[int(id)], 10)
    for row, hits in zip(scores, index.similar_many(mode=mode, top=3), strict=True):
        assert_top_k(hits, row, 3)
    assert get_ranking(index.similar("600", mode=mode, top=2)) == [(1, "0", 1), (2, "620", 1)]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.usefixtures("pruning")
def test_filters_only_take_hits_away(brute, mode):
    index, query = reopen_index(brute), "t1w2 t1w7 t0w3"
    every = [(hit.id, hit.score) for hit in index.search(query, mode=mode, top=999)]
    filtered = index.search(query, mode=mode, path="*7")
    assert [(h.id, h.score) for h in filtered] == [e for e in every if e[0].endswith("7")][:10]
    min_score = every[4][1]
    above = index.search(query, mode=mode, min_score=min_score)
    assert [(h.id, h.score) for h in above] == [e for e in every if e[1] >= min_score]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.usefixtures("pruning")
def test_parallel_batches_equal_single_queries(brute, mode, monkeypatch):
    monkeypatch.setattr(ranker, "_MAX_BATCH_QUERIES", 7)
    index = reopen_index(brute)
    queries = [" ".join(text.split()[: row % 9]) for row, text in enumerate(brute.texts[:60])]
    actual = index.search_many(queries, mode=mode)
    expected = [index.search(query, mode=mode) for query in queries]
    assert list(map(get_ranking, actual)) == list(map(get_ranking, expected))


@pytest.mark.usefixtures("pruning")
def test_no_bound_prunes_a_document_for_any_direction(brute):
    rng, reader = np.random.default_rng(2), brute.index.reader
    for shrunk, vectors in (True, brute.shrunk), (False, brute.plain):
        space = latent_space.LatentSpace(reader, shrunk=shrunk)
        directions = normalize_rows(rng.standard_normal((200, space.k), np.float32) ** 5)
        keywords, ones = np.zeros((200, len(vectors)), np.float32), np.ones(200)
        batch = top_k.ScoreBatch(keywords, ones, ones, -ones, directions)
        result = top_k.collect_top_k(space, batch, top_k.ResultFilter(5, -1.0))
        expected = -np.sort(-directions @ vectors.T)[:, :5]
        np.testing.assert_allclose(result.scores.reshape(200, 5), expected, atol=1e-6)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.usefixtures("pruning")
def test_pruning_is_exact_across_segments_and_deletions(themed_texts, mode, monkeypatch):
    monkeypatch.setattr(incremental, "MIN_INCREMENTAL_BYTES", 0)
    index = Index.build(themed_texts * 4, n_components=20)
    index.add(themed_texts[:20]).add([f"zebra {text}" for text in themed_texts[20:24]])
    index.remove(["0", "2047", "2048", "2399", "2403", "2423"])
    assert len(index.reader.segments) == 3
    for query in ["zebra", *(" ".join(text.split()[:4]) for text in themed_texts[:30])]:
        unpruned = index.search(query, mode=mode, top=len(index))
        assert get_ranking(index.search(query, mode=mode)) == get_ranking(unpruned[:10])


@pytest.mark.parametrize("mode", MODES)
def test_interpreted_kernels_give_the_bits_of_compiled_ones(brute, mode, monkeypatch):
    def rank_queries():
        index, queries = reopen_index(brute), [text[:40] for text in brute.texts[:6]]
        results = [*index.search_many(queries, mode=mode), index.similar("3", mode=mode)]
        return list(map(get_ranking, results))

    monkeypatch.setattr(jit, "MAX_INTERPRETED_STEPS", 0)
    compiled = rank_queries()
    monkeypatch.setattr(jit, "MAX_INTERPRETED_STEPS", np.inf)
    kernels = bm25._score_queries, hybrid_scoring._blend_scores, top_k._collect_top_k
    for kernel in (*kernels, latent_space._fold_in_texts):
        monkeypatch.setattr(kernel, "_linked", {})
    assert rank_queries() == compiled
    assert not any(kernel._linked for kernel in kernels)


@given(st.integers(0, 99), st.integers(1, 9000), st.integers(1, 40))
def test_select_top_k_is_a_stable_sort(seed, size, count):
    values = np.random.default_rng(seed).integers(-3, seed + 1, size).astype(np.float32)
    order = np.argsort(-values, stable=True)
    assert select_top_k(values, count).tolist() == order[values[order] > 0][:count].tolist()
    heap = np.empty(count, np.int64)
    keys = heap[: heaps.select_highest(values, heap)]
    assert heaps.decode_index(keys).tolist() == select_top_k(values, count).tolist()


@given(st.lists(st.floats(width=32, allow_nan=False).filter(bool), max_size=20))
def test_heap_keys_have_the_order_of_their_scores(scores):
    keys = [heaps.encode_key(score, index) for index, score in enumerate(scores)]
    assert list(map(heaps.decode_score, keys)) == scores
    expected = np.argsort(-np.array(scores), stable=True).tolist()
    assert list(map(heaps.decode_index, sorted(keys, reverse=True))) == expected
