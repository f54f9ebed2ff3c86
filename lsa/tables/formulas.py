"""Prevent formula injection in CSV output. Importing this module does not import polars."""

import re

FORMULA_START = r"^[=+\-@\t\r]"  # Valid for both `re` and polars.
_FORMULA_START = re.compile(FORMULA_START)


def escape_formula(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    return "'" + text if _FORMULA_START.match(text) else text
