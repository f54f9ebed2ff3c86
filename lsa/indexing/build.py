"""Build a base segment: ingest, count, merge postings, fit the latent model, project.

A rebuild counts every document again from its stored text. That costs little beside the SVD, and
makes a refreshed index equal to a fresh one.
"""

import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from lsa.corpus.document import Document, Skipped
from lsa.corpus.reader import CorpusReader
from lsa.errors import InputError
from lsa.index.document_store import DocumentStore
from lsa.index.file_catalog import FileRecord
from lsa.index.index_reader import IndexReader
from lsa.index.segments import Deletions, SegmentEntry
from lsa.index.settings import Settings
from lsa.indexing.budget import MemoryBudget, allocate_budget
from lsa.indexing.fold_in import project_rows
from lsa.indexing.ingestion import DocumentIngester, DocumentShard, create_shard
from lsa.indexing.passages import TOKENS, build_passage_rows, should_fit_passages
from lsa.indexing.postings import LatentVocabulary, write_postings
from lsa.indexing.segment_writer import (
    CountedPage,
    SegmentWriter,
    UpdateContext,
    check_unique_ids,
    count_page,
    warn_about_empty_documents,
)
from lsa.indexing.tombstones import RemovalFilter
from lsa.indexing.update_plan import StoredFile, UpdatePlan
from lsa.indexing.vectors import LatentModel, derive_vector_arrays
from lsa.linalg.rows import RowShards
from lsa.progress import track_items, track_stage
from lsa.runtime.threads import map_in_threads
from lsa.shards.base import Shards
from lsa.shards.local import LocalShards
from lsa.shards.spill import SpillStore
from lsa.text.languages import detect, extract_excerpt, sample_non_latin_excerpts
from lsa.text.tokenizer import Tokenizer
from lsa.text.weighting import apply_weights
lazy from lsa.indexing.latent_model import fit_svd
lazy from lsa.shards.dask_client import connect_cluster
lazy from lsa.shards.dask_shards import DaskShards
lazy from lsa.text.phrases import learn_phrases

if TYPE_CHECKING:
    from scipy import sparse

log = logging.getLogger(__name__)

_LANGUAGE_SAMPLE_DOCUMENTS, _LANGUAGE_EXCERPT_CHARACTERS = 400, 1_000
_PHRASE_SAMPLE_DOCUMENTS, _PHRASE_SAMPLE_CHARACTERS = 20_000, 10_000_000


def build_index(
    context: UpdateContext,
    plan: UpdatePlan,
    documents: Iterable[Document | Skipped] | None,
    tombstones: np.ndarray,
    filters: Mapping[str, RemovalFilter],
    check_records: Callable[[list[FileRecord]], None],
) -> IndexReader:
    """Commit an index of one segment, with `plan.steps` and then `documents`.

    `check_records` may refuse the update once everything has been read.
    """
    request, settings = context.request, context.settings
    text_bytes = _estimate_text_bytes(plan) if documents is None else None
    budget = allocate_budget(request.memory, request.jobs, plan.steps, settings, text_bytes)
    spill = SpillStore(budget.resident_bytes, context.transaction.directory)
    with ExitStack() as stack:
        shards: Shards[DocumentShard] = LocalShards([], jobs=budget.jobs, spill=spill)
        if is_remote := request.client is not None:
            examples = {context.sources[f.source_index].name: f.path for f in plan.files_to_read}
            shards = DaskShards(stack.enter_context(connect_cluster(request.client, examples)))
        with CorpusReader(settings, jobs=budget.jobs) as corpus_reader:
            ingester = DocumentIngester(
                shards, settings, corpus_reader, filters, is_remote, budget.jobs, context.workers
            )
            records = ingester.ingest(plan.steps, plan.obsolete, documents or ())
        check_records(records)
        if not len(shards):
            shards.extend(create_shard, [[]], settings, {}, None)
        segment, values = _BaseSegmentBuilder(context, budget, spill).build(shards, records)
    return context.commit([segment], Deletions(tombstones=tombstones), plan.unlisted, values)


class _BaseSegmentBuilder:
    """The stages after ingestion. Each releases the shards that later stages do not need."""

    def __init__(self, context: UpdateContext, budget: MemoryBudget, spill: SpillStore) -> None:
        self._context, self._settings = context, context.settings
        self._budget, self._spill = budget, spill
        self._writer = SegmentWriter(context.transaction)

    def build(
        self, shards: Shards[DocumentShard], records: Sequence[FileRecord]
    ) -> tuple[SegmentEntry, dict[str, Any]]:
        """Write the segment, and return its entry and the values for the manifest."""
        context, writer = self._context, self._writer
        local_shards = self._fetch_shards(shards)
        store = DocumentStore([shard.page for shard in local_shards])
        next_id = self._write_id_table(store, local_shards)
        ids = store.ids.tolist() if context.reducer else []
        excerpts = chain.from_iterable(shard.excerpts for shard in local_shards)
        tokenizer = _choose_tokenizer(store, excerpts, self._settings, self._budget.jobs)
        counted, local_counted = self._count_and_write(shards, store, tokenizer)
        lengths = np.concatenate([shard.counts.lengths for shard in local_counted])
        self._check_lengths(store, lengths)
        del store
        shards.clear()
        local_shards.clear()
        with track_stage("Merging", 1):
            memory_bytes = self._budget.working_bytes
            vocabulary = write_postings(
                local_counted, lengths, self._settings, writer, memory_bytes
            )
        writer.write_catalog(records)
        writer.arrays.start_syncs()
        rows, passage_rows = self._build_rows(counted, local_counted, vocabulary, lengths)
        counted.clear()
        local_counted.clear()
        model = self._fit_model(rows, passage_rows, vocabulary, ids)
        self._write_latent_arrays(rows, model)
        segment = writer.finish()
        return segment, {
            "tokenizer": tokenizer.to_dict(),
            "tokenizer_version": tokenizer.version,
            "reducer": context.reducer.to_dict() if context.reducer else None,
            "energy_ratio": model.energy_ratio,
            "fitted_bytes": segment.live_bytes,
            "total_length": int(lengths.sum()),
            "next_id": next_id,
        }

    def _fetch_shards(self, shards: Shards[DocumentShard]) -> LocalShards[DocumentShard]:
        if isinstance(shards, LocalShards):
            return shards
        with track_stage("Fetching text", 1):
            return LocalShards(track_items(shards, len(shards)), spill=self._spill)

    def _count_and_write(
        self, shards: Shards[DocumentShard], store: DocumentStore, tokenizer: Tokenizer
    ) -> tuple[Shards[CountedPage], LocalShards[CountedPage]]:
        """Return the counts where they were computed, and on this machine.

        Each shard's pages are written as its counts arrive. Its columns, which are larger than its
        counts, are then kept only if the SVD may be fitted on passages.
        """
        remote, jobs = None, self._budget.jobs
        if not isinstance(shards, LocalShards):
            with track_stage("Counting", 1):
                remote = shards.derive(_count_shard, tokenizer)
        with track_stage("Counting" if remote is None else "Fetching counts", 1):
            results = shards.map(_count_shard, tokenizer) if remote is None else remote
            written = self._writer.write_documents(store.pages, results, jobs)
            if not should_fit_passages(len(store), math.inf, self._settings):
                written = (shard._replace(columns={}) for shard in written)
            local = LocalShards(track_items(written, len(shards)), jobs=jobs, spill=self._spill)
        return local if remote is None else remote, local

    def _write_latent_arrays(self, rows: RowShards, model: LatentModel) -> None:
        """Write the model in one thread, while others project the documents."""
        arrays = self._writer.arrays
        model_arrays = {n: getattr(model, n) for n in ("basis", "offset", "singular_values")}
        with track_stage("Projecting", 1), ThreadPoolExecutor(1) as executor:
            model_write = executor.submit(arrays.append_all, model_arrays)
            for vectors in track_items(rows.shards.map(_project_shard, model), len(rows.shards)):
                arrays.append_all(vectors)
            model_write.result()

    def _write_id_table(self, store: DocumentStore, shards: LocalShards[DocumentShard]) -> int:
        """Check and write the ids' keys, and return the id for the next plain text."""
        id_keys = np.concatenate([shard.id_keys for shard in shards])
        check_unique_ids(store, id_keys)
        self._writer.write_id_table(id_keys)
        return max(shard.next_id for shard in shards)

    def _check_lengths(self, store: DocumentStore, lengths: np.ndarray) -> None:
        allows_empty = self._context.request.allows_empty or self._context.reader
        if not lengths.any() and not allows_empty:
            raise InputError(
                "There is nothing to index: every document is empty or only stop words."
            )
        warn_about_empty_documents(store, lengths)

    def _build_rows(
        self,
        counted: Shards[CountedPage],
        local_counted: LocalShards[CountedPage],
        vocabulary: LatentVocabulary,
        lengths: np.ndarray,
    ) -> tuple[RowShards, sparse.csr_array | None]:
        """Return the documents' weighted rows, and their passages' if the SVD should use those."""
        settings, total_length = self._settings, int(lengths.sum())
        mean_length = total_length / max(len(lengths), 1) or 1.0
        with track_stage("Weighting", 1):
            shards = counted.derive(_weight_shard, vocabulary, settings.local_weight, mean_length)
        rows = RowShards(shards, (len(lengths), len(vocabulary.keys)), np.float32)
        has_svd = not self._context.reducer and len(vocabulary.keys)
        if not (has_svd and should_fit_passages(len(lengths), mean_length, settings)):
            return rows, None
        tokens = (shard.columns[TOKENS] for shard in local_counted)
        return rows, build_passage_rows(
            tokens, total_length, vocabulary, settings.local_weight, self._budget.jobs
        )

    def _fit_model(
        self,
        rows: RowShards,
        passage_rows: sparse.csr_array | None,
        vocabulary: LatentVocabulary,
        ids: list[str],
    ) -> LatentModel:
        reducer, budget, nonzero_count = (
            self._context.reducer,
            self._budget,
            vocabulary.posting_count,
        )
        if rows.shape[0] and not rows.shape[1]:
            log.warning(
                "No term is within `min_df` and `max_df`, so only keywords can be searched."
            )
        if reducer and rows.shape[1]:
            column_keys = vocabulary.keys[vocabulary.columns.argsort()]
            return reducer.fit(rows, column_keys, ids, budget.working_bytes)
        if passage_rows is not None:
            rows = RowShards(LocalShards([passage_rows]), passage_rows.shape, np.float32)
            nonzero_count = passage_rows.nnz
        return fit_svd(rows, nonzero_count, self._settings, budget.jobs, budget.working_bytes)


def _count_shard(shard: DocumentShard, tokenizer: Tokenizer) -> CountedPage:
    return count_page(shard.page, tokenizer)


def _weight_shard(
    shard: CountedPage, vocabulary: LatentVocabulary, local_weight: str, mean_length: float
) -> sparse.csr_array:
    """Return unit TF-IDF rows over the latent vocabulary, one a document."""
    rows = shard.counts.to_csr(vocabulary.keys, vocabulary.columns)
    return apply_weights(rows, local_weight, vocabulary.weights, shard.counts.lengths / mean_length)


def _project_shard(rows: sparse.csr_array, model: LatentModel) -> dict[str, np.ndarray]:
    vectors = project_rows(rows.data, rows.indices, rows.indptr, model.basis, model.offset)
    return derive_vector_arrays(vectors, model.singular_values, model.energy_ratio)


def _estimate_text_bytes(plan: UpdatePlan) -> int:
    stores = {id(step.store): step.store for step in plan.steps if isinstance(step, StoredFile)}
    stored_bytes = sum(store.offsets.item(-1) for store in stores.values())
    return stored_bytes + sum(file.size for file in plan.files_to_read)


def _choose_tokenizer(
    documents: DocumentStore, non_latin_excerpts: Iterable[str], settings: Settings, jobs: int
) -> Tokenizer:
    """Detect the languages and learn the phrases, unless `settings` gives them."""
    languages: tuple[str, ...] = ()
    if not settings.language:
        sample = _sample_excerpts(
            documents, _LANGUAGE_SAMPLE_DOCUMENTS, _LANGUAGE_EXCERPT_CHARACTERS, jobs
        )
        languages = detect(sample, rare=sample_non_latin_excerpts(non_latin_excerpts))
    tokenizer = settings.create_tokenizer(languages)
    if settings.phrases is not True:
        return tokenizer
    max_characters = _PHRASE_SAMPLE_CHARACTERS
    if documents.offsets[-1] > max_characters:
        max_characters //= min(_PHRASE_SAMPLE_DOCUMENTS, len(documents))
    with track_stage("Learning phrases"):
        sample = _sample_excerpts(documents, _PHRASE_SAMPLE_DOCUMENTS, max_characters, jobs)
        return replace(tokenizer, phrases=learn_phrases(tokenizer, sample))


def _sample_excerpts(
    documents: DocumentStore, max_count: int, max_characters: int, jobs: int
) -> list[str]:
    """Return the middle of each of at most `max_count` evenly spaced documents."""

    def read_excerpts(indices: np.ndarray) -> list[str]:
        texts = map(documents.create_scanner().get_full_text, indices.tolist())
        return [extract_excerpt(text, max_characters) for text in texts]

    indices = np.unique(np.linspace(0, len(documents) - 1, max_count).astype(int))[: len(documents)]
    groups = np.array_split(indices, min(jobs, len(documents.pages)))
    return list(chain.from_iterable(map_in_threads(read_excerpts, groups, jobs)))
