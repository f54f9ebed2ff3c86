import gzip
import json

import polars as pl
import pytest

from lsa.corpus import limits
from lsa.errors import InputError

RECORDS = [
    {"_id": "a", "title": "Café", "text": "We met at the café for lunch."},
    {"_id": "007", "title": "", "text": 'Two lines,\nand a "quote" in them.'},
]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


def get_id_title_text(result):
    return [(d.id, d.title, d.text) for d in result.documents]


@pytest.mark.parametrize(
    "data",
    [
        *(LINES.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        LINES.replace("\n", "\r\n\r\n").encode(),
        LINES.replace("\n", "\r").encode(),
        LINES.strip().encode(),
        gzip.compress(LINES.encode(), mtime=0),
        LINES.replace("\n", ",\n").encode(),
        json.dumps(RECORDS, indent=2).encode(),
    ],
    ids=range(10),
)
def test_json_lines_variants_give_equal_documents(write, read_sources, data):
    write({"a.jsonl": data})
    result = read_sources("a.jsonl")
    assert get_id_title_text(result) == [tuple(record.values()) for record in RECORDS]
    assert not result.skipped


def test_json_array_source_has_records_if_it_has_a_text_field(write, read_sources):
    write({"a.json": json.dumps(RECORDS), "b.json": '[{"note": "one"}, {"note": "two"}]'})
    assert list(read_sources("a.json", "b.json").texts) == ["a", "007", "b.json"]
    assert read_sources("b.json", text_column="note").texts == {
        "b.json#1": "one",
        "b.json#2": "two",
    }


def test_gzipped_and_utf16_json_files_have_records(write, read_sources):
    lines = "\n".join(map(json.dumps, RECORDS))
    write({"wide.json": lines.encode("utf-16"), "LIST.JSON.GZ": gzip.compress(lines.encode())})
    assert (
        list(read_sources("wide.json").texts)
        == list(read_sources("LIST.JSON.GZ").texts)
        == ["a", "007"]
    )


def test_only_invalid_lines_are_skipped(write, read_sources):
    lines = [
        '{"id": 1, "text": "one"}',
        '{"id": 2, "text": ',
        "[3]",
        '{"id": 4, "text": null}',
        '{"id": 5}',
        '{"text": "half \\ud83d", "score": NaN}',
        '{"id": 0, "text": ["a", "b"], "title": "T"}',
        '{"id": 123456789012345678901234567890, "text": "long id"}',
    ]
    write({"a.jsonl": "\n".join(lines)})
    result = read_sources("a.jsonl")
    assert get_id_title_text(result) == [
        ("1", "", "one"),
        ("4", "", ""),
        ("a.jsonl#6", "", "half \ufffd"),
        ("0", "T", "a\nb"),
        ("123456789012345678901234567890", "", "long id"),
    ]
    assert [(skip.reason, skip.detail[:6]) for skip in result.skipped] == [
        ("damaged", "line 2"),
        ("damaged", "line 3"),
        ("no text", "line 5"),
    ]


def test_only_oversized_records_are_skipped(write, read_sources, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TEXT_BYTES", 3000)
    monkeypatch.setattr("lsa.corpus.byte_ranges.CHUNK_BYTES", 1000)
    write({"a.jsonl": "\n".join(json.dumps({"text": "a" * n}) for n in (5, 9000, 2900, 4000))})
    result = read_sources("a.jsonl")
    assert list(result.texts) == ["a.jsonl#1", "a.jsonl#3"]
    assert [(s.reason, s.detail[:6]) for s in result.skipped] == [
        ("oversized", "line 2"),
        ("oversized", "line 4"),
    ]


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.xlsx", "a.parquet"])
def test_named_table_gives_a_document_a_row(write, read_sources, samples, name):
    frame = pl.DataFrame(RECORDS)
    frame.write_csv("a.csv")
    frame.write_csv("a.tsv", separator="\t")
    frame.write_parquet("a.parquet")
    write({"a.xlsx": samples.create_xlsx(Data=[frame.columns, *frame.rows()])})
    assert get_id_title_text(read_sources(name)) == [tuple(record.values()) for record in RECORDS]


def test_only_prose_column_is_selected(write, read_sources):
    write({"a.csv": "who,Review,stars\nAnn Lee,The soup was cold,1\n\nBo,Fine food here,4\n"})
    assert [(d.id, d.text, d.location) for d in read_sources("a.csv").documents] == [
        ("a.csv#1", "The soup was cold", "line 2"),
        ("a.csv#2", "Fine food here", "line 4"),
    ]


def test_ambiguous_text_column_is_an_error(write, read_sources):
    write({"a.csv": "key,question,answer\n7,Why is the sky blue,Air scatters the blue light\n"})
    with pytest.raises(InputError, match='"question", "answer" with `text_column`'):
        read_sources("a.csv")
    with pytest.raises(InputError, match='did you mean "answer"'):
        read_sources("a.csv", text_column="anser")
    result = read_sources("a.csv", text_column=["Question", "3"], id_column="key")
    assert result.texts == {"7": "Why is the sky blue Air scatters the blue light"}


def test_sheet_is_chosen_by_name(write, read_sources, samples):
    write({"a.xlsx": samples.create_xlsx(One=[["text"], ["first"]], Two=[["text"], ["second"]])})
    assert read_sources("a.xlsx", sheet="Two").texts == {"a.xlsx#1": "second"}
    with pytest.raises(InputError, match='No sheet "Three"'):
        read_sources("a.xlsx", sheet="Three")


def test_damaged_table_source_is_skipped(write, read_sources, samples):
    write(
        {"cut.xlsx": samples.create_xlsx(One=[["a"]])[:300], "empty.csv": "", "bad.jsonl": "words"}
    )
    reasons = read_sources("cut.xlsx", "empty.csv", "bad.jsonl").reasons
    assert reasons == {"cut.xlsx": "damaged", "empty.csv": "empty", "bad.jsonl": "damaged"}


def test_unit_and_total_rows_are_skipped(write, read_sources):
    rows = [",,(kg)", "a,Cats purr.,3", "Total,,3", "b,Dogs bark.,4", 'Total," ",4']
    write({"a.csv": "\n".join(["id,text,weight", *rows])})
    result = read_sources("a.csv")
    assert result.texts == {"a": "Cats purr.", "b": "Dogs bark."}
    assert {skip.reason for skip in result.skipped} == {"no text"}


def test_ansi_codes_are_stripped_from_records_and_lines(write, read_sources):
    text = "\x1b[31mERROR\x1b[0m disk full"
    write({"a.jsonl": json.dumps({"text": text}), "a.log": text})
    assert (
        list(read_sources("a.jsonl", "a.log", split="line").texts.values())
        == ["ERROR disk full"] * 2
    )


def test_records_with_different_keys_all_have_text(write, read_sources):
    records = [{"text": "one"}, {"Body": "two"}, {"text": "", "content": "three", "headline": "H"}]
    records += [{"n": 4, "remark": "the fourth one is here"}]
    write({"a.jsonl": "\n".join(map(json.dumps, records))})
    assert [(d.title, d.text, d.metadata) for d in read_sources("a.jsonl").documents] == [
        ("", "one", {}),
        ("", "two", {}),
        ("H", "three", {}),
        ("", "the fourth one is here", {"n": 4}),
    ]


REVIEWS = [{"review": "The soup was cold"}, {"review": "Fine food and wine"}]


@pytest.mark.parametrize(
    "value",
    [
        REVIEWS,
        {"count": 2, "data": REVIEWS},
        {"response": {"found": 2, "docs": REVIEWS}},
        {"train": REVIEWS[:1], "test": REVIEWS[1:]},
    ],
)
def test_lists_in_json_files_are_records(write, read_sources, value):
    write({"a.json": json.dumps(value, indent=1)})
    assert list(read_sources("a.json").texts.values()) == [r["review"] for r in REVIEWS]


@pytest.mark.parametrize("text", ['{"text": "Post", "replies": [{"text": "a b c"}]}', "{a: 1}"])
def test_other_json_files_are_one_document(write, read_sources, text):
    write({"a.json": text})
    assert read_sources("a.json").texts == {"a.json": text}


def test_text_column_makes_a_delimited_text_file_a_table(write, read_sources):
    write({"a.txt": "TI\tAB\nOwls\tThey hunt\nRooks\tThey caw\n".encode("utf-16"), "b.txt": "Hi"})
    expected = {"a.txt#1": "They hunt", "a.txt#2": "They caw", "b.txt": "Hi"}
    assert read_sources("a.txt", "b.txt", text_column="ab").texts == expected


def test_title_is_preferred_to_authors_and_citations(write, read_sources):
    row = 'Owls of the north,"Lee AB, Ode C, Kim DE.",J Bird Res. 2020 Jan;1(2):3. doi: 10.1/x\n'
    write({"a.csv": "Title,Authors,Citation\n" + row * 2})
    assert set(read_sources("a.csv").texts.values()) == {"Owls of the north"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('<p class="a">One&nbsp;<b>t</b>wo<br>3</p><script>x<1</script>', "One two 3"),
        ("Fish &amp; chips&#33;", "Fish & chips!"),
        ("if a<b and c>d: List<Item> &copy=1", "if a<b and c>d: List<Item> &copy=1"),
    ],
)
def test_html_in_a_record_gives_its_visible_text(write, read_sources, text, expected):
    write({"a.jsonl": json.dumps({"text": text})})
    assert read_sources("a.jsonl").texts == {"a.jsonl#1": expected}


def test_table_of_texts_in_a_directory_is_suggested_as_a_source(write, read_sources, caplog):
    write(
        {"numbers/a.csv": "x,y\n1,2\n3,4\n", "texts/b.csv": "x\n" + "The soup was cold again\n" * 3}
    )
    read_sources("numbers", "texts")
    assert caplog.messages == [
        '"texts/b.csv" is indexed as one document; name it as a source to index each row.'
    ]


@pytest.mark.parametrize(
    "arguments",
    [
        ["docs", "--text-column", "body"],
        ["docs/cat.txt", "--id-column", "key"],
        ["a.csv", "--sheet", "Data"],
        ["a.csv", "--split", "section"],
        ["a.csv", "--split", "page"],
        ["docs", "--split", "page"],
        ["docs/cat.txt", "--split", "section"],
        ["a.pdf", "--encoding", "gbk"],
        ["a.csv", "--include", "*.csv"],
    ],
)
def test_flag_that_cannot_apply_is_an_error(cli, docs, write, arguments):
    write({"a.csv": "text\none\ntwo\n", "a.pdf": "%PDF-1.4"})
    result = cli("index", *arguments)
    assert (result.code, f"{arguments[1]} applies only to" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("split", "text"), [("page", "owls\frooks"), ("section", "# A\nx\n# B\ny")]
)
def test_split_applies_if_any_file_has_parts(cli, write, split, text):
    write({"notes/a.txt": "plain words", "notes/z.md": text})
    assert "Indexed 3 documents" in cli("index", "notes", "--split", split).err
