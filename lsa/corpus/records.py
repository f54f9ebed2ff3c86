"""Convert records (JSON objects, table rows or plain lines) to documents."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from lsa.corpus import limits
from lsa.corpus.content import ExtractedText, strip_ansi_codes, strip_html
from lsa.corpus.document import Document, DocumentBatch, Metadata, Skipped, convert_fields
from lsa.corpus.field_selection import TITLE_NAMES, RecordFields, find_fallback_text, flatten_value
from lsa.corpus.limits import ExtractionError
from lsa.corpus.sections import create_documents
from lsa.corpus.sources import ReadOptions

type Record = dict[str, Any] | ExtractionError | None  # None is a blank line.

BATCH_RECORD_COUNT = 5000


@dataclass(frozen=True)
class RecordConverter:
    """Converts the records of the source `name`. `unit` prefixes a location: "line", "row".

    With `is_json`, records may differ in their keys.
    """

    fields: RecordFields
    name: str
    path: str | None
    unit: str
    options: ReadOptions
    is_json: bool = True

    def convert_records(self, records: Iterable[tuple[int, int, Record]]) -> DocumentBatch:
        """Convert `(number, line, record)` triples. A record with no id is named by `number`.

        The id, title and text are removed from each record; the rest becomes its metadata.
        """
        documents, skipped = [], []
        id_field, title_field, (text_field, *other_text_fields) = self.fields
        id_field, path, unit = id_field or "_id", self.path, self.unit
        for number, line, record in records:
            if not isinstance(record, dict):
                if record is not None:
                    skipped.append(self._skip_record(line, record))
                continue
            id, text = record.get(id_field), record.get(text_field)
            title = record.get(title_field, "") if title_field else ""
            if type(id) is not str or not id:
                id = self._pop_id(record) or f"{self.name}#{number}"
            if type(title) is not str:
                title = flatten_value(title)
            if type(text) is not str or not text or other_text_fields:
                text = self._pop_text(record)
                if text is None and not title:
                    error = ExtractionError("no text", f'it has no "{text_field}" field')
                    skipped.append(self._skip_record(line, error))
                    continue
            lacks_title = title_field and record.pop(title_field, None) is None
            record.pop(id_field, None)
            record.pop(text_field, None)
            if record and lacks_title and self.is_json:
                titles = (record.pop(name) for name in TITLE_NAMES if record.get(name))
                title = flatten_value(next(titles, ""))
            text, title = strip_html(strip_ansi_codes(text or "")), title and strip_html(title)
            metadata = convert_fields(record) if record else record
            documents.append(Document(id, text, title, path, f"{unit} {line}", metadata))
        if self.options.split:
            documents = [part for document in documents for part in self._split_document(document)]
        return DocumentBatch(documents, skipped)

    def _pop_id(self, record: dict[str, Any]) -> str:
        id_field = self.fields.id or "_id"
        for name in (id_field, "_id", "id") if id_field in ("_id", "id") else (id_field,):
            if id := flatten_value(record.get(name)):
                return id if name in self.fields.text else flatten_value(record.pop(name))
        return ""

    def _pop_text(self, record: dict[str, Any]) -> str | None:
        names = [name for name in self.fields.text if name in record]
        may_infer = not (self.options.text_column or record.get(self.fields.text[0]))
        if may_infer and (name := find_fallback_text(record, self.fields, self.is_json)):
            names = [name]
        return flatten_value([record.pop(name, None) for name in names]) if names else None

    def _skip_record(self, line: int, error: ExtractionError) -> Skipped:
        return error.to_skipped(self.path or self.name, f"{self.unit} {line}")

    def _split_document(self, parent: Document) -> list[Document]:
        content, split = ExtractedText(parent.text, parent.title), self.options.split
        return create_documents(
            content, parent.id, self.path, split, parent.metadata, parent.location
        )


def convert_lines(
    chunks: Iterable[bytes | None], name: str, path: str | None, metadata: Metadata
) -> Iterator[DocumentBatch]:
    """Yield a document for each non-blank line of `chunks`, which come from `TextChunks`."""
    line_count = 0
    for chunk in chunks:
        if chunk is None:
            line_count += 1
            error = limits.make_size_error("it", limits.MAX_TEXT_BYTES)
            yield DocumentBatch([], [error.to_skipped(path or name, f"line {line_count}")])
            continue
        lines = strip_ansi_codes(chunk.decode()).split("\n")[:-1]
        documents = [
            Document(f"{name}#{number}", line, "", path, f"line {number}", metadata)
            for number, line in enumerate(lines, line_count + 1)
            if line.strip()
        ]
        yield DocumentBatch(documents, [])
        line_count += len(lines)
