"""Extract a document for each reference of a RIS, MEDLINE, Web of Science or BibTeX file."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import rispy
lazy import bibtexparser

from lsa.corpus.content import ExtractedText, strip_ansi_codes, strip_html
from lsa.corpus.document import convert_fields
from lsa.corpus.limits import ExtractionError
lazy from lsa.corpus.formats.latex import convert_latex_field

# Each field has one name in all formats. Other fields keep the name that their format gives them.
_TAGS_BY_FIELD = {
    "title": "TI T1 BTI",
    "abstract": "AB N2 OAB",
    "authors": "AU A1",
    "editor": "ED BE",
    "keywords": "KW DE MH OT",
    "journal": "JO JF JT T2",
    "year": "PY Y1 DP",
    "doi": "DO DI",
    "notes": "N1",
    "type": "TY PT",
    "pmid": "PMID",
}
_FIELD_BY_TAG = {tag: name for name, tags in _TAGS_BY_FIELD.items() for tag in tags.split()}
_MEDLINE_FIELDS = {"VI": "volume", "IP": "number", "PG": "pages", "LA": "language", "AID": "ids"}
_BIBTEX_FIELDS = {"author": "authors", "journaltitle": "journal", "note": "notes"}
_BIBTEX_VERBATIM_FIELDS = ("url", "doi", "file", "eprint")
_TEXT_FIELDS = (
    *("abstract", "keywords", "notes", "annote", "annotation"),
    *("authors", "editor", "journal", "booktitle"),
)
# Word processors and web pages turn the hyphen into a dash, and the spaces into no-break spaces.
_DASH = r"[-\u2010-\u2015\u2212]"
_OTHER_SPACES = re.compile(r"[^\S\n ]")
_TAG = re.compile(rf"^(?: *(?=..  ))?([A-Z][A-Z\d][A-Z ]{{2}}){_DASH}(?: |$|(?<=PMID.))", re.M)
_SHORT_TAG = re.compile(rf"^([A-Z][A-Z\d]) {_DASH}(?: |$)", re.M)


class _MedlineParser(rispy.RisParser):
    """Like RIS, with tags of up to four characters."""

    START_TAG = "PMID"

    def parse_line(self, line: str) -> Any:
        match = _TAG.match(line)
        return (match[1].rstrip(), line[match.end() :].strip()) if match else (None, line.strip())


def extract_tagged_references(text: str, name: str) -> ExtractedText:
    # Each of several concatenated exports may have a byte-order mark.
    lines = strip_ansi_codes(text).replace("\ufeff", "").splitlines()
    text = _OTHER_SPACES.sub(" ", "\n".join(filter(str.strip, lines)))
    parser: Any = rispy.RisParser
    mapping = rispy.TAG_KEY_MAPPING | _FIELD_BY_TAG
    if text.startswith("FN "):
        parser = rispy.WokParser
        mapping = parser.DEFAULT_MAPPING | _FIELD_BY_TAG | {"SO": "journal"}
    elif text.startswith("PMID"):
        parser, mapping = _MedlineParser, _FIELD_BY_TAG | _MEDLINE_FIELDS
    if parser is not rispy.WokParser:
        # Unless a record starts with one space before the hyphen, "UK - wide" is a wrapped line.
        if any(match[1] == "TY" for match in _SHORT_TAG.finditer(text)):
            text = _SHORT_TAG.sub(r"\1  - ", text)
        # Unwrap the lines, and end each record: MEDLINE has no end tag, and RIS may lack one.
        text = re.sub(r" ?\n ++", " ", _TAG.sub(r"\1- ", text))
        text = re.sub(r"\n(?=PMID- |TY  - )", "\nER  - \n", text) + "\nER  - \n"
    options = {"list_tags": list(mapping), "delimiter_tags_mapping": {}, "skip_unknown_tags": True}
    return _create_entries(parser(mapping=mapping, **options).parse(text))


def extract_bibtex(text: str, name: str) -> ExtractedText:
    library = bibtexparser.parse_string(text)
    references, errors = [], []
    for block in library.blocks:
        # A repeated citation key or field is reported as a failure, but the entry is complete.
        entry: Any = getattr(block, "ignore_error_block", None) or block
        if isinstance(entry, bibtexparser.model.Entry):
            reference = {"key": entry.key, "type": entry.entry_type}
            for field in entry.fields:
                key, value = field.key.lower(), str(field.value).strip('{}"' * (entry is not block))
                value = value if key in _BIBTEX_VERBATIM_FIELDS else convert_latex_field(value)
                reference[_BIBTEX_FIELDS.get(key, key)] = value
            reference["authors"] = reference.get("authors", "").replace(" and ", "; ")
            references.append(reference)
        elif isinstance(block, bibtexparser.model.ParsingFailedBlock):
            line = (block.start_line or 0) + 1
            errors.append(ExtractionError("damaged", f"line {line}: it is not a valid entry"))
    return _create_entries(references)._replace(errors=tuple(errors))


def _create_entries(references: Iterable[Mapping[str, Any]]) -> ExtractedText:
    entries = []
    for reference in references:
        fields = {name: _join_values(name, value) for name, value in reference.items()}
        text = strip_html("\n\n".join(filter(None, map(fields.get, _TEXT_FIELDS))))
        title = strip_html(fields.pop("title", ""))
        fields.pop("abstract", None)
        if year := re.search(r"\d{4}", fields.get("year") or fields.get("date", "")):
            fields["year"] = year[0]
        entries.append(ExtractedText(text, title, metadata=convert_fields(fields, is_typed=False)))
    # An attachment is one text.
    text = "\n\n".join(f"{entry.title}\n{entry.text}" for entry in entries)
    return ExtractedText(text, entries=tuple(entries))


def _join_values(name: str, value: str | list[str]) -> str:
    separator = " " if name in ("title", "abstract") else "; "
    return value if isinstance(value, str) else separator.join(dict.fromkeys(filter(None, value)))
