"""The quality of topics, clusters and the map, and how their time grows."""

import json
import re
import shutil
from functools import cache

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.decomposition import NMF, TruncatedSVD
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.metrics import normalized_mutual_info_score as nmi
from sklearn.metrics.cluster import contingency_matrix
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from bench.datasets import read_records
from bench.measure import (
    LSA,
    Row,
    create_gensim_environment,
    get_peer_command,
    time_call,
    time_process,
)
from lsa.api.index import Index
from lsa.explore.clusters import cluster
from lsa.explore.topic_tables import compute_topic_weights
from lsa.explore.topics import topics

NEWS, DICTIONARY = "20 Newsgroups", "dictionary"
ABSTRACTS = ("cranfield", "med", "cisi", "cacm", "scifact")


@cache
def _build_index(data, name):
    sources = {NEWS: data.unpack_newsgroups, DICTIONARY: data.write_dictionary}
    if isinstance(name, int):
        source = data.write_large_corpus(name)
    else:
        source = (
            sources[name]() if name in sources else data.get_collection_path(name) / "corpus.jsonl"
        )
    directory = data.work / f"explore-{name}.lsa".replace(" ", "-")
    shutil.rmtree(directory, ignore_errors=True)
    return Index.build(source, path=directory)


def _get_texts(index):
    return [f"{document.title}\n{document.text}" for document in index]


def _fit_sklearn_tfidf(texts):
    """Return the peers' matrix and its words."""
    vectorizer = TfidfVectorizer(
        stop_words="english", min_df=2, sublinear_tf=True, dtype=np.float32
    )
    return vectorizer.fit_transform(texts), vectorizer.get_feature_names_out()


def _create_npmi_scorer(texts):
    """Return a function that gives topics' mean NPMI, over documents and on words as written."""
    vectorizer = CountVectorizer(binary=True, dtype=np.float64)
    binary_counts, columns = vectorizer.fit_transform(texts).tocsc(), vectorizer.vocabulary_

    def compute_npmi(words):
        occurrences = binary_counts[:, [columns[word] for word in words if word in columns]]
        joint = (occurrences.T @ occurrences).toarray() / len(texts) + 1e-12
        ratios = joint / np.outer(joint.diagonal(), joint.diagonal())
        return (np.log(ratios) / -np.log(joint))[np.triu_indices(len(joint), 1)].mean()

    return lambda lists: float(np.mean([compute_npmi(words) for words in lists]))


def _select_top_words(components, words):
    return words[np.argsort(-np.abs(components))[:, :10]]


def _fit_gensim_lsi(data, matrix):
    matrix_path, topics_path = data.work / "explore-tfidf.npz", data.work / "explore-lsi.npy"
    sparse.save_npz(matrix_path, matrix, compressed=False)
    command = get_peer_command("gensim_topics", create_gensim_environment(data))
    time_process(*command, matrix_path, topics_path, repeats=1)
    return np.load(topics_path)


def _measure_topics(data, name):
    index = _build_index(data, name)
    texts = _get_texts(index)
    score_topics, (matrix, words) = _create_npmi_scorer(texts), _fit_sklearn_tfidf(texts)
    ours = time_call(lambda: topics(index, 20))
    score = score_topics(topic.words for topic in ours.result)
    nmf = time_call(lambda: NMF(20, random_state=0).fit(matrix), repeats=1)
    peers = {
        "scikit-learn NMF": nmf.result.components_,
        "gensim LSI": _fit_gensim_lsi(data, matrix),
    }
    for peer, components in peers.items():
        yield Row(
            "topic coherence (NPMI)",
            name,
            score,
            peer,
            score_topics(_select_top_words(components, words)),
        )
    yield Row("`topics`, 20 topics", name, ours, "scikit-learn NMF, the fit alone", nmf)


def coherence(data):
    yield from _measure_topics(data, NEWS)


def coherence_elsewhere(data):
    for name in (*ABSTRACTS, DICTIONARY):
        yield from _measure_topics(data, name)


def _measure_clusters(name, index, true_labels):
    count, matrix = len(set(true_labels)), _fit_sklearn_tfidf(_get_texts(index))[0]
    scores = {}
    for k in (20, 50, 100, 200, 300):
        points = normalize(TruncatedSVD(k, random_state=0).fit_transform(matrix))
        scores[k] = nmi(true_labels, KMeans(count, n_init=3, random_state=0).fit_predict(points))
    best, automatic = max(scores, key=scores.get), cluster(index)
    return Row(
        f"{count} clusters against the true groups (NMI)",
        name,
        nmi(true_labels, cluster(index, count).labels),
        f"scikit-learn TF-IDF, SVD and KMeans, at its best k ({best})",
        scores[best],
        f"automatic count: {len(automatic.clusters)}: {nmi(true_labels, automatic.labels):.3f}",
    )


def _get_newsgroups(index):
    return np.array([document.path.replace("\\", "/").split("/")[-2] for document in index])


def clusters(data):
    index = _build_index(data, NEWS)
    yield _measure_clusters(NEWS, index, _get_newsgroups(index))


def clusters_elsewhere(data):
    """MED's documents by the query that they answer, and four collections mixed."""
    records = {
        name: read_records(data.get_collection_path(name) / "corpus.jsonl") for name in ABSTRACTS
    }
    texts = {
        name: {
            record["_id"]: f"{record.get('title', '')}\n{record['text']}" for record in collection
        }
        for name, collection in records.items()
    }
    lines = (data.get_collection_path("med") / "qrels.tsv").read_text().splitlines()[1:]
    query_by_document = {document: query for query, document, _ in map(str.split, lines)}
    index = Index.build([texts["med"][document] for document in query_by_document])
    yield _measure_clusters("MED, by query", index, list(query_by_document.values()))
    mixed = [(name, text) for name in ABSTRACTS[:4] for text in texts[name].values()]
    index = Index.build([text for _, text in mixed])
    yield _measure_clusters("four collections, mixed", index, [name for name, _ in mixed])


def _label_documents(index):
    """Return the cluster and the main topic of each id, with default options."""
    clustering, weights = cluster(index, fields=[]), compute_topic_weights(index)
    return (
        dict(zip(clustering.ids, clustering.labels, strict=True)),
        dict(zip(weights.ids, weights.weights.argmax(axis=1), strict=True)),
    )


def _compare_labels(before, after):
    """Return the fraction of documents with the same number, and that after optimal renumbering."""
    old, new = np.array([(label, after[id]) for id, label in before.items()]).T
    table = contingency_matrix(old, new)
    return np.mean(old == new), table[linear_sum_assignment(-table)].sum() / len(old)


def stability(data):
    """Add 1 to 5 documents to at most 2,000, through `Index.add` and through a fresh build."""
    for name in (NEWS, "cranfield", "cisi", "scifact"):
        texts = _get_texts(_build_index(data, name))
        order = np.random.default_rng(0).permutation(len(texts))[:2_015]
        documents = [(str(i), texts[i]) for i in order]
        base, results = dict(documents[15:]), {"`Index.add`": [], "a fresh build": []}
        before = _label_documents(Index.build(base))
        for count in range(1, 6):
            added = dict(documents[count * (count - 1) // 2 :][:count])
            updated = Index.build(base)
            updated.add(added)
            for method, index in zip(results, (updated, Index.build(added | base)), strict=True):
                results[method].append(
                    list(map(_compare_labels, before, _label_documents(index), strict=True))
                )
        for method, trials in results.items():
            for kind, (same, matched) in zip(("cluster", "topic"), np.mean(trials, 0), strict=True):
                check = f"{matched:.3f} stay in the same group, whatever its number"
                yield Row(f"same {kind} number after {method}", name, float(same), check=check)


def long_document(data):
    """`lsa duplicates` on 20 Newsgroups plus one document of 200 MB."""
    texts, directory = _get_texts(_build_index(data, NEWS)), data.work / "explore-long.lsa"
    shutil.rmtree(directory, ignore_errors=True)
    Index.build([*texts, ("\n".join(texts) * 6)[:200_000_000]], path=directory)
    with_long, without = (
        time_process(LSA, "duplicates", "-i", path)
        for path in (directory, _build_index(data, NEWS).path)
    )
    yield Row("`lsa duplicates`", "with one 200 MB document", with_long, "without it", without)


def _run_report(data, name):
    """Return the timing of `lsa report`, and the data in its page."""
    page = data.work / "explore-report.html"
    timing = time_process(LSA, "report", "-i", _build_index(data, name).path, "-o", page, repeats=1)
    match = re.search('type="application/json">(.*?)</script>', page.read_text("utf-8"))
    return timing, json.loads(match[1]), f"{page.stat().st_size / 1e6:.1f} MB"


def _compute_neighbor_purity(points, groups):
    neighbors = NearestNeighbors(n_neighbors=10).fit(points).kneighbors(return_distance=False)
    return float(np.mean(groups[neighbors] == groups[:, None]))


def report(data):
    for name in (DICTIONARY, NEWS):
        timing, page_data, size = _run_report(data, name)
        check = f"{len(page_data['map']['ids']):,} documents mapped, {size}"
        yield Row("`lsa report`, whole process", name, timing, check=check)
    index, points = (
        _build_index(data, NEWS),
        np.column_stack([page_data["map"]["x"], page_data["map"]["y"]]),
    )
    groups = _get_newsgroups(index)
    ours, baseline = (
        _compute_neighbor_purity(points, groups),
        _compute_neighbor_purity(index.vectors[:, :2], groups),
    )
    yield Row(
        "neighbours on the map from the same group",
        NEWS,
        ours,
        "the first two components",
        baseline,
    )


def growth(data):
    page = data.work / "explore-report.html"
    commands = [
        ("topics",),
        ("terms", "horse"),
        ("export", "topics", "-o", data.work / "explore-topics.parquet"),
        ("cluster", "--format", "csv"),
        ("duplicates", "--format", "json"),
        ("report", "-o", page),
    ]
    for command in commands:
        small, large = (
            time_process(LSA, *command, "-i", _build_index(data, count).path, repeats=1)
            for count in (120_000, 1_200_000)
        )
        check = f"{large.seconds / small.seconds:.1f}x the time"
        yield Row(f"`lsa {command[0]}`", "1.2 million documents", large, "a tenth", small, check)


JOBS = [
    coherence,
    coherence_elsewhere,
    clusters,
    clusters_elsewhere,
    stability,
    long_document,
    report,
    growth,
]
