import random

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from lsa import Document, Index, Tokenizer
from lsa.errors import InputError, NotFoundError
from lsa.indexing.fold_in import fold_in_terms

# Model-written.
CATALOGUE = {
    "0": "Panasonic KX-TG1032S cordless phone silver",
    "1": "Panasonic KX-TG6074B cordless phone black",
    "2": "Dishwasher with adjustable rack",
    "3": "Espresso machine with milk frother",
}
MODES = ["blend", "latent", "keyword"]


@pytest.fixture(scope="module")
def catalogue():
    return Index.build(CATALOGUE)


@pytest.fixture(scope="module")
def corpus(themed_texts):
    """The last two documents have no latent vector."""
    return Index.build([*themed_texts[:200], "quokka", "okapi zebu"], n_components=8)


def get_first_ids(results):
    return [hits[0].id if hits else None for hits in results]


def test_short_records_match_despite_spelling(catalogue):
    records = {"a": "panasonik TG6074", "b": "dishwashr", "c": "the", "d": "ψψψ"}
    assert get_first_ids(catalogue.similar_many(records)) == ["1", "2", None, None]
    assert get_first_ids(catalogue.similar_many(records, ngrams=False)) == [None] * 4


def test_score_is_mean_of_term_and_trigram_cosines(catalogue):
    record = "panasonik cordless phones KX-TG1032"
    counter = CountVectorizer(analyzer=Tokenizer(char_ngram_range=(3, 3)))
    counts = counter.fit_transform([record, *CATALOGUE.values()]).toarray()
    idf = np.log(5 / (1 + (counts[1:] > 0).sum(axis=0))) + 1
    rows = normalize(np.log1p(counts) * idf)
    keyword = catalogue.compare([record], list(CATALOGUE), mode="keyword")[0]
    expected = (rows[1:] @ rows[0] + keyword) / 2
    (hits,) = catalogue.similar_many({"q": record}, min_score=-1, explain=True)
    assert [hit.score for hit in hits] == pytest.approx(sorted(expected)[::-1], abs=1e-6)
    for hit in hits:
        assert sum(part.score for part in hit.explanation) == pytest.approx(hit.score, abs=1e-6)


@pytest.mark.parametrize("frame_type", [pd.DataFrame, pl.DataFrame])
def test_frame_rows_are_records_even_with_equal_ids(catalogue, frame_type):
    frame = frame_type({"name": list(CATALOGUE.values()), "sku": list("wxyz")})
    results = catalogue.similar_many(frame, text_column="name", min_score=1)
    assert [[(h.query, h.id, h.score) for h in hits] for hits in results] == [
        [(id, id, 1)] for id in CATALOGUE
    ]
    assert catalogue.similar_many(frame, text_column="name", id_column="sku")[3][0].query == "z"
    assert get_first_ids(catalogue.similar_many(frame["name"])) == list(CATALOGUE)


def test_series_of_ids_gives_their_neighbours(catalogue):
    assert get_first_ids(catalogue.similar_many(pd.Series(["0", "1"]))) == ["1", "0"]


def test_document_is_excluded_only_if_it_is_the_indexed_one(catalogue):
    results = catalogue.similar_many([Document("0", CATALOGUE["0"]), Document("2", "dishwasher")])
    assert [(hits[0].rank, hits[0].id) for hits in results] == [(1, "1"), (1, "2")]


@pytest.mark.parametrize("mode", MODES)
def test_join_equals_separate_searches(corpus, themed_texts, mode, monkeypatch):
    records = dict(enumerate([*themed_texts[300:320], "quokka gnu", "", "gnu"]))
    options = {"mode": mode, "ngrams": False, "top": 3, "path": "*2*", "explain": True}
    expected = corpus.similar_many(records, **options)
    monkeypatch.setattr("lsa.api.similarity._MIN_JOINED_RECORDS", 0)
    for hits, reference in zip(corpus.similar_many(records, **options), expected, strict=True):
        assert [hit.id for hit in hits] == [hit.id for hit in reference]
        scores = pytest.approx([hit.score for hit in reference], abs=1e-5)
        assert [hit.score for hit in hits] == scores
        assert [sum(part.score for part in hit.explanation) for hit in hits] == scores


def test_one_to_one_gives_a_document_to_its_best_record(catalogue):
    records = {"vague": "cordless phone silver", "exact": CATALOGUE["0"], "late": "silver"}
    assert get_first_ids(catalogue.similar_many(records)) == ["0", "0", "0"]
    assert get_first_ids(catalogue.similar_many(records, one_to_one=True, min_score=0.1)) == [
        "1",
        "0",
        None,
    ]


def test_one_to_one_pairs_up_copies_and_ties():
    rng = random.Random(0)
    documents = ["red widget"] * 300 + [f"blue gadget {rng.random()}" for _ in range(100)]
    records = ["red widget"] * 320 + [f"blue gadget {letter * 3}" for letter in "qwrzpkjhxv" * 6]
    results = Index.build(documents).similar_many(
        dict(enumerate(records)), one_to_one=True, min_score=0.05
    )
    ids = get_first_ids(results)
    assert ids[:320] == [*map(str, range(300)), *[None] * 20]
    assert len({*ids[320:]} - {None}) == 60


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"one_to_one": True}, "outside the index"),
        ({"ids": {"q": "phone"}, "ngrams": True, "mode": "latent"}, "needs `mode"),
        ({"ids": ["0"], "text_column": "name"}, "only to a data frame"),
        ({"ids": {"q": None}}, "must be a string"),
    ],
)
def test_invalid_matching_arguments_are_rejected(catalogue, arguments, message):
    with pytest.raises(InputError, match=message):
        catalogue.similar_many(**arguments)


@pytest.mark.parametrize("mode", MODES)
def test_compare_has_the_scale_of_similar(corpus, mode):
    ids = ["0", "1", "6", "200", "201"]
    comparison = corpus.compare(ids, mode=mode)
    assert comparison.rows == comparison.columns == ids
    for row, id in enumerate(ids):
        scores = {hit.id: hit.score for hit in corpus.similar(id, top=300, mode=mode, min_score=-1)}
        scores[id] = float(mode != "latent" or row < 3)
        assert comparison[row] == pytest.approx([scores.get(other, 0) for other in ids], abs=1e-5)


def test_compare_accepts_ids_files_documents_and_texts(catalogue, tmp_path):
    (tmp_path / "copy.txt").write_text(CATALOGUE["2"])
    items = ["2", tmp_path / "copy.txt", Document("d", CATALOGUE["2"]), CATALOGUE["2"], ""]
    assert np.asarray(catalogue.compare(items, "2")).ravel().tolist() == [1, 1, 1, 1, 0]
    assert catalogue.compare({"a": "unseen words", "b": "unseen words"}).scores.min() == 1
    assert catalogue.compare([], ["2"]).shape == (0, 1)
    for missing in "missing.txt", tmp_path / "missing", f"{tmp_path}/missing":
        with pytest.raises(NotFoundError):
            catalogue.compare([missing])
    with pytest.raises(InputError, match="exceeds the limit"):
        catalogue.compare(["2"] * 20_000)


@pytest.mark.parametrize("mode", MODES)
def test_examples_combine_linearly(corpus, mode):
    scores = (
        np.array([0.5, 0.5, -0.5]) @ corpus.compare(["0", "1", "7"], corpus.ids, mode=mode).scores
    )
    scores[[0, 1, 7]] = -1
    hits = corpus.similar(["0", "1"], unlike="7", mode=mode, explain=True)
    expected = pytest.approx(sorted(scores)[:-11:-1], abs=1e-5)
    assert [hit.score for hit in hits] == expected
    assert [sum(part.score for part in hit.explanation) for hit in hits] == expected


@pytest.mark.parametrize("convert", [list, np.array, pd.Series, pl.Series])
@pytest.mark.parametrize("ids", [[1, 0], ["1", "0"]])
def test_compare_reads_a_column_of_ids_as_ids(catalogue, convert, ids):
    frame = catalogue.compare(convert(ids)).to_pandas()
    assert frame.index.tolist() == frame.columns.tolist() == ["1", "0"]
    assert frame.loc["0", "1"] == pytest.approx(catalogue.similar("0")[0].score, abs=1e-5)


@pytest.mark.parametrize("method", ["compare", "similar_many"])
def test_unknown_id_in_a_series_of_ids_raises(catalogue, method):
    with pytest.raises(NotFoundError, match="77"):
        getattr(catalogue, method)(pd.Series([2, 77, 3]))


def test_series_is_matched_as_records_if_ids_are_texts():
    index = Index.build({name: name for name in CATALOGUE.values()})
    results = index.similar_many(pd.Series([CATALOGUE["2"], "espreso machine"]), top=1)
    assert [hits[0].id for hits in results] == [CATALOGUE["2"], CATALOGUE["3"]]


def test_compare_reports_a_possibly_mistyped_id(catalogue, caplog):
    catalogue.compare(["phone", "0", "77"])
    assert [record.getMessage()[:13] for record in caplog.records] == ['"77" is no id']


def test_rare_word_gets_the_vector_of_its_context():
    texts = [f"{theme} w{n % 3}" for theme in ("moon rocket", "bread oven") for n in range(6)]
    index = Index.build([*texts, "moon rocket apogee"], n_components=2, min_df=2)
    assert index.reader.latent_columns[index.reader.find_terms(["apoge"])] == -1
    assert index.transform(["apogee", "unknown"]).any(axis=1).tolist() == [True, False]
    related, unrelated = index.compare("apogee", ["rocket", "oven"], mode="latent")[0]
    assert related > 0.9 and unrelated < 0.3


def test_fold_in_reproduces_the_basis(themed_texts, monkeypatch):
    reader = Index.build(themed_texts[:100], n_components=5, min_df=1).reader
    terms = np.arange(20)
    expected = fold_in_terms(reader, terms)
    monkeypatch.setattr(reader.get_rows("latent_columns"), "take", lambda terms: terms * 0 - 1)
    np.testing.assert_allclose(fold_in_terms(reader, terms), expected, atol=1e-4)
