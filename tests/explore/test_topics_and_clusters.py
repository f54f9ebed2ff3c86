"""Topics, clusters and related words, on the sample articles and on synthetic topics."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.decomposition import TruncatedSVD
from sklearn.metrics import adjusted_rand_score

from lsa.api.index import Index
from lsa.corpus.document import Document
from lsa.errors import InputError
from lsa.explore import classifier
from lsa.explore import clusters as clusters_module
from lsa.explore.clusters import cluster
from lsa.explore.sample import CorpusSample
from lsa.explore.terms import terms
from lsa.explore.topic_tables import compute_topic_weights, tabulate_topics
from lsa.explore.topics import topics

ARTICLES = Path(__file__).parents[2] / "corpora" / "articles"
TOPIC_STEMS = ("kiln", "reef", "loom", "fjord", "quartz")


@pytest.fixture(scope="module")
def articles():
    return Index.build(ARTICLES)


def get_directory_name(id):
    return Path(id).parent.name


def test_topics_match_article_directories_with_unstemmed_words(articles):
    result = topics(articles)
    assert sorted(get_directory_name(topic.ids[0]) for topic in result) == sorted(
        set(map(get_directory_name, articles.ids))
    )
    assert all(len(set(map(get_directory_name, topic.ids))) == 1 for topic in result)
    assert sum(topic.share for topic in result) == pytest.approx(1)
    corpus_words = {w for d in articles for w in articles.tokenizer.words(f"{d.title} {d.text}")}
    assert all(len(topic.words) == 10 and corpus_words.issuperset(topic.words) for topic in result)
    assert result == topics(articles)


@pytest.mark.parametrize("options", [{}, {"global_weight": "none"}, {"local_weight": "bm25"}])
def test_each_synthetic_topic_is_recovered(make_texts, options):
    result = topics(Index.build(make_texts(1000), n_components=20, **options), 5)
    stems = [{word.rstrip("0123456789x") for word in topic.words} for topic in result]
    assert sorted(map(tuple, stems)) == [(stem,) for stem in sorted(TOPIC_STEMS)]
    assert [topic.share for topic in result] == pytest.approx([0.2] * 5, abs=0.01)


def test_topic_words_exclude_headers_and_signatures(make_texts):
    texts = [
        f"From: {name}@host.example\nSubject: note {i}\n\n{text}\n-- \n{name} {name}motto\n"
        for i, text in enumerate(make_texts(200))
        for name in [f"author{'abcde'[i % 5]}"]
    ]
    result = topics(Index.build(texts), 5)
    assert not [word for topic in result for word in topic.words if "author" in word]
    assert all(title.startswith("note ") for topic in result for title in topic.titles)


def test_compounds_and_camel_case_parts_in_headers_are_boilerplate(make_texts):
    header = "From: a@host.example\nSubject: note\nReply-To: b@host.example\nX-Mailer: quickMail"
    index = Index.build([f"{header}\n\n{text}\n" for text in make_texts(40)])
    sample = CorpusSample(index.reader, np.arange(len(index)))
    words = index.reader.words.take(sample.term_indices).tolist()
    weights = dict(zip(words, sample.prose_weights, strict=True))
    assert max(weights["reply-to"], weights["quick"]) < 0.05


def test_raw_topics_are_singular_vectors(articles):
    matrix = articles.reader.compute_tfidf_matrix().astype(np.float64)
    svd = TruncatedSVD(2, algorithm="arpack", random_state=0).fit(matrix)
    result = topics(articles, 2, raw=True)
    for topic, component, value in zip(result, svd.components_, svd.singular_values_, strict=True):
        best = np.argsort(-np.abs(component))[:10]
        assert topic.words == articles.reader.words.take(best).tolist()
        assert np.abs(topic.weights) == pytest.approx(np.abs(component[best]), abs=1e-3)
        assert topic.share == pytest.approx(value**2 / len(articles), rel=1e-3)


def test_more_topics_than_components_logs_notice(articles, caplog):
    assert len(topics(articles, 50)) <= len(articles.singular_values)
    assert "of the 50 topics" in caplog.text


def test_clusters_match_article_directories(articles):
    result = cluster(articles)
    assert adjusted_rand_score(list(map(get_directory_name, result.ids)), result.labels) == 1
    by_directory = {
        get_directory_name(result.members(each.cluster)[0]): each for each in result.clusters
    }
    assert "car" in by_directory["cars"].label.split(", ")
    assert [each.cluster for each in result.clusters] == [1, 2, 3, 4, 5, 6]
    assert np.array_equal(result.labels, cluster(articles).labels)


def test_documents_outside_sample_are_assigned(make_texts, monkeypatch):
    monkeypatch.setattr(clusters_module, "SAMPLE_SIZE", 200)
    monkeypatch.setattr(classifier, "_BATCH_CELLS", 1 << 14)
    result = cluster(Index.build([*make_texts(1000), "the"], n_components=20))
    assert adjusted_rand_score(np.arange(1000) % 5, result.labels[:-1]) > 0.99
    assert result.labels[-1] == 0
    assert [each.size for each in result.clusters] == np.bincount(result.labels)[1:].tolist()


@pytest.mark.parametrize("count", [1, 2, 11, 30, 42])
def test_cluster_count_equals_n_clusters(articles, count):
    result = cluster(articles, count)
    assert set(result.labels) == set(range(1, count + 1))
    assert all(each.label for each in result.clusters)


def test_identical_documents_share_cluster(caplog):
    assert cluster(Index.build(["red fox"] * 3), 2).labels.tolist() == [1, 1, 1]
    assert "only 1 of 2" in caplog.text


@pytest.mark.parametrize("count", [0, -1, 2.5, True, 43])
def test_invalid_n_clusters_is_rejected(articles, count):
    with pytest.raises(InputError, match="clusters"):
        cluster(articles, count)


def test_related_terms_include_synonyms_and_exclude_query(articles):
    result = terms(articles, "Physicians")
    words = [term.word for term in result]
    assert "doctor" in words
    assert "physician" not in words
    assert [term.score for term in result] == sorted((term.score for term in result), reverse=True)
    assert 0 < result[-1].score <= result[0].score <= 1


def test_related_terms_exclude_negations():
    texts = ["The kiln is not hot, no glaze melts.", "The loom weaves wool thread."] * 6
    index = Index.build([f"{text} Item{i}" for i, text in enumerate(texts)])
    for query in "kiln", Document("", texts[0]):
        words = {term.word for term in terms(index, query, top=20)}
        assert words & {"glaze", "not", "no"} == {"glaze"}


def test_term_outside_latent_vocabulary_has_related_terms(make_texts):
    index = Index.build([*make_texts(100), "oddity reef1x reef2x reef3x reef4x"], min_df=2)
    assert all(term.word.startswith("reef") for term in terms(index, "oddity", top=4))
    assert len(terms(index, "oddity", top=4)) == 4


@pytest.mark.parametrize(("word", "expected_notice"), [("zzyzx", '"zzyzx"'), ("the", "stop words")])
def test_unindexed_word_logs_notice(articles, caplog, word, expected_notice):
    assert terms(articles, word) == []
    assert expected_notice in caplog.text


def test_chinese_bigrams_are_merged_into_words():
    plants = ["叶绿体吸收阳光", "植物细胞有叶绿体", "叶绿体的颜色", "藻类也含叶绿体"]
    cities = ["洛杉矶交通拥堵", "游客喜欢洛杉矶", "洛杉矶的机场", "我住洛杉矶"]
    result = topics(Index.build(plants + cities), 2)
    assert {topic.words[0] for topic in result} == {"叶绿体", "洛杉矶"}


def test_raw_topic_omits_zero_loadings():
    index = Index.build(["cats purr pet", "dogs bark pet", "stocks fell"])
    component = topics(index, raw=True)[1]
    assert (sorted(component.words), component.ids) == (["fell", "stocks"], ["2"])


def test_terms_of_a_whole_text_give_its_subject(make_texts, tmp_path, caplog):
    filler = " said year time people told new first last week report work"
    texts = [text + filler for text in make_texts(301)]
    index = Index.build(texts[:300])
    (tmp_path / "new.txt").write_text(texts[300] + " unknown")
    for query in (
        texts[300] + " unknown",
        Document("a", texts[300]),
        tmp_path / "new.txt",
        str(tmp_path / "new.txt"),
        "0",
    ):
        assert all(term.word.startswith("kiln") for term in terms(index, query, top=5))
        assert len(terms(index, query, top=5)) == 5
    assert "No document has" not in caplog.text


def test_topics_are_tabulated_by_directory(articles):
    table = tabulate_topics(articles, "directory")
    assert table.values == sorted(set(map(get_directory_name, articles.ids)))
    assert (table.shares.max(axis=1) == 1).all()


def test_few_topics_cover_broad_subjects_rather_than_threads(make_texts):
    texts = make_texts(240, subjects=["kiln", "reef", "loom"])
    # Two threads within the first subject, which occupy leading components.
    for i in range(0, 72, 3):
        texts[i] += "".join(f" thread{i % 2}w{word}x" for word in range(40))
    weights = compute_topic_weights(Index.build(texts), 3).weights
    assert adjusted_rand_score(np.arange(240) % 3, weights.argmax(axis=1)) > 0.95


def test_words_of_removed_documents_are_not_listed(make_texts):
    index = Index.build([*make_texts(100), "secret " * 50 + "any1x"], n_components=100)
    index.remove(["100"])
    words = [word for topic in topics(index, 100, raw=True) for word in topic.words]
    words += [term.word for term in terms(index, "any1x", top=500)]
    assert not {"", "secret"}.intersection(words)
