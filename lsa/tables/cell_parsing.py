"""Vectorized parsing of numbers and dates.

"1,234" and "01/02/2024" depend on the locale, so each cell is parsed under both conventions, and
the caller selects one for each column.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from lsa.tables import cell_types
from lsa.tables.cell_types import DAY_PATTERN, TIME_PATTERN, WEEKDAY_PATTERN
from lsa.tables.table import convert_to_mask

_FORMATTED_CHUNK_CELLS = 50_000  # Extracting the groups takes about 300 bytes per cell.
_SECONDS_PER_DAY = 86_400
_DATE_GROUPS = f"^(?:{WEEKDAY_PATTERN})?(?<day>{DAY_PATTERN})?(?:t|,? )?(?<time>{TIME_PATTERN})?$"
_TIME_GROUPS = (
    r"^(?<hour>\d+):(?<minute>\d+)(?::(?<second>[\d.,]+))? ?(?<meridiem>[ap]m)? ?"
    r"(?:z|utc|gmt|(?<sign>[-+])(?<zone_hour>\d\d):?(?<zone_minute>\d\d)?)?$"
)
# strptime formats, keyed by the pattern of the date after `_normalize_date`.
_UNAMBIGUOUS_FORMATS = {
    r"\d{4} \d+ \d+": "%Y %m %d",
    r"\d+ [a-z]{3} \d{4}": "%d %b %Y",
    r"\d+ [a-z]{3} \d\d": "%d %b %y",
    r"[a-z]{3} \d+ \d{4}": "%b %d %Y",
    r"[a-z]{3} \d+ \d\d": "%b %d %y",
}
_MONTH_FIRST_FORMATS = {r"\d\d? \d+ \d{4}": "%m %d %Y", r"\d\d? \d+ \d\d": "%m %d %y"}
_DAY_FIRST_FORMATS = {r"\d\d? \d+ \d{4}": "%d %m %Y", r"\d\d? \d+ \d\d": "%d %m %y"}


class ParseCandidates(NamedTuple):
    """Each cell's value under two locale conventions; NaN where it is invalid under one."""

    primary: np.ndarray  # Decimal point, or month first.
    alternate: np.ndarray  # Decimal comma, or day first.
    units: pl.Series  # The currency or unit, such as "$" or "kg"; otherwise null.


def parse_numbers(cells: pl.Series) -> ParseCandidates:
    """Parse stripped strings. Thousands may be grouped, and percentages become fractions."""

    def match_cells(pattern: str) -> np.ndarray:
        return convert_to_mask(cells.str.contains(pattern))

    units = cells.clear(len(cells))
    values = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).to_numpy()
    values = np.where(np.isfinite(values), values, np.nan)
    is_ambiguous = match_cells(r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$")
    grouped = np.where(is_ambiguous, np.rint(np.where(is_ambiguous, values, 0) * 1000), np.nan)
    primary = np.where(match_cells(","), grouped, values)
    alternate = np.where(match_cells(r"\."), grouped, values)

    indices = np.flatnonzero(np.isnan(values))
    unparsed = cells.gather(indices).str
    is_short = unparsed.len_bytes() <= cell_types.MAX_NUMBER_LENGTH
    indices = indices[convert_to_mask(unparsed.contains(r"\d")) & convert_to_mask(is_short)]
    if len(indices):
        splits = range(_FORMATTED_CHUNK_CELLS, len(indices), _FORMATTED_CHUNK_CELLS)
        parsed = pl.concat(_parse_formatted(cells.gather(i)) for i in np.split(indices, splits))
        primary[indices] = parsed["primary"].to_numpy()
        alternate[indices] = parsed["alternate"].to_numpy()
        units = units.scatter(indices, parsed["unit"])
    return ParseCandidates(primary, alternate, units)


def _parse_formatted(cells: pl.Series) -> pl.DataFrame:
    """Parse numbers with group separators, a unit, or an accounting sign: "(7)" or "7-"."""
    text = cells.str.normalize("NFKC").str.replace_many(cell_types.PUNCTUATION_VARIANTS)
    groups = text.str.extract_groups(cell_types.NUMBER_PATTERN).struct.unnest()
    has_parenthesis = pl.col("open").is_not_null()
    is_negative = has_parenthesis | (pl.coalesce("sign", "inner", "minus") == "-")
    sign = pl.when(is_negative).then(-1.0).otherwise(1.0)
    sign = pl.when(has_parenthesis == pl.col("close").is_not_null()).then(sign)
    divisor = pl.when(pl.col("unit") == "%").then(100.0).otherwise(1.0)
    return groups.select(
        primary=sign * _parse_digits(".", ",") / divisor,
        alternate=sign * _parse_digits(",", ".") / divisor,
        unit=pl.concat_str("currency", "unit", ignore_nulls=True).replace("", None),
    )


def _parse_digits(decimal_mark: str, group_mark: str) -> pl.Expr:
    separator = f"[{group_mark}' ]"
    western = f"[1-9][0-9]{{0,2}}(?:{separator}[0-9]{{3}})+"
    indian = f"[1-9][0-9]?(?:,[0-9]{{2}})+{separator}[0-9]{{3}}"
    fraction = f"(?:[{decimal_mark}][0-9]*)?{cell_types.EXPONENT_PATTERN}"
    digits = pl.col("digits").str
    value = digits.replace_all(separator, "").str.replace(",", ".").cast(pl.Float64, strict=False)
    is_valid = digits.contains(f"^(?:[0-9]*|{western}|{indian}){fraction}$")
    return pl.when(is_valid & value.is_finite()).then(value)


def parse_dates(cells: pl.Series) -> ParseCandidates:
    """Parse stripped strings as days since 1970-01-01. A time alone is a fraction of a day."""
    groups = cells.str.to_lowercase().str.extract_groups(_DATE_GROUPS).struct.unnest()
    groups = groups.select(
        day=_normalize_date(pl.col("day")), time=pl.col("time").str.extract_groups(_TIME_GROUPS)
    )
    day, fraction = pl.col("day"), _compute_seconds(pl.col("time").struct) / _SECONDS_PER_DAY

    def parse_formats(formats: dict[str, str]) -> np.ndarray:
        days = pl.coalesce(
            pl.when(day.str.contains(f"^{pattern}$")).then(day).str.to_date(format, strict=False)
            for pattern, format in (_UNAMBIGUOUS_FORMATS | formats).items()
        ).cast(pl.Float64)
        value = pl.when(day.is_not_null()).then(days + fraction.fill_null(0)).otherwise(fraction)
        return groups.select(value).to_series().to_numpy()

    return ParseCandidates(
        parse_formats(_MONTH_FIRST_FORMATS),
        parse_formats(_DAY_FIRST_FORMATS),
        cells.clear(len(cells)),
    )


def _normalize_date(day: pl.Expr) -> pl.Expr:
    """Rewrite a date as three space-separated fields. A month without a day gets day 1."""
    day = day.str.replace(r"(\d)(?:st|nd|rd|th)", "$1").str.replace(r"([a-z]{3})[a-z]*", " $1 ")
    day = day.str.replace_all("[^0-9a-z]+", " ").str.strip_chars()
    day = day.str.replace(r"^(\d{4} \d+)$", "$1 1").str.replace(r"^(\d\d?) (\d{4})$", "$2 $1 1")
    return day.str.replace(r"^([a-z]{3} \d+)$", "1 $1")


def _compute_seconds(time: pl.expr.struct.ExprStructNameSpace) -> pl.Expr:
    def parse_field(name: str) -> pl.Expr:
        return time.field(name).str.replace(",", ".").cast(pl.Float64)

    meridiem, hour = time.field("meridiem"), parse_field("hour")
    hour = pl.when(meridiem.is_null()).then(hour).otherwise(hour % 12 + 12 * (meridiem == "pm"))
    offset = 60 * parse_field("zone_hour").fill_null(0) + parse_field("zone_minute").fill_null(0)
    offset = pl.when(time.field("sign") == "-").then(-offset).otherwise(offset)
    return 60 * (60 * hour + parse_field("minute") - offset) + parse_field("second").fill_null(0)
