"""Exact phrase matching: postings and tokens give the candidates, and the stored text decides."""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from lsa.index.index_reader import IndexReader
from lsa.indexing.passages import FLAG_BITS, HEADING_FLAG, TOKENS, VARIANT_FLAG, hash_tokens
from lsa.search.passage_scoring import iter_byte_ranges
from lsa.storage.string_array import hash_strings, split_by_size
from lsa.text.normalization import fold_text, map_folded_offsets
from lsa.text.segmentation import has_unspaced_script
from lsa.text.tokenizer import Tokenizer

_CHUNK_TOKENS = 1 << 15
_SCAN_BYTES = 1 << 20
_SEPARATOR = r"[\W_]"
# A letter or digit of a script that separates its words; Thai, at U+0E00, is the first not to.
_SPACED_LETTER = r"[^\W_\u0e00-\U0010ffff]"


class Phrase(NamedTuple):
    """A word sequence. `pattern` matches the stored text if `is_verbatim`, else its folded form."""

    text: str
    terms: list[str]
    pattern: re.Pattern[str]
    is_verbatim: bool
    prefilter: re.Pattern[str] | None = None  # Matches wherever `pattern` does, and scans faster.

    def find_span(self, text: str) -> tuple[int, int] | None:
        """Return the start and end in `text` of the first match."""
        if self.prefilter and not self.prefilter.search(text):
            return None
        match = self.pattern.search(text if self.is_verbatim else fold_text(text))
        if match is None or self.is_verbatim or text.isascii():
            return match and match.span()
        starts, ends = map_folded_offsets(text)
        return starts[match.start()], ends[match.end() - 1]


def compile_phrase(tokenizer: Tokenizer, text: str) -> Phrase | None:
    """Match the words of `text` in order, in any case, with any punctuation between them."""
    words, folded = tokenizer.words(text), fold_text(text)
    if not words:
        return None
    is_unspaced = has_unspaced_script(folded)
    units = [re.escape(unit) for unit in (folded.split() if is_unspaced else words)]
    pattern = f"{_SEPARATOR}{'*' if is_unspaced else '+'}".join(units)
    if not is_unspaced:
        # The lookbehind follows the first word, since `re` scans fastest for a literal prefix.
        boundary = f"(?<!{_SPACED_LETTER}{units[0]})"
        pattern = f"{units[0]}{boundary}{pattern[len(units[0]) :]}(?!{_SPACED_LETTER})"
    terms = list(filter(None, tokenizer.terms(words)))
    return Phrase(text, terms, re.compile(pattern), False)


def compile_name(tokenizer: Tokenizer, words: list[str]) -> Phrase:
    """Match `words` with their punctuation. An upper-case stop word must be upper case."""
    upper_case = [w for w in words if w.isupper() and w.isalpha() and not tokenizer(w)]
    units = (word if word in upper_case else f"(?i:{re.escape(word)})" for word in words)
    body, text = r"[\s-]+".join(units), " ".join(words)
    pattern = re.compile(rf"(?<!{_SPACED_LETTER}|_){body}(?!{_SPACED_LETTER}|_|(?<=\d)\.\d)")
    prefilter = re.compile(rf"{upper_case[0]}(?![A-Za-z])") if upper_case else None
    terms = list(filter(None, tokenizer.terms(tokenizer.words(text))))
    return Phrase(text, terms, pattern, True, prefilter)


def find_candidates(reader: IndexReader, phrase: Phrase) -> np.ndarray:
    """Return the ascending indices of the documents that have every term of `phrase`."""
    if not phrase.terms or reader.tokenizer.ngram_range[0] > 1:
        return np.arange(reader.document_count)
    terms = reader.find_terms(set(phrase.terms))
    if terms.min() < 0:
        return np.zeros(0, np.intp)
    documents, *others = sorted((reader.get_postings(term)[0] for term in terms.tolist()), key=len)
    for other in others:
        documents = documents[other.take(other.searchsorted(documents), mode="clip") == documents]
    return documents


def find_matches(
    reader: IndexReader, phrase: Phrase, documents: np.ndarray
) -> Iterator[tuple[int, int, int]]:
    """Yield (document, start, stop) for those of `documents` that have `phrase`, in that order.

    The byte range holds a match, in a heading if there is one. Text is read only as needed.
    """
    # A match contains the ASCII parts of a verbatim phrase, and bytes are faster to search.
    parts = re.findall(r"[!-~]+", phrase.text.lower()) if phrase.is_verbatim else []
    substring = max(parts, key=len, default="").encode()
    for document, byte_ranges in _find_byte_ranges(reader, phrase, documents):
        for start, stop in byte_ranges:
            data = reader.documents.read_bytes(document, start, stop)
            if substring in data.lower() and phrase.find_span(data.decode(errors="ignore")):
                yield document, start, stop
                break


def _find_byte_ranges(
    reader: IndexReader, phrase: Phrase, documents: np.ndarray
) -> Iterator[tuple[int, Iterator[tuple[int, int]]]]:
    """Yield each document that has the phrase's terms in sequence, and where they are."""
    if not phrase.terms:
        bounds = reader.documents.offsets
        sizes, overlap = bounds[documents + 1] - bounds[documents], 8 * len(phrase.text)
        for document, size in zip(documents.tolist(), sizes.tolist(), strict=True):
            starts = range(0, size, _SCAN_BYTES)
            yield document, iter([(s, min(s + _SCAN_BYTES + overlap, size)) for s in starts])
        return
    hashes = hash_tokens(hash_strings(phrase.terms))
    for first, last in pairwise(split_by_size(reader.lengths[documents], _CHUNK_TOKENS)):
        tokens = reader.documents.take_ragged(TOKENS, documents[first:last])
        positions = _find_sequence(tokens.data, hashes)
        owners = tokens.offsets.searchsorted(positions, "right") - 1
        order = np.lexsort((tokens.data[positions] & HEADING_FLAG == 0, owners))
        offsets = (positions - tokens.offsets[owners])[order].tolist()
        matches = zip(documents[first:last][owners].tolist(), offsets, strict=True)
        for document, group in groupby(matches, itemgetter(0)):
            ranges = iter_byte_ranges(reader, document, map(itemgetter(1), group), 2 * len(hashes))
            yield document, (byte_range for byte_range, _ in groupby(ranges))


def _find_sequence(tokens: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Return the positions at which `hashes` occur consecutively, not counting variants."""
    starts = (tokens & ~np.uint32(HEADING_FLAG) == hashes[0] << FLAG_BITS).nonzero()[0]
    positions = starts
    for expected in hashes[1:]:
        positions = positions + 1
        while (skipped := (tokens.take(positions, mode="clip") & VARIANT_FLAG > 0)
               & (positions < len(tokens))).any():  # fmt: skip
            positions += skipped
        is_match = tokens.take(positions, mode="clip") >> FLAG_BITS == expected
        starts, positions = starts[is_match], positions[is_match]
    return starts
