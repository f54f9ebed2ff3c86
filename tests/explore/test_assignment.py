"""Assigning new texts, stable numbering, repeated documents and outliers."""

import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

import lsa
from lsa.errors import InputError
from lsa.explore.classifier import compute_sparsemax

FOREIGN_TEXT = "Kalastaja souti järvelle aamulla ja palasi illalla kotiin tyhjin käsin"


def get_topic_labels(index, n_topics=5):
    weights = lsa.compute_topic_weights(index, n_topics).weights
    return np.where(weights.any(axis=1), weights.argmax(axis=1) + 1, 0)


def get_cluster_labels(index):
    return lsa.cluster(index).labels


@pytest.mark.parametrize("n_clusters", [None, 1, 12, 80])
def test_predict_reproduces_labels_of_indexed_documents(frame, frame_index, n_clusters):
    clustering = lsa.cluster(frame_index, n_clusters)
    assert np.array_equal(clustering.predict(frame["text"].tolist()), clustering.labels)


def test_predict_assigns_new_texts_to_their_subject(frame_index, make_texts):
    clustering = pickle.loads(pickle.dumps(lsa.cluster(frame_index)))
    texts, expected = make_texts(50, seed=1), clustering.labels[:50].tolist()
    assert clustering.predict([*texts, FOREIGN_TEXT, ""]).tolist() == [*expected, 0, 0]
    for collection in (
        pd.Series(texts),
        dict(enumerate(texts)),
        iter(texts),
    ):
        assert clustering.predict(collection).tolist() == expected
    for library in (pd, pl):
        new_frame = library.DataFrame({"note": texts, "other": texts[::-1]})
        assert clustering.predict(new_frame, text_column="note").tolist() == expected
    assert clustering.predict([]).tolist() == []


@pytest.mark.parametrize("texts", ["one text", [1], None])
def test_predict_rejects_non_texts(frame_index, texts):
    with pytest.raises(InputError, match="text"):
        lsa.cluster(frame_index).predict(texts)


@pytest.mark.parametrize("get_labels", [get_cluster_labels, get_topic_labels])
def test_numbers_survive_add_remove_and_fresh_build(make_texts, get_labels):
    texts = {f"d{i}": text for i, text in enumerate(make_texts(400))}
    # These make one group the largest, which would renumber groups that were ordered by size.
    added = {f"new{i}": text for i, text in enumerate(make_texts(4, 1, ["quartz"]))}
    index = lsa.Index.build(texts, n_components=30)
    expected = get_labels(index)
    assert adjusted_rand_score(np.arange(400) % 5, expected) == 1

    index.add(added)
    assert get_labels(index).tolist() == [*expected, *[expected[4]] * 4]
    index.remove(["d0", "d1"])
    assert np.array_equal(get_labels(index)[:398], expected[2:])
    rebuilt = lsa.Index.build(added | dict(reversed(texts.items())), n_components=30)
    assert np.array_equal(get_labels(rebuilt)[4:], expected[::-1])


@pytest.mark.parametrize("get_labels", [get_cluster_labels, lambda i: get_topic_labels(i, 6)])
def test_folded_in_subject_gets_its_own_group(make_texts, get_labels):
    index = lsa.Index.build(make_texts(600), n_components=30)
    index.add({f"new{i}": text for i, text in enumerate(make_texts(55, 1, ["comet"]))})
    assert index.reader.is_folded_in.sum() == 55
    expected = [*np.arange(600) % 5, *[5] * 55]
    assert adjusted_rand_score(expected, get_labels(index)) > 0.98


@pytest.mark.parametrize("get_labels", [get_cluster_labels, lambda i: get_topic_labels(i, 3)])
def test_repeated_filler_forms_no_group(get_labels):
    vocabularies = [
        "bus tram fare ticket route",
        "tea cake scone jam cream",
        "gym swim run lift yoga",
    ]
    answers = [" and ".join(c) for words in vocabularies for c in combinations(words.split(), 3)]
    fillers = ["No opinion", "NO OPINION.", "Not applicable", "not really", "Unsure"] * 30
    labels = get_labels(lsa.Index.build(answers + fillers))
    assert adjusted_rand_score(np.arange(30) // 10, labels[:30]) == 1
    assert labels[:30].all() and not labels[30:].any()


def test_repeats_count_in_sizes_but_not_in_words(make_texts):
    texts = make_texts(200)
    expected = lsa.cluster(lsa.Index.build(texts, n_components=30), 5)
    actual = lsa.cluster(lsa.Index.build(texts + texts[:1] * 300, n_components=30), 5)
    assert actual.labels.tolist() == [*expected.labels, *[expected.labels[0]] * 300]
    assert [each.words for each in actual.clusters] == [each.words for each in expected.clusters]
    assert actual.clusters[actual.labels[0] - 1].size == 340


@pytest.mark.parametrize("get_labels", [get_cluster_labels, get_topic_labels])
def test_outlier_is_unassigned_despite_one_shared_word(make_texts, get_labels):
    outlier = " ".join(f"vieras{i}x" for i in range(40)) + " any1x"
    labels = get_labels(lsa.Index.build([FOREIGN_TEXT, outlier, *make_texts(100)]))
    assert labels[:2].tolist() == [0, 0] and labels[2:].all()


@given(st.lists(st.floats(-5, 5), min_size=1, max_size=8))
def test_sparsemax_satisfies_optimality_conditions(scores):
    (weights,), scores = compute_sparsemax(np.array([scores])), np.array(scores)
    shifts = scores - weights
    assert weights.sum() == pytest.approx(1) and (weights >= 0).all()
    assert shifts[weights > 0] == pytest.approx(shifts.max())


def test_cli_assigns_records_files_and_directories(cli, frame, make_texts, write):
    frame.rename(columns={"text": "answer"}).to_csv("old.csv", index=False)
    cli("index", "old.csv", "--text-column", "answer", "-k", 30)
    expected = [row["cluster"] for row in cli("cluster", "--format", "json").rows[:3]]
    texts = make_texts(3, seed=1)
    new = pd.DataFrame({"id": list("abcd"), "answer": [*texts, FOREIGN_TEXT], "label": "new"})
    new.to_csv("new.csv", index=False)
    outcome = cli("cluster", "--assign", "new.csv", "--format", "json")
    assert [row["cluster"] for row in outcome.rows] == [*expected, 0]
    assert outcome.rows[0]["metadata"] == {"label": "new"}
    csv = cli("cluster", "--assign", "new.csv", "--format", "csv").out
    assert csv.startswith("id,cluster,label,metadata.label\na,")
    write({"inbox/a.txt": texts[1], "other.jsonl": f'{{"text": "{texts[1]}"}}'})
    for path in ("inbox", "inbox/a.txt", "other.jsonl"):
        (row,) = cli("cluster", "--assign", path, "--format", "json").rows
        assert row["cluster"] == expected[1]
    for arguments in (
        ["--assign", "absent.csv"],
        ["--text-column", "x"],
        ["--assign", "inbox", "--summary"],
    ):
        assert cli("cluster", *arguments).code == 2
