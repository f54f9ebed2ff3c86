import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import lsa
from lsa.errors import InputError
from lsa.tables import delimited
from lsa.tabular import budget, methods
from lsa.tabular.apply_model import apply_model
from lsa.tabular.budget import TableBudget
from lsa.tabular.reduction import reduce_table


@pytest.fixture
def table(tmp_path, monkeypatch):
    """A table of many batches and chunks, sorted by class, with its numbers and classes."""
    monkeypatch.setattr(delimited, "BATCH_BYTES", 20_000)
    monkeypatch.setattr(methods, "CHUNK_CELLS", 4002)
    random = np.random.default_rng(0)
    y = np.sort(random.integers(4, size=2003))
    X = random.normal(size=(2003, 6)) @ random.normal(size=(6, 6)) + random.normal(size=(4, 6))[y]
    pl.DataFrame(X).with_columns(label=y).write_csv(path := tmp_path / "t.csv")
    return path, X, y


def find_minimum_budget(reduce_with_budget):
    with pytest.raises(InputError, match="too small") as error:
        reduce_with_budget("10MB")
    return re.search(r"`memory=(\S+)`", str(error.value))[1]


@pytest.mark.parametrize("method", ["pca", "lda"])
def test_minimum_budget_gives_the_same_correct_result(table, tmp_path, method):
    path, X, y = table

    def reduce_with_budget(memory):
        return reduce_table(path, method, 3, target="label", memory=memory)

    unlimited, limited = (
        reduce_with_budget("4GB"),
        reduce_with_budget(find_minimum_budget(reduce_with_budget)),
    )
    limited.data.reader.clear_cache()
    assert unlimited.frame().equals(limited.frame())
    reference = (
        PCA(3).fit(X / X.std(axis=0)) if method == "pca" else LinearDiscriminantAnalysis().fit(X, y)
    )
    assert limited.explained_variance_ratio == pytest.approx(reference.explained_variance_ratio_)

    limited.save(model := tmp_path / "model")
    minimum = find_minimum_budget(lambda memory: apply_model(model, path, memory=memory))
    applied = apply_model(model, path, memory=minimum).frame()
    assert applied.drop("predicted_label", strict=False).equals(unlimited.frame())
    assert not [name for name in np.load(model).files if "stream" in name]


@pytest.mark.parametrize(
    ("verb", "method"),
    [("reduce", method) for method in ("pca", "kpca", "lda", "svd", "randomized")]
    + [("select", "correlation"), ("select", "backward")],
)
def test_fitting_and_applying_leave_scikit_learn_unimported(table, tmp_path, verb, method):
    script = f"""
import sys, lsa
result = lsa.{verb}_table(sys.argv[1], "{method}", target="label")
result.summary(), result.save("model"), lsa.plot_table(result)
lsa.apply_model("model", sys.argv[1]).write("out.csv")
assert not {{"sklearn", "pandas"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, table[0]], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("method", "name"), [("pca", "PCA"), ("lda", "LDA"), ("svd", "TruncatedSVD")]
)
def test_a_results_reducer_is_the_public_transformer(table, method, name):
    result = reduce_table(table[0], method, 2, target="label")
    scores = result.frame().drop("label").to_numpy()
    assert type(result.reducer) is getattr(lsa, name)
    assert result.reducer.get_params()["n_components"] == 2
    assert result.reducer.transform(table[1]) == pytest.approx(scores)


def test_a_small_budget_leaves_most_of_many_cores_idle():
    assert [TableBudget(memory, 64).polars_thread_count for memory in ("450MB", "1GB", "64GB")] == [
        2,
        4,
        64,
    ]
    assert TableBudget("450MB", 64).allocate_resources(10**6, 10).jobs == 1


def test_a_limit_on_cores_reaches_the_solver_and_the_forest(table):
    assert reduce_table(table[0], "svd", 2, target="label", jobs=1).reducer.n_jobs == 1
    forest = lsa.select_table(table[0], "importance", target="label", jobs=1).reducer.estimator_
    assert forest.n_jobs == 1


def test_a_small_table_is_reduced_however_little_memory_is_free(table, monkeypatch):
    monkeypatch.setattr(budget, "resolve_memory_budget", lambda memory=None: 100_000_000)
    assert reduce_table(table[0], target="label").frame().height == 2003
    with pytest.raises(InputError, match="too small"):
        TableBudget(None, 1).allocate_resources(10**6, 10)


def test_a_table_that_changes_between_passes_is_detected(table):
    result = reduce_table(table[0], target="label")
    result.data.reader.clear_cache()
    table[0].write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match="changed"):
        result.frame()
