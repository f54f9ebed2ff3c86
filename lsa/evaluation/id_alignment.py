"""Match the ids in qrels to those of the queries and the index, and report mismatches."""

import logging
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from unicodedata import normalize
from urllib.parse import unquote

from lsa.errors import InputError, format_names
from lsa.evaluation.qrels import Qrels
from lsa.index.index_reader import IndexReader

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class JudgedQueries:
    """Query texts and their qrels under the same query ids, with the index's document ids."""

    texts: dict[str, str]
    qrels: Qrels


def align_ids(reader: IndexReader, queries: Mapping[str, str], qrels: Qrels) -> JudgedQueries:
    """Select the judged queries. A judged document that is not indexed counts as not retrieved."""
    texts_by_id = {normalize_numeric_id(id): text for id, text in queries.items()} | dict(queries)
    matches = {id: texts_by_id.get(id, texts_by_id.get(normalize_numeric_id(id))) for id in qrels}
    texts = {id: text for id, text in matches.items() if text is not None}
    if not texts:
        raise InputError(
            f"No query is judged: the queries have ids like {_format_examples(queries)}, "
            f"and the judgements {_format_examples(qrels)}. Use the same ids in both."
        )
    judged_ids = dict.fromkeys(document_id for id in texts for document_id in qrels[id])
    indexed_ids = {id: _find_indexed_id(reader, id) for id in judged_ids}
    missing_ids = [id for id, indexed_id in indexed_ids.items() if indexed_id is None]
    if len(missing_ids) == len(indexed_ids):
        raise InputError(
            f"No judged document is in the index: the judgements have ids like "
            f'{_format_examples(missing_ids)}, and the index "{reader.documents.ids[0]}". '
            "Use the same ids in both."
        )
    if unmatched_ids := [id for id in qrels if id not in texts]:
        logger.warning(
            f"Judged queries that are not among the queries are left out: {len(unmatched_ids):,} "
            f"of {len(qrels):,} ({_format_examples(unmatched_ids)})."
        )
    if missing_ids:
        logger.warning(
            f"Judged documents that are not in the index count as not found: {len(missing_ids):,} "
            f"of {len(indexed_ids):,} ({_format_examples(missing_ids)})."
        )
    aligned_qrels = {
        query_id: {indexed_ids[id] or id: grade for id, grade in qrels[query_id].items()}
        for query_id in texts
    }
    return JudgedQueries(texts, aligned_qrels)


def _find_indexed_id(reader: IndexReader, id: str) -> str | None:
    """Resolve `id` as an id or a path, allowing for Unicode forms and percent-encoded spaces."""
    variants = id, normalize("NFC", id), normalize("NFD", id), unquote(id), normalize_numeric_id(id)
    for variant in dict.fromkeys(variants):
        if reader.find_id(variant) is not None:
            return variant
        if os.path.isfile(variant) and len(document_indices := reader.find_path(variant)) == 1:
            return reader.documents.ids[document_indices[0]]
    return None


def normalize_numeric_id(id: str) -> str:
    """Map "051" (TREC topic files) and "51.0" (a float column) to "51"."""
    return re.sub(r"^0*(0|[1-9][0-9]*)(?:\.0)?$", r"\1", id)


def _format_examples(ids: Collection[str]) -> str:
    return format_names([id[:60] for id in ids], 3)
