"""Unicode normalization and case folding, with offsets back into the original text."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

lazy import regex

# Normalization sorts each run of combining marks in quadratic time, and no script needs more than
# 8. The two half-width kana signs are letters that normalize to marks.
_MARK = r"[\p{M}\uff9e\uff9f]"
_EXCESS_MARKS = rf"({_MARK}{{8}}){_MARK}+"
# Soft hyphens, zero-width and direction marks, variation selectors.
_INVISIBLE = r"\p{Default_Ignorable_Code_Point}+"
_APOSTROPHES = "[’‘ʼ´′]"
# These would normalize to letters or digits and merge with the preceding word. Persian separates
# affixes with either a space or a zero-width non-joiner.
_WORD_BREAKS = r"[™℠№\ud800-\udfff]|(?=[¼-¾⅐-⅞])|(?<=\p{Arabic})\u200c"
# Optional diacritics: Arabic and Hebrew vowels, Greek accents, Cyrillic stress, and the combining
# dot of case-folded İ.
_OPTIONAL_MARKS = (
    r"[\u0640\u064b-\u0652\u0670\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7]+"
    r"|(?<=\p{Greek})\p{Mn}+|(?<=[аеиоуыэюяіє])[\u0300\u0301]+|(?<=i)\u0307+"
)
_NON_ASCII_DIGIT = r"[\p{Nd}--0-9]"
# Text with no match, such as most Latin or Cyrillic text, needs only case folding.
_NEEDS_NORMALIZATION = r"[^\x00-\x7fÀ-įıĴ-ľŁ-ňŌ-žȘ-țА-яё-ќўџ–—“”„«»]"
_CLUSTER = rf"(?s).(?:{_MARK}|[\u1160-\u11ff])*+"
# Includes the preceding character, which is the base of a leading combining mark.
_NON_ASCII_RUN = r"(?s).?[^\x00-\x7f]+"


@cache
def compile_unicode_pattern(source: str) -> Any:
    """Compile a pattern with Unicode properties. `regex` is imported lazily: it is slow to load."""
    return regex.compile(source, regex.VERSION1)


def fold_text(text: str) -> str:
    """Return `text` case-folded in NFKC, without invisible characters and optional diacritics."""
    if text.isascii():
        return text.lower()
    if not re.search(_NEEDS_NORMALIZATION, text):
        return text.casefold()
    text = compile_unicode_pattern(_WORD_BREAKS).sub(" ", text)
    text = compile_unicode_pattern(_INVISIBLE).sub("", text)
    text = compile_unicode_pattern(_EXCESS_MARKS).sub(r"\1", text)
    text = compile_unicode_pattern(_APOSTROPHES).sub("'", text)
    text = unicodedata.normalize("NFKD", text).casefold()
    text = compile_unicode_pattern(_OPTIONAL_MARKS).sub("", text)
    text = compile_unicode_pattern(_NON_ASCII_DIGIT).sub(lambda digit: str(int(digit[0], 10)), text)
    return unicodedata.normalize("NFKC", text)


def map_folded_offsets(text: str) -> tuple[Sequence[int], Sequence[int]]:
    """Return the start and end offset in `text` of each character of `fold_text(text)`."""
    if text.isascii():
        return range(len(text)), range(1, len(text) + 1)
    starts: list[int] = []
    ends: list[int] = []
    position = 0
    for run in re.finditer(_NON_ASCII_RUN, text):
        folded = fold_text(run[0])
        if len(folded) == len(run[0]) and folded == run[0].lower():
            continue
        starts += range(position, run.start())
        ends += range(position + 1, run.start() + 1)
        folded_end = len(starts) + len(folded)
        for cluster in compile_unicode_pattern(_CLUSTER).finditer(text, *run.span()):
            length = _measure_folded_length(cluster[0])
            starts += [cluster.start()] * length
            ends += [cluster.end()] * length
        # Folding a run can give another length than folding its clusters: truncate or pad.
        starts[folded_end:], ends[folded_end:] = [], []
        starts += [run.end() - 1] * (folded_end - len(starts))
        ends += [run.end()] * (folded_end - len(ends))
        position = run.end()
    starts += range(position, len(text))
    ends += range(position + 1, len(text) + 1)
    return starts, ends


@lru_cache(maxsize=8192)
def _measure_folded_length(cluster: str) -> int:
    return len(fold_text(cluster))
