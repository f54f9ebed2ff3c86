"""The two SVDs beside scipy's and scikit-learn's, on text and on dense tables."""

from functools import cache, partial

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import svds
from sklearn import decomposition, feature_extraction

import lsa
from bench.datasets import read_records
from bench.measure import Row, time_call

K = 200
VECTORIZERS = {
    "lsa": lambda: lsa.TfidfVectorizer(),
    "lsa, min_df=2": lambda: lsa.TfidfVectorizer(min_df=2),
    "scikit-learn": lambda: feature_extraction.text.TfidfVectorizer(dtype=np.float32),
    "scikit-learn, min_df=2": lambda: feature_extraction.text.TfidfVectorizer(
        dtype=np.float32, min_df=2, stop_words="english"
    ),
}


def newsgroups(data):
    yield from _compare_solvers("20 Newsgroups", data.load_newsgroups()[0], "lsa")


def dictionary(data):
    yield from _compare_solvers("dictionary", data.load_dictionary(), "lsa")


def vectorizers(data):
    for name, texts in (
        ("20 Newsgroups", data.load_newsgroups()[0]),
        ("dictionary", data.load_dictionary()),
    ):
        for vectorizer in list(VECTORIZERS)[1:]:
            yield from _compare_solvers(name, texts, vectorizer)


def abstracts(data):
    for name in ("scifact", "cacm"):
        records = read_records(data.get_collection_path(name) / "corpus.jsonl")
        texts = [f"{record.get('title', '')} {record['text']}" for record in records]
        for k in (20, K):
            yield from _compare_solvers(name, texts, "lsa", k)


def dense(data):
    rng = np.random.default_rng(0)
    for row_count, column_count, k in ((2000, 64, 10), (100_000, 200, 20), (4000, 2000, 50)):
        matrix = rng.standard_normal((row_count, column_count), np.float32)
        matrix /= np.arange(1, column_count + 1) ** 0.5
        exact = np.linalg.eigvalsh(matrix.T.astype(np.float64) @ matrix)[::-1][:k] ** 0.5
        baseline = time_call(partial(decomposition.TruncatedSVD(k, random_state=0).fit, matrix))
        for reducer in (lsa.TruncatedSVD, lsa.RandomizedSVD):
            measured = time_call(partial(reducer(k).fit, matrix))
            check = _format_errors(
                exact, measured.result.singular_values_, baseline.result.singular_values_
            )
            label = f"dense, {row_count:,} × {column_count:,}, k = {k}"
            yield Row(reducer.__name__, label, measured, "scikit-learn", baseline, check)


def _compare_solvers(name, texts, vectorizer, k=K):
    _load_kernels()
    matrix = VECTORIZERS[vectorizer]().fit_transform(texts)
    label = f"{name} ({vectorizer}), {matrix.shape[0]:,} × {matrix.shape[1]:,}, k = {k}"
    exact = np.sort(svds(matrix.astype(np.float64), k, tol=1e-5, random_state=0)[1])[::-1]

    measured = time_call(lambda: lsa.TruncatedSVD(k).fit(matrix).singular_values_)
    peer, baseline = min(_time_scipy_solvers(matrix, k), key=lambda pair: pair[1].seconds)
    check = _format_errors(exact, measured.result, baseline.result)
    if _compute_max_error(exact, measured.result) > 1e-4:
        raise AssertionError(f"TruncatedSVD on {label}: {check}")
    yield Row("TruncatedSVD", label, measured, peer, baseline, check)

    # scikit-learn's `fit` projects the rows too, so both sides are timed on `fit_transform`.
    randomized, default = lsa.RandomizedSVD(k), decomposition.TruncatedSVD(k, random_state=0)
    measured = time_call(lambda: randomized.fit_transform(matrix).shape)
    baseline = time_call(lambda: default.fit_transform(matrix).shape, repeats=2)
    check = _format_errors(exact, randomized.singular_values_, default.singular_values_)
    check += f"; estimated {randomized.error_estimate_:.1e}"
    yield Row("RandomizedSVD", label, measured, "scikit-learn", baseline, check)


def _time_scipy_solvers(matrix, k):
    def compute_values(solver):
        return np.sort(svds(matrix, k, tol=1e-2, solver=solver, random_state=0)[1])[::-1]

    for solver in ("arpack", "propack"):
        try:
            yield solver.upper(), time_call(partial(compute_values, solver), repeats=1)
        except np.linalg.LinAlgError:  # PROPACK fails to converge on some matrices.
            continue


@cache
def _load_kernels():
    matrix = sparse.random_array((3000, 2000), density=0.02, format="csr", dtype=np.float32)
    lsa.TruncatedSVD(20).fit_transform(matrix)


def _compute_max_error(exact, values):
    return np.abs(values / exact - 1).max()


def _format_errors(exact, measured, baseline):
    error, peer_error = _compute_max_error(exact, measured), _compute_max_error(exact, baseline)
    return f"max relative error {error:.1e}, the peer's {peer_error:.1e}"


JOBS = [newsgroups, dictionary, vectorizers, abstracts, dense]
