"""The two halves of a blended search: bm25s, and then an exact scan by faiss.

It is spared placing each query in the latent space, and joining the two rankings.
"""

import bm25s
import faiss
import Stemmer


class HybridRetriever:
    name = "bm25s, then faiss"

    def __init__(self, texts, vectors):
        stemmer = Stemmer.Stemmer("english")
        self.options = {"stopwords": "en", "stemmer": stemmer, "show_progress": False}
        self.retriever = bm25s.BM25()
        self.retriever.index(bm25s.tokenize(texts, **self.options), show_progress=False)
        self.vectors, self.flat = vectors, faiss.IndexFlatIP(vectors.shape[1])
        self.flat.add(vectors)

    def search(self, texts):
        tokens = bm25s.tokenize(texts, return_ids=False, **self.options)
        keyword = self.retriever.retrieve(tokens, k=10, show_progress=False)
        return keyword, self.flat.search(self.vectors[: len(texts)], 10)
