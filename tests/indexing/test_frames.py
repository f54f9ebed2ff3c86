from datetime import date, datetime
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

from lsa import Document, Index, LsaError

COLUMNS = {
    "key": [7, 8, 9],
    "Title": ["Okapi", None, "Yak"],
    "story": ["It grazes in the forest.", "A tapir swims in the river.", None],
    "weight": [250.5, None, 600.0],
    "seen": [datetime(2024, 5, 31, 12), None, datetime(2024, 6, 1)],
    "born": [date(2020, 1, 1), date(2021, 1, 1), None],
    "wild": [True, False, None],
}


@pytest.mark.parametrize(
    "create_frame",
    [
        pd.DataFrame,
        lambda columns: pd.DataFrame(columns).astype({"story": "string", "wild": "boolean"}),
        lambda columns: pd.DataFrame(columns).set_index("key"),
        pl.DataFrame,
        pl.LazyFrame,
    ],
)
def test_frame_rows_become_documents_with_typed_fields(create_frame):
    index = Index.build(create_frame(COLUMNS), text_column="story", id_column="key")
    first = {name: COLUMNS[name][0] for name in ("weight", "seen", "born", "wild")}
    assert list(index) == [
        Document("7", COLUMNS["story"][0], "Okapi", metadata=first),
        Document("8", COLUMNS["story"][1], metadata={"born": date(2021, 1, 1), "wild": False}),
        Document("9", "", "Yak", metadata={"weight": 600.0, "seen": datetime(2024, 6, 1)}),
    ]
    assert index.info()["fields"] == {
        "weight": "float",
        "seen": "datetime",
        "born": "date",
        "wild": "bool",
    }
    assert index.info()["settings"]["text_column"] == []


def test_series_labels_are_the_ids():
    texts = ["An okapi.", "A tapir.", "A yak."]
    assert Index.build(pd.Series(texts, [10, 20, 30])).ids == ["10", "20", "30"]
    assert Index.build(pd.Series(texts).iloc[1:]).ids == ["1", "2"]
    levels = pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)])
    assert Index.build(pd.Series(texts, levels)).ids == ["a/1", "a/2", "b/1"]


def test_rows_without_ids_are_numbered_after_the_stored_ones():
    index = Index.build(pl.Series(["An okapi.", "A tapir."]))
    assert index.add(pd.DataFrame({"text": ["A yak."]})).ids == ["0", "1", "2"]
    with pytest.raises(LsaError, match="id_column"):
        index.upsert(pd.DataFrame({"text": ["An ibex."]}))
    assert index.upsert(pd.DataFrame({"text": ["An ibex."], "id": [1]})).ids == ["0", "2", "1"]


def test_frame_can_be_added_to_an_index_of_files(docs):
    index = Index.build(pd.Series([Path("docs")]))
    assert len(index.add(pd.DataFrame(COLUMNS), text_column="story", id_column="key")) == 7
    assert not index.refresh().changes.rebuilt


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (pd.DataFrame(COLUMNS), {"text_column": "storey"}, 'did you mean "story"'),
        (pd.DataFrame(COLUMNS), {"text_column": "story", "id_column": "Title"}, "Row 2"),
        (pd.DataFrame([["a", "b"]], columns=["text", "text"]), {}, "several columns"),
        (pd.Series(["okapi", "tapir"], [1, 1]), {}, "repeat"),
        (pl.DataFrame({"text": []}), {}, "No documents"),
    ],
)
def test_unusable_frame_is_explained(frame, options, message):
    with pytest.raises(LsaError, match=message):
        Index.build(frame, **options)
