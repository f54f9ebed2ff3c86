"""PCA, kernel PCA, LDA and the selectors, beside scikit-learn, statsmodels and pandas."""

from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import sparse
from sklearn import decomposition
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectFromModel, VarianceThreshold
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import lsa
from bench.measure import Row, time_call, time_warm

SIZES = {"medium": (20_000, 50), "wide": (300, 5_000), "large": (200_000, 50)}
KERNEL_SIZES = {
    "medium": (1_000, 20),
    "wide": (300, 5_000),
    "large": (10_000, 20),
}


def make_table(row_count, column_count, classes=5):
    """Return correlated columns in mixed units, with classes that shift their means."""
    rng = np.random.default_rng(0)
    y = rng.permutation(row_count) % classes
    X = rng.standard_normal((row_count, column_count))
    factors = rng.standard_normal((row_count, 30)) + rng.standard_normal((classes, 30))[y]
    X += factors @ (rng.standard_normal((30, column_count)) / np.arange(1, 31)[:, None] ** 0.5 / 2)
    X *= rng.uniform(0.5, 20, column_count)
    X += rng.uniform(-50, 50, column_count)
    return X, y


def make_regression_table(row_count, column_count):
    X, _ = make_table(row_count, column_count)
    predictors = X[:, : max(2, column_count // 5)]
    noise = np.random.default_rng(1).standard_normal(row_count)
    return X, predictors @ (1 / predictors.std(axis=0)) + 3 * noise


def format_shape(X):
    return f"{X.shape[0]:,} × {X.shape[1]:,}"


def check_relative_error(measured, baseline, tolerance):
    error = np.max(np.abs(np.divide(measured, baseline) - 1))
    assert error <= tolerance, f"relative error {error:.1e}"
    return f"within {error:.0e}"


def check_peak_memory(timing, X):
    ratio = 1 + timing.peak / X.nbytes
    assert ratio <= 1.5, f"{ratio:.2f}x the data's memory"
    return f"{ratio:.2f}x the data's memory"


def eliminate_with_statsmodels(X, y, alpha=0.05):
    kept, dropped = list(range(X.shape[1])), []
    while kept:
        pvalues = sm.OLS(y, sm.add_constant(X[:, kept])).fit().pvalues[1:]
        if pvalues.max() <= alpha:
            break
        dropped.append(kept.pop(pvalues.argmax()))
    return dropped, pvalues


def filter_with_pandas(X, threshold=0.9):
    is_correlated = np.triu(pd.DataFrame(X).corr().abs().to_numpy() > threshold, 1)
    return np.flatnonzero(is_correlated.any(axis=0))


def pca(data):
    X, _ = make_table(200_000, 200)
    measured = time_call(lambda: lsa.PCA(20, scale=True).fit_transform(X), 5)
    ratios = lsa.PCA(20, scale=True).fit(X).explained_variance_ratio_
    for solver in ("auto", "full"):
        peer = make_pipeline(StandardScaler(), decomposition.PCA(20, svd_solver=solver))
        baseline = time_call(partial(peer.fit_transform, X), 3 if solver == "auto" else 1)
        check = check_relative_error(ratios, peer[1].explained_variance_ratio_, 1e-9)
        check += f"; {check_peak_memory(measured, X)}"
        name = f"StandardScaler and PCA, {solver}"
        yield Row("standardised PCA, k = 20", format_shape(X), measured, name, baseline, check)


def lda(data):
    X, y = make_table(200_000, 200)
    measured = time_call(lambda: lsa.LDA().fit(X, y), 5)
    baseline = time_call(lambda: LinearDiscriminantAnalysis().fit(X, y), 2)
    ratios = (candidate.result.explained_variance_ratio_ for candidate in (measured, baseline))
    check = f"{check_relative_error(*ratios, 1e-9)}; {check_peak_memory(measured, X)}"
    yield Row("LDA", format_shape(X), measured, "LinearDiscriminantAnalysis", baseline, check)


def kernel_pca(data):
    tables = {
        "correlated": StandardScaler().fit_transform(make_table(10_000, 50)[0]),
        "noise": np.random.default_rng(0).standard_normal((10_000, 50)),
    }
    for name, X in tables.items():
        measured = time_call(partial(lsa.KernelPCA(10).fit, X))
        peers = {}
        for solver in ("arpack", "randomized"):
            peer = decomposition.KernelPCA(10, kernel="rbf", eigen_solver=solver, random_state=0)
            peers[solver] = time_call(partial(peer.fit, X), 1)
        check = check_relative_error(
            measured.result.eigenvalues_, peers["arpack"].result.eigenvalues_, 1e-4
        )
        solver = min(peers, key=lambda solver: peers[solver].seconds)
        assert measured.peak <= peers[solver].peak
        job, source = "RBF kernel PCA, k = 10", f"{format_shape(X)}, {name}"
        yield Row(job, source, measured, f"KernelPCA, {solver}", peers[solver], check)


def backward(data):
    X, y = make_regression_table(100_000, 100)
    measured = time_call(lambda: lsa.BackwardElimination().fit(X, y), 5)
    baseline = time_call(lambda: eliminate_with_statsmodels(X, y), 1)
    (dropped, pvalues), model = baseline.result, measured.result
    assert model.dropped_.tolist() == dropped
    np.testing.assert_allclose(model.pvalues_[model.get_support()], pvalues, 1e-6, 1e-300)
    check = f"the same {len(dropped)} steps and p-values; {check_peak_memory(measured, X)}"
    yield Row(
        "backward elimination", format_shape(X), measured, "a statsmodels loop", baseline, check
    )


def nystroem(data):
    X = StandardScaler().fit_transform(make_table(80_000, 20)[0])
    measured = time_call(lambda: lsa.KernelPCA(10).fit(X), 1)
    peer = make_pipeline(Nystroem(n_components=2000, random_state=0), decomposition.PCA(10))
    baseline = time_call(lambda: peer.fit(X), 1)
    assert measured.result.approximate_
    check = check_relative_error(
        measured.result.explained_variance_, peer[1].explained_variance_, 1e-2
    )
    yield Row(
        "RBF kernel PCA, k = 10", format_shape(X), measured, "Nystroem and PCA", baseline, check
    )


def kernel_ratio(data):
    for row_count, column_count in ((2_000, 10), (10_000, 10), (10_000, 50)):
        X = StandardScaler().fit_transform(make_table(row_count, column_count)[0])
        for n_components in (0.95, "elbow"):
            measured = time_call(partial(lsa.KernelPCA(n_components).fit, X), 1)
            ratios = measured.result.explained_variance_ratio_
            check = f"{len(ratios)} components hold {ratios.sum():.3f}"
            yield Row(f"RBF kernel PCA, k = {n_components}", format_shape(X), measured, check=check)


def compare_calls(job, X, measured, peer, baseline):
    return Row(job, format_shape(X), time_warm(measured), peer, time_warm(baseline))


def compare_methods(label, measured, peer, baseline, X, y=None):
    for name in ("fit", "fit_transform", "transform", "inverse_transform"):
        if hasattr(measured, name) and hasattr(baseline, name):
            arguments = (X, y) if name.startswith("fit") else (X,)
            calls = [
                partial(
                    getattr(candidate, name),
                    *((candidate.transform(X),) if "inv" in name else arguments),
                )
                for candidate in (measured, baseline)
            ]
            yield compare_calls(f"{label}.{name}", X, calls[0], peer, calls[1])


def fit_in_chunks(model, X):
    for chunk in np.array_split(X, 5):
        model.partial_fit(chunk)
    return model.components_


def compute_squared_errors(model, X):
    return np.sum((X - model.inverse_transform(model.transform(X))) ** 2, axis=1)


def pca_methods(data):
    for size in (*SIZES.values(), (5_000, 2_000)):
        X, k = make_table(*size)[0], min(10, size[1] // 2)
        measured, baseline = lsa.PCA(k), decomposition.PCA(k)
        yield from compare_methods("PCA", measured, "PCA", baseline, X)
        errors = (
            partial(measured.reconstruction_error, X),
            partial(compute_squared_errors, baseline, X),
        )
        yield compare_calls("PCA.reconstruction_error", X, errors[0], "PCA and numpy", errors[1])
        yield compare_calls(
            "PCA.partial_fit",
            X,
            lambda X=X, k=k: fit_in_chunks(lsa.PCA(k), X),
            "IncrementalPCA",
            lambda X=X, k=k: fit_in_chunks(decomposition.IncrementalPCA(k), X),
        )
    X = sparse.random_array((20_000, 2_000), density=0.005, format="csr", rng=0)
    yield from compare_methods("sparse PCA", lsa.PCA(10), "PCA", decomposition.PCA(10), X)


def lda_methods(data):
    for size in SIZES.values():
        peer = LinearDiscriminantAnalysis()
        yield from compare_methods("LDA", lsa.LDA(), type(peer).__name__, peer, *make_table(*size))


def kernel_methods(data):
    for size in KERNEL_SIZES.values():
        X = StandardScaler().fit_transform(make_table(*size)[0])
        peer = decomposition.KernelPCA(5, kernel="rbf")
        yield from compare_methods("KernelPCA", lsa.KernelPCA(5), "KernelPCA", peer, X)


def selector_methods(data):
    for name, size in SIZES.items():
        X, y = make_regression_table(*size)
        model = lsa.CorrelationFilter(0.5)
        calls = partial(model.fit, X), partial(filter_with_pandas, X)
        yield compare_calls("CorrelationFilter.fit", X, calls[0], "DataFrame.corr", calls[1])
        peer = VarianceThreshold().fit(X)
        peer.variances_ = model.get_support() * 1.0
        calls = partial(model.transform, X), partial(peer.transform, X)
        yield compare_calls("CorrelationFilter.transform", X, calls[0], "SelectorMixin", calls[1])
        if name != "wide":
            calls = (
                partial(lsa.BackwardElimination().fit, X, y),
                partial(eliminate_with_statsmodels, X, y),
            )
            yield compare_calls(
                "BackwardElimination.fit", X, calls[0], "a statsmodels loop", calls[1]
            )


def importance(data):
    for size in ((150, 4), (3_000, 20), (300, 5_000), (30_000, 20)):
        X, y = make_table(*size)
        peer = SelectFromModel(RandomForestClassifier(random_state=0))
        calls = partial(lsa.ImportanceSelector().fit, X, y), partial(peer.fit, X, y)
        yield compare_calls("ImportanceSelector.fit", X, calls[0], "SelectFromModel", calls[1])


JOBS = [
    pca,
    lda,
    kernel_pca,
    backward,
    nystroem,
    kernel_ratio,
    pca_methods,
    lda_methods,
    kernel_methods,
    selector_methods,
    importance,
]
