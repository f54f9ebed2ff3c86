"""Compute the contents of a report, as the JSON object that the page's scripts read."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from lsa.api.index import Index
from lsa.corpus.document import Document
from lsa.corpus.sources import escape_file_name
from lsa.explore.arguments import select_documents
from lsa.explore.cluster_descriptions import describe_groups
from lsa.explore.clusters import find_clusters
from lsa.explore.display import format_title, truncate_line
from lsa.explore.duplicates import DuplicateGroup, duplicates
from lsa.explore.sample import CorpusSample, sample_documents
from lsa.explore.topics import find_topics
from lsa.explore.training_sample import TrainingSample
from lsa.index.fields import Where
from lsa.index.index_reader import IndexReader
from lsa.plots import report_documents
from lsa.plots.report_redaction import redact_report

type Json = dict[str, Any]

# The total number of characters of document text in a report.
TEXT_BUDGET = 20_000_000
_MAX_DIRECTORIES = 48
_MAX_DUPLICATE_GROUPS, _MAX_IDS_PER_GROUP, _MAX_SKIPPED_FILES = 300, 20, 1_000


@dataclass(frozen=True)
class ReportOptions:
    """The arguments of `lsa.report`.

    `directory` is where the page is written, and the base of its links to files. It is None for a
    served page, which fetches text, fields and links from the API instead of embedding them.
    """

    directory: Path | None = None
    n_clusters: int | None = None
    n_topics: int | None = None
    title: str | None = None
    excerpts: bool = True
    fields: Sequence[str] = ()
    where: Where = None


def build_report_data(index: Index, options: ReportOptions) -> Json:
    """Return the page's data. Its "map" is None without latent components or without terms."""
    reader = index.reader
    mask = select_documents(reader, options.where)
    lengths = reader.lengths[mask]
    duplicate_groups = duplicates(index, where=options.where) if mask.any() else []
    duplicate_ids = [group.ids for group in duplicate_groups]
    data: Json = {
        "title": options.title or _format_default_title(reader),
        "documentCount": len(lengths),
        "emptyCount": int(np.count_nonzero(lengths == 0)),
        "termCount": reader.term_count - len(reader.deletions.terms),
        "languages": reader.tokenizer.languages,
        "singularValues": reader.singular_values.astype(np.float64).round(4).tolist(),
        "energyRatio": reader.energy_ratio,
        "duplicates": _summarize_duplicates(duplicate_groups),
        "skipped": _summarize_skipped(reader) if options.where is None else None,
        "map": None,
        "topics": [],
        "groupings": {},
        "isRedacted": not options.excerpts,
    }
    documents: list[Document] = []
    if len(reader.singular_values) and lengths.any():
        sample = CorpusSample(reader, sample_documents(mask & (reader.lengths > 0)))
        documents, truncated, limit = report_documents.load_documents(sample, TEXT_BUDGET)
        data |= _analyze_sample(sample, mask, documents, duplicate_ids, options)
        if options.directory:
            data["map"] |= _embed_documents(documents, options.directory, options.fields)
            data["map"] |= {"truncatedIndices": truncated, "maxTextLength": limit}
    data["isSampled"] = 0 < len(documents) < int(np.count_nonzero(lengths))
    if not options.excerpts:
        redact_report(data, documents, duplicate_ids, bool(index.info()["settings"]["split"]))
    return data


def _format_default_title(reader: IndexReader) -> str:
    names = [escape_file_name(os.path.basename(path)) for path in reader.source_paths]
    return ", ".join(names[:3]) + ", …" * (len(names) > 3) or "Documents"


def _analyze_sample(
    sample: CorpusSample,
    mask: np.ndarray,
    documents: list[Document],
    duplicate_ids: list[list[str]],
    options: ReportOptions,
) -> Json:
    """Return the map, the topics, and the groupings by which the map can be colored."""
    training_sample = TrainingSample(sample.reader, mask)
    clusters, cluster_labels, _ = find_clusters(training_sample, options.n_clusters)
    cluster_labels = cluster_labels[sample.document_indices]
    topics, classifier = find_topics(training_sample, options.n_topics)
    topic_labels = classifier.predict_documents(sample.reader, sample.document_indices)
    groupings = {
        "cluster": _make_grouping([cluster.words for cluster in clusters], cluster_labels),
        "topic": _make_grouping([topic.words for topic in topics], topic_labels),
    }
    names, labels = group_by_directory([document.path for document in documents])
    if len(names) > 1:
        words = [group.words for group in describe_groups(sample, labels, len(names), 10, 0)]
        groupings["directory"] = _make_grouping(words, labels) | {"names": names}
    ids = [document.id for document in documents]
    originals = report_documents.find_originals(ids, duplicate_ids)
    return {
        "map": {
            "ids": ids,
            "titles": [format_title(document) or document.id for document in documents],
            "keywords": report_documents.select_keywords(sample),
            **report_documents.compute_map(sample, cluster_labels, originals),
        },
        "topics": [{"share": t.share, "ids": t.ids, "titles": t.titles} for t in topics],
        "groupings": groupings,
    }


def _embed_documents(documents: list[Document], directory: Path, fields: Sequence[str]) -> Json:
    return {
        "texts": [document.text for document in documents],
        "urls": [report_documents.format_file_url(d.path, directory) for d in documents],
        "metadata": [
            {name: str(document.metadata[name]) for name in fields if name in document.metadata}
            for document in documents
        ],
    }


def _make_grouping(group_words: list[list[str]], labels: np.ndarray) -> Json:
    names = [", ".join(words[:3]) for words in group_words]
    return {"names": names, "words": group_words, "labels": labels.tolist()}


def group_by_directory(paths: Sequence[str | None]) -> tuple[list[str], np.ndarray]:
    """Return directory names, largest first, and each path's index into them or -1.

    Names are relative to the common parent, at the greatest depth that gives at most
    `_MAX_DIRECTORIES`. Within a single directory, multi-document files are the groups.
    """
    file_counts = Counter(filter(None, paths))
    parts = {path: path.split(os.sep)[:-1] for path in file_counts}
    if len(set(map(tuple, parts.values()))) == 1 and 3 * len(file_counts) <= file_counts.total():
        parts = {path: path.split(os.sep) for path in file_counts}
    levels = zip(*parts.values(), strict=False)
    common_depth = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
    names: dict[str, str] = {}
    for depth in range(common_depth + 1, max(map(len, parts.values()), default=0) + 1):
        candidates = {path: "/".join(parts[path][common_depth:depth]) or "." for path in parts}
        if names and len(set(candidates.values())) > _MAX_DIRECTORIES:
            break
        names = candidates
    sizes = Counter(names[path] for path in paths if path in names).most_common(_MAX_DIRECTORIES)
    labels_by_name = {name: label for label, (name, _) in enumerate(sizes)}
    labels = np.array([labels_by_name.get(names.get(path or "", ""), -1) for path in paths], int)
    return list(map(escape_file_name, labels_by_name)), labels


def _summarize_duplicates(groups: list[DuplicateGroup]) -> Json:
    rows = [
        {
            "title": truncate_line(group.title),
            "ids": group.ids[:_MAX_IDS_PER_GROUP],
            "size": len(group.ids),
            "similarity": group.similarity,
            "exact": group.exact,
        }
        for group in groups[:_MAX_DUPLICATE_GROUPS]
    ]
    document_count = sum(len(group.ids) for group in groups)
    return {"groupCount": len(groups), "documentCount": document_count, "groups": rows}


def _summarize_skipped(reader: IndexReader) -> Json:
    """List skipped files relative to their source's parent, whose own path stays private."""

    def format_path(path: str) -> str:
        sources = (s for s in reader.source_paths if (path + os.sep).startswith(s + os.sep))
        return escape_file_name(
            os.path.relpath(path, os.path.dirname(next(sources, path)) or os.curdir)
        )

    files = [
        {"path": format_path(skipped.path), "reason": skipped.reason, "detail": skipped.detail}
        for skipped in reader.skipped[:_MAX_SKIPPED_FILES]
    ]
    reasons = Counter(skipped.reason for skipped in reader.skipped).most_common()
    return {"fileCount": len(reader.skipped), "reasons": reasons, "files": files}
