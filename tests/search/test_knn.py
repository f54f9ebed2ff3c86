import numpy as np
import pytest
from scipy import sparse
from sklearn.preprocessing import normalize

from lsa.errors import InputError
from lsa.search import all_pairs, knn, upper_bounds
from lsa.search.knn import find_all_neighbours


@pytest.fixture(params=["brute_force", "tiled", "bands"])
def engine(request, monkeypatch):
    if request.param != "brute_force":
        monkeypatch.setattr(knn, "_MAX_BRUTE_FORCE_COST", 0)
        monkeypatch.setattr(all_pairs, "_TILE_ROWS", 36)
    if request.param == "bands":
        monkeypatch.setattr(all_pairs, "_MAX_RESIDENT_NEIGHBOURS", 1000)


def make_corpus(n, k, seed=0):
    """Return dense rows with a decaying spectrum and Zipf-distributed sparse rows."""
    rng = np.random.default_rng(seed)
    vectors = rng.normal(size=(n, k)) / np.arange(1, k + 1)
    coordinates = np.repeat(np.arange(n), 12), rng.zipf(1.2, 12 * n) % 500
    rows = sparse.csr_array((rng.random(12 * n), coordinates), shape=(n, 500))
    vectors = normalize(vectors) if k else vectors
    return vectors.astype(np.float32), sparse.csr_array(normalize(rows), dtype=np.float32)


def find_neighbours(*arguments, **options):
    first_rows, indices, scores = zip(*find_all_neighbours(*arguments, **options), strict=True)
    assert list(first_rows) == np.cumsum([0, *map(len, indices[:-1])]).tolist()
    return np.concatenate(indices), np.concatenate(scores)


@pytest.mark.parametrize(
    ("k", "latent_weight", "top"),
    [(100, 0.5, 5), (100, 1, 1), (100, 0, 5), (0, 0.5, 3), (7, 0.9, 12)],
)
def test_neighbours_are_those_of_brute_force(engine, k, latent_weight, top):
    vectors, rows = make_corpus(330, k)
    indices, scores = find_neighbours(
        vectors, None if latent_weight == 1 else rows, latent_weight, top
    )
    expected = (
        latent_weight * vectors.astype(float) @ vectors.T
        + (1 - latent_weight) * (rows @ rows.T).toarray()
    )
    np.fill_diagonal(expected, -np.inf)
    np.testing.assert_allclose(scores, -np.sort(-expected)[:, :top], atol=2e-6)
    np.testing.assert_allclose(scores, np.take_along_axis(expected, indices, 1), atol=2e-6)
    assert all(len(set(row)) == top for row in indices.tolist())


def test_ties_go_to_the_earlier_row(engine):
    vectors, rows = make_corpus(9, 40)
    originals = np.random.default_rng(1).integers(9, size=300)
    indices, scores = find_neighbours(vectors[originals], rows[originals], 0.5, 6)
    for row, original in enumerate(originals):
        copies = [other for other in np.flatnonzero(originals == original) if other != row]
        assert indices[row].tolist() == copies[:6]
    assert scores.min() > 0.99999 and scores.max() <= 1


def test_empty_rows_neither_have_nor_are_neighbours(engine):
    vectors, rows = make_corpus(7, 4)
    non_empty = np.array([0, 1, 0, 1, 1, 0, 0], np.float32)[:, None]
    vectors, rows = vectors * non_empty, sparse.csr_array(rows.toarray() * non_empty)
    vectors[3] = 0
    indices, scores = find_neighbours(vectors, rows, 0.5, 4)
    found = [sorted(row[row >= 0].tolist()) for row in indices]
    assert found == [[], [3, 4], [], [1, 4], [1, 3], [], []]
    assert (indices[:, 2:] == -1).all() and not scores[indices < 0].any()


def test_rows_that_share_nothing_score_zero(engine):
    indices, scores = find_neighbours(
        np.zeros((4, 0), "f4"), sparse.eye_array(4, dtype="f4").tocsr(), 0, 2
    )
    assert indices.tolist() == [[1, 2], [0, 2], [0, 1], [0, 1]]
    assert not scores.any()


def test_one_row_has_no_neighbours(engine):
    assert find_neighbours(*make_corpus(1, 3), 0.5, 2)[0].tolist() == [[-1, -1]]


def test_the_number_of_threads_changes_nothing(engine):
    one, five = (find_neighbours(*make_corpus(400, 64), 0.5, 5, jobs=jobs) for jobs in (1, 5))
    np.testing.assert_array_equal(one, five)


@pytest.mark.parametrize("width", [0, 15, 63, 10_000])
def test_a_sketch_never_underestimates(monkeypatch, width):
    monkeypatch.setattr(upper_bounds, "_choose_sketch_width", lambda *_: width)
    partition = upper_bounds.partition_rows(*make_corpus(300, 100), 0.5)
    sketches, dense = upper_bounds.build_sketches(partition, 5), partition.dense.astype(float)
    assert (sketches @ sketches.T - dense @ dense.T).min() > 5e-5


def test_top_must_be_positive():
    with pytest.raises(InputError, match="at least 1"):
        find_neighbours(*make_corpus(3, 2), 0.5, 0)


@pytest.mark.parametrize(("k", "latent_weight", "min_score"), [(40, 0.5, -2), (0, 0, 0.3)])
def test_queries_get_the_brute_force_neighbours_among_documents(
    engine, k, latent_weight, min_score
):
    vectors, rows = make_corpus(400, k)
    originals = np.random.default_rng(0).permutation(np.r_[:400, [3] * 30, [7] * 30])
    vectors, rows = vectors[originals], rows[originals]
    indices, scores = find_neighbours(
        vectors, rows, latent_weight, 4, query_count=250, min_score=min_score
    )
    expected = latent_weight * vectors[:250].astype(float) @ vectors.T
    expected += (1 - latent_weight) * (rows[:250] @ rows.T).toarray()
    expected[:, :250] = -np.inf
    best = -np.sort(-expected)[:, :4]
    is_found = indices >= 0
    np.testing.assert_array_equal(is_found, best >= min_score)
    np.testing.assert_allclose(scores[is_found], best[is_found], atol=2e-6)
    actual = np.take_along_axis(expected, indices, 1)
    np.testing.assert_allclose(scores[is_found], actual[is_found], atol=2e-6)


def test_copies_beyond_top_are_not_searched(monkeypatch):
    vectors, rows = make_corpus(2, 8)
    originals = np.arange(50_000) % 2
    monkeypatch.setattr(all_pairs, "AllPairsSearch", None)  # 50,000 rows would need it.
    indices, _ = find_neighbours(vectors[originals], rows[originals], 0.5, 2)
    assert indices[:3].tolist() == [[2, 4], [3, 5], [0, 4]]
    assert (indices[6:] == originals[6:, None] + [0, 2]).all()
