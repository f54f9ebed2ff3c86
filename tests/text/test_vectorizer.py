import pickle
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction import text as sklearn_text
from sklearn.pipeline import make_pipeline

from lsa import LsaError, TfidfVectorizer, Tokenizer, TruncatedSVD
from lsa.storage.string_array import StringArray
from lsa.text import term_counter
from lsa.text.vocabulary import sort_strings


@pytest.fixture(scope="module")
def texts():
    rng = random.Random(1)
    words = [
        f"{stem}{end}" for stem in ("walk", "internationaliz", "é", "talk") for end in range(40)
    ]
    words += ["the", "walking", "walked"]
    return ["", *(" ".join(rng.choices(words, k=rng.randint(1, 30))) for _ in range(80))]


@pytest.mark.parametrize(
    "options",
    [{}, {"min_df": 6}, {"max_df": 0.1}, {"min_df": 0.05, "norm": "l1"}, {"norm": None}],
)
@pytest.mark.parametrize("ngram_range", [(1, 1), (1, 2)])
@pytest.mark.parametrize("local_weight", ["raw", "binary"])
def test_agrees_with_scikit_learn_given_the_same_terms(texts, options, ngram_range, local_weight):
    vectorizer = TfidfVectorizer(local_weight=local_weight, ngram_range=ngram_range, **options)
    reference = sklearn_text.TfidfVectorizer(
        analyzer=Tokenizer(ngram_range=ngram_range), binary=local_weight == "binary", **options
    )
    matrix = vectorizer.fit_transform(texts)
    assert (matrix.format, matrix.dtype, matrix.has_canonical_format) == ("csr", np.float32, True)
    np.testing.assert_allclose(
        matrix.toarray(), reference.fit_transform(texts).toarray(), rtol=1e-5
    )
    assert vectorizer.vocabulary_ == reference.vocabulary_
    new = ["walk3 unseen walk3 talk1", "unseen"]
    np.testing.assert_allclose(
        vectorizer.transform(new).toarray(), reference.transform(new).toarray(), 1e-5
    )


def test_log_entropy_weights_follow_the_textbook_formula():
    matrix = TfidfVectorizer(global_weight="entropy", norm=None).fit_transform(
        ["cat cat cat dog", "cat"]
    )
    cat = 1 + (0.75 * np.log(0.75) + 0.25 * np.log(0.25)) / np.log(3)
    expected = [[np.log(4) * cat, np.log(2)], [np.log(2) * cat, 0]]
    np.testing.assert_allclose(matrix.toarray(), expected, rtol=1e-6)


def test_bm25_weights_use_the_fitted_mean_length():
    vectorizer = TfidfVectorizer(local_weight="bm25", global_weight=None, norm=None)
    vectorizer.fit(["cat cat dog", "cat"])
    expected = 2 * 2.5 / (2 + 1.5 * (0.25 + 0.75 * 4 / 2))
    assert vectorizer.transform(["cat cat emu emu"])[0, 0] == pytest.approx(expected)


def test_max_features_ties_do_not_depend_on_document_order():
    texts = [f"common word{n}" for n in range(30)]
    vocabularies = [
        TfidfVectorizer(max_features=7).fit(random.Random(seed).sample(texts, 30)).vocabulary_
        for seed in range(4)
    ]
    assert "common" in vocabularies[0] and len(vocabularies[0]) == 7
    assert all(vocabulary == vocabularies[0] for vocabulary in vocabularies)


@pytest.mark.parametrize("pair", [("vitamin C", "vitamin D"), ("C++", "C#")])
def test_single_letters_and_language_names_give_different_vectors(pair):
    first, second = TfidfVectorizer().fit_transform(pair).toarray()
    assert first.any() and second.any() and not np.allclose(first, second)


def test_shards_and_threads_do_not_change_the_result(texts, monkeypatch):
    expected = TfidfVectorizer(n_jobs=1).fit_transform(texts)
    monkeypatch.setattr(term_counter, "_MIN_SHARD_CHARACTERS", 10)
    monkeypatch.setattr(term_counter, "_MAX_SHARD_CHARACTERS", 100)
    assert (TfidfVectorizer(n_jobs=3).fit_transform(iter(texts)) != expected).nnz == 0


def test_works_in_a_pipeline_and_survives_cloning_and_pickling(texts):
    pipeline = make_pipeline(TfidfVectorizer(Tokenizer(stemmer=None)), TruncatedSVD(4))
    reduced = clone(pipeline).fit_transform(texts)
    restored = pickle.loads(pickle.dumps(pipeline.fit(texts)))
    np.testing.assert_allclose(restored.transform(texts), reduced, atol=1e-5)


def test_refitting_replaces_the_vocabulary():
    vectorizer = TfidfVectorizer()
    assert vectorizer.fit(["cat"]).vocabulary_ == {"cat": 0}
    assert vectorizer.fit(["emu dog"]).vocabulary_ == {"dog": 0, "emu": 1}
    assert vectorizer.transform([]).shape == (0, 2)


def test_unfitted_vectorizer_raises_not_fitted_error():
    with pytest.raises(NotFittedError):
        TfidfVectorizer().transform(["cat"])
    assert not hasattr(TfidfVectorizer(), "vocabulary_")


@pytest.mark.parametrize(
    ("options", "texts", "message"),
    [
        ({}, "one text", "list or column"),
        ({}, ["cat", None], "Text 1 is None"),
        ({}, ["", "the"], "no terms"),
        ({}, [], "no terms"),
        ({"min_df": 5}, ["cat"], "lower `min_df`"),
        ({"min_df": 1.5}, ["cat"], "`min_df` cannot be 1.5"),
        ({"local_weight": "sqrt"}, ["cat"], "choose from raw"),
        ({"tokenizer": "split"}, ["cat"], "lsa.Tokenizer"),
    ],
)
def test_invalid_input_raises_a_specific_error(options, texts, message):
    with pytest.raises(LsaError, match=message):
        TfidfVectorizer(**options).fit(texts)


SKLEARN_DEFAULTS = {"token_pattern": r"(?u)\b\w\w+\b", "sublinear_tf": False}
SKLEARN_OPTIONS = [
    {},
    {"stop_words": "english", "sublinear_tf": True, "ngram_range": (1, 2), "min_df": 2},
    {"max_features": 50, "smooth_idf": False, "strip_accents": "unicode"},
    {"max_features": 50, "binary": True, "use_idf": False, "norm": "l1"},
    {"lowercase": False, "stop_words": ["walk1"], "dtype": np.float64},
    {"analyzer": "char_wb", "ngram_range": (2, 4)},
    {"analyzer": "char", "ngram_range": (3, 3), "max_df": 0.5},
    {"token_pattern": r"[a-z]+"},
    {"vocabulary": ["walking", "the", "absent"]},
    {"tokenizer": str.split, "token_pattern": None, "preprocessor": str.upper},
    {"analyzer": list},
]


@pytest.mark.parametrize("options", SKLEARN_OPTIONS)
@pytest.mark.parametrize("min_compiled_bytes", [0, np.inf])
def test_scikit_learn_arguments_reproduce_its_matrix(
    texts, options, min_compiled_bytes, monkeypatch
):
    monkeypatch.setattr(term_counter, "_MIN_COMPILED_BYTES", min_compiled_bytes)
    texts = [*texts, "Don't_stop ΟΔΟΣ.Α x\u2003naïve—Wi-Fi 上海 " + "y" * 200, b"The bytes"]
    vectorizer = TfidfVectorizer(**SKLEARN_DEFAULTS | options)
    reference = sklearn_text.TfidfVectorizer(**SKLEARN_DEFAULTS | options)
    matrix, expected = vectorizer.fit_transform(texts), reference.fit_transform(texts)
    assert vectorizer.vocabulary_ == reference.vocabulary_
    assert abs(matrix - expected).max() < (1e-12 if "dtype" in options else 1e-6)
    restored = pickle.loads(pickle.dumps(vectorizer))
    assert abs(restored.transform(texts[-4:]) - expected[-4:]).max() < 1e-6
    assert vectorizer.build_analyzer()(texts[-2]) == reference.build_analyzer()(texts[-2])
    assert set(vectorizer.inverse_transform(matrix)[3]) == set(
        reference.inverse_transform(expected)[3]
    )


def test_stop_words_apply_to_the_default_tokenizer():
    texts = ["The systems keep running"]
    assert set(TfidfVectorizer(stop_words=None).fit(texts).vocabulary_) == {
        "the",
        "system",
        "keep",
        "run",
    }
    assert set(TfidfVectorizer(stop_words="english").fit(texts).vocabulary_) == {"system", "run"}
    assert "the" in TfidfVectorizer().get_stop_words()


def test_negation_changes_the_vector():
    first, second = TfidfVectorizer().fit_transform(["it is not good", "it is good"]).toarray()
    assert not np.allclose(first, second)


def test_fixed_vocabulary_may_hold_words_or_stems():
    texts = ["computers running", "a computer runs"]
    words = TfidfVectorizer(vocabulary=["running", "computer"]).fit_transform(texts)
    assert words.toarray().tolist() == [[1, 0], [0, 1]]
    fitted = TfidfVectorizer().fit(texts)
    stems = TfidfVectorizer(vocabulary=fitted.vocabulary_).fit_transform(texts)
    assert (stems != fitted.transform(texts)).nnz == 0


def test_input_can_be_file_names(tmp_path):
    (tmp_path / "a.txt").write_text("café", "latin-1")
    vectorizer = TfidfVectorizer(input="filename", encoding="latin-1").fit([tmp_path / "a.txt"])
    assert vectorizer.vocabulary_ == {"cafe": 0}


def test_output_follows_sparse_interface():
    for interface, expected in ("sparray", sparse.csr_array), ("spmatrix", sparse.csr_matrix):
        with config_context(sparse_interface=interface):
            assert type(TfidfVectorizer().fit_transform(["cat"])) is expected


@pytest.mark.parametrize(
    "options",
    [
        {"tokenizer": Tokenizer(language="de"), "local_weight": "bm25", "ngram_range": (1, 2)},
        {"tokenizer": Tokenizer(char_ngram_range=(3, 3)), "max_features": np.int64(40)},
        {"analyzer": "char", "dtype": np.float64},
        {"vocabulary": {"walking", "walked"}, "stop_words": {"the"}},
    ],
)
def test_save_and_load_preserve_the_transform(texts, options, tmp_path):
    vectorizer = TfidfVectorizer(**options).fit(texts)
    vectorizer.save(tmp_path / "model")
    loaded = TfidfVectorizer.load(tmp_path / "model")
    assert loaded.vocabulary_ == vectorizer.vocabulary_
    for restored in loaded, clone(loaded).fit(texts):
        assert (restored.transform(texts) != vectorizer.transform(texts)).nnz == 0


def test_a_function_cannot_be_saved(tmp_path):
    with pytest.raises(LsaError, match="`preprocessor` cannot be saved"):
        TfidfVectorizer(preprocessor=str.lower).fit(["cat"]).save(tmp_path / "model")


def test_load_reports_another_tokenizer_version(tmp_path, monkeypatch, caplog):
    TfidfVectorizer().fit(["cat"]).save(tmp_path / "model")
    monkeypatch.setattr("Stemmer.version", lambda: "99")
    TfidfVectorizer.load(tmp_path / "model")
    assert "PyStemmer 99" in caplog.text


@given(st.lists(st.text("abé", max_size=22).map("aaaaaa".__add__) | st.text("ab"), unique=True))
def test_strings_are_sorted_by_code_point(strings):
    order = sort_strings(StringArray.from_strings(strings), np.arange(len(strings)))
    assert [strings[index] for index in order] == sorted(strings)
