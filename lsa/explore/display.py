"""Display forms of terms and documents: readable words and titles."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from lsa.corpus.document import Document
from lsa.index.columns import StringColumn
from lsa.index.index_reader import IndexReader
from lsa.search.snippets import get_hit_title
from lsa.text.languages import load_negations
from lsa.text.normalization import fold_text
from lsa.text.segmentation import has_unspaced_script

# Chinese particles, which form a bigram with any adjacent character.
_PARTICLES = frozenset("的了是在和与")
_MAX_MERGES = 6
# A word is extended only if more than this fraction of its occurrences have the extension.
_MIN_MERGE_RATIO = 0.7


def is_readable(word: str) -> bool:
    """Return whether `word` is meaningful in isolation, unlike a number or a single character."""
    return len(word) > 1 and not word[0].isdigit() and _PARTICLES.isdisjoint(word)


def find_readable_terms(words: StringColumn, terms: np.ndarray, count: int) -> list[int]:
    """Return the positions in `terms` of the first `count` terms whose word is readable."""
    positions = (index for index, term in enumerate(terms.tolist()) if is_readable(words[term]))
    return list(islice(positions, count))


def get_content_term_mask(reader: IndexReader) -> np.ndarray:
    """Return False for each negation, such as "not", which is indexed but has no subject."""
    tokenizer, mask = reader.tokenizer, np.ones(len(reader.words), bool)
    negations = [word for language in tokenizer.languages for word in load_negations(language)]
    terms = reader.find_terms(tokenizer.terms(negations))
    mask[terms[terms >= 0]] = False
    return mask


def merge_bigrams(words: Sequence[str], context: str) -> dict[int, str]:
    """Merge overlapping CJK bigrams into the longer words that occur in `context`.

    Each result is keyed by the lowest position in `words` of its parts.
    """
    context, remaining, merged = fold_text(context), dict(enumerate(words)), {}
    while remaining:
        position = next(iter(remaining))
        word = remaining.pop(position)
        for _ in range(_MAX_MERGES if has_unspaced_script(word) else 0):
            joins = (join for other in remaining.values() for join in _join_overlaps(word, other))
            best = max(joins, key=context.count, default=None)
            if best is None or context.count(best) <= _MIN_MERGE_RATIO * context.count(word):
                break
            word = best
            remaining = {index: other for index, other in remaining.items() if other not in word}
        merged[position] = word
    return merged


def _join_overlaps(word: str, other: str) -> list[str]:
    """Return every concatenation, in either order, in which the two strings overlap."""
    sizes = range(1, min(len(word), len(other)))
    appended = [word + other[size:] for size in sizes if word.endswith(other[:size])]
    return appended + [other[:-size] + word for size in sizes if word.startswith(other[-size:])]


def format_title(document: Document) -> str:
    return truncate_line(get_hit_title(document))


def truncate_line(text: str, width: int = 100) -> str:
    """Collapse whitespace and truncate to `width` characters, at a word boundary if possible."""
    line = " ".join(text[: 4 * width].split())
    if len(line) <= width:
        return line
    space = line.rfind(" ", width - 20, width)
    return line[: space if space > 0 else width - 1] + "…"
