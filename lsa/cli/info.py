"""`lsa info`: describe an index."""

from typing import Annotated, Any

import typer

from lsa.cli.options import IndexOption, open_index
from lsa.cli.output import Format, FormatOption, print_json, print_rows
from lsa.cli.terminal import print_notice, wrap_text
lazy from lsa.index.settings import Settings

_LABEL_WIDTH = 16


def info(
    directory: IndexOption = None,
    verify: Annotated[bool, typer.Option("--verify", help="Check every checksum first.")] = False,
    format: FormatOption = Format.table,
) -> None:
    """Describe an index: its sizes, fields and settings, and the files that it skipped.

    Example: lsa info --verify
    """
    index = open_index(directory)
    if verify:
        index.verify()
        print_notice("Every checksum matches.")
    summary = index.info()
    if format == Format.json:
        print_json(summary)
        return
    skipped, encodings, settings = summary["skipped"], summary["encodings"], summary.pop("settings")
    summary["fields"] = [f"{name} ({type_name})" for name, type_name in summary["fields"].items()]
    if format == Format.csv:
        summary["skipped"] = [f"{skip['path']} ({skip['reason']})" for skip in skipped]
        summary["encodings"] = [f"{path} ({name})" for path, name in encodings.items()]
        print_rows([summary], format)
        return
    folded_in = summary["folded_in"]
    summary |= {
        "folded_in": f"{folded_in:,} ({folded_in / len(index):.1%})" if folded_in else 0,
        "fields": ", ".join(summary["fields"]),
        "encodings": None,
        "skipped": len(skipped),
        "settings": ", ".join(
            f"{k}={_format_value(v)}" for k, v in _drop_defaults(settings).items()
        ),
    }
    for name, value in summary.items():
        if value not in (None, "", []):
            text = wrap_text(_format_value(value), _LABEL_WIDTH)
            print(f"{name.replace('_', ' '):{_LABEL_WIDTH}}{text}")
    if encodings:
        print()
        print_rows(({"encoding": name, "path": path} for path, name in encodings.items()), format)
    if skipped:
        print()
        print_rows(skipped, format, ["reason", "path", "detail"])


def _drop_defaults(settings: dict[str, Any]) -> dict[str, Any]:
    given, defaults = Settings(**settings).to_dict(), Settings().to_dict()
    return {name: value for name, value in given.items() if value != defaults[name]}


def _format_value(value: Any) -> str:
    if isinstance(value, list | tuple):
        items = [_format_value(item) for item in value]
        return ", ".join(items if len(items) <= 8 else [*items[:5], "…", items[-1]])
    if isinstance(value, float):
        return f"{value:.4g}"
    return f"{value:,}" if type(value) is int else str(value)
