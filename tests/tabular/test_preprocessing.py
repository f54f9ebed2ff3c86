import numpy as np
import pytest

from lsa.errors import InputError
from lsa.tables import delimited
from lsa.tabular.apply_model import prepare_with_schema
from lsa.tabular.methods import METHODS
from lsa.tabular.options import TableOptions
from lsa.tabular.preprocessing import prepare_table

INTEGERS = [3, 1, 4, 1, 5, 9, 2, 6]
IDENTIFIER_NAMES = ["ZIP", "zip code", "FIPS", "respondent", "EmployeeNumber", "patient_no"]
MEASUREMENT_NAMES = ["copy_number", "lines of code", "deaths_covid", "plasmid", "sales_to_date"]


@pytest.fixture
def prepare_column(tmp_path):
    """Prepare a table of one integer column and the column under test."""

    def prepare_column(cells, name="x", delimiter="\t", footer="", **options):
        rows = [("other", name), *((INTEGERS[index % 8], cell) for index, cell in enumerate(cells))]
        path = tmp_path / "t.csv"
        path.write_text("".join(f"{a}{delimiter}{b}\n" for a, b in rows) + footer, "utf-8")
        return prepare_table(path, TableOptions(**options), METHODS["backward"])

    return prepare_column


def encode_column(data):
    return np.vstack([batch.X for batch in data.encode_batches("")])[:, 1:]


@pytest.mark.parametrize(
    ("name", "cells", "role"),
    [
        ("row", [1, 2, 3, 4], "identifier"),
        ("dose", [1, 2, 3, 4], "number"),
        *((name, [907, 15, 311, 48], "identifier") for name in IDENTIFIER_NAMES),
        *((name, [41907, 40015, 42311, 41048], "number") for name in MEASUREMENT_NAMES),
        ("store_id", [3, 7, 3, 7, 9, 3], "category"),
        ("x", [20240105, 20231231, 20240229], "date"),
        ("x", ["Agree", "Disagree", "neutral", "Agree", "Disagree"], "ordinal"),
        ("x", ["Agree", "Disagree", "Agree", "Disagree"], "category"),
        ("x", ["Ann", "Bo", "Cy", "Di"], "identifier"),
        ("CustomerId", [907, 15, 311, 48], "identifier"),
        ("__index_level_0__", [2, 0, 3, 1], "identifier"),
        ("CUSTOMERID", [907, 15, 311, 48], "identifier"),
        ("order no.", [907, 15, 311, 48], "identifier"),
        ("x", ["02139", "10001", "02139", "94305"], "identifier"),
        ("x", [f"12345678901234567{n}" for n in (5, 1, 9, 3)], "identifier"),
        ("x", [f"{n}{'ABCDEF'[n % 6]}" for n in range(40)], "identifier"),
        ("x", [f"+1 555 01{n}" for n in (15, 11, 19, 13)], "identifier"),
        ("x", ["1.0.2", "1.1.0", "1.0.2", "1.1.0"], "category"),
        ("paid", [907, 15, 311, 48], "number"),
        ("grid", [907, 15, 311, 48], "number"),
        ("number of rooms", [9, 1, 3, 4], "number"),
        ("month", ["01", "12", "01", "07"], "number"),
        ("x", ["2024-01-05", "2024-01-05", "", "2024-02-01"], "date"),
        ("x", ["01/02/2024", "01/02/2024", "03/04/2024"], "date"),
        ("x", ["5 Jan 2024 14:30", "5 Jan 2024 14:30", "6 Jan 2024 09:00"], "date"),
        ("Order Date", [45300, 45300, 45411], "date"),
        ("x", ["1st", "2nd", "3rd", "1st", "2nd", "3rd"], "category"),
        ("x", ["0", "low", "high", "low", "high", "0"], "category"),
        ("x", [f"name {n % 150}" for n in range(400)], "text"),
        ("x", ["", "NA", ""], "empty"),
    ],
)
def test_each_column_gets_its_role(prepare_column, name, cells, role):
    assert prepare_column(cells, name).schema.columns[1].role == role


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["1,5", "1.234", "7"], {}, [1.5, 1234, 7]),
        (["1.5", "1,234", "7"], {}, [1.5, 1234, 7]),
        (["1.234", "5.678", "2.500"], {}, [1.234, 5.678, 2.5]),
        (["1,234", "999", "7"], {"decimal": "point"}, [1234, 999, 7]),
        (["1,234", "999", "7"], {"decimal": "comma"}, [1.234, 999, 7]),
        ([" 7 ", "$1,200.50", "($3)"], {}, [7, 1200.5, -3]),
        (["12 kg", "7.5 kg", "3kg"], {}, [12, 7.5, 3]),
        (["5", "NA", "n/a", "?", "#DIV/0!", "-", "8"], {"keep": "x"}, [5, 8]),
        (["5", "-999.0", "lost", "8"], {"missing": ["-999", "Lost"]}, [5, 8]),
        (["5", "-999", "8"], {"missing": "-999", "impute": True}, [5, 6.5, 8]),
        (["b", "", "b", "a"], {"impute": True}, [1, 1, 1, 0]),
        ([1, 2, 3, 4], {"keep": "x"}, [1, 2, 3, 4]),
        (["L", "s", "M", "L"], {"ordinal": {"x": ["XS", "S", "M", "L"]}}, [4, 2, 3, 4]),
        (["a,b", "c", "c"], {"ordinal": "x=c < a,b"}, [2, 1, 1]),
        (["Always", "Never", "Sometimes", "Never", "Often"], {}, [4, 1, 2, 1, 3]),
        (["1 - Very unlikely", "3 - Likely", "2 - Unlikely", "3 - Likely"], {}, [1, 3, 2, 3]),
        ([1, 8, 1], {"log": True}, [0, np.log(8), 0]),
        (
            [0, 8, "", 0, 8],
            {"log_columns": "x", "impute": True},
            [0, np.log(9), np.log(9) / 2, 0, np.log(9)],
        ),
        ([5, 7, 5], {"category": 2}, [0, 1, 0]),
        (["02/01/1970", "13/01/1970"], {"keep": "x"}, [1, 12]),
        (["02/01/1970", "01/01/1970"], {"keep": "x", "date_order": "mdy"}, [31, 0]),
    ],
)
def test_cells_give_their_values(prepare_column, cells, options, values):
    assert encode_column(prepare_column(cells, **options))[:, 0].tolist() == values


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        ([1.5, "abc", 2.5, 7], {}, r'"abc" in column "x", line 3 .*data row 2.*"abc" to `missing`'),
        (["abc", 1.5, 2.5, 7], {}, '"abc" in column "x", line 2'),
        ([0, 1, 0, 1, "yes", 0], {}, '"yes" in column "x", line 6'),
        (["none yet"] * 9 + [1.5, 2, 7, 8, 3], {}, '"none yet"'),
        ([1.5, "ND", 2.5, 7], {}, '"ND" to `missing`'),
        (["n.d.", 1.5, 2.5, 7], {}, '"n.d." in column "x", line 2'),
        ([1.5, "inf", 2.5], {}, "line 3 .* not a finite number"),
        (["1,234", "999", "7"], {}, '"1,234" .* line 2 .*`decimal`'),
        (["1.234", "999", "7"], {"delimiter": ";"}, '"1.234" .*`decimal`'),
        ([1.5, 2.5, "3,5", 4.5], {}, '"3,5" .* line 4 .* decimal point'),
        (["1 kg", "2 kg", "500 g", "3 kg"], {}, '"500 g" .* line 4'),
        ([5, 7, "3k", 8], {}, '"3k" .* plain numbers'),
        (["1.2k", 950, "2.5k", 800, "3k"], {}, '"1.2k" .* line 2 .* multiplier'),
        (["S", "M", "XL", "S"], {"ordinal": "x=S,M,L"}, '"XL", which `ordinal` does not list'),
        (["S", "M"], {"ordinal": "S,M"}, "write it like"),
        ([1.5, -2, 7], {"log": True}, '"x" has the value -2'),
        (["a", "b", "a"], {"log_columns": "x"}, "needs numeric columns"),
        (["5%", 7, "3%"], {}, "percentage"),
        (["02/01/1970", "01/01/1970"], {"keep": "x"}, "`date_order`"),
        ([1, 5], {"drop": "x", "keep": 2}, "`drop` and `keep`"),
    ],
)
def test_invalid_or_ambiguous_cell_raises_with_its_location(
    prepare_column, cells, options, message
):
    with pytest.raises(InputError, match=message):
        prepare_column(cells, **options)


def test_inference_uses_every_batch(prepare_column, monkeypatch):
    monkeypatch.setattr(delimited, "BATCH_BYTES", 500)
    assert encode_column(prepare_column([7] * 400 + ["1.234"] + [7] * 400 + ["0,5"]))[400] == 1234
    assert prepare_column(["a", "b"] * 400 + ["c"]).schema.features == ["other", "x_b", "x_c"]
    with pytest.raises(InputError, match=r'"oops" .* line 802'):
        prepare_column([1.5] * 800 + ["oops", 2.5])


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["red", " red", "Red", "RED.", "red\0", "blue", "blue", "n/a"], ("blue", "red")),
        (["None", "mild", "None", "mild"], ("mild", "None")),
        (["NA", "EU", "NA", "EU"], ("EU", "NA")),
        (["NA", "M", "F", "M", "F"], ("F", "M")),
        (["AA", "Aa", "aa", "AA"], ("AA", "Aa", "aa")),
    ],
)
def test_spellings_of_a_category_are_one_level(prepare_column, cells, levels):
    assert prepare_column(cells).schema.columns[1].levels == levels


def test_a_model_of_true_and_false_reads_ones_and_zeros(prepare_column, tmp_path):
    saved = prepare_column(["True", "False", "True"]).schema
    (path := tmp_path / "new.csv").write_text("other,x\n5,0\n2,1\n7,1\n")
    reapplied = prepare_with_schema(path, saved, TableOptions())
    assert encode_column(reapplied)[:, 0].tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("name", "cells", "message"),
    [
        ("account", [907, 15, 311, 48], 'Carried as identifiers: "account"'),
        ("copy_number", [907, 15, 311, 48], 'Used as measurements: "copy_number"'),
        ("x", ["Poor", "Fair", "Good", "Excellent", "Unsure"] * 2, 'also has "Unsure"'),
    ],
)
def test_doubtful_role_logs_a_notice(prepare_column, caplog, name, cells, message):
    prepare_column(cells, name)
    assert message in caplog.text


@pytest.mark.parametrize("values", [["late", "lost", "late", "lost"], [1.5, 2.5, 7, 3]])
def test_mostly_empty_column_is_carried_unless_kept(prepare_column, caplog, values):
    data = prepare_column([*values, *[""] * 12])
    assert sum(len(batch.X) for batch in data.encode_batches("")) == 16
    assert next(data.encode_batches("")).carried["x"][0] == str(values[0])
    assert 'most cells are empty: "x"' in caplog.text
    assert len(encode_column(prepare_column([*values, *[""] * 12], keep="x"))) == 4


def test_a_row_of_na_is_a_row(prepare_column):
    data = prepare_column([1.5, 2.5, 7], footer="NA\tNA\n\n")
    assert (len(encode_column(data)), data.row_count, data.incomplete_count) == (3, 4, 1)
