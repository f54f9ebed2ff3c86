"""The `lsa` entry point: dispatches a command and maps exceptions to messages and exit codes."""

import atexit
import errno
import gc
import logging
import os
import re
import stat
import sys
from contextlib import suppress
from importlib import import_module
from typing import Annotated, Any

import typer

import lsa
from lsa import progress
from lsa.cli.terminal import print_notice, show_progress_bar
from lsa.errors import LsaError

# Each command is the function of that name in the module of that name.
COMMANDS = {
    "Search documents": [
        "index",
        "search",
        "similar",
        "compare",
        "show",
        "info",
        "cache",
        "evaluate",
    ],
    "Explore a corpus": [
        "topics",
        "terms",
        "duplicates",
        "cluster",
        "summarize",
        "export",
        "report",
    ],
    "Serve an index": ["serve", "mcp"],
    "Reduce tables": ["reduce", "select", "apply"],
}
# The first alternative consumes quoted values, so that backticks in user data are not rewritten.
_PARAMETER_PATTERN = re.compile(r'"[^"]*"|`(\w+)(?:=([^`]*))?`')


def _print_version(requested: bool) -> None:
    if requested:
        print(f"lsa {lsa.__version__}")
        raise typer.Exit


def _handle_global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    """Latent Semantic Analysis: search a directory by meaning, and reduce numeric tables.

    Example: lsa search "moon landing" --in ~/notes
    """


def create_app(command_name: str | None = None) -> typer.Typer:
    """Create the typer application. A known `command_name` limits it to that command's imports."""
    app = typer.Typer(
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_handle_global_options)
    names = [name for group in COMMANDS.values() for name in group]
    for name in [command_name] if command_name in names else names:
        module = import_module(f"lsa.cli.{name}")
        command, command_class = getattr(module, name), getattr(module, "Command", None)
        # An explicit short_help is wrapped in the command list; the default is truncated.
        short_help = re.split(r"(?<=\.)\s", command.__doc__ or "")[0]
        app.command(name, cls=command_class, short_help=short_help)(command)
    return app


def rewrite_parameters(message: str, command: Any) -> str:
    """Replace backticked Python parameters in `message` with the flags of a typer `command`.

    `top` becomes --top, `mode="latent"` --mode latent, `strict=True` --strict, `ignore=False`
    --no-ignore, and `existing="replace"` --replace if only the value names a flag. Other names
    are looked up in any `command.foreign_flags`. Text in double quotes is unchanged.
    """
    parameters = {parameter.name: parameter for parameter in getattr(command, "params", ())}

    def format_flag(match: re.Match[str]) -> str:
        name, value = match[1], (match[2] or "").strip("\"'")
        if name not in parameters and getattr(parameters.get(value), "is_flag", False):
            name, value = value, "True"
        if (parameter := parameters.get(name)) is None:
            return getattr(command, "foreign_flags", {}).get(name, match[0])
        if parameter.param_type_name == "argument":
            return (parameter.metavar or name.upper()).strip("[].")
        flag = max(parameter.opts, key=len)
        if not parameter.is_flag:
            return f"{flag} {value}".rstrip()
        return next(iter(parameter.secondary_opts), f"no {flag}") if value == "False" else flag

    return _PARAMETER_PATTERN.sub(format_flag, message)


class _NoticeHandler(logging.Handler):
    """Prints the library's log records as notices that name the flags of `command`."""

    command: Any = None

    def emit(self, record: logging.LogRecord) -> None:
        print_notice(rewrite_parameters(record.getMessage(), self.command))


def run(arguments: list[str]) -> int:
    """Run a command line and return its exit code: 0, 1 for no hits, or 2 for an error."""
    handler = _NoticeHandler()
    logging.getLogger("lsa").addHandler(handler)
    progress.progress_display.set(show_progress_bar if sys.stderr.isatty() else None)
    arguments = arguments or ["--help"]
    try:
        group: Any = typer.main.get_command(create_app(arguments[0]))
        handler.command = group.commands.get(arguments[0])
        return group(arguments, prog_name="lsa", standalone_mode=False) or 0
    except SystemExit as error:
        # typer exits with 1 on a broken pipe, but 1 means "no hits" here.
        return 0 if _is_broken_pipe(error.__context__) else int(error.code or 0)
    except typer.TyperException as error:
        command_path = getattr(getattr(error, "ctx", None), "command_path", "lsa")
        print_notice(f"Error: {error.format_message()} (see `{command_path} --help`)")
    except LsaError as error:
        print_notice(f"Error: {rewrite_parameters(str(error), handler.command)}")
    except OSError as error:
        if _is_broken_pipe(error):
            return 0
        suffix = f": {error.filename}" if isinstance(error.filename, str) else ""
        print_notice(f"Error: {error.strerror or error}{suffix}")
    except MemoryError:
        print_notice("Error: out of memory. Ask for fewer components, or set --memory.")
    except Exception as error:
        if os.environ.get("LSA_DEBUG"):
            raise
        print_notice(f"Error: unexpected {error!r}. Set LSA_DEBUG=1 for the traceback.")
    finally:
        logging.getLogger("lsa").removeHandler(handler)
    return 2


def _is_broken_pipe(error: object) -> bool:
    """Detect a broken stdout pipe, which Windows reports as EINVAL."""
    if sys.platform == "win32" and isinstance(error, OSError) and error.errno == errno.EINVAL:
        return not (error.filename or error.winerror) and stat.S_ISFIFO(os.fstat(1).st_mode)
    return isinstance(error, BrokenPipeError)


def main() -> None:
    exit_codes: list[int] = []
    atexit.register(_exit_without_teardown, exit_codes)  # Registered first, so it runs last.
    # Imports and documents allocate many objects and few cycles, so frequent GC only costs time.
    # A build keeps several objects for each file, and ends sooner than a server does.
    gc.set_threshold(2_000_000 if sys.argv[1:2] == ["index"] else 200_000)
    # Idle OpenBLAS threads busy-wait by default, on cores that the thread pool needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    code = run(sys.argv[1:])
    try:
        sys.stdout.flush()
    except OSError as error:
        if not _is_broken_pipe(error):
            print_notice(f"Error: {error.strerror}")
            code = 2
        # Prevents a second failing flush at interpreter shutdown.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    exit_codes.append(code)
    sys.exit(code)


def _exit_without_teardown(exit_codes: list[int]) -> None:
    """End the process, once its threads and other exit handlers have, without freeing objects."""
    if exit_codes:  # It is empty after an uncaught exception, which has its own exit status.
        logging.shutdown()
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError):
                stream.flush()
        os._exit(exit_codes[0])
