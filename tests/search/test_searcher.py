import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from sklearn.decomposition import PCA

from lsa import Document, Index, LsaError

ARTICLES = Path(__file__).parents[2] / "corpora/articles"
MODES = ["blend", "latent", "keyword"]
DEERWESTER = {
    "c1": "human interface computer",
    "c2": "computer user system response time survey",
    "c3": "interface user system eps",
    "c4": "human system system eps",
    "c5": "user response time",
    "m1": "trees",
    "m2": "trees graph",
    "m3": "trees graph minors",
    "m4": "survey graph minors",
}


def get_ids(hits):
    return [hit.id for hit in hits]


@pytest.fixture(scope="module")
def articles():
    return Index.build(ARTICLES)


def test_a_hit_need_share_no_word_and_unrelated_documents_are_left_out(articles):
    hits = articles.search("automobile")
    assert {Path(hit.path).parent.name for hit in hits} == {"cars"}
    assert any("automobile" not in articles.document(hit.id).text.lower() for hit in hits)
    assert len(articles.search("automobile", top=99, min_score=-1)) == len(articles)


def test_a_word_that_occurs_once_finds_its_document_first(articles):
    reader = articles.reader
    once = np.flatnonzero(np.diff(reader.posting_offsets) == 1)
    results = articles.search_many(reader.words.take(once).tolist(), top=1)
    documents = reader.posting_documents[reader.posting_offsets[once]]
    assert [hits[0].id for hits in results] == reader.documents.ids.take(documents).tolist()


def test_empty_documents_are_never_a_hit():
    index = Index.build(["", "the", "cat dog", "cat"])
    for mode in MODES:
        hits = index.search("the cat", mode=mode, min_score=-1)
        assert get_ids(hits) == ["3", "2"]
        assert np.isfinite([hit.score for hit in hits]).all()
        assert get_ids(index.similar("2", mode=mode, min_score=-1)) == ["3"]
        assert list(map(get_ids, index.similar_many(mode=mode, min_score=-1))) == [
            [],
            [],
            ["3"],
            ["2"],
        ]
        assert index.similar("1", mode=mode, min_score=-1) == []


@pytest.mark.parametrize("mode", MODES)
def test_tiny_corpora_are_searchable(mode):
    assert get_ids(Index.build(["cat dog"]).search("cat", mode=mode)) == ["0"]
    assert Index.build(["cat dog"]).similar_many(mode=mode) == [[]]
    assert get_ids(Index.build(["cat dog", "moon rocket"]).search("moon", mode=mode)) == ["1"]
    twins = Index.build(["cat dog", "cat dog"])
    assert get_ids(twins.search("cat", mode=mode)) == ["0", "1"]
    assert [(hit.id, hit.score) for hit in twins.similar("0", mode=mode)] == [("1", 1.0)]


def test_tied_singular_values_are_not_shrunk_to_zero():
    index = Index.build([f"w{n // 2}" for n in range(40)], n_components=5)
    for row, hits in enumerate(index.similar_many(top=1)):
        assert [(hit.id, hit.score) for hit in hits] == [(str(row ^ 1), 1.0)]
        assert get_ids(index.search(f"w{row // 2}", top=2)) == [
            str(row & ~1),
            str(row | 1),
        ]


def test_an_index_with_no_latent_side_is_searched_by_keyword():
    index = Index.build(["cat dog", "cat dog", "moon"], min_df=3)
    assert index.vectors.shape == (3, 0)
    assert get_ids(index.search("moon")) == ["2"]
    assert index.search("moon", mode="latent") == []
    assert index.similar("0")[0].score == index.similar_many()[0][0].score == 1
    assert index.transform(["cat"]).shape == (1, 0)


def test_copies_outside_the_latent_space_still_score_one(themed_texts):
    index = Index.build([*themed_texts, "quokka wombat", "quokka wombat"], n_components=4)
    (hit,) = index.similar("600", explain=True)
    assert (hit.id, hit.score) == ("601", 1.0)
    assert sum(part.score for part in hit.explanation) == pytest.approx(1)
    assert [(hit.id, hit.score) for hit in index.similar_many()[600]] == [("601", 1.0)]


def test_latent_mode_is_textbook_lsa():
    options = {"local_weight": "raw", "global_weight": "none", "stop_words": None}
    index = Index.build(DEERWESTER, n_components=2, **options)
    words = sorted({word for text in DEERWESTER.values() for word in text.split()})
    counts = np.array([[t.split().count(word) for word in words] for t in DEERWESTER.values()])
    components = np.linalg.svd(counts / np.linalg.norm(counts, axis=1, keepdims=True))[2][:2]
    documents, query = counts @ components.T, components @ np.isin(words, ["human", "computer"])
    cosines = documents @ query / np.linalg.norm(documents, axis=1) / np.linalg.norm(query)
    hits = index.search("human computer", mode="latent", min_score=-1)
    expected = dict(zip(DEERWESTER, cosines, strict=True))
    assert {hit.id: hit.score for hit in hits} == pytest.approx(expected, abs=1e-4)


def test_at_full_rank_every_mode_of_similar_is_the_tfidf_cosine():
    index = Index.build(DEERWESTER, n_components=9)
    keyword, *others = (
        {hit.id: hit.score for hit in index.similar("c2", mode=mode)} for mode in MODES[::-1]
    )
    assert others == [pytest.approx(keyword, abs=1e-4)] * 2


def test_similar_takes_an_id_a_path_a_new_file_or_a_document(docs, write):
    index = Index.build("docs")
    text = (docs / "cat.txt").read_text()
    by_id = index.similar("docs/cat.txt")
    assert get_ids(by_id) == ["docs/dog.txt"]
    assert index.similar(docs / "cat.txt") == index.similar(index.document("docs/cat.txt")) == by_id
    write({"new.txt": text})
    for hits in index.similar("new.txt"), index.similar(Document("new", text)):
        assert [(h.id, h.score) for h in hits] == [
            ("docs/cat.txt", 1),
            (by_id[0].id, pytest.approx(by_id[0].score)),
        ]
    assert index.similar(Document("new", f"{text} zebra quagga"))[0].score < 0.9
    with pytest.raises(LsaError, match="No document"):
        index.similar("nowhere.txt")


def test_a_tilde_is_the_home_directory(docs, write, monkeypatch):
    for variable in "HOME", "USERPROFILE":
        monkeypatch.setenv(variable, str(docs.parent))
    write({"new.txt": "A rocket to Mars."})
    index = Index.build("~/docs")
    assert index.document("~/docs/../docs/cat.txt").text.startswith("The cat")
    assert index.similar("~/new.txt")[0].id.endswith("mars")


def test_similar_takes_a_split_file_as_a_whole(docs, write):
    write({"docs/long.txt": "A cat slept.\n\nA rocket flew.\n\nA cat flew."})
    ids = get_ids(Index.build("docs", split="paragraph").similar("docs/long.txt"))
    assert len(ids) == 4
    assert not any("long" in id for id in ids)


def test_unknown_words_give_no_hits_and_are_named(articles):
    assert articles.search("Zyzzyva of the qwxz", min_score=-1) == articles.search("") == []
    assert articles.unknown_words("Zyzzyva of the moons, qwxz qwxz") == ["Zyzzyva", "qwxz"]
    chinese = Index.build(["我明天去上海开会", "今天天气很好"])
    assert get_ids(chinese.search("上海")) == ["0"]
    assert chinese.unknown_words("上海天气 北京") == ["北京"]
    assert chinese.unknown_words("海上 火星人 上海市 天") == ["海上", "火星人", "市"]


def test_transform_gives_the_stored_coordinates(themed_texts):
    for reducer in None, PCA(5):
        index = Index.build(themed_texts[:90], reducer=reducer)
        np.testing.assert_allclose(index.transform(themed_texts[:90]), index.vectors, atol=1e-5)
    assert not index.transform(["qwxz"]).any()


@pytest.mark.parametrize("mode", ["blend", "latent"])
def test_components_rank_as_a_smaller_index_does(themed_texts, mode):
    queries = ["t1w1 t1w5", "t2w3 t0w9"]
    whole, small = (Index.build(themed_texts, n_components=k) for k in (20, 6))
    truncated = whole.search_many(queries, mode=mode, components=6)
    for actual, expected in zip(truncated, small.search_many(queries, mode=mode), strict=True):
        assert [h.score for h in actual] == pytest.approx([h.score for h in expected], abs=2e-3)


def test_ranking_with_fewer_components_does_not_copy_every_vector(themed_texts):
    index = Index.build(themed_texts * 80, n_components=60)
    index.search_many(["t1w1"] * 50, components=50)  # Loads the kernels.
    tracemalloc.start()
    index.search_many(["t1w1"], components=50)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < index.vectors.nbytes / 4


def test_queries_keep_their_ids(articles):
    results = articles.search_many({"a": "moon", 7: "qwxz", "c": "bread"}, top=1)
    assert [[hit.query for hit in hits] for hits in results] == [["a"], [], ["c"]]
    assert articles.search_many([]) == articles.similar_many([]) == []


def test_threads_get_the_same_hits(articles):
    queries = ["moon", "engine oil", "bread", "storm"] * 10
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(articles.search, queries)) == articles.search_many(queries)


@pytest.mark.parametrize(
    "call",
    [
        lambda index: index.search("moon", top=0),
        lambda index: index.search("moon", top=2.5),
        lambda index: index.search("moon", mode="fuzzy"),
        lambda index: index.search("moon", min_score=float("nan")),
        lambda index: index.search("moon", path=3),
        lambda index: index.search("moon", path=""),
        lambda index: index.search(["moon"]),
        lambda index: index.search_many("moon"),
        lambda index: index.search_many(["moon"], components=999),
        lambda index: index.similar_many("an id"),
        lambda index: index.iter_similar(mode="fuzzy"),
        lambda index: index.transform("moon"),
    ],
)
def test_bad_arguments_get_a_clear_error(articles, call):
    with pytest.raises(LsaError, match=r"cannot be|must be"):
        call(articles)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_frame_or_mapping_supplies_its_texts_not_its_labels(articles, library):
    frame = import_module(library).DataFrame({"key": ["q7"], "bread": ["moon"]})
    expected = articles.transform(["moon"])
    assert (articles.transform({"bread": "moon"}) == expected).all()
    assert (articles.transform(frame, text_column="bread") == expected).all()
    results = articles.search_many(frame, text_column="bread", id_column="key")
    assert results == articles.search_many({"q7": "moon"})
    with pytest.raises(LsaError, match="only to a data frame"):
        articles.search_many(["moon"], text_column="bread")


def test_where_filters_before_the_top_k_and_hits_carry_their_fields():
    documents = [
        Document(str(year), "moon " * (2030 - year) + "rock", metadata={"year": year})
        for year in range(2000, 2030)
    ]
    index = Index.build(documents)
    for hits in (
        index.search("moon", top=2, where="year>=2028"),
        *index.search_many(["moon"] * 5, top=2, where={"year": [2028, 2029]}),
    ):
        assert [hit.metadata for hit in hits] == [{"year": 2028}, {"year": 2029}]
    assert get_ids(index.search("moon", where="year>=2028", path="*9")) == ["2029"]
    with pytest.raises(LsaError, match="year"):
        index.search("moon", where="month=1")


def test_a_path_filter_on_an_empty_index_matches_nothing():
    assert Index.create().search("moon", path="*.md") == []


def test_a_hit_by_file_name_is_explained_in_an_index_with_no_postings(tmp_path, write):
    write({"notes/lock.txt": "the of", "notes/real.txt": "file thread"})
    index = Index.build(tmp_path / "notes").remove(tmp_path / "notes/real.txt")
    (hit,) = index.search("lock", explain=True)
    assert sum(part.score for part in hit.explanation) == pytest.approx(hit.score)


def test_extreme_arguments_are_clamped_or_refused(articles):
    assert articles.search("moon", min_score=10**400) == []
    with pytest.raises(LsaError, match="give 1 to"):
        articles.search_many(["moon"], components=True)
    with pytest.raises(LsaError, match="no latent space"):
        Index.create().search_many(["moon"], components=1)
