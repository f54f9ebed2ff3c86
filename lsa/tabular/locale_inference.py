"""Infer each numeric column's decimal mark, date order and unit, or report the offending cell."""

import re
from dataclasses import dataclass, replace

from lsa.errors import InputError
from lsa.tables.table import Table
from lsa.tabular.column_profile import CellClass, CellExample, TableProfile
from lsa.tabular.options import TableOptions
from lsa.tabular.schema import Column

_MAGNITUDE_SUFFIX = re.compile(r"(?i)\W*(?:[kmbgt]|mn|bn|mio|mrd|tsd|mil|million|billion|万|億)\.?")
_LOCALE_CLASSES = (CellClass.primary_only, CellClass.alternate_only)


def infer_locales(
    columns: list[Column],
    profile: TableProfile,
    table: Table,
    options: TableOptions,
    *,
    is_saved: bool = False,
    is_same_dialect: bool = False,
) -> dict[str, Column]:
    """Validate the cells of numeric `columns`, and return them by name with unit and locale set.

    Columns from a saved model (`is_saved`) must keep their units. If `is_same_dialect`, their
    saved locale also resolves ambiguous cells.
    """
    evidence = {
        (column.is_date, cell_class is CellClass.alternate_only)
        for column in columns
        for cell_class in _LOCALE_CLASSES
        if profile.count_cells(column.name, cell_class)
    }
    resolved = {}
    for column in columns:
        validator = _ColumnValidator(column, profile, table, is_saved)
        validator.check_numeric()
        table_locales = {alternate for is_date, alternate in evidence if is_date == column.is_date}
        if is_same_dialect and not table_locales:
            table_locales = {column.alternate_locale}
        alternate = validator.infer_locale(options, table_locales)
        unit = validator.infer_unit()
        resolved[column.name] = replace(column, unit=unit, alternate_locale=alternate)
    return resolved


@dataclass(frozen=True)
class _ColumnValidator:
    column: Column
    profile: TableProfile
    table: Table
    is_saved: bool

    def check_numeric(self) -> None:
        if count := self._count_cells(CellClass.text):
            example = self._get_example(CellClass.text)
            others = f", nor are {count - 1:,} more of its cells" if count > 1 else ""
            other_roles = "" if self.is_saved else ", or give the column to `category` or `carry`"
            raise self._make_error(
                example,
                f"is not a {'date' if self.column.is_date else 'finite number'}{others}. "
                f'Correct it, add "{example.text}" to `missing`{other_roles}.',
            )

    def infer_locale(self, options: TableOptions, table_locales: set[bool]) -> bool:
        """Return `Column.alternate_locale`. `table_locales` has its values in other columns."""
        is_date = self.column.is_date
        primary_count, alternate_count = map(self._count_cells, _LOCALE_CLASSES)
        is_alternate = alternate_count > primary_count
        if primary_count and alternate_count:
            if is_date:
                convention = f"the {'day' if is_alternate else 'month'} first"
            else:
                convention = f"a decimal {'comma' if is_alternate else 'point'}"
            raise self._make_error(
                self._get_example(_LOCALE_CLASSES[not is_alternate]),
                f"does not match the other rows, which have {convention}. Correct it.",
            )
        if primary_count or alternate_count:
            return is_alternate
        if requested := options.date_order if is_date else options.decimal:
            return requested in ("comma", "dmy")
        if len(table_locales) == 1:
            return next(iter(table_locales))
        if not self._count_cells(CellClass.ambiguous):
            return False
        example = self._get_example(CellClass.ambiguous)
        if is_date:
            problem = "could have the day or the month first. Set `date_order` to dmy or mdy."
        elif "," in example.text or self.table.delimiter == ";":
            problem = "could have decimals or thousands. Set `decimal` to point or comma."
        else:
            return False
        raise self._make_error(example, problem)

    def infer_unit(self) -> str:
        """Return the column's only unit. Cells may omit it, unless it scales the number."""
        units = self.profile.units.get(self.column.name, {})
        expected = max(units, key=lambda unit: units[unit][0], default="")
        is_symbol = bool(expected) and not expected[-1].isalnum()
        unitless_count = self._count_cells(CellClass.number) - sum(n for n, _ in units.values())
        if self.is_saved:
            expected = self.column.unit or (expected if is_symbol and not unitless_count else "")
        elif expected and unitless_count >= units[expected][0] and not is_symbol:
            expected = ""
        for unit, (_, example) in units.items():
            if unit.lower() != expected.lower():
                others = f'in "{expected}"' if expected else "plain numbers"
                raise self._make_error(
                    example,
                    f"does not match the column's other values, which are {others}. "
                    "Correct it, or give the column to `category` or `carry`.",
                )
        if unitless_count and units and _MAGNITUDE_SUFFIX.fullmatch(expected):
            raise self._make_error(
                next(iter(units.values()))[1],
                "has a suffix that may be a multiplier, and other rows lack it. Write every value "
                "in one unit.",
            )
        if "%" in units and unitless_count:
            problem = "is a percentage, but other rows lack the sign. Add it."
            raise self._make_error(units["%"][1], problem)
        return expected

    def _count_cells(self, cell_class: CellClass) -> int:
        return self.profile.count_cells(self.column.name, cell_class)

    def _get_example(self, cell_class: CellClass) -> CellExample:
        return self.profile.examples[self.column.name, cell_class]

    def _make_error(self, example: CellExample, problem: str) -> InputError:
        location = self.table.format_location(example.line)
        if example.line != example.row:
            location += f" (data row {example.row})"
        return InputError(f'"{example.text}" in column "{self.column.name}", {location}, {problem}')
