import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from sklearn import decomposition, feature_selection, pipeline, random_projection

import lsa
from lsa import Document, Index, LsaError
from lsa.indexing import budget, build, ingestion, postings


def get_ids(hits):
    return [hit.id for hit in hits]


@pytest.mark.parametrize("weights", [("log", "idf"), ("bm25", "entropy"), ("binary", "none")])
def test_index_holds_lapack_s_svd_of_the_vectorizer_s_matrix(themed_texts, weights):
    options = dict(zip(("local_weight", "global_weight"), weights, strict=True))
    index = Index.build(themed_texts, n_components=12, min_df=2, **options)
    matrix = lsa.TfidfVectorizer(min_df=2, **options).fit_transform(themed_texts).toarray()
    left, values, _ = np.linalg.svd(matrix.astype(np.float64), full_matrices=False)
    np.testing.assert_allclose(index.singular_values, values[:12], rtol=1e-4)
    np.testing.assert_allclose(abs(index.vectors[:, 0]), abs(left[:, 0]) * values[0], atol=1e-4)
    full = lsa.TfidfVectorizer(norm=None, **options).fit_transform(themed_texts).toarray()
    np.testing.assert_allclose(index.reader.norms, np.linalg.norm(full, axis=1), rtol=1e-5)
    assert index.info()["terms"] == full.shape[1]


def test_spilled_shards_and_more_cores_give_the_same_index(themed_texts, monkeypatch):
    expected = Index.build(themed_texts, n_components=12, jobs=1)
    monkeypatch.setattr(ingestion, "SHARD_BYTES", 8000)
    monkeypatch.setattr(postings, "_MAX_RANGE_BYTES", 50_000)
    monkeypatch.setattr(build, "allocate_budget", lambda *_: budget.MemoryBudget(3, 0, 10**8))
    spilled = Index.build(themed_texts, n_components=12)
    assert list(spilled) == list(expected)
    assert (spilled.reader.get_count_matrix() != expected.reader.get_count_matrix()).nnz == 0
    np.testing.assert_array_equal(spilled.reader.latent_columns, expected.reader.latent_columns)
    np.testing.assert_allclose(spilled.singular_values, expected.singular_values, rtol=1e-4)


def test_insufficient_budget_error_suggests_a_sufficient_one(docs):
    with pytest.raises(LsaError, match=r"`memory=(\d+MB)` or more") as error:
        Index.build(docs, path="index", memory="20MB")
    assert not os.path.exists("index")
    assert len(Index.build(docs, memory=re.findall(r"\d+MB", str(error.value))[-1])) == 4


def test_long_document_without_spaces_needs_a_larger_budget(docs):
    (docs / "long.txt").write_text("我明天去上海开会。" * 400_000, "utf-8")
    with pytest.raises(LsaError, match="too small"):
        Index.build(docs, memory="600MB")
    (docs / "long.txt").write_text("a meeting in town tomorrow " * 400_000, "utf-8")
    assert len(Index.build(docs, memory="600MB")) == 5


def test_ids_are_the_source_as_typed_and_paths_are_real(docs):
    index = Index.build([Path("./docs"), docs / "cat.txt"])
    assert index.ids == ["docs/cat.txt", "docs/dog.txt", "docs/space/mars", "docs/space/moon.txt"]
    assert index.document("./docs/space/../cat.txt").path == str(docs.resolve() / "cat.txt")


def test_documents_round_trip():
    documents = [
        Document("é", "first\r\n\0text\n", "Title\n二"),
        Document("b", "more", location="p. 2"),
    ]
    assert list(Index.build(iter(documents))) == documents
    assert Index.build({"x": "cat", 7: "dog"}).ids == ["x", "7"]


def test_empty_documents_are_reported_and_never_a_hit(caplog):
    index = Index.build(["", "the", "cat dog", "cat"])
    assert '"0", "1"' in caplog.text and index.info()["empty"] == ["0", "1"]
    assert np.isfinite(index.vectors).all()
    assert get_ids(index.search("the cat")) == ["3", "2"]


def test_corpus_with_no_latent_terms_is_still_searched():
    index = Index.build(["cat", "dog"], min_df=2)
    assert index.info()["components"] == 0
    assert get_ids(index.search("dog")) == ["1"]


def test_too_large_a_k_gives_the_rank_and_one_notice(caplog):
    assert len(Index.build(["cat", "dog", "cat dog"], n_components=100).singular_values) == 2
    assert len([record for record in caplog.records if "100" in record.getMessage()]) == 1


def test_saved_index_can_be_moved(docs):
    index = Index.build(docs)
    index.save("first")
    shutil.move("first", "second")
    shutil.rmtree(docs)
    assert Index.open("second").search("rocket") == index.search("rocket") != []


@pytest.mark.parametrize("position", [0, 1, 2, 1499])
def test_single_text_in_another_script_is_stemmed_at_any_position(position):
    texts = [f"The printer on floor {n} is out of paper." for n in range(1500)]
    texts[position] = "Принтер на этом этаже не работает, и в нём нет бумаги."
    index = Index.build(texts, n_components=2)
    assert index.tokenizer.languages == ("english", "russian")
    assert [hit.id for hit in index.search("принтеры")] == [str(position)]


def test_unsaved_index_leaves_nothing_behind():
    index = Index.build(["cat"])
    directory = index.reader.directory
    del index
    assert not directory.exists()


def test_language_is_detected_and_queries_use_it():
    texts = [
        "Die Häuser der Stadt sind alt und das Tor ist neu.",
        "Er hat einen Hund, der nicht bellt.",
    ]
    index = Index.build(texts)
    assert index.tokenizer.language == "german"
    assert get_ids(index.search("Haus"))[0] == "0"


def test_learned_phrases_become_terms(themed_texts):
    texts = [f"{text} new york" if n % 9 == 0 else text for n, text in enumerate(themed_texts)]
    index = Index.build(texts, phrases=True, n_components=4)
    assert "new york" in index.tokenizer("New York") and "new york" in index.reader.words.tolist()


@pytest.mark.parametrize(
    "reducer",
    [
        lsa.PCA(5, whiten=True),
        lsa.RandomizedSVD(5),
        lsa.LDA(shrinkage=0.5),
        decomposition.TruncatedSVD(5, random_state=0),
        random_projection.GaussianRandomProjection(5, random_state=0),
    ],
)
def test_any_linear_reducer_can_make_the_latent_space(themed_texts, reducer):
    labels = [n % 6 for n in range(120)]
    index = Index.build(themed_texts[:120], reducer=reducer, labels=labels)
    assert index.vectors.shape == (120, 5)
    np.testing.assert_allclose(index.transform(themed_texts[:3]), index.vectors[:3], atol=1e-3)
    assert len(index.remove("7").singular_values) == 5


def test_labels_reach_a_reducer_that_does_not_say_it_needs_them():
    texts = ["cat dog", "cat dog zebra", "dog", "dog zebra"]
    reducer = pipeline.make_pipeline(feature_selection.SelectKBest(feature_selection.chi2, k=1))
    index = Index.build(texts, reducer=reducer, labels=[0, 1, 0, 1])
    assert (index.vectors[:, 0] > 0).tolist() == [False, True, False, True]


def test_max_features_none_is_the_default(docs):
    assert Index.build(docs, max_features=None).info() == Index.build(docs).info()


def test_refresh_recreates_a_builtin_reducer_but_needs_a_foreign_one(docs, write):
    Index.build(docs, path="builtin", reducer=lsa.PCA(2))
    Index.build(docs, path="foreign", reducer=decomposition.TruncatedSVD(2))
    write({"docs/new.txt": "A mouse on the moon."})
    np.testing.assert_allclose(
        Index.open("builtin").refresh().vectors.mean(axis=0), [0, 0], atol=1e-6
    )
    with pytest.raises(LsaError, match="reducer="):
        Index.open("foreign").refresh()


def test_builds_can_run_in_threads(themed_texts):
    with ThreadPoolExecutor(3) as pool:
        built = list(pool.map(lambda _: Index.build(themed_texts, n_components=8), range(3)))
    assert all(np.array_equal(index.vectors, built[0].vectors) for index in built)


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ([], {}, "No documents"),
        (["", "the"], {}, "only stop words"),
        ("missing", {}, "does not exist"),
        (["docs/cat.txt"], {}, "pathlib.Path"),
        (["cat", 3], {}, "Item 1 is 3"),
        ([Document("a", "x"), Document("b", "y"), Document("a", "z")], {}, 'repeat: "a"'),
        (["cat"], {"n_component": 2}, 'did you mean "n_components"'),
        (["cat"], {"labels": ["pet"]}, "give the `reducer`"),
        (["cat"], {"solver": "magic"}, "lanczos"),
        (
            ["cat", "dog emu", "emu"],
            {"reducer": decomposition.KernelPCA(2, kernel="rbf")},
            "linear",
        ),
    ],
)
def test_bad_input_is_explained(docs, inputs, options, message):
    with pytest.raises(LsaError, match=message):
        Index.build(inputs, **options)
