import errno
import json
import os

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import io, sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from lsa import Index
from lsa.errors import InputError
from lsa.explore import export as module
from lsa.explore.export import export

TEXTS = {"007": "cat dog dog", "é,\n2": "dog fish", "c": "", "d": "bird cat fish fish fish"}


@pytest.fixture(scope="module")
def index():
    return Index.build(TEXTS, local_weight="raw", global_weight="idf")


def read_export(path, what):
    """Return an export as a dense array and its labels, through other libraries' readers."""
    names = {"documents": ["ids"], "terms": ["terms"], "tfidf": ["ids", "terms"]}[what]
    if path.suffix == ".npz":
        with np.load(path) as file:
            values = sparse.load_npz(path).toarray() if what == "tfidf" else file["vectors"]
            return values, [file[name].tolist() for name in names]
    if path.suffix in (".npy", ".mtx"):
        values = np.load(path) if path.suffix == ".npy" else io.mmread(path, spmatrix=False)
        labels = json.loads(path.with_name(f"{path.name}.labels.json").read_text())
        return sparse.csr_array(values).toarray(), [labels[name] for name in names]
    if path.suffix == ".csv":
        table = pd.read_csv(path, dtype={"id": str})
    else:
        table = pd.DataFrame(pl.read_parquet(path).to_dict(as_series=False))
    if what == "tfidf":
        wide = table.pivot(index="id", columns="term", values="weight").reindex(TEXTS).fillna(0)
        return wide.to_numpy(), [list(wide.index), list(wide.columns)]
    return table.iloc[:, 1:].to_numpy(), [list(table[names[0][:-1]])]


@pytest.mark.parametrize("suffix", ["npy", "npz", "mtx", "csv", "parquet"])
def test_exports_match_sklearn_tfidf_and_its_factors(index, tmp_path, suffix, monkeypatch):
    monkeypatch.setattr(module, "_BATCH_CELLS", 9)
    peer = TfidfVectorizer()
    expected, terms = peer.fit_transform(TEXTS.values()).toarray(), sorted(peer.vocabulary_)
    exported = {}
    for what in ("documents", "terms", "tfidf"):
        exported[what] = read_export(
            export(index, tmp_path / f"{what}.{suffix}", what=what)[0], what
        )
    assert [labels for _, labels in exported.values()] == [[[*TEXTS]], [terms], [[*TEXTS], terms]]
    np.testing.assert_allclose(exported["tfidf"][0], expected, atol=1e-6)
    product = exported["documents"][0] / index.singular_values @ exported["terms"][0].T
    np.testing.assert_allclose(product, expected, atol=1e-5)


def test_failed_export_keeps_previous_files(index, tmp_path, monkeypatch):
    before = {path: path.read_bytes() for path in export(index, tmp_path / "x.npy")}
    monkeypatch.setattr(module, "_MAX_DENSE_CELLS", 4)
    with pytest.raises(InputError, match=r"write \.npz"):
        export(index, tmp_path / "x.npy", what="tfidf")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("suffix", ["npy", "npz", "mtx", "csv", "parquet", "xlsx"])
def test_failed_write_reports_errno_and_keeps_previous_file(cli, tmp_path, themed_texts, suffix):
    resource = pytest.importorskip("resource")
    Index.build(themed_texts, path=".lsa", n_components=20)
    assert cli("export", "-o", f"vectors.{suffix}").code == 0
    before = {path: path.read_bytes() for path in tmp_path.glob("*vectors*")}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(OSError, match=os.strerror(errno.EFBIG)):
            export(Index.open(".lsa"), f"vectors.{suffix}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in before} == before
    assert not list(tmp_path.glob(".draft*"))


def test_cli_prints_writes_and_rejects_invalid_paths(cli, tmp_path):
    records = "id,text\n=1+1,cat dog\nb,dog fish\nc,bird\n"
    (tmp_path / "posts.csv").write_text(records)
    cli("index", "posts.csv", "--text-column", "text")
    rows = cli("export", "--format", "json").rows
    assert [row["id"] for row in rows] == ["=1+1", "b", "c"]
    np.testing.assert_array_equal([row["vector"] for row in rows], Index.open(".lsa").vectors)
    assert cli("export", "tfidf").out.startswith("id,term,weight\n'=1+1,cat,")
    assert cli("export", "terms", "-o", "t.npy").err == "Wrote t.npy and t.npy.labels.json.\n"
    for name, cause in [
        ("posts.csv", "a source"),
        (".lsa/x.npy", "inside the index"),
        ("x.pkl", "end its name"),
        ("none/x.npz", "Cannot write none/x.npz"),
    ]:
        outcome = cli("export", "-o", name)
        assert outcome.code == 2 and cause in outcome.err
    assert (tmp_path / "posts.csv").read_text() == records
