"""Run judged queries in each ranking mode, and score the rankings with ir-measures."""

import ast
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched
from numbers import Integral
from typing import Any, Literal

from lsa.api.index import Index, StrPath, get_reader
from lsa.errors import InputError, import_extra
from lsa.evaluation.id_alignment import JudgedQueries, align_ids
from lsa.evaluation.qrels import load_qrels
from lsa.evaluation.query_files import read_queries
from lsa.progress import track_stage
from lsa.search.hits import Hit
from lsa.search.scoring import MODES
from lsa.validation import check_choice

MEASURES = ("nDCG@10", "MAP", "MRR", "Recall@100")
# Ranking depth for measures without a cutoff, as in TREC runs.
_DEFAULT_DEPTH = 1000
_BATCH_SIZE = 64
_MEASURE_PATTERN = re.compile(r"(\w+)\s*(\(.*\))?\s*(?:@(.+))?")


@dataclass(frozen=True)
class Evaluation:
    """The ranking quality of one mode with the first `components` components (None for BM25).

    `scores` maps each measure to its mean over the judged queries, and `queries` is their count.
    """

    mode: str
    components: int | None
    queries: int
    scores: dict[str, float]


def evaluate(
    index: Index,
    queries: StrPath | Mapping[str, str],
    qrels: StrPath | Mapping[str, Mapping[str, int]],
    *,
    modes: Sequence[str] = MODES,
    measures: Sequence[str] = MEASURES,
    components: Iterable[int] | int | Literal["sweep"] | None = None,
    plain: bool = False,
) -> list[Evaluation]:
    """Score the index on judged queries, for each mode and each number of components.

    A judged query with no hits scores 0. A query that is not judged is not run.

    Args:
        queries: A file in BEIR or TREC format, or a mapping from id to text.
        qrels: Such a file, or grades by query id and then document id. Above 0 is relevant.
        measures: Names of measures in ir-measures, such as "P@5".
        components: Values of k to try, up to the index's own, or "sweep" for a range of them.
        plain: Whether quotes, - and * in the queries are plain text, as for `Index.search`.
    """
    measures_by_name = {name: parse_measure(name) for name in _list_names("measures", measures)}
    modes = _list_names("modes", modes)
    for mode in modes:
        check_choice("modes", mode, MODES)
    reader = get_reader(index)
    ranks = _resolve_components(components, len(reader.singular_values))
    grades = load_qrels(qrels)
    texts = queries if isinstance(queries, Mapping) else read_queries(queries, grades)
    judged = align_ids(reader, {str(id): text for id, text in texts.items()}, grades)
    runs = [(mode, k) for mode in modes for k in ([None] if mode == "keyword" else ranks)]
    query_count, results = len(judged.texts), []
    with track_stage("Running queries", len(runs) * query_count) as advance:
        for mode, k in runs:
            search = partial(index.search_many, mode=mode, components=k or None, plain=plain)
            aggregators = {measure: measure.aggregator() for measure in measures_by_name.values()}
            for ids in batched(judged.texts, _BATCH_SIZE, strict=False):
                for score in _score_queries(search, judged, ids, list(aggregators)):
                    aggregators[score.measure].add(score.value)
                advance(len(ids))
            scores = {name: aggregators[m].result() for name, m in measures_by_name.items()}
            results.append(Evaluation(mode, k, query_count, scores))
    return results


def _score_queries(
    search: Callable[..., list[list[Hit]]],
    judged: JudgedQueries,
    ids: Sequence[str],
    measures: list[Any],
) -> Iterable[Any]:
    """Return one ir-measures `Metric` for each measure and each query in `ids`."""
    depth = max(measure.params.get("cutoff", _DEFAULT_DEPTH) for measure in measures)
    texts = {id: judged.texts[id] for id in ids}
    results = search(texts, top=depth)
    # trec_eval breaks score ties by document id, so ranks serve as scores to preserve the order.
    run = {
        id: {hit.id: -float(hit.rank) for hit in hits}
        for id, hits in zip(ids, results, strict=True)
        if hits
    }
    qrels = {id: judged.qrels[id] for id in ids}
    return import_extra("ir_measures", "evaluate").iter_calc(measures, qrels, run)


def parse_measure(name: str) -> Any:
    """Return the ir-measures measure for a name such as "nDCG@10" or "AP(rel=2)".

    Only measures whose providers come with ir-measures itself are accepted.
    """
    ir_measures = import_extra("ir_measures", "evaluate")
    providers = ir_measures.pytrec_eval, ir_measures.msmarco, ir_measures.judged
    try:
        measure = _build_measure(str(name).strip(), ir_measures.measures.registry)
        if (
            any(provider.supports(measure) for provider in providers)
            and 0 < measure.params.get("cutoff", 1) < 1 << 31
            and measure.params.get("rel", 1) > 0
        ):
            return measure
    except ValueError, SyntaxError, KeyError, AssertionError, TypeError:
        pass
    raise InputError(f'Cannot compute "{name}"; give a measure such as nDCG@10, MAP or P@5.')


def _build_measure(name: str, registry: dict[str, Any]) -> Any:
    # ir_measures.parse_measure, as of 0.4.3, uses ast.Num, which Python 3.14 removed.
    if not (match := _MEASURE_PATTERN.fullmatch(name)):
        raise ValueError(name)
    kind, arguments, cutoff = match.groups()
    call = ast.parse(f"measure{arguments or '()'}", mode="eval").body
    if not isinstance(call, ast.Call) or call.args:
        raise ValueError(name)
    options = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
    measure = {key.lower(): value for key, value in registry.items()}[kind.lower()](**options)
    return measure @ ast.literal_eval(cutoff.strip()) if cutoff else measure


def _list_names(parameter: str, names: Sequence[str]) -> list[str]:
    if not names:
        raise InputError(f"`{parameter}` cannot be empty.")
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def _resolve_components(components: Iterable[int] | int | str | None, max_k: int) -> list[int]:
    """Return the distinct values of k to evaluate, in ascending order."""
    if components is None:
        return [max_k]
    if isinstance(components, str):
        check_choice("components", components, ["sweep"])
        # A geometric sequence with a ratio of about √2, from max_k / 32.
        steps = (base << shift for shift in range(max_k.bit_length()) for base in (1, 3))
        return [*sorted(k for k in steps if max_k / 32 <= k < max_k / 1.1), max_k]
    ranks = list(components) if isinstance(components, Iterable) else [components]
    for k in ranks:
        if not isinstance(k, Integral) or not 1 <= k <= max_k:
            raise InputError(
                f"`components` cannot be {k}: the index has {max_k} components. "
                "Give a count from 1 to that, or index again with more."
            )
    return sorted(set(map(int, ranks))) or [max_k]
