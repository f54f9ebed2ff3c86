"""`lsa reduce`, `select` and `apply` as whole processes: speed, memory budgets, known answers."""

import filecmp
import json

import numpy as np
import polars as pl

from bench.measure import LSA, Row, get_peer_command, time_process
from lsa.runtime.memory import resolve_memory_budget

PEER = "pandas and scikit-learn"
BUDGET = "450MB"


def write_wide_table(data):
    """200 MB: 200 columns of 7 significant digits, and a class."""
    return data.write_table(rows=105_000, columns=200)


def write_long_table(data):
    """200 MB in 20 columns."""
    return data.write_table(rows=1_030_000, columns=20)


def _parse_ratios(timing):
    return np.array(json.loads(timing.result)["explained_variance_ratio"])


def _compare_with_peer(data, path, k, write):
    output, peer_output = (data.work / f"reduced-{side}.csv" for side in ("lsa", "peer"))
    command = LSA, "reduce", path, "--target", "label", "-k", k, "--format", "json"
    timing = time_process(*command, *["-o", output] * write)
    peer = time_process(
        *get_peer_command("pandas_jobs"),
        "pca",
        path,
        k,
        data.work / "peer.pickle",
        *[peer_output] * write,
    )
    check = f"ratios differ by {np.abs(_parse_ratios(timing) - _parse_ratios(peer)).max():.0e}"
    if write:
        first = [pl.read_csv(file, columns=[0]).to_series() for file in (output, peer_output)]
        check += f"; PC1 correlates {abs(np.corrcoef(*first)[0, 1]):.9f}"
    job = f"`lsa reduce -k {k}{' -o out.csv' * write}`"
    return Row(
        job, f"{path.stem[6:]} CSV, {path.stat().st_size / 1e6:.0f} MB", timing, PEER, peer, check
    )


def reduce_wide(data):
    yield _compare_with_peer(data, write_wide_table(data), "20", write=True)


def reduce_long(data):
    yield _compare_with_peer(data, write_long_table(data), "5", write=True)


def summarize_wide(data):
    yield _compare_with_peer(data, write_wide_table(data), "20", write=False)


def check_budget(data):
    """A table of over twice the budget gives the same file as with no budget."""
    path = data.write_table(rows=525_000, columns=200)
    unbounded_output, bounded_output, model = (
        data.work / name for name in ("unbounded.csv", "bounded.csv", "budget.model")
    )
    runs = {
        method: (
            "reduce",
            path,
            "--method",
            method,
            "--target",
            "label",
            "-k",
            "4",
            "--save",
            model,
        )
        for method in ("lda", "pca")
    }
    for name, command in (runs | {"apply": ("apply", model, path)}).items():
        unbounded = time_process(LSA, *command, "-o", unbounded_output, repeats=1)
        bounded = time_process(LSA, *command, "-o", bounded_output, "--memory", BUDGET, repeats=1)
        verdict = "holds" if bounded.private <= resolve_memory_budget(BUDGET) else "EXCEEDED"
        identity = (
            "the same file"
            if filecmp.cmp(unbounded_output, bounded_output, shallow=False)
            else "ANOTHER FILE"
        )
        check = f"{bounded.private / 1e6:.0f} MB private: {verdict}; {identity}"
        yield Row(
            f"{name}, `--memory {BUDGET}`", "1 GB CSV", bounded, "no budget", unbounded, check
        )


def check_known_answers(data):
    tables = data.root / "tables"
    for name, drop, expected in (
        ("california_housing.csv", ["MedHouseVal"], [0.7763, 0.9017, 0.9841]),
        ("glass.data", ["1", "11"], [0.7916, 0.8931, 0.9517]),
    ):
        options = [word for column in drop for word in ("--drop", column)]
        timing = time_process(LSA, "reduce", tables / name, *options, "--format", "json", repeats=1)
        actual = np.cumsum(_parse_ratios(timing))[3:6]
        verdict = "right" if np.allclose(actual, expected, atol=1e-4) else "WRONG"
        yield Row("`lsa reduce`", name, timing, check=f"cumulative {actual.round(5)}: {verdict}")
    churn = "select", tables / "Churn_Modelling.csv", "--method", "backward", "--target", "Exited"
    for options, dropped in (
        ([], ["Geography_Spain", "HasCrCard", "EstimatedSalary", "Tenure"]),
        (["--no-intercept"], ["Geography_Spain", "EstimatedSalary", "HasCrCard"]),
    ):
        timing = time_process(LSA, *churn, *options, "--format", "json", repeats=1)
        actual = json.loads(timing.result)["dropped"]
        check = f"drops {', '.join(actual)}: {'right' if actual == dropped else 'WRONG'}"
        yield Row(f"`{' '.join(['lsa select', *options])}`", churn[1].name, timing, check=check)


def reduce_many_levels(data):
    """A category of 5,000 levels, against one-hot encoding and scikit-learn's sparse PCA."""
    random, path = np.random.default_rng(0), data.work / "levels.csv"
    frame = pl.DataFrame(random.normal(size=(50_000, 8)) @ random.normal(size=(8, 8)))
    frame.with_columns(
        city="c" + pl.Series(random.integers(5000, size=50_000)).cast(str)
    ).write_csv(path)
    timing = time_process(LSA, "reduce", path, "--keep", "city", "-k", "5", "--format", "json")
    peer = time_process(*get_peer_command("pandas_jobs"), "famd", path, "5")
    check = f"ratios differ by {np.abs(_parse_ratios(timing) - _parse_ratios(peer)).max():.0e}"
    yield Row(
        "`lsa reduce --keep city -k 5`", "50,000 rows, 5,000 levels", timing, PEER, peer, check
    )


JOBS = [
    reduce_wide,
    reduce_long,
    summarize_wide,
    reduce_many_levels,
    check_budget,
    check_known_answers,
]
