"""`TfidfVectorizer`, which stems, against scikit-learn's, which does not."""

from collections import Counter

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

import lsa
from bench.datasets import read_records
from bench.measure import Row, time_call


def time_fit_transform(data):
    abstracts = [
        record["text"]
        for record in read_records(data.get_collection_path("scifact") / "corpus.jsonl")
    ]
    corpora = {
        "20 Newsgroups": data.load_newsgroups()[0],
        "dictionary": data.load_dictionary(),
        "SciFact": abstracts,
        "100 abstracts": abstracts[:100],
    }
    for name, texts in corpora.items():
        check = _verify_counts(texts)
        ours = time_call(lambda texts=texts: lsa.TfidfVectorizer().fit_transform(texts), 5)
        peer = TfidfVectorizer(dtype=np.float32)
        theirs = time_call(lambda texts=texts, peer=peer: peer.fit_transform(texts), 2)
        yield Row("`TfidfVectorizer`", name, ours, "scikit-learn", theirs, check)


def time_same_matrix(data):
    """Both sides compute scikit-learn's matrix."""
    texts = data.load_newsgroups()[0]
    arguments = {"token_pattern": TfidfVectorizer().token_pattern, "sublinear_tf": False}
    ours = time_call(lambda: lsa.TfidfVectorizer(**arguments).fit_transform(texts), 5)
    theirs = time_call(lambda: TfidfVectorizer().fit_transform(texts), 2)
    check = f"within {abs(ours.result - theirs.result).max():.0e}"
    job = "`TfidfVectorizer`, scikit-learn's terms"
    yield Row(job, "20 Newsgroups", ours, "scikit-learn", theirs, check)


def time_chinese(data):
    """Both sides count characters and pairs of them, in the translations of Linux's manual."""
    files = sorted((data.unpack_linux() / "Documentation" / "translations").glob("zh_*/**/*.*"))
    texts = [file.read_text("utf-8") for file in files]
    check = _verify_counts(texts)
    ours = time_call(lambda: lsa.TfidfVectorizer().fit_transform(texts), 5)
    peer = TfidfVectorizer(analyzer="char", ngram_range=(1, 2), dtype=np.float32)
    theirs = time_call(lambda: peer.fit_transform(texts))
    yield Row("`TfidfVectorizer`", "Chinese manual", ours, "scikit-learn", theirs, check)


def _verify_counts(texts):
    """Compare some rows of the compiled counter's with the plain Python tokenizer's."""
    vectorizer = lsa.TfidfVectorizer(local_weight="raw", global_weight=None, norm=None)
    counts, terms = vectorizer.fit_transform(texts), vectorizer.get_feature_names_out()
    rows = range(0, len(texts), len(texts) // 1000 + 1)
    exact_count = sum(
        dict(zip(terms[counts[row].indices], counts[row].data, strict=True))
        == Counter(vectorizer.tokenizer_(texts[row]))
        for row in rows
    )
    return f"{exact_count} of {len(rows)} rows exact"


JOBS = [time_fit_transform, time_same_matrix, time_chinese]
