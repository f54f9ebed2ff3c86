"""The scorers, latent spaces and caches that all queries to one index generation share."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import batched, chain
from numbers import Integral, Real
from typing import Any

import numpy as np

from lsa.errors import InputError
from lsa.index.index_reader import IndexReader
from lsa.search.hits import Hit
from lsa.search.latent_space import LatentSpace
from lsa.search.posting_scorer import PostingScorer
from lsa.search.query_analysis import QueryAnalyzer
from lsa.search.scoring import MODES
from lsa.search.stored_parts import StoredParts
from lsa.search.top_k import ResultFilter
from lsa.validation import check_choice, check_count
lazy from lsa.runtime.blas import get_allowed_threads
lazy from lsa.runtime.threads import map_in_threads
lazy from lsa.search.batch_search import BatchSearch
lazy from lsa.search.bm25 import Bm25Scorer
lazy from lsa.search.filters import match_path_globs
lazy from lsa.search.passage_scoring import open_tokens

type PathFilter = str | os.PathLike[str] | Iterable[str] | None
type FieldFilter = str | Iterable[str] | Mapping[str, Any] | None

# A batch has a score for each query and document, and these should stay within the CPU cache.
_MAX_BATCH_SCORES, _MAX_BATCH_QUERIES = 1 << 20, 256
# Parsing queries and creating hits hold the GIL, so more threads would only take more memory.
_MAX_THREADS, _MAX_SERIAL_QUERIES = 8, 100


class Ranker:
    def __init__(self, reader: IndexReader) -> None:
        self.reader = reader
        self.analyzer = QueryAnalyzer(reader)
        self.tfidf = PostingScorer(reader, reader.local_weight, normalize=True)
        self._spaces: dict[bool, LatentSpace] = {}
        self._cached_path_mask: tuple[object, np.ndarray] | None = None

    def create_filter(
        self, top: int, path: PathFilter, min_score: float | None, where: FieldFilter = None
    ) -> ResultFilter:
        check_count("top", top)
        if min_score is not None:
            # A NaN test that, unlike `math.isnan`, accepts an integer beyond the range of float.
            if not isinstance(min_score, Real) or min_score != min_score:
                raise InputError(f"`min_score` cannot be {min_score!r}; give a number.")
            min_score = float(min(max(min_score, -2.0), 1e30))  # Finite as a float32.
        mask = self.reader.fields.match(where) if where is not None else None
        if path is not None:
            mask = self._match_paths(path) if mask is None else mask & self._match_paths(path)
        return ResultFilter(min(int(top), max(self.reader.document_count, 1)), min_score, mask)

    def get_space(self, mode: str, components: int | None = None) -> LatentSpace:
        check_choice("mode", mode, MODES)
        if (space := self._spaces.get(shrunk := mode != "latent")) is None:
            space = self._spaces[shrunk] = LatentSpace(self.reader, shrunk=shrunk)
        if components is None or components == space.k:
            return space
        is_integer = isinstance(components, Integral) and not isinstance(components, bool)
        if not is_integer or not 0 < components < space.k:
            expected = f"give 1 to {space.k}" if space.k else "the index has no latent space"
            raise InputError(f"`components` cannot be {components!r}; {expected}.")
        return LatentSpace(self.reader, shrunk=shrunk, n_components=int(components))

    def search_queries(
        self,
        queries: Sequence[tuple[str, str]],
        mode: str,
        components: int | None,
        result_filter: ResultFilter,
        explain: bool,
        plain: bool,
    ) -> Iterator[list[Hit]]:
        """Yield the hits for each (id, text)."""
        space = self.get_space(mode, components)
        if not self.reader.document_count:
            yield from ([] for _ in queries)
            return
        search = BatchSearch(
            self._bm25,
            self._stored_tokens,
            self.analyzer,
            space,
            mode,
            result_filter,
            explain,
            plain,
        )
        max_size = min(_MAX_BATCH_SCORES // self.reader.document_count + 1, _MAX_BATCH_QUERIES)
        jobs = min(math.ceil(len(queries) / min(max_size, _MAX_SERIAL_QUERIES)), _MAX_THREADS)
        if jobs <= 1:
            yield from search.run(queries) if queries else ()
            return
        jobs = min(jobs, get_allowed_threads())
        batch_count = jobs * math.ceil(len(queries) / (jobs * max_size))  # Equal for each thread.
        batches = batched(queries, math.ceil(len(queries) / batch_count), strict=False)
        yield from chain.from_iterable(map_in_threads(search.run, batches, jobs))

    @cached_property
    def _bm25(self) -> Bm25Scorer:
        return Bm25Scorer(self.reader)

    @cached_property
    def _stored_tokens(self) -> list[StoredParts]:
        return open_tokens(self.reader)

    def _match_paths(self, path: PathFilter) -> np.ndarray:
        items = [path] if isinstance(path, str) or not isinstance(path, Iterable) else list(path)
        globs = [os.fspath(item) if isinstance(item, os.PathLike) else item for item in items]
        valid = [g for g in globs if isinstance(g, str) and g.strip("! ") and "\0" not in g]
        if len(valid) < len(globs):
            raise InputError(f'`path` cannot be {path!r}; give globs, such as "notes/*.md".')
        key, cached = (valid, os.getcwd()), self._cached_path_mask
        if cached is None or cached[0] != key:
            cached = self._cached_path_mask = key, match_path_globs(self.reader, valid)
        return cached[1]
