"""`lsa apply`: transform new rows with a saved model."""

from pathlib import Path
from typing import Annotated

import typer
from typer.core import TyperCommand

from lsa.cli import table_options as shared
from lsa.cli.table_summary import write_results
lazy from lsa.tabular.apply_model import apply_model


class Command(TyperCommand):
    """Its messages may name flags of the command that fitted the model."""

    foreign_flags = frozendict(impute="--impute", drop="--drop")


@shared.expand_option_groups
def apply(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A file from `lsa reduce` or `select` --save.")
    ],
    table: shared.TableArgument,
    *,
    output: shared.OutputOption = None,
    diagnostics: shared.DiagnosticsOption = False,
    read_options: shared.ReadOptions,
    format: shared.SummaryOption = shared.SummaryFormat.table,
) -> None:
    """Transform new rows with a saved model, matching columns by name; LDA predicts the class.

    Example: lsa apply birds.model new-birds.csv -o reduced.csv
    """
    shared.limit_polars_threads(read_options)
    shared.check_outputs([model, table], output=output)
    result = apply_model(model, table, **vars(read_options), diagnostics=diagnostics)
    write_results(result, format, output)
