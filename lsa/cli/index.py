"""`lsa index`: build an index, or bring one up to date."""

import os
import shlex
import sys
import time
from collections import Counter
from importlib.util import LazyLoader, find_spec, module_from_spec
from pathlib import Path
from typing import Any

from lsa.cli import index_options as flags
from lsa.cli.options import (
    DEFAULT_INDEX,
    IndexOption,
    JobsOption,
    MemoryOption,
    find_index_directory,
)
from lsa.cli.output import format_count
from lsa.cli.terminal import print_notice
from lsa.errors import InputError
lazy from lsa.api.index import Index
lazy from lsa.corpus.stream_sources import read_stream
lazy from lsa.index.settings import Settings

_FLAGS_BY_REASON = {
    "hidden": "--no-ignore",
    "git-ignored": "--no-ignore",
    "lsa output": "--no-ignore",
    "external link": "--follow-links",
}
_MAX_NAMED_FILES = 3


def index(
    sources: flags.Sources = None,
    directory: IndexOption = None,
    add: flags.Add = False,
    remove: flags.Remove = False,
    replace: flags.Replace = False,
    strict: flags.Strict = False,
    n_components: flags.Components = None,
    solver: flags.Solver = None,
    include: flags.Include = None,
    exclude: flags.Exclude = None,
    ignore: flags.Ignore = None,
    follow_links: flags.FollowLinks = None,
    encoding: flags.Encoding = None,
    split: flags.Split = None,
    text_column: flags.TextColumn = None,
    id_column: flags.IdColumn = None,
    fields: flags.Fields = None,
    sheet: flags.Sheet = None,
    language: flags.Language = None,
    stop_words: flags.StopWords = None,
    stemmer: flags.Stemmer = None,
    splitter: flags.Splitter = None,
    ngram_range: flags.Ngrams = None,
    phrases: flags.Phrases = None,
    local_weight: flags.LocalWeight = None,
    global_weight: flags.GlobalWeight = None,
    min_df: flags.MinDf = None,
    max_df: flags.MaxDf = None,
    max_features: flags.MaxFeatures = None,
    memory: MemoryOption = None,
    jobs: JobsOption = None,
    client: flags.Scheduler = None,
) -> None:
    """Index directories and files, or refresh an index.

    Run again, with the same sources or none, it reads only what has changed and keeps the settings
    that you gave.

    Example: lsa index ~/papers notes.jsonl -k 200
    """
    given = {name: value for name, value in locals().items() if value is not None}
    start_time = time.perf_counter()
    _defer_numpy_submodules()
    modes = [f"--{name}" for name in ("add", "remove", "replace") if given[name]]
    if len(modes) > 1:
        raise InputError(f"Give {modes[0]} or {modes[1]}, not both.")
    if modes and not sources:
        raise InputError(f"Name the sources: lsa index SOURCE... {modes[0]}")
    names = given.keys() & Settings().to_dict()
    settings = {name: flags.parse_setting(name, given[name]) for name in names}
    options = {"strict": strict, "memory": memory, "jobs": jobs, "client": client, **settings}
    if sources and not remove:
        existing = "add" if add else "replace" if replace else "refresh"
        inputs = _collect_inputs(sources, Settings().updated(settings))
        result = Index.build(inputs, path=directory or DEFAULT_INDEX, existing=existing, **options)
    else:
        result = Index.open(find_index_directory(directory)).remove_sources(
            sources or (), **options
        )
    report_update(result, time.perf_counter() - start_time)


def _defer_numpy_submodules() -> None:
    """Load these on first use. scipy imports every submodule, which takes a third of its time."""
    for name in ("f2py", "polynomial", "testing"):
        if f"numpy.{name}" not in sys.modules and (spec := find_spec(f"numpy.{name}")):
            assert spec.loader is not None
            spec.loader = LazyLoader(spec.loader)
            module = sys.modules[spec.name] = module_from_spec(spec)
            spec.loader.exec_module(module)
            setattr(sys.modules["numpy"], name, module)


def report_update(index: Index, seconds: float) -> None:
    """Print on standard error what an update did, and count everything that it did not index."""
    changes, reader = index.changes, index.reader
    assert changes is not None
    term_count = reader.term_count - len(reader.deletions.terms)
    sizes = f"{format_count(len(index), 'document')}, {format_count(term_count, 'term')}"
    sizes += f", k = {reader.component_count}, {', '.join(index.tokenizer.languages)}"
    if changes.rebuilt or changes.incremental:
        print_notice(f"Indexed {sizes}, in {seconds:.1f} s: {index.path}")
        if changes.changed or changes.removed or changes.unchanged:
            print_notice(
                f"Files: {changes.added:,} new, {changes.changed:,} changed, "
                f"{changes.removed:,} gone, {changes.unchanged:,} unchanged."
            )
    else:
        print_notice(f"Nothing has changed: {sizes}, in {index.path}")
    _report_skipped(index)
    if not changes.incremental:
        _report_encodings(index)
    if changes.ignored:
        flag_names = dict.fromkeys(filter(None, map(_FLAGS_BY_REASON.get, changes.ignored)))
        hint = f" (to index them, use {' and '.join(flag_names)})" if flag_names else ""
        print_notice(f"Passed over: {_format_counts(changes.ignored)}{hint}.")


def _report_skipped(index: Index) -> None:
    extensions_by_reason: dict[str, Counter[str]] = {}
    for skip in index.skipped:
        extension = os.path.splitext(skip.path)[1].lower() or "no extension"
        extensions_by_reason.setdefault(skip.reason, Counter())[extension] += 1
    parts = [
        f"{extensions.total():,} {reason} ({_format_counts(extensions)})"
        for reason, extensions in sorted(extensions_by_reason.items())
    ]
    if parts:
        print_notice(f"Skipped: {'; '.join(parts)}. `{_format_info_command(index)}` lists them.")


def _report_encodings(index: Index) -> None:
    """Name the files whose encoding was detected, since detection can be wrong."""
    encodings = list(index.reader.catalog.iter_encodings())
    if encodings and not index.reader.manifest["settings"]["encoding"]:
        examples = [f"{os.path.basename(path)} ({name})" for path, name in encodings]
        listed = ", ".join(examples[:_MAX_NAMED_FILES])
        print_notice(
            f"Not UTF-8: {format_count(len(encodings), 'file')}, such as {listed}. "
            f"`{_format_info_command(index)}` lists them. If one is garbled, name its "
            "encoding with `lsa index --encoding`."
        )


def _format_info_command(index: Index) -> str:
    """Return the command that describes this index, rather than the default one."""
    default = Path(os.environ.get("LSA_INDEX") or DEFAULT_INDEX).absolute()
    return "lsa info" if index.path == default else f"lsa info -i {shlex.quote(str(index.path))}"


def _format_counts(counts: Counter[str], max_count: int = 8) -> str:
    listed = ", ".join(f"{count:,} {name}" for name, count in counts.most_common(max_count))
    return f"{listed}, ..." if len(counts) > max_count else listed


def _collect_inputs(sources: list[str], settings: Settings) -> Any:
    if "" in sources:
        raise InputError('A source cannot be empty; use "." for the current directory.')
    paths = [Path(source) for source in sources if source != "-"]
    if "-" not in sources:
        return paths
    documents = read_stream(sys.stdin.buffer, settings)
    return [*paths, *documents] if paths else documents
