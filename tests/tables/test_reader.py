import csv
import datetime
import gzip
import io
import multiprocessing
import random
import sys
import zipfile

import numpy as np
import openpyxl
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lsa.errors import InputError, LsaError, NotFoundError
from lsa.tables import delimited, parquet, table
from lsa.tables.reader import open_table, read_text_rows
from lsa.tabular.reduction import reduce_table

CLEAN = "town,size,price\nMünchen,12,1.5\nSão Paulo,7,2.25\nOrléans,30,0.5\nMálaga,9,4\n"
NAMES, *ROWS = (tuple(line.split(",")) for line in CLEAN.splitlines())


@pytest.fixture
def read_frame(tmp_path):
    def read_frame(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return pl.concat(read_text_rows(path, **options))

    return read_frame


def insert_after_header(rows):
    header, body = CLEAN.split("\n", 1)
    return f"{header}\n{rows}{body}"


VARIANTS = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "cp1252": CLEAN.encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "Prices, by town\n\n" + CLEAN,
    "padded title": "Prices,,\n,,\n" + CLEAN,
    "export details": "Exported,2024-01-05\nRows,4\n\n" + CLEAN,
    "group names": "Place,Offer,\n" + CLEAN,
    "declared delimiter": "sep=;\n" + CLEAN.replace(",", ";"),
    "units": insert_after_header(",m²,€\n"),
    "no units": insert_after_header("-,-,-\n"),
    "no units or label": insert_after_header(",-,-\n"),
    "one unit": insert_after_header(",-,$\n"),
    "empty rows": insert_after_header("\n,,\n  \n") + ",,\n\n",
    "rows that end in a comma": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "padded quotes": "".join('"' + row.replace(",", '" , "') + '"\n' for row in CLEAN.splitlines()),
    "padded names": CLEAN.replace("town,size,", " town ,size ,"),
}


@pytest.mark.parametrize("content", VARIANTS.values(), ids=VARIANTS)
def test_each_file_variant_equals_the_clean_file(read_frame, content):
    frame = read_frame(content)
    assert (tuple(frame.columns), frame.rows()) == (NAMES, ROWS)


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("1,2.5,a\n4,3.5,b\n2,1.5,a\n", ["1", "2", "3"], 3),
        ("1,5;2,5\n4,5;3,5\n2,5;1,5\n", ["1", "2"], 3),
        ("1,,\n4,3.5,7\n2,1.5,8\n", ["1", "2", "3"], 3),
        ("1,2,3\n4,5,6\n7,8,9\n", ["1", "2", "3"], 3),
        ("a,b,c\n,,x\n4,3.5,y\n2,1.5,x\n", ["a", "b", "c"], 3),
        ("land,2019,2020\nPeru,3.5,4\nMali,1,2.5\n", ["land", "2019", "2020"], 2),
        ("0,1,2\n0.5,0.1,0.9\n0.3,0.8,0.2\n", ["0", "1", "2"], 2),
        (",text\n0,first note\n1,second note\n", ["1", "text"], 2),
        ("x,y\nr1,1,5\nr2,4,2\nr3,3,3\n", ["1", "x", "y"], 3),
        ("x,x,x_2\n1,5,2\n4,2,2\n", ["x", "x_3", "x_2"], 2),
        ("# x y\n 1.5   2e3\n-4.0   7e1\n 2.5   1e0\n", ["x", "y"], 3),
        ("text\nHello, world\nplain\nx, y, z\n", ["text"], 3),
        ("The first of several sentences is here.\nAnd the second one follows it.\n", ["1"], 2),
        ("ham\tsee you\nspam\twin now\nham\ton my way\nham\tlate\n", ["1", "2"], 4),
        (
            "g,0,2,24\na,8.1,7.8,8.6\nb,1.3,2.9,7.3\nc,7.4,8,7.1\nd,2.5,1.5,3.5\n",
            ["g", "0", "2", "24"],
            4,
        ),
        ("1,2,24\n8,7.8,8.6\n3,2.9,7.3\n7,8.5,7.1\n", ["1", "2", "3"], 4),
        ("id,a,b\nAnn,<0.1,<0.5\nBo,2.1,3\nCy,1.4,1\n", ["id", "a", "b"], 3),
        ("id,a,b\nAnn,ND,n.d.\nBo,2.1,3\nCy,1.4,1\n", ["id", "a", "b"], 3),
        ("id,a,b\ns1,lost,lost\ns2,2.1,3\ns3,1.4,1\n", ["id", "a", "b"], 3),
        ("s1,<0.1,<0.5\ns2,2.1,3\ns3,1.4,1\n", ["1", "2", "3"], 3),
        ("id,<18,>65\nBo,2.1,3\nCy,1.4,1\n", ["id", "<18", ">65"], 2),
        ("sample,400.5,401.0\ns0,0.6,0.9\ns1,0.2,0.7\n", ["sample", "400.5", "401.0"], 2),
        (
            "oil,1.5,2.25,7\nolive,0.6,0.9,0.1\nrape,0.2,0.7,0.3\npalm,0.8,0.1,0.4\n",
            ["oil", "1.5", "2.25", "7"],
            3,
        ),
        ("Ann,1.5,2.25,7\nBo,6,9.5,1\nCy,2,7,3.5\nDi,8,1.5,4\n", ["1", "2", "3", "4"], 4),
        (
            'Q1,Q2\nWhy?,How?\n"{""ImportId"":""QID1""}","{""ImportId"":""QID2""}"\nso,well\n',
            ["Q1", "Q2"],
            1,
        ),
        (
            "StartDate,Finished,Q1\nStart Date,Finished,Why?\n,yes,so\n",
            ["StartDate", "Finished", "Q1"],
            1,
        ),
        ("Respondent ID,Why?\n,Open-Ended Response\n118,so\n", ["Respondent ID", "Why?"], 1),
        ("PAR1,PAR2\n1,5\n4,2\n", ["PAR1", "PAR2"], 2),
    ],
)
def test_header_presence_is_detected(read_frame, content, names, rows):
    frame = read_frame(content)
    assert (frame.columns, frame.height) == (names, rows)


@pytest.mark.parametrize(
    ("header", "row", "names"),
    [
        (" Body Mass  Age  Wing", "       {}.5    1    20", ["Body Mass", "Age", "Wing"]),
        ("Age Body Mass Wing", "  1       {}.5   20", ["Age", "Body Mass", "Wing"]),
        ("Body Mass Age Wing span", "{}.5       1   20", ["Body Mass", "Age", "Wing span"]),
        ("   Body Mass  Age", "{}        3.5    1", ["1", "Body Mass", "Age"]),
        ('"Body Mass" Age Wing', "{}.5 1 20", ["Body Mass", "Age", "Wing"]),
    ],
)
def test_aligned_names_may_contain_spaces(read_frame, header, row, names):
    frame = read_frame("\n".join([header, *map(row.format, range(5))]))
    assert (frame.columns, frame.row(4)) == (names, tuple(row.format(4).split()))


def test_ambiguous_numeric_header_note_names_the_parameter(tmp_path):
    (path := tmp_path / "t.csv").write_text("wren,0,5,30\na,12,40,8\nb,5,9,6\n")
    assert "header_row=1" in open_table(path).notes[0]
    path.write_text("land,2019,2020\na,12,40\nb,5,9\n")
    assert "header_row=0" in open_table(path).notes[0]


def test_the_header_row_can_be_given(tmp_path):
    (path := tmp_path / "t.csv").write_text("5,3\n1,9\n4,4\n")
    assert open_table(path, header_row=2).names == ["1", "9"]
    assert len(open_table(path, header_row=0).sample) == 3


def test_unbalanced_quotation_marks_are_literal(read_frame):
    tabs = read_frame('id\ttext\n1\t"Hi," he said\n2\t"never closed\n3\tplain\n')
    assert tabs["text"].to_list() == ['"Hi," he said', '"never closed', "plain"]
    assert read_frame('part,n\n5" disk,2\nfan,3\n3" fan,4\n')["part"][::2].to_list() == [
        '5" disk',
        '3" fan',
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ('a,b\n1,x\n2,"open\n3,y\n', "Line 3 .* quotation mark"),
        ("a,b\n" + "1,2\n" * 300 + "3,4,5\n", "Line 302 .* 3 cells"),
        ("a,b\n1,5,2,5\n3,5,4,5\n1,5,7,5\n", "Line 2 .* 4 cells"),
        ("a,b\n1.5,2,0\n3.5,4,0\n7.25,1,0\n", "Line 2 .* 3 cells.* Name every column"),
        ("<html><p>Nothing here</p></html>", "contains no table"),
        ('<?xml version="1.0"?><Workbook><Worksheet>', "damaged XML"),
        ('<table><tr><td colspan="99999">a</td></tr></table>', "spans more cells"),
        ("Body Mass Age\n" + "3.5 1\n" * 5, "Line 1 .* 3 names.* quotation marks"),
        (gzip.compress(CLEAN.encode())[:-12], "truncated"),
        (b"PK\x03\x04 not a workbook", "damaged"),
        (b"PAR1\x15\x04 not Parquet", "damaged"),
        (bytes(range(128)) * 9, "not a table"),
    ],
)
def test_unreadable_input_raises_with_its_cause(read_frame, content, message):
    with pytest.raises(InputError, match=message):
        read_frame(content)


CELLS = st.text(st.sampled_from('ab é",;\n上'), min_size=1, max_size=30).map(lambda s: f"w{s}")


@given(
    st.lists(CELLS, min_size=3, max_size=20),
    st.sampled_from(["utf-8", "utf-16"]),
    st.integers(8, 99),
)
def test_rows_and_line_numbers_are_independent_of_chunk_size(
    tmp_path_factory, cells, encoding, size
):
    text = io.StringIO()
    rows = [(str(7 * index), cell) for index, cell in enumerate(cells)]
    csv.writer(text, lineterminator="\n").writerows([("n", "text"), *rows])
    (path := tmp_path_factory.getbasetemp() / "cut.csv").write_bytes(
        text.getvalue().encode(encoding)
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BATCH_BYTES", size)
        batches = list(open_table(path).read_batches())
    assert pl.concat(batch.frame for batch in batches).rows() == rows
    lines = 2 + np.cumsum([0] + [1 + cell.count("\n") for cell in cells[:-1]])
    assert np.concatenate([batch.lines for batch in batches]).tolist() == lines.tolist()


def test_a_workbook_gives_its_first_table_or_the_requested_sheet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this survey"])
    sheet = book.create_sheet("Data")
    rows = [
        ["id", "day", "ok"],
        *([15634602 + n, datetime.date(2024, 1, 9), True] for n in range(4)),
    ]
    for line, row in enumerate(rows, 3):
        for column, cell in enumerate(row, 2):
            sheet.cell(line, column, cell)
    book.create_sheet("Other").append(["x", "y"])
    book["Other"].append([1.5, 2])
    book["Other"].append([None, 7])
    book["Other"].merge_cells("A2:A3")
    book.save(path := tmp_path / "t.xlsx")

    opened = open_table(path)
    (batch,) = opened.read_batches()
    assert (opened.sheet, opened.names, batch.lines[0]) == ("Data", ["id", "day", "ok"], 4)
    assert batch.frame.row(0) == ("15634602", "2024-01-09", "true")
    assert next(read_text_rows(path, sheet="other")).rows() == [("1.5", "2"), ("1.5", "7")]
    assert open_table(path, sheet="3").sheet == "Other"
    for unknown in ("Dta", 0):
        with pytest.raises(NotFoundError, match="Data, Other"):
            open_table(path, sheet=unknown)


def test_an_ods_sheet_is_read_with_its_merged_cells(tmp_path):
    def format_row(*cells, repeated=1):
        padding = '<table:table-cell table:number-columns-repeated="2"/>'
        body = "".join(
            format_cell(*arguments) if arguments else "<table:covered-table-cell/>"
            for arguments in cells
        )
        start = f'<table:table-row table:number-rows-repeated="{repeated}">'
        return f"{start}{padding}{body}</table:table-row>"

    def format_cell(text, height=1):
        start = (
            f'<table:table-cell office:value-type="string" table:number-rows-spanned="{height}">'
        )
        return f"{start}<text:p>{text}</text:p></table:table-cell>"

    rows = [
        format_row(repeated=3),
        format_row(["kind"], ["size"]),
        format_row(["owl", 2], [1]),
        format_row(None, [2]),
    ]
    rows += [format_row(["tit", 3], [3]), format_row(None, [4], repeated=2), format_row([""], [5])]
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(path := tmp_path / "t.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Birds">{"".join(rows)}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    assert pl.concat(read_text_rows(path)).to_dict(as_series=False) == {
        "kind": ["owl", "owl", "tit", "tit", "tit", None],
        "size": ["1", "2", "3", "4", "4", "5"],
    }


@pytest.mark.parametrize("available_bytes", [0, 10**9])
def test_parquet_batches_are_independent_of_available_memory(
    tmp_path, monkeypatch, available_bytes
):
    monkeypatch.setattr(table, "BATCH_CELLS", 60)
    monkeypatch.setattr(parquet, "_MIN_TILE_BYTES", 2000)
    frame = pl.DataFrame({"x": np.arange(250.0), "^n$": range(250), "t": ["a", None] * 125})
    frame.write_parquet(path := tmp_path / "t[1].parquet")
    batches = [
        batch.frame for batch in open_table(path).read_batches(available_bytes=available_bytes)
    ]
    assert [batch.height for batch in batches] == [20] * 12 + [10]
    assert pl.concat(batches).equals(frame)


def test_npy_is_never_unpickled(tmp_path):
    np.save(path := tmp_path / "t.npy", np.array([[1, 2], [3, 4]], ">i2"))
    assert next(read_text_rows(path)).rows() == [("1", "2"), ("3", "4")]
    np.save(path, np.array([{}], object))
    with pytest.raises(InputError, match="Python objects"):
        open_table(path)


@pytest.mark.parametrize("dtype", ["c16", "V4", [("x", "c16")], [("x", "f8", 3)]])
def test_unsupported_array_dtype_is_rejected(tmp_path, dtype):
    np.save(path := tmp_path / "t.npy", np.zeros(3, dtype))
    with pytest.raises(InputError, match="rows and columns"):
        open_table(path)


def test_the_times_in_a_record_array_are_read(tmp_path):
    np.save(path := tmp_path / "t.npy", np.array([(90, 1.5)], [("time", "M8[s]"), ("x", "f2")]))
    (batch,) = open_table(path).read_batches()
    assert batch.frame.rows() == [(datetime.datetime(1970, 1, 1, 0, 1, 30), 1.5)]


def test_standard_input_can_be_read_twice(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    opened = open_table("-")
    assert [next(opened.read_batches()).frame.rows() for _ in range(2)] == [ROWS, ROWS]


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_raises_instead_of_deadlocking(read_frame, tmp_path):
    read_frame(CLEAN)
    result = reduce_table(tmp_path / "table.csv")

    def run_child():
        for use in (lambda: open_table(tmp_path / "table.csv"), result.frame):
            with pytest.raises(LsaError, match="spawn"):
                use()

    (process := multiprocessing.get_context("fork").Process(target=run_child, daemon=True)).start()
    process.join(30)
    assert process.exitcode == 0


def test_a_name_matches_with_spaces_for_underscores_unless_that_is_ambiguous(tmp_path):
    (path := tmp_path / "t.csv").write_text("Wing Mm,a b,a_b,x_\n1,2,3,4\n5,6,7,8\n")
    opened = map(open_table(path).match_column, ["wing_mm", "a_b", "A B", "x"])
    assert list(opened) == ["Wing Mm", "a_b", "a b", None]


def test_row_names_without_a_header_cell_are_noted(tmp_path):
    (path := tmp_path / "t.csv").write_text('"x","y"\n"1",1.5,5\n"2",4,2\n"3",3,3\n')
    assert "row names" in open_table(path).notes[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_html_export_gives_its_largest_table_with_merged_cells(read_frame, encoding):
    html = """<html><table><tr><td>Menu</td></tr></table><table>
    <tr><th colspan=3>Birds of 2024</th></tr>
    <tr><th>kind</th><th>wing<br>length</th><th>mass</th></tr>
    <tr><td rowspan=2>H&auml;her</td><td><b>1</b>2.5</td><td>&nbsp;</td></tr>
    <tr><td>14</td><td>7</td></tr><tr><td>tit</td><td>6</td><td>2</td></tr></table>"""
    frame = read_frame(html.encode(encoding))
    assert frame.columns == ["kind", "wing length", "mass"]
    assert frame.rows() == [("Häher", "12.5", None), ("Häher", "14", "7"), ("tit", "6", "2")]


def test_xml_workbook_honors_sheet_names_and_cell_indices(read_frame):
    xml = """<?xml version="1.0" encoding="UTF-8"?>
    <Workbook xmlns="urn:schemas-microsoft-com:office:spreadsheet"
      xmlns:ss="urn:schemas-microsoft-com:office:spreadsheet">
    <Worksheet ss:Name="Empty"/><Worksheet ss:Name="Data"><Table>
    <Row><Cell><Data>day</Data></Cell><Cell><Data>x</Data></Cell></Row>
    <Row><Cell><Data>2024-01-05T00:00:00.000</Data></Cell><Cell><Data>1.5</Data></Cell></Row>
    <Row ss:Index="5"><Cell ss:Index="2"><Data>4</Data></Cell></Row>
    </Table></Worksheet></Workbook>"""
    assert read_frame(xml, sheet="data").rows() == [("2024-01-05", "1.5"), (None, "4")]


@pytest.mark.parametrize(
    "frequency", ["Y", "Y-JUN", "Q", "Q-MAR", "M", "W", "W-WED", "W-SAT", "D", "h", "min"]
)
def test_parquet_period_is_read_as_its_start(tmp_path, frequency):
    import pandas as pd

    periods = pd.period_range("2021-05-17", periods=3, freq=frequency)
    dtype = pl.Extension("pandas.period", pl.Int64, f'{{"freq": "{periods.freqstr}"}}')
    column = pl.Series("period", [*periods.asi8, None]).ext.to(dtype)
    column.to_frame().write_parquet(path := tmp_path / "t.parquet")
    (batch,) = open_table(path).read_batches()
    assert batch.frame["period"].cast(pl.Datetime).to_list() == [*periods.start_time, None]


def test_parquet_intervals_and_unknown_extensions_are_read(tmp_path):
    bounds = pl.Series("bin", [{"left": 0, "right": 5}, None])
    frame = pl.DataFrame(
        [
            bounds.ext.to(pl.Extension("pandas.interval", bounds.dtype, '{"closed": "right"}')),
            pl.Series("x", [1.5, 2]).ext.to(pl.Extension("example.length", pl.Float64)),
        ]
    )
    frame.write_parquet(path := tmp_path / "t.parquet")
    assert next(read_text_rows(path)).rows() == [("(0, 5]", "1.5"), (None, "2.0")]


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ("q*", ["Q1", "Q2"]),
        ("2-3", ["Q1", "Q2"]),
        ("q2:", ["Q2", "a,b", "c:d"]),
        ("id, 3", ["id", "Q2"]),
        ("a,b", ["a,b"]),
        ("c:d", ["c:d"]),
    ],
)
def test_column_selectors_expand_unless_they_are_a_name(tmp_path, selector, expected):
    (path := tmp_path / "t.csv").write_text('id,Q1,Q2,"a,b",c:d\n1,5,2,7,3\n')
    assert open_table(path).resolve_columns(selector) == expected


FRAGMENTS = [*',;\t|" \n\n\r\0\x1f.-%(<é', "1", "25", "3.5", "1,5", "1e999", "NA", "x", "Total"]
FRAGMENTS += [
    "2024-01-05",
    "25:61",
    "sep=",
    "# ",
    "٣",
    "²",
    "\ufeff",
    "<table><td>",
    '""',
    "$",
    "k",
]


def mutate_table(seed):
    """Return a variant of the sample table with random fragments inserted and spans deleted."""
    generator = random.Random(seed)
    text = generator.choice([text for text in VARIANTS.values() if isinstance(text, str)])
    for _ in range(generator.choice([1, 2, 5, 30])):
        start = generator.randrange(len(text) + 1)
        end = start + generator.choice([0, 0, 1, 4, 20])
        text = text[:start] + generator.choice(FRAGMENTS) + text[end:]
    return text


def test_fuzzed_tables_give_a_result_or_a_clear_error(tmp_path):
    result_count = 0
    for seed in range(150):
        (path := tmp_path / "t.csv").write_bytes(mutate_table(seed).encode())
        try:
            result_count += reduce_table(path).frame().height > 0
        except LsaError as error:
            assert str(error).endswith((".", "?"))
    assert result_count > 30
