"""Topic weights and tables, and fields and `where` in every exploring function."""

import json
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import lsa
from lsa.errors import InputError, NotFoundError

TWO_SUBJECTS = {"category": ["kiln", "reef"]}


def get_stems(words):
    return {word.rstrip("0123456789x") for word in words}


def test_topic_weights_agree_with_shares(frame, frame_index):
    result = lsa.compute_topic_weights(frame_index, 5)
    assert result.topics == lsa.topics(frame_index, 5)
    weights = result.to_pandas()
    assert weights.index.tolist() == frame["id"].tolist()
    assert weights.sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-5)
    shares = weights.idxmax(axis=1).value_counts(normalize=True).sort_index()
    assert shares.tolist() == pytest.approx([topic.share for topic in result.topics])


def test_mixed_document_has_weight_in_both_topics(make_texts):
    texts = make_texts(300)
    mixed = " ".join([*texts[0:15:5], texts[1], texts[6]])
    weights = lsa.compute_topic_weights(lsa.Index.build([*texts, mixed]), 5).weights
    assert weights[-1, weights[:2].argmax(axis=1)] == pytest.approx([0.6, 0.4], abs=0.12)


@pytest.mark.parametrize(
    ("field", "period", "get_bin"),
    [
        ("category", None, str),
        ("day", None, lambda day: f"{day.year}-Q{(day.month + 2) // 3}"),
        ("day", "month", lambda day: f"{day:%Y-%m}"),
        ("day", "week", lambda day: "{}-W{:02}".format(*day.isocalendar())),
        ("price", None, lambda price: f"{price // 20 * 20:g} to <{price // 20 * 20 + 20:g}"),
    ],
)
def test_topic_table_matches_crosstab(frame, frame_index, field, period, get_bin):
    main_topics = lsa.compute_topic_weights(frame_index, 5).weights.argmax(axis=1) + 1
    expected = pd.crosstab(frame[field].map(get_bin), main_topics, normalize="index")
    table = lsa.tabulate_topics(frame_index, field, 5, period=period)
    assert table.counts.sum() == 500
    np.testing.assert_allclose(table.to_pandas().sort_index(), expected)
    assert table.positions == (None if field == "category" else sorted(table.positions))


def test_topic_table_omits_missing_and_invalid_values(make_texts, caplog):
    values = [
        date(2020, 1, 1),
        datetime(2024, 6, 1, tzinfo=UTC),
        date(2022, 3, 1),
        "n/a",
        None,
    ] * 10
    documents = [
        lsa.Document(str(i), text, metadata={} if value is None else {"when": value})
        for i, (text, value) in enumerate(zip(make_texts(50), values, strict=True))
    ]
    table = lsa.tabulate_topics(lsa.Index.build(documents), "when", 5)
    assert table.values == ["2020", "2022", "2024"] and "left out: 20" in caplog.text


def test_topic_table_validates_arguments(frame_index):
    with pytest.raises(NotFoundError, match="category"):
        lsa.tabulate_topics(frame_index, "categry")
    for field, period in [("category", "year"), ("day", "fortnight")]:
        with pytest.raises(InputError, match="`period`"):
            lsa.tabulate_topics(frame_index, field, period=period)


def test_plots_show_the_shares(frame_index):
    table = lsa.tabulate_topics(frame_index, "category", 5)
    assert np.array_equal(lsa.plot_topics(table).axes[0].images[0].get_array(), np.eye(5))
    table = lsa.tabulate_topics(frame_index, "day", 5)
    lines = {axes.get_title("left")[0]: axes.lines[0] for axes in lsa.plot_topics(table).axes}
    assert np.array_equal(lines["2"].get_ydata(), table.shares[:, 1])


def test_where_restricts_topics_clusters_and_summary(frame, frame_index):
    topics = lsa.topics(frame_index, 2, where=TWO_SUBJECTS)
    assert sorted(tuple(get_stems(topic.words)) for topic in topics) == [("kiln",), ("reef",)]
    clustering = lsa.cluster(frame_index, where=TWO_SUBJECTS)
    selected = frame[frame["category"].isin(["kiln", "reef"])]
    assert clustering.ids == selected["id"].tolist()
    assert clustering.metadata == selected.drop(columns=["id", "text"]).to_dict("list")
    assert [each.size for each in clustering.clusters] == [100, 100]
    summary = lsa.summarize(frame_index, where="price<1", sentences=9)
    assert [sentence.text for sentence in summary] == frame["text"][:4].tolist()


def test_where_restricts_related_terms_and_their_counts(frame, frame_index):
    related = lsa.terms(frame_index, "any1x", top=100, where="category=loom")
    assert get_stems(term.word for term in related) == {"loom", "any"}
    texts = frame["text"][frame["category"] == "loom"]
    assert all(t.documents == sum(t.word in text.split() for text in texts) for t in related)
    assert lsa.terms(frame_index, "kiln1x", where="category=loom") == []


def test_where_restricts_duplicates(make_texts):
    first, second = make_texts(2)
    texts = [first, second, first, f"{second} extra", first, second]
    index = lsa.Index.build(pd.DataFrame({"text": texts, "year": range(2020, 2026)}))
    assert [g.ids for g in lsa.duplicates(index, where="year>2020")] == [
        ["1", "3", "5"],
        ["2", "4"],
    ]
    assert lsa.duplicates(index, where="year=2020") == []


@pytest.mark.parametrize("function", [lsa.topics, lsa.cluster, lsa.duplicates, lsa.summarize])
def test_where_without_matches_is_an_error(frame_index, function):
    with pytest.raises(InputError, match="No document satisfies"):
        function(frame_index, where="price<0")


def test_exports_have_selected_rows_and_typed_fields(frame, frame_index, tmp_path):
    selected = frame[frame["category"] == "reef"]
    for suffix in ("parquet", "npz", "npy"):
        lsa.export(frame_index, tmp_path / f"x.{suffix}", where="category=reef")
    table = pl.read_parquet(tmp_path / "x.parquet")
    assert np.array_equal(table.select("^LSA.*$"), frame_index.vectors[1::5])
    assert table.drop("^LSA.*$").to_dict(as_series=False) == selected.drop(columns="text").to_dict(
        "list"
    )
    with np.load(tmp_path / "x.npz") as arrays:
        assert arrays["metadata.day"].tolist() == selected["day"].tolist()
    labels = json.loads((tmp_path / "x.npy.labels.json").read_text())
    assert labels["metadata"]["day"][0] == "2023-01-02"
    for what in ("terms", "tfidf"):
        (path,) = lsa.export(frame_index, tmp_path / "x.csv", what=what, where="category=reef")
        assert get_stems(pd.read_csv(path)["term"]) == {"reef", "any"}


def test_export_unifies_mixed_field_types(tmp_path):
    fields = [
        {"id": 1, "n": 1, "t": date(2020, 1, 1)},
        {"id": "x", "n": 2.5, "t": datetime(2020, 1, 2, 3, tzinfo=UTC)},
        {},
    ]
    index = lsa.Index.build(
        [lsa.Document(str(i), "cat dog", metadata=m) for i, m in enumerate(fields)]
    )
    table = pl.read_parquet(lsa.export(index, tmp_path / "x.parquet")[0])
    assert table["metadata.id"].to_list() == ["1", "x", None]
    assert table["n"].to_list() == [1, 2.5, None]
    assert table["t"][0] == datetime(2020, 1, 1, tzinfo=UTC)


def test_cli_options(cli, frame, tmp_path):
    frame.to_csv("records.csv", index=False)
    cli("index", "records.csv", "-k", 30)
    rows = cli("topics", "-n", 5, "--by", "category", "--format", "json").rows
    assert sorted(row["documents"] for row in rows) == [0] * 20 + [100] * 5
    assert "quartz" in cli("topics", "--by", "category").out.splitlines()[0]
    assert "2024-05" in cli("topics", "--by", "day", "--period", "month", "--plot", "t.svg").out
    assert (tmp_path / "t.svg").stat().st_size
    weights = lsa.compute_topic_weights(lsa.Index.open(".lsa"), 5).weights
    rows = cli("export", "topics", "-n", 5, "--format", "json").rows
    assert np.array_equal([row["weights"] for row in rows], weights)
    assert rows[1]["metadata"] == {"category": "reef", "day": "2023-01-02", "price": 0.25}
    csv = cli("export", "topics", "-n", 2, "--fields", "day").out
    assert csv.startswith("id,topic1,topic2,day\nr0,")
    csv = cli("cluster", "--where", "price<10", "--format", "csv").out.splitlines()
    assert (csv[0], len(csv)) == ("id,cluster,label,category,day,price", 41)
    for command in (["topics"], ["terms", "kiln1x"], ["duplicates"], ["summarize"], ["export"]):
        assert cli(*command, "--where", "category=kiln").code == 0
        assert "category" in cli(*command, "--where", "colour=red").err
    for arguments in (
        ["topics", "--plot", "t.png"],
        ["topics", "--raw", "--where", "price<9"],
        ["export", "-n", 3],
        ["summarize"],
    ):
        assert cli(*arguments).code == 2
