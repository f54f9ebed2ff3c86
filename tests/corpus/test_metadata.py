import json
import os
from datetime import UTC, date, datetime

import polars as pl
import pytest


def get_typed_metadata(document):
    return {name: (type(value), value) for name, value in document.metadata.items()}


def test_files_have_an_extension_and_a_modification_time(write, read_sources):
    write({"a.TXT": "one", "b.html": "two", "1234": "three"})
    for name in os.listdir():
        os.utime(name, (0, 1_700_000_000))
    modified = {"modified": datetime(2023, 11, 14, 22, 13, 20, tzinfo=UTC)}
    assert [document.metadata for document in read_sources(".").documents] == [
        modified,
        modified | {"extension": "txt"},
        modified | {"extension": "html"},
    ]


def test_mail_has_a_sender_and_a_date(write, read_sources):
    write({"a.eml": 'From: "Lee, Ann" <Ann@example.org>\nDate: 2 Jan 2024 10:00 +0100\n\nhello'})
    metadata = read_sources("a.eml").documents[0].metadata
    assert metadata["sender"] == "ann@example.org"
    assert metadata["date"] == datetime(2024, 1, 2, 9, tzinfo=UTC)


@pytest.mark.parametrize(
    "front_matter",
    [
        "---\ntitle: T\ndate: 2024-01-02\ndraft: true\nn: 3\nlang: no\ntags:\n- a\n- b\n---",
        '+++\ntitle = "T"\ndate = 2024-01-02\ndraft = true\nn = 3\nlang = "no"\n'
        'tags = ["a", "b"]\n+++',
    ],
)
def test_markdown_front_matter_is_metadata(write, read_sources, front_matter):
    write({"a.md": f"{front_matter}\ntext", "invalid.md": "---\ntitle: a: [\n---\ntext"})
    document, invalid = read_sources(".").documents
    expected = {"date": date(2024, 1, 2), "draft": True, "n": 3, "lang": "no", "tags": "a; b"}
    assert document.metadata == invalid.metadata | expected | {
        "modified": document.metadata["modified"]
    }
    assert (document.title, invalid.title) == ("T", "a: [")


def test_json_fields_keep_their_types(write, read_sources):
    fields = {"n": 1, "x": 1.5, "ok": False, "zip": "007", "day": "2024-01-02", "none": None}
    fields |= {"user": {"name": "Ann"}, "big": 2**70, "nan": float("nan")}
    write({"a.jsonl": json.dumps({"id": 7, "title": "T", "text": "t", **fields})})
    assert get_typed_metadata(read_sources("a.jsonl").documents[0]) == {
        "n": (int, 1),
        "x": (float, 1.5),
        "ok": (bool, False),
        "zip": (str, "007"),
        "day": (date, date(2024, 1, 2)),
        "user.name": (str, "Ann"),
        "big": (str, str(2**70)),
    }


@pytest.mark.parametrize(
    "rows",
    [
        ["one,3,1.5,TRUE,01234,2024-01-02,2024-01-02 10:30,5 kg", "two,NA,2,false,9,2024-01-31,,"],
        ["one;3;1,5;true;01234;02.01.2024;2 Jan 2024 10:30;5 kg", "two;;2;false;9;31.01.2024;;"],
    ],
)
def test_csv_columns_are_typed_by_all_their_cells(write, read_sources, rows):
    header = ("," if "TRUE" in rows[0] else ";").join(
        ["text", "n", "x", "ok", "zip", "day", "time", "size"]
    )
    write({"a.csv": "\n".join([header, *rows])})
    first, second = read_sources("a.csv").documents
    assert get_typed_metadata(first) == {
        "n": (int, 3),
        "x": (float, 1.5),
        "ok": (bool, True),
        "zip": (str, "01234"),
        "day": (date, date(2024, 1, 2)),
        "time": (datetime, datetime(2024, 1, 2, 10, 30)),
        "size": (str, "5 kg"),
    }
    assert second.metadata == {"x": 2.0, "ok": False, "zip": "9", "day": date(2024, 1, 31)}


def test_ambiguous_dates_stay_text_with_a_notice(write, read_sources, caplog):
    write({"a.csv": "text,day\none,01/02/2024\ntwo,03/04/2024"})
    assert read_sources("a.csv").documents[0].metadata == {"day": "01/02/2024"}
    assert "day-first or month-first" in caplog.text


def test_typed_tables_keep_their_types(write, read_sources, samples):
    fields = {"n": 3, "x": 1.5, "ok": True, "day": date(2024, 1, 2)}
    frame = pl.DataFrame([{"text": "one", **fields}] * 2)
    frame.write_parquet("a.parquet")
    write({"a.xlsx": samples.create_xlsx(Data=[frame.columns, *frame.rows()])})
    for document in read_sources("a.parquet", "a.xlsx").documents:
        assert get_typed_metadata(document) == {k: (type(v), v) for k, v in fields.items()}
