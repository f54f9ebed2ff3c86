"""Recognize worded rating scales, such as "Disagree" to "Agree"; apply explicit orders."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

from lsa.errors import InputError, format_names
from lsa.tabular.schema import Column, Encoding, Role, normalize_level

logger = logging.getLogger(__name__)

_MIN_SCALE_POINTS = 3
_BIPOLAR_TERMS = (
    ("disagree", "agree"),
    ("(?:dis|un)satisfied", "satisfied"),
    ("unlikely", "likely"),
    ("unimportant", "important"),
    ("unhappy", "happy"),
    ("(?:difficult|hard)", "easy"),
    ("negative", "positive"),
    ("oppose", "(?:support|favou?r)"),
    ("low", "high"),
)
_MIDPOINT = "neutral|undecided|neither(?: .+ nor .+)?|medium|moderate"
_UNIPOLAR_SCALES = (
    "never;almost never|very rarely;rarely|seldom;occasionally;sometimes;often|frequently;"
    "very often;usually|most of the time;almost always;always",
    "very poor|very bad|terrible;poor|bad;below average;fair;average|neutral|ok|okay;"
    "above average;good;very good;excellent",
    "none|no;minimal;mild;moderate;severe;very severe",
    r"not at all(?: \w+)?;not very \w+;(?:slightly|a little)(?: \w+)?;somewhat(?: \w+)?;"
    r"moderately(?: \w+)?;quite(?: a bit| \w+);very(?: \w+)?|a lot;extremely(?: \w+)?",
)


def apply_level_order(column: Column, levels: Sequence[str]) -> Column:
    """Return a categorical `column` as an ordinal one with `levels`, which must cover its own."""
    spellings = {normalize_level(level): level for level in column.levels}
    keys = [normalize_level(level) for level in levels]
    if len(set(keys)) < max(len(keys), 2):
        raise InputError(f'`ordinal` needs two or more distinct levels for column "{column.name}".')
    if unlisted := [spellings[key] for key in spellings if key not in keys]:
        raise InputError(
            f'Column "{column.name}" has {format_names(unlisted)}, which `ordinal` does not list. '
            "Add each to the order, or to `missing`."
        )
    ordered = tuple(map(spellings.get, keys, levels, strict=True))
    role = Role.target if column.role is Role.target else Role.ordinal
    return replace(column, role=role, levels=ordered, encoding=Encoding.ordinal)


def infer_ordinal_columns(columns: Sequence[Column]) -> dict[str, Column]:
    """Return, by name, the categorical `columns` whose levels all belong to one known scale.

    A scale's points are those that any column uses, so all its columns get the same codes.
    """
    ordinal: dict[str, Column] = {}
    near_matches = {}
    for scale in _compile_scales():
        members = {}
        for column in columns:
            if column.name in ordinal or len(column.levels) > len(scale) + 2:
                continue
            ranks = {level: _find_rank(level, scale) for level in column.levels}
            by_rank = {rank: level for level, rank in ranks.items() if rank is not None}
            if len(by_rank) == len(ranks):
                members[column] = by_rank
            elif len(by_rank) > _MIN_SCALE_POINTS:
                near_matches[column.name] = [level for level in ranks if ranks[level] is None]
        points = {rank: level for by_rank in members.values() for rank, level in by_rank.items()}
        for column, by_rank in members.items() if len(points) >= _MIN_SCALE_POINTS else ():
            levels = [by_rank.get(rank, points[rank]) for rank in sorted(points)]
            ordinal[column.name] = apply_level_order(column, levels)
    _report_near_matches({n: v for n, v in near_matches.items() if v and n not in ordinal})
    return ordinal


@cache
def _compile_scales() -> list[list[re.Pattern[str]]]:
    """Return each scale as one pattern per point, from lowest to highest."""
    scales = [scale.split(";") for scale in _UNIPOLAR_SCALES]
    for terms in reversed(_BIPOLAR_TERMS):
        negative, positive = (
            [
                f"(?:extremely|completely|totally) {term}",
                f"(?:strongly|very|highly) {term}|{term} strongly",
                term,
                f"(?:moderately|mostly) {term}",
                f"(?:somewhat|tend to) {term}|{term} somewhat",
                f"slightly {term}|{term} (?:slightly|a little)",
            ]
            for term in terms
        )
        scales.insert(0, [*negative, _MIDPOINT, *positive[::-1]])
    return [list(map(re.compile, scale)) for scale in scales]


def _find_rank(level: str, scale: list[re.Pattern[str]]) -> int | None:
    text = re.sub(r"^\(?\d+ ?[-=.:)] ?| \(\d+\)$", "", normalize_level(level).replace("_", " "))
    return next((rank for rank, pattern in enumerate(scale) if pattern.fullmatch(text)), None)


def _report_near_matches(other_levels: Mapping[str, list[str]]) -> None:
    if other_levels:
        logger.warning(
            "Treated as unordered: %s, whose rating scale also has %s. Add that to `missing`, or "
            "give the order to `ordinal`.",
            format_names(other_levels, 5),
            format_names(sorted({level for levels in other_levels.values() for level in levels})),
        )
