"""The syntax of numbers, dates and missing values. The patterns are valid for `re` and polars."""

import re
import unicodedata
from enum import Enum, auto

# Lowercase markers of a missing value in any column.
MISSING_MARKERS = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "-nan", "null", "<na>", "<null>", "nat", "?", "\\n"}
    | {"#n/a", "#na", "#nv", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
# Markers in numeric and date columns only: "none" is a valid category level.
NUMERIC_MISSING_MARKERS = MISSING_MARKERS | {"none", "nil", "missing", "n.a", "k.a."}
NUMERIC_MISSING_MARKERS |= {"-", "--", "---", "–", "—", ".", "..", "..."}
# "Not detected" is a censored measurement: no evidence of a column's type, but not missing.
_NOT_DETECTED_MARKERS = {"nd", "n.d.", "n.d", "bdl", "<lod", "<loq"}

MAX_NUMBER_LENGTH = 48
EXPONENT_PATTERN = "(?:[eE][-+]?[0-9]+)?"
_CURRENCY = "[$¢-¥֏؋৳฿៛₠-₿]"
_UNIT_CHARACTER = rf"[%‰°]|{_CURRENCY}|[^\W\d_]"
# Applies after NFKC normalization and `PUNCTUATION_VARIANTS`.
NUMBER_PATTERN = (
    rf"^(?P<open>\()?(?P<sign>[-+])?(?:(?P<currency>[A-Z]{{0,2}}{_CURRENCY}) ?(?P<inner>[-+])?)?"
    rf"(?P<digits>[.,]?[0-9](?:[0-9.,]|[' ][0-9])*{EXPONENT_PATTERN})"
    rf" ?(?P<unit>(?:{_UNIT_CHARACTER})(?:{_UNIT_CHARACTER}|[/.]){{0,9}}[23]?)?"
    r"(?P<minus>-)?(?P<close>\))?$"
)
PUNCTUATION_VARIANTS = {"−": "-", "–": "-", "’": "'"}

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\\.?"
_DAY = "[0-3]?[0-9](?:st|nd|rd|th)?"
_YEAR = "(?:[12][0-9]{3}|[0-9]{2})"
# The date and time patterns apply to lowercase text.
TIME_PATTERN = (
    "[0-2]?[0-9]:[0-5][0-9](?::[0-6][0-9](?:[.,][0-9]+)?)?(?: ?[ap]m)?"
    "(?: ?(?:z|utc|gmt|[+-][0-9]{2}(?::?[0-9]{2})?))?"
)
DAY_PATTERN = "|".join(
    [
        "[12][0-9]{3}[-/.][01]?[0-9][-/.][0-3]?[0-9]",
        f"[0-3]?[0-9][-/.][0-3]?[0-9][-/.]{_YEAR}",
        f"{_DAY}\\.?[- /]?{_MONTH}[- /,]*{_YEAR}",
        f"{_MONTH} {_DAY},? {_YEAR}",
        f"{_MONTH}[- /]{_YEAR}",
        "[12][0-9]{3}[-/][01][0-9]",
        "[01]?[0-9]/[12][0-9]{3}",
        "[12][0-9]{3}年[01]?[0-9]月[0-3]?[0-9]日",
    ]
)
WEEKDAY_PATTERN = "(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? "
DATE_PATTERN = (
    f"^(?:(?:{WEEKDAY_PATTERN})?(?:{DAY_PATTERN})(?:(?:t|,? ){TIME_PATTERN})?|{TIME_PATTERN})$"
)

_NUMBER, _DATE = re.compile(NUMBER_PATTERN), re.compile(DATE_PATTERN)
_PUNCTUATION_TABLE = str.maketrans(PUNCTUATION_VARIANTS)


class CellType(Enum):
    missing = auto()  # Also any other cell that is no evidence of its column's type.
    number = auto()  # Including percentages and currency amounts.
    quantity = auto()  # A number with a unit.
    date = auto()
    text = auto()


def parse_plain_number(cell: str) -> float | None:
    """Return the value of a finite ASCII float literal, or None for any other cell."""
    if not cell.isascii() or "_" in cell:
        return None
    try:
        value = float(cell)
    except ValueError:
        return None
    return value if value - value == 0 else None


def classify_cell(cell: str) -> CellType:
    """Classify one cell by syntax alone, for header, delimiter and column type detection."""
    text = cell.strip()
    lowercase = text.lower()
    if lowercase in NUMERIC_MISSING_MARKERS or lowercase in _NOT_DETECTED_MARKERS:
        return CellType.missing
    if len(text) > 60:
        return CellType.text
    if parse_plain_number(text) is not None:
        return CellType.number
    if _DATE.match(lowercase):
        return CellType.date
    match = _NUMBER.match(unicodedata.normalize("NFKC", text).translate(_PUNCTUATION_TABLE))
    if match is None:
        return CellType.text
    has_unit = match["unit"] and not re.fullmatch(f"%|{_CURRENCY}", match["unit"])
    return CellType.quantity if has_unit else CellType.number
