import operator
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lsa import Document, Index, LsaError
from lsa.index.document_page import DocumentPage
from lsa.index.document_store import DocumentStore
from lsa.index.fields import FieldIndex

OPERATORS = {
    "=": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
ROWS = [
    {"topic": "sport", "year": 999, "day": date(2024, 5, 31), "is new": True, "a<b": 1},
    {"topic": "tech", "year": 2024, "day": datetime(2024, 5, 31, 23, 59), "price": "n/a"},
    {"topic": "x=y", "year": 2024.5, "day": date(2024, 6, 1), "is new": False, "price": 5},
    {"day": datetime(2024, 1, 1, 1, tzinfo=timezone(timedelta(hours=2))), "price": 40},
]


def create_field_index(rows):
    documents = [Document(str(n), "", metadata=row) for n, row in enumerate(rows)]
    return FieldIndex(
        DocumentStore([DocumentPage.pack(documents[:2]), DocumentPage.pack(documents[2:])])
    )


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("topic=sport", [0]),
        (" topic == tech ", [1]),
        ("topic=x=y", [2]),
        ("topic!=sport", [1, 2, 3]),
        (["topic=sport", "topic=tech", "year>1000"], [1]),
        ("year<2024", [0]),
        ("year>=2024.0", [1, 2]),
        ("day=2024-05-31", [0, 1]),
        ("day<=2024-05", [0, 1, 3]),
        ("day>2024-05-31", [2]),
        ("day=2023", [3]),
        ("day>=2024-05-31T12:00", [1, 2]),
        ("is new=TRUE", [0]),
        ("a<b=1", [0]),
        ("price>6", [3]),
        ("price=n/a", [1]),
        ({"topic": ["tech", "x=y"], "year": np.int64(2024)}, [1]),
        ({"day": date(2024, 6, 1), "is new": False}, [2]),
        ({"topic": []}, []),
        ([], [0, 1, 2, 3]),
    ],
)
def test_condition_selects_the_expected_documents(where, expected):
    assert np.flatnonzero(create_field_index(ROWS).match(where)).tolist() == expected


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("topik=sport", 'did you mean "topic".*"year", "day"'),
        ("topic", "FIELD=VALUE"),
        ("=sport", "FIELD=VALUE"),
        (3, "FIELD=VALUE"),
        ("year>soon", "give a number"),
        ("year=nan", "give a number"),
        ("day<31/05/2024", "give a date"),
        ("day=2024-13", "give a date"),
        ("is new=maybe", "true or false"),
    ],
)
def test_invalid_condition_is_explained(where, message):
    with pytest.raises(LsaError, match=message):
        create_field_index(ROWS).match(where)


@given(
    st.sampled_from(
        [
            st.integers() | st.floats(allow_nan=False),
            st.text("abé", min_size=1, max_size=3),
            st.dates(),
            st.datetimes(timezones=st.just(UTC)),
        ]
    ).flatmap(lambda values: st.lists(values, min_size=1, max_size=8))
)
def test_comparisons_agree_with_python(values):
    fields = create_field_index([*({"x": value} for value in values), {}])
    assert fields.get_values("x") == [*values, None]
    for symbol, compare in OPERATORS.items():
        expected = [compare(value, values[0]) for value in values]
        assert fields.match(f"x{symbol}{values[0]}").tolist() == [*expected, False]


@given(
    st.sampled_from(["", "topic", "year", "day", "is new", "price"]),
    st.text("=<>! ", max_size=3),
    st.text(max_size=6) | st.text("0129-:T+Z.e_ ", max_size=26),
)
def test_any_condition_gives_a_mask_or_a_clear_error(name, symbol, operand):
    try:
        assert create_field_index(ROWS).match(name + symbol + operand).shape == (4,)
    except LsaError as error:
        assert "where" in str(error) or "no field" in str(error)


def test_info_lists_the_fields_and_the_flag_limits_them(cli, write):
    write({"a.csv": "text,year,author\nAn okapi grazes.,2024,Ann\nA tapir swims.,1999,Bo\n"})
    cli("index", "a.csv")
    assert "year (int), author (str)" in cli("info").out
    cli("index", "--fields", "year")
    assert [d.metadata for d in Index.open(".lsa")] == [{"year": 2024}, {"year": 1999}]
    assert '"yaer"' in cli("index", "--fields", "yaer").err
    cli("index", "--fields", "all")
    assert Index.open(".lsa").info()["fields"] == {"year": "int", "author": "str"}


def test_metadata_from_python_is_normalized_or_refused():
    metadata = {1: np.float32(2), "day": np.datetime64("2024-05-31"), "no": None, "nan": np.nan}
    [document] = Index.build([Document("a", "okapi", metadata=metadata)])
    assert document.metadata == {"1": 2.0, "day": date(2024, 5, 31)}
    for invalid in ({"metadata": {"tags": {"a"}}}, {"sections": [(9, "Beyond the end")]}):
        with pytest.raises(LsaError, match='of "a"'):
            Index.build([Document("a", "okapi", **invalid)])
