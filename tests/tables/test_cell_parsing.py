import datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lsa.tables.cell_parsing import parse_dates, parse_numbers

NAN = np.nan


def parse_cell(parse, text):
    primary, alternate, units = parse(pl.Series([text, None], dtype=pl.String))
    assert np.isnan([primary[1], alternate[1]]).all()
    return [primary[0], alternate[0]], units[0]


@pytest.mark.parametrize(
    ("text", "point", "comma", "unit"),
    [
        ("12", 12, 12, None),
        ("-1.5e3", -1500, NAN, None),
        ("0,125", NAN, 0.125, None),
        ("1,234", 1234, 1.234, None),
        ("1.234", 1.234, 1234, None),
        ("1,234.5", 1234.5, NAN, None),
        ("1.234.567", NAN, 1234567, None),
        ("1\u202f234,5", NAN, 1234.5, None),
        ("1’234.5", 1234.5, NAN, None),
        ("12,34,567", 1234567, NAN, None),
        ("−7", -7, -7, None),
        ("(7.5)", -7.5, NAN, None),
        ("7-", -7, -7, None),
        ("１２", 12, 12, None),
        ("-$1,200.50", -1200.5, NAN, "$"),
        ("3,5 €", NAN, 3.5, "€"),
        ("15%", 0.15, 0.15, "%"),
        ("12 km/h", 12, 12, "km/h"),
    ],
)
def test_numbers_are_read_in_both_conventions(text, point, comma, unit):
    assert parse_cell(parse_numbers, text) == (pytest.approx([point, comma], nan_ok=True), unit)


@pytest.mark.parametrize(
    "text", ["inf", "1e999", "1.2.3", "12 34", "(7", "2024-01-05", "<5", "A7", "1-2"]
)
def test_other_text_is_not_a_number(text):
    assert np.isnan(parse_cell(parse_numbers, text)[0]).all()


@given(st.integers(-(10**13), 10**13))
def test_grouped_amounts_keep_their_value(cents):
    text = f"{cents / 100:,.2f}"
    assert parse_cell(parse_numbers, text)[0][0] == cents / 100
    assert parse_cell(parse_numbers, text.translate(str.maketrans(",.", ".,")))[0][1] == cents / 100


@given(st.dates(datetime.date(1970, 1, 1), datetime.date(2060, 1, 1)))
def test_dates_are_days_since_1970(day):
    days = (day - datetime.date(1970, 1, 1)).days
    unambiguous = ["%Y-%m-%d", "%Y/%m/%d", "%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y"]
    formats = [*unambiguous, "%m/%d/%Y", "%d.%m.%Y"]
    primary, alternate, _ = parse_dates(pl.Series([day.strftime(format) for format in formats]))
    assert {*primary[:-1], *alternate[:-2], alternate[-1]} == {days}


@pytest.mark.parametrize(
    ("text", "days"),
    [
        ("1970-01-02T06:00:00Z", 1.25),
        ("1970-01-02 08:00+02:00", 1.25),
        ("6:00 PM", 0.75),
        ("Feb 1970", 31),
    ],
)
def test_times_are_fractions_of_a_day(text, days):
    assert parse_cell(parse_dates, text)[0] == [days, days]


def test_currency_values_keep_their_order_across_chunks():
    primary, _, units = parse_numbers(pl.Series([f"${n}" for n in range(120_000)]))
    assert primary.tolist() == list(range(120_000))
    assert units.unique().to_list() == ["$"]
