"""`lsa report`: write one page that gives an overview of a corpus."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from lsa.cli.options import IndexOption, WhereOption, open_index
from lsa.cli.output import Format, FormatOption, format_count, print_rows
from lsa.cli.terminal import format_single_line
lazy from lsa.plots.report import report as write_report


def report(
    index_directory: IndexOption = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.html", help="The page to write.")
    ] = Path("lsa-report.html"),
    n_clusters: Annotated[
        int | None,
        typer.Option("--clusters", min=1, metavar="N", help="How many clusters. Default: chosen."),
    ] = None,
    n_topics: Annotated[
        int | None,
        typer.Option("--topics", min=1, metavar="N", help="How many topics. Default: up to 20."),
    ] = None,
    title: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="The page's heading. Default: the sources' names."),
    ] = None,
    excerpts: Annotated[
        bool, typer.Option(help="Whether the page has documents' titles, keywords and text.")
    ] = True,
    fields: Annotated[
        str | None,
        typer.Option(metavar="NAMES", help="The fields to show, with commas. Default: none."),
    ] = None,
    where: WhereOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Write one self-contained page: a map of the documents, their topics, and more.

    Example: lsa report -o report.html
    """
    index = open_index(index_directory)
    result = write_report(
        index,
        output,
        n_clusters=n_clusters,
        n_topics=n_topics,
        title=title,
        excerpts=excerpts,
        fields=[name.strip() for name in (fields or "").split(",") if name.strip()],
        where=where,
    )
    if format != Format.table:
        print_rows([asdict(result)], format)
        return
    sample = f"a sample of {result.mapped:,} of " if result.sampled else ""
    documents = format_count(result.documents, "document")
    print(f"Mapped {sample}{documents}: {format_single_line(result.path)}")
