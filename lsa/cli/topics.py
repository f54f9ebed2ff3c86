"""`lsa topics`: list the topics of a corpus, or tabulate them by a field."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import lsa
from lsa.cli.options import IndexOption, WhereOption, open_index
from lsa.cli.output import Format, FormatOption, print_rows
from lsa.cli.terminal import print_notice, style_text, wrap_text
from lsa.errors import InputError
lazy from lsa.plots.figure import check_figure_path, save_figure

_MARGIN = 13
_MAX_VALUE_COLUMNS = 8  # With more values, each is a row and the topics are the columns.

TopicCountOption = Annotated[
    int | None,
    typer.Option("--topics", "-n", min=1, metavar="N", help="Number of topics. Default: up to 20."),
]


def topics(
    index_directory: IndexOption = None,
    n_topics: TopicCountOption = None,
    words: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Words per topic. Default: 10.")
    ] = None,
    documents: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="Typical documents per topic. Default: 3."),
    ] = None,
    raw: Annotated[
        bool, typer.Option("--raw", help="Show the unrotated latent components.")
    ] = False,
    by: Annotated[
        str | None,
        typer.Option(metavar="FIELD", help="Tabulate the topics by this field, or by directory."),
    ] = None,
    period: Annotated[
        str | None,
        typer.Option(metavar="UNIT", help="For --by a date: day, week, month, quarter or year."),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Plot the --by table: .png, .svg or .pdf.")
    ] = None,
    where: WhereOption = None,
    format: FormatOption = Format.table,
) -> None:
    """List the topics of the documents, with their words, shares and typical documents.

    Example: lsa topics -n 10 --by category --plot topics.png
    """
    index = open_index(index_directory)
    if by is None:
        if period is not None or plot is not None:
            raise InputError("--period and --plot need --by FIELD.")
        n_words, n_documents = words or 10, 3 if documents is None else documents
        results = lsa.topics(
            index, n_topics, words=n_words, documents=n_documents, raw=raw, where=where
        )
        _print_topics(results, format)
        return
    if raw or words is not None or documents is not None:
        raise InputError("--by prints a table of shares; drop --raw, --words and --documents.")
    if plot is not None:
        check_figure_path(plot)
    table = lsa.tabulate_topics(index, by, n_topics, period=period, where=where)
    if plot is not None:
        save_figure(lsa.plot_topics(table), plot)
        print_notice(f"Wrote {plot}.")
    _print_table(table, format)


def _print_topics(results: list[lsa.Topic], format: Format) -> None:
    if format != Format.table:
        print_rows(map(asdict, results), format)
        return
    indent = " " * _MARGIN
    for topic in sorted(results, key=lambda topic: -topic.share):
        pairs = zip(topic.words, topic.weights, strict=True)
        words = ", ".join(f"-{word}" if weight < 0 else word for word, weight in pairs)
        print(
            f"{topic.topic:>3}  {topic.share:6.1%}  " + style_text(wrap_text(words, _MARGIN), "1")
        )
        for id, title in zip(topic.ids, topic.titles, strict=True):
            separator = f"\n{indent}" if "\n" in wrap_text(f"{title}, ({id})", _MARGIN) else "  "
            styled_id = style_text(wrap_text(f"({id})", _MARGIN), "2")
            print(indent + wrap_text(title, _MARGIN) + separator + styled_id)


def _print_table(table: lsa.TopicTable, format: Format) -> None:
    names = [", ".join(topic.words[:3]) for topic in table.topics]
    counts, shares = table.counts.tolist(), table.shares.tolist()
    if format != Format.table:
        rows = (
            {
                "value": value,
                "topic": j + 1,
                "label": name,
                "documents": counts[i][j],
                "share": shares[i][j],
            }
            for i, value in enumerate(table.values)
            for j, name in enumerate(names)
        )
        print_rows(rows, format)
        return
    print_notice(f"Percent of the documents in each topic, by {table.field}:")
    percents = [[round(100 * share) for share in row] for row in shares]
    # A trailing space keeps a user's value or field distinct from the other column names.
    if len(table.values) <= _MAX_VALUE_COLUMNS:
        headers = [f"{value} " for value in table.values]
        lines = [(j + 1, name, *(row[j] for row in percents)) for j, name in enumerate(names)]
        lines.append(("", "documents", *map(sum, counts)))
        headers = ["topic", "label", *headers]
    else:
        for number, name in enumerate(names, 1):
            print(f"{number:>3}  {wrap_text(name, 5)}")
        print()
        headers = [f"{table.field} ", "documents", *map(str, range(1, len(names) + 1))]
        lines = [(value, sum(counts[i]), *percents[i]) for i, value in enumerate(table.values)]
    print_rows((dict(zip(headers, line, strict=True)) for line in lines), format)
