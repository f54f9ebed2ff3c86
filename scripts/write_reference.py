"""Write docs/commands.md from the commands' options, and docs/python.md from the docstrings.

With --check, only check that the pages are current.
"""

import dataclasses
import inspect
import sys
from enum import EnumType
from importlib import import_module
from pathlib import Path
from typing import get_args, get_type_hints

import typer.main

import lsa
from lsa.cli.app import COMMANDS, create_app

DOCS = Path(__file__).resolve().parent.parent / "docs"
GENERATED = "<!-- Written by scripts/write_reference.py. -->"


def render_command_page():
    commands = typer.main.get_command(create_app()).commands
    lines = ["# Command reference", "", GENERATED, ""]
    lines += [
        "`lsa --version` prints the version, and `lsa --install-completion` sets up your shell."
    ]
    for group, names in COMMANDS.items():
        lines += ["", f"## {group}"]
        for name in names:
            text, _, example = inspect.cleandoc(commands[name].help).partition("Example:")
            lines += ["", f"### lsa {name}", "", text.replace("\b\n", "").strip(), ""]
            lines += [
                "```sh",
                inspect.cleandoc(example),
                "```",
                "",
                "| argument | meaning |",
                "|---|---|",
            ]
            hints = get_type_hints(getattr(import_module(f"lsa.cli.{name}"), name))
            lines += (
                _format_parameter_row(parameter, hints[parameter.name])
                for parameter in commands[name].params
            )
    return lines


def _expand_hint(hint):
    return hint, *get_args(hint)


def _format_parameter_row(parameter, hint):
    enums = [enum for enum in _expand_hint(hint) if isinstance(enum, EnumType)]
    choices = "\\|".join(choice.value for enum in enums for choice in enum)
    value = parameter.metavar or choices or parameter.name.upper()
    if parameter.param_type_name == "option":
        names = ", ".join([*parameter.opts, *parameter.secondary_opts])
        value = names if parameter.is_flag else f"{names} {value}"
    default = getattr(parameter.default, "value", parameter.default)
    default_note = "" if default is None or default is False else f" Default: {default}."
    return f"| `{value}` | {parameter.help or ''}{default_note} |"


def render_python_page():
    lines = ["# Python reference", "", GENERATED, ""]
    lines += ["These names are the public API. Expected failures derive from `lsa.LsaError`, and"]
    lines += ["notices are warnings on the logger `lsa`. The library never prints."]
    for name in lsa.__all__:
        value = getattr(lsa, name)
        lines += ["", f"## lsa.{name}", *_describe_object(name, value)]
        for member, method in _iterate_members(value):
            lines += ["", f"### {name}.{member}", *_describe_object(member, method)]
    return lines


def _iterate_members(value):
    """Yield the documented public members that a class has from lsa itself."""
    for name in dir(value) if inspect.isclass(value) else ():
        owner = next((base for base in value.__mro__ if name in vars(base)), object)
        member = getattr(value, name, None)
        is_listable = isinstance(member, property) or inspect.isroutine(member)
        is_inherited = owner.__module__ == "lsa.reducers.estimators.base" and owner is not value
        is_own = owner.__module__.startswith("lsa.") and not is_inherited
        if (
            is_own
            and is_listable
            and member.__doc__
            and name[0] != "_"
            and not name.startswith("set_")
        ):
            yield name, member


def _describe_object(name, value):
    lines = []
    if inspect.isroutine(value) or dataclasses.is_dataclass(value) or hasattr(value, "fit"):
        signature = inspect.signature(value)
        parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
        parameters = [parameter for parameter in parameters if parameter.name != "self"]
        lines += ["", f"`{name}{inspect.Signature(parameters)}`"]
    prose, *rest = inspect.cleandoc(value.__doc__).split("\n\n")
    for paragraph in [prose, *rest]:
        tabular = "\n " in paragraph or "\n--" in paragraph
        lines += ["", f"```text\n{paragraph}\n```" if tabular else paragraph]
    return lines


def main():
    for name, lines in {
        "commands.md": render_command_page(),
        "python.md": render_python_page(),
    }.items():
        text = "\n".join(lines) + "\n"
        if "--check" not in sys.argv:
            (DOCS / name).write_text(text, "utf-8")
        elif (DOCS / name).read_text("utf-8") != text:
            sys.exit(f"docs/{name} is stale; run scripts/write_reference.py.")


if __name__ == "__main__":
    main()
