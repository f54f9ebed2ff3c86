"""Write the output files of a table command, and print its summary."""

import sys
from contextlib import redirect_stdout
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from lsa.cli.app import rewrite_parameters
from lsa.cli.output import format_count, print_json, print_rows
from lsa.cli.terminal import format_single_line
from lsa.tabular.methods import METHODS, SELECTIONS
lazy from lsa.plots.tables import plot_table

if TYPE_CHECKING:
    from lsa.tabular.result import TableResult
    from lsa.tabular.schema import Column

_MAX_COLUMN_ROWS = 40
_LEADING_COMPONENTS = 10


def write_results(
    result: TableResult,
    format: str,
    output: str | None,
    *,
    save: Path | None = None,
    plot: Path | None = None,
    plot_kind: str | None = None,
    plot_components: list[int] | None = None,
    loadings: str | None = None,
    contributions: str | None = None,
) -> None:
    if plot is not None:  # First, so that a plot error leaves no other output.
        plot_table(result, plot, plot_kind or "overview", components=plot_components)
    if save is not None:
        result.save(save)
    if loadings is not None:
        result.write_loadings(loadings)  # type: ignore[attr-defined]
    if contributions is not None:
        result.write_contributions(contributions)  # type: ignore[attr-defined]
    if output is not None:
        result.write(output)
    paths = [
        str(path) for path in (output, loadings, contributions, plot, save) if path is not None
    ]
    summary, command = result.summary(), typer.main.get_current_context().command
    summary["notes"] = [rewrite_parameters(note, command) for note in summary["notes"]]
    # Standard output gets the data or the summary, never both.
    with redirect_stdout(sys.stderr if "-" in paths else sys.stdout):
        if format == "json":
            print_json(summary)
            return
        _print_summary(result, summary)
        if written := [path for path in paths if path != "-"]:
            print("\n" + format_single_line(f"Wrote {', '.join(written)}."))
        if output is None:
            print("\n" * (not written) + "Add -o FILE to write the new table.")


def _print_summary(result: TableResult, summary: dict[str, Any]) -> None:
    sheet = f', sheet "{summary["sheet"]}"' if summary["sheet"] else ""
    rows, columns = (
        format_count(summary["rows"], "row"),
        format_count(len(result.columns), "column"),
    )
    for line in (f"{summary['table']}{sheet}: {rows}, {columns}.", *summary["notes"]):
        print(format_single_line(line))
    if excluded := summary["excluded_rows"]:
        print(f"{format_count(len(excluded), 'row')} of totals, statistics or notes: left out.")
    if summary["incomplete_rows"]:
        effect = "those cells stay blank" if result.method in SELECTIONS else "left blank"
        print(f"{format_count(summary['incomplete_rows'], 'row')} with missing values: {effect}.")
    print()
    print_rows(_build_column_rows(result, summary["columns"]), "table")
    print()
    if "components" in summary:
        _print_components(result, summary)
    elif "evidence" in summary:
        _print_selection(result, summary)
    else:
        print(f"Applied {result.title}: {format_count(len(result.output_names), 'new column')}.")


def _build_column_rows(result: TableResult, entries: list[dict[str, Any]]) -> list[dict[str, str]]:
    """Describe each column. In a wide table, a run of columns with one description is merged."""
    rows = [
        {
            "column": c.name,
            "role": str(c.role),
            "treatment": _describe_column(result, c, e["missing"]),
        }
        for c, e in zip(result.columns, entries, strict=True)
    ]
    if len(rows) <= _MAX_COLUMN_ROWS:
        return rows
    merged = []
    for _, group in groupby(rows, lambda row: (row["role"], row["treatment"])):
        run = list(group)
        label = f"{run[0]['column']} to {run[-1]['column']} ({len(run):,})"
        merged += [{**run[0], "column": label}] if len(run) > 3 else run
    return merged


def _describe_column(result: TableResult, column: Column, missing_count: int) -> str:
    if not column.is_used:
        return "left out" if column.role in ("dropped", "empty") else "carried through"
    if column.role == "ordinal":
        text = f"1 to {len(column.levels)}: {' < '.join(column.levels)}"
    elif column.levels:
        levels = column.levels[column.first_indicator :]
        text = f"a 0/1 column for {', '.join(levels[:6])}" + ", ..." * (len(levels) > 6)
        text += f", against {column.levels[0]}" * column.first_indicator
    elif column.is_date:
        text = "used, as days since 1970"
    else:
        has_comma = column.alternate_locale and not result.data.is_integer_valued(column)
        text = "used" + f", in {column.unit}" * bool(column.unit) + ", decimal comma" * has_comma
    if column.log_offset is not None:
        text += ", as ln(1 + x)" if column.log_offset else ", as ln(x)"
    if missing_count:
        text += f"; {missing_count:,} {'missing' if column.fill is None else 'filled in'}"
    return text


def _print_components(result: Any, summary: dict[str, Any]) -> None:
    kept_count, ratios = len(result.names), summary["explained_variance_ratio"]
    print(
        f"{result.title}: {format_count(kept_count, 'component')} from "
        f"{format_count(len(result.data.schema.used_columns), 'column')}, with {sum(ratios):.1%} "
        f"of the {METHODS[result.method].explained_quantity}."
    )
    if "cross_validated_accuracy" in summary:
        shrinkage = f" Shrinkage: {summary['shrinkage']:.2f}." * bool(summary["shrinkage"])
        print(
            f"Cross-validated accuracy: {summary['cross_validated_accuracy']:.1%}, against "
            f"{summary['majority_class_share']:.1%} for the majority class.{shrinkage}"
        )
    if result.rotation is None:  # Show the first components that were not kept, too.
        ratios = result.spectrum[: kept_count + 2].tolist()
    total, rows = summary["eigenvalues"][0] / ratios[0], []
    for index, name in enumerate(result.make_component_names(len(ratios))):
        if index < _LEADING_COMPONENTS or index >= kept_count - 1:
            row = {"component": name, "eigenvalue": total * ratios[index], "share": ratios[index]}
            row |= {
                "cumulative": sum(ratios[: index + 1]),
                "kept": "yes" if index < kept_count else "no",
            }
            if strongest := summary["strongest_columns"]:
                entries = strongest[index] if index < kept_count else []
                row["strongest columns"] = [f"{e['column']} {e['loading']:+.2f}" for e in entries]
            rows.append(row)
    print()
    print_rows(rows, "table")
    for index, found in enumerate(summary["dominant_rows"]):
        labels = ", ".join(found["labels"]) + ", ..." * (found["count"] > len(found["labels"]))
        count = format_count(found["count"], "row")
        line = f"{found['component']} is {found['share']:.0%} due to {count}: {labels}."
        if found["suspected_missing"]:
            line += f" Try --missing {found['suspected_missing']}."
        print("\n" * (index == 0) + format_single_line(line))


def _print_selection(result: TableResult, summary: dict[str, Any]) -> None:
    total = format_count(len(result.features), "column")
    print(f"{result.title}: kept {len(summary['kept']):,} of {total}.\n")
    rows = [
        {"column": row["column"], "result": "kept" if row["kept"] else f"dropped {step}"}
        | {name.replace("_", " "): row[name] for name in list(row)[2:]}
        for step, row in enumerate(summary["evidence"], 1)
    ]
    print_rows(rows, "table")
