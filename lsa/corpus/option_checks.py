"""Reject a read option that can affect none of the inputs."""

import os
import re
from collections.abc import Collection, Sequence
from itertools import chain

from lsa.corpus.format_detection import WORKBOOK_EXTENSIONS, detect_record_format, get_extension
from lsa.corpus.sources import ReadOptions, Source
from lsa.corpus.walk import list_files
from lsa.errors import InputError
lazy from lsa.corpus.reader import CorpusReader

_PAGED_EXTENSIONS = ("pdf", "pptx", *WORKBOOK_EXTENSIONS)
_PAGE_LOCATION = re.compile(r"(?:page|slide|sheet) \d+$")


def check_options_apply(
    names: Collection[str], options: ReadOptions, sources: Sequence[Source], has_documents: bool
) -> None:
    """Raise if one of the options in `names` is set, but can affect none of the inputs.

    `has_documents` means that there is also a stream or data frame, which may have columns.
    """
    files = [source for source in sources if not os.path.isdir(source.path)]
    extensions = [get_extension(file.name) for file in files]
    has_records = any(detect_record_format(file.name, file.path, options) for file in files)
    # A file named .doc or .xls may be HTML.
    binary_count = sum(extension in ("pdf", "parquet", "pq") for extension in extensions)
    has_workbook = any(extension in WORKBOOK_EXTENSIONS for extension in extensions)
    needs_parts = "split" in names and options.split in ("section", "page")
    for option_names, is_applicable, requirement in [
        (
            ("text_column", "id_column"),
            has_records or has_documents,
            "a table or JSON file that has that column and is itself named as a source",
        ),
        (("encoding",), has_documents or binary_count < len(sources), "a text file"),
        (("sheet",), has_workbook, "a workbook that is itself named as a source"),
        (("include", "exclude", "follow_links"), len(files) < len(sources), "a directory"),
    ]:
        for name in option_names:
            if name in names and getattr(options, name) and not is_applicable:
                raise InputError(f"`{name}` applies only to {requirement}; no source is one.")
    if needs_parts and not _can_split(sources, options):
        raise InputError(
            f"`split` applies only to files with {options.split}s; the sources have none. "
            'Use "paragraph" or "line".'
        )


def _can_split(sources: Sequence[Source], options: ReadOptions) -> bool:
    """Return False if the sources have documents, but none has a page or section to split at.

    Unless a file's extension implies pages, files are read until the first such part.
    """
    files = list_files(sources, options).files
    if any(get_extension(file.id) in _PAGED_EXTENSIONS for file in files if not file.has_records):
        return True
    is_empty, by_section = True, options.split == "section"
    with CorpusReader(options, suggest_records=False) as reader:
        for document in chain.from_iterable(result.documents for result in reader.read(files)):
            if (by_section and document.sections) or _PAGE_LOCATION.search(document.location):
                return True
            is_empty = False
    return is_empty
