"""What a scikit-learn user would write for each job on a corpus that is already factorised.

    python sklearn_jobs.py DIRECTORY JOB [ARGUMENT...]

Like lsa with its index, a job loads only the saved parts and the libraries that it needs.
"""

import pickle
import sys
from functools import cached_property
from pathlib import Path

import numpy as np


class SavedModel:
    def __init__(self, directory):
        self.directory = Path(directory)

    def write(self, texts, k):
        from scipy import sparse
        from sklearn.decomposition import TruncatedSVD
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.preprocessing import normalize

        options = {"stop_words": "english", "sublinear_tf": True, "min_df": 2}
        vectorizer = TfidfVectorizer(dtype=np.float32, **options)
        matrix, svd = vectorizer.fit_transform(texts), TruncatedSVD(k, random_state=0)
        self.directory.mkdir(exist_ok=True)
        np.save(self.directory / "vectors.npy", normalize(svd.fit_transform(matrix)))
        np.save(self.directory / "basis.npy", np.ascontiguousarray(svd.components_.T))
        sparse.save_npz(self.directory / "matrix.npz", matrix, compressed=False)
        (self.directory / "vectorizer.pickle").write_bytes(pickle.dumps(vectorizer))
        return self

    @cached_property
    def vectorizer(self):
        return pickle.loads((self.directory / "vectorizer.pickle").read_bytes())

    @cached_property
    def vectors(self):
        return np.load(self.directory / "vectors.npy")

    @cached_property
    def basis(self):
        return np.load(self.directory / "basis.npy")

    @cached_property
    def matrix(self):
        from scipy import sparse

        return sparse.load_npz(self.directory / "matrix.npz")

    def transform(self, *texts):
        return self.vectorizer.transform(texts) @ self.basis

    def search(self, *texts):
        return _select_top_ten(self.transform(*texts) @ self.vectors.T)

    def similar(self, *indices):
        from sklearn.metrics.pairwise import linear_kernel

        return _select_top_ten(linear_kernel(self.vectors[list(map(int, indices))], self.vectors))

    def similar_all(self):
        from sklearn.neighbors import NearestNeighbors

        return NearestNeighbors(n_neighbors=10).fit(self.vectors).kneighbors()[1]

    def duplicates(self):
        from sklearn.neighbors import NearestNeighbors

        return NearestNeighbors(radius=0.3).fit(self.vectors).radius_neighbors()[1]

    def topics(self):
        from sklearn.decomposition import NMF

        return _select_top_ten(NMF(20, random_state=0).fit(self.matrix).components_)

    def cluster(self):
        from sklearn.cluster import KMeans

        return KMeans(20, random_state=0).fit_predict(self.vectors)

    def terms(self, word):
        from sklearn.metrics.pairwise import cosine_similarity

        return _select_top_ten(
            cosine_similarity(self.basis[[self.vectorizer.vocabulary_[word]]], self.basis)
        )

    def export(self, path):
        import pandas as pd

        pd.DataFrame(self.vectors).to_csv(path)

    def summarize(self, path):
        from nltk.tokenize.punkt import PunktSentenceTokenizer
        from sklearn.decomposition import TruncatedSVD
        from sklearn.feature_extraction.text import TfidfVectorizer

        text = Path(path).read_text("utf-8")
        sentences = PunktSentenceTokenizer(text).tokenize(text)
        rows = TfidfVectorizer(stop_words="english").fit_transform(sentences)
        norms = np.linalg.norm(TruncatedSVD(10, random_state=0).fit_transform(rows), axis=1)
        return [sentences[index] for index in sorted(np.argsort(-norms)[:3])]


def _select_top_ten(scores):
    return np.argpartition(scores, -10)[:, -10:]


if __name__ == "__main__":
    directory, job, *arguments = sys.argv[1:]
    print(getattr(SavedModel(directory), job)(*arguments))
