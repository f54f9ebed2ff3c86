"""Search for a batch of queries: parse, score, adjust, blend, select the top k and create hits.

Each scoring step is one kernel call for the whole batch, which releases the GIL.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lsa.search.adjustments import add_file_name_scores, apply_operators
from lsa.search.bm25 import Bm25Scorer, QueryTerms, TermWeights
from lsa.search.hit_fields import build_hits, load_fields
from lsa.search.hits import Hit
from lsa.search.hybrid_scoring import MIN_COSINE, PassageGains, blend_scores
from lsa.search.latent_space import LatentSpace
from lsa.search.posting_scorer import PostingScorer
from lsa.search.query_analysis import Query, QueryAnalyzer
from lsa.search.scoring import Boost, ScoringFunction
from lsa.search.stored_parts import StoredParts
from lsa.search.top_k import ResultFilter, ScoreBatch, collect_top_k


class BatchSearch(NamedTuple):
    """The arguments of one call of `search` or `search_many`. Threads may share it."""

    scorer: Bm25Scorer
    stored_tokens: list[StoredParts]
    analyzer: QueryAnalyzer
    space: LatentSpace
    mode: str
    result_filter: ResultFilter
    explain: bool
    plain: bool

    def run(self, items: Sequence[tuple[str, str]]) -> list[list[Hit]]:
        """Return the hits for each (id, text)."""
        query_ids, texts = zip(*items, strict=True)
        queries, terms = self.analyzer.analyze_queries(texts, self.plain)
        weights, keyword = self.scorer.score_queries(terms, self.mode == "blend")
        boosts, min_reranked_scores = self._adjust_scores(queries, keyword.scores)
        if self.mode == "blend":
            inputs = terms, weights, keyword, min_reranked_scores
            batch, passages = blend_scores(self.space, self.stored_tokens, *inputs)
        else:
            batch, passages = self._create_unblended_batch(terms, weights, keyword.scores), None
        if self.result_filter.get_min_score(0) < 0:
            self._exclude_unmatched_queries(terms, boosts, batch)
        max_score = 1.0 if self.mode == "latent" else np.inf
        result = collect_top_k(self.space, batch, self.result_filter, max_score=max_score)
        batch = batch._replace(keyword_scores=np.zeros(0))  # Hits must not keep these alive.
        scored = _ScoredBatch(
            self.space, self.explain, queries, terms, weights, boosts, passages, batch
        )
        loaders = (partial(scored.load_fields, row) for row in range(len(queries)))
        return build_hits(self.space.reader, result, query_ids, loaders)

    def _adjust_scores(
        self, queries: list[Query], scores: np.ndarray
    ) -> tuple[defaultdict[int, list[Boost]], np.ndarray]:
        """Return each query's boosts, and the keyword score from which a document is reranked."""
        reader, file_names = self.space.reader, self.analyzer.file_names
        boosts, min_scores = defaultdict[int, list[Boost]](list), np.zeros(len(queries), np.float32)
        matches_names = self.mode != "latent" and file_names.has_names
        for row, query in enumerate(queries):
            if matches_names:
                boosts[row] += add_file_name_scores(reader, file_names, query, scores[row])
            is_constrained = query.required or query.excluded or query.excluded_terms or query.name
            if is_constrained and (
                boost := apply_operators(reader, query, scores[row], self.result_filter)
            ):
                boosts[row].append(boost)
                # If some documents have the query verbatim, only those are reranked.
                min_scores[row] = boost.values[0]
        return boosts, min_scores

    def _exclude_unmatched_queries(
        self, terms: QueryTerms, boosts: defaultdict[int, list[Boost]], batch: ScoreBatch
    ) -> None:
        """Give no hits to a query that matches nothing, even with a negative `min_score`."""
        for row, scores in enumerate(batch.keyword_scores):
            is_known = terms.terms[slice(*terms.offsets[row : row + 2])] >= 0
            has_keywords = self.mode != "latent" and (is_known.any() or boosts[row])
            if not (has_keywords or batch.latent_weights[row]):
                scores[:] = -np.inf

    def _create_unblended_batch(
        self, terms: QueryTerms, weights: TermWeights, scores: np.ndarray
    ) -> ScoreBatch:
        """Return BM25 alone or the cosine alone, according to `mode`."""
        ones, zeros = np.ones(len(scores)), np.zeros(len(scores))
        if self.mode == "keyword":
            directions = np.zeros((len(scores), self.space.k), np.float32)
            return ScoreBatch(scores, ones, zeros, np.inf * ones, directions)
        directions, coverages = self.space.compute_directions(
            terms.offsets, terms.terms, weights.counts
        )
        return ScoreBatch(scores, zeros, np.sign(coverages), MIN_COSINE * ones, directions)


class _ScoredBatch(NamedTuple):
    """What the hits of a batch need to load their explanations and passages later."""

    space: LatentSpace
    explain: bool
    queries: list[Query]
    terms: QueryTerms
    weights: TermWeights
    boosts: dict[int, list[Boost]]
    passages: PassageGains | None
    batch: ScoreBatch

    def load_fields(self, row: int, index: int, field: str) -> dict[str, Any]:
        return load_fields(
            self._create_function(row), self.queries[row], self.explain, index, field
        )

    def _create_function(self, row: int) -> ScoringFunction:
        start, stop = self.terms.offsets[row : row + 2]
        entries = start + self.weights.counts[start:stop].nonzero()[0]
        entries = entries[self.terms.terms[entries].argsort()]
        boosts = self.boosts.get(row, [])
        if passages := self.passages:
            boosts = [*boosts, Boost("(passage)", passages.documents[row], passages.gains[row])]
        return ScoringFunction(
            PostingScorer(self.space.reader, "bm25"),
            self.terms.terms[entries],
            self.weights.weights[entries],
            self.space,
            self.batch.directions[row],
            self.batch.latent_weights.item(row),
            boosts,
            keyword_scale=self.batch.keyword_scales.item(row),
            window_idfs=self.weights.window_idfs[entries],
        )
