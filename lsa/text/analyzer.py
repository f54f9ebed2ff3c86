"""The rules by which the term counter converts bytes to chunks, words and terms.

A chunk is a substring that no word crosses. The counter finds the distinct chunks of a corpus
first, so that the slower rules run once for each.
"""

import re
import secrets
import string
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from lsa.storage.string_array import build_offsets
from lsa.text.segmentation import extract_character_ngrams
from lsa.text.tokenizer import Tokenizer

_WORD_BYTE, _DIGIT_BYTE = r"[A-Za-z0-9\x80-\xff]", r"[0-9\x80-\xff]"
# The chunks of the default splitter in UTF-8: words, with the punctuation that may join them.
CHUNK_PATTERN = (
    rf"(?:{_WORD_BYTE}++(?:['&-](?={_WORD_BYTE})|\+\+?|#"
    rf"|(?<={_DIGIT_BYTE})\.(?={_DIGIT_BYTE}))?)++"
).encode()
WHITESPACE_TABLE = bytes.maketrans(string.whitespace.encode(), bytes(len(string.whitespace)))


class ChunkWords(NamedTuple):
    """The words of some chunks in order, how many each chunk has, and which are variants."""

    words: list[str]
    counts: np.ndarray
    is_variant: np.ndarray


@dataclass(frozen=True)
class Analyzer:
    """A tokenizer in the form that the term counter needs.

    Attributes:
        byte_table: Maps each byte to its form in a chunk, and separators to 0. None selects
            `CHUNK_PATTERN`, whose ASCII chunks are split by a kernel.
        split_chunks: Returns the words of chunks.
        convert_words: Returns the term of each word; "" drops it.
        ascii_algorithms: The Snowball algorithm, if any, that alone gives the term of an ASCII word
            outside `stop_words`. None if every word needs `convert_words`.
    """

    byte_table: bytes | None
    split_chunks: Callable[[list[str]], ChunkWords]
    convert_words: Callable[[list[str]], list[str]] = list
    ascii_algorithms: tuple[str, ...] | None = ()
    stop_words: Collection[str] = ()
    ngram_range: tuple[int, int] = (1, 1)
    phrases: tuple[str, ...] = ()

    def find_chunks(self, data: bytes) -> list[bytes]:
        """Return the chunks of UTF-8 `data`, as `intern_chunks` does for large input."""
        if self.byte_table is None:
            return re.findall(CHUNK_PATTERN, data)
        return list(filter(None, data.translate(self.byte_table).split(b"\0")))


def create_analyzer(tokenizer: Tokenizer | Analyzer) -> Analyzer:
    """Return the analyzer that yields the terms of `tokenizer`."""
    if isinstance(tokenizer, Analyzer):
        return tokenizer
    if tokenizer.char_ngram_range:
        split_chunks = partial(_split_character_ngrams, tokenizer, tokenizer.char_ngram_range)
        return Analyzer(WHITESPACE_TABLE, split_chunks)
    return Analyzer(
        None if tokenizer.splits_at_ascii else WHITESPACE_TABLE,
        partial(_split_with_tokenizer, tokenizer),
        tokenizer.terms,
        tokenizer.ascii_rules.direct_algorithms,
        tokenizer.ascii_rules.stop_words,
        tokenizer.ngram_range,
        tokenizer.phrases,
    )


def split_each_chunk(split: Callable[[str], list[str]], chunks: Iterable[str]) -> ChunkWords:
    """Apply `split` to each chunk."""
    word_lists = list(map(split, chunks))
    words = list(chain.from_iterable(word_lists))
    counts = np.fromiter(map(len, word_lists), np.int64, len(word_lists))
    return ChunkWords(words, counts, np.zeros(len(words), bool))


def split_joined_chunks(split: Callable[[str], list[str]], chunks: list[str]) -> ChunkWords:
    """Apply `split` once to all chunks, delimited by a random word that it must preserve."""
    sentinel = "".join(secrets.choice(string.ascii_lowercase) for _ in range(14))
    words = np.array(split(f" {sentinel} ".join([*chunks, ""])), object)
    is_sentinel = words == sentinel
    counts = np.diff(np.flatnonzero(is_sentinel), prepend=-1) - 1
    return ChunkWords(words[~is_sentinel].tolist(), counts, np.zeros(counts.sum(), bool))


def _split_with_tokenizer(tokenizer: Tokenizer, chunks: list[str]) -> ChunkWords:
    words = split_joined_chunks(tokenizer.words, chunks)
    # A variant needs an inner capital or a hyphen, which is absent from most chunks.
    has_variant = re.compile("(?s).[-A-Z\u2010\u2011\ufe63\uff0d]").search
    candidates = [index for index, chunk in enumerate(chunks) if has_variant(chunk)]
    variants = split_each_chunk(tokenizer.find_variants, (chunks[index] for index in candidates))
    if not variants.words:
        return words
    positions = np.repeat(words.counts.cumsum()[candidates], variants.counts)
    words.counts[candidates] += variants.counts
    merged = np.insert(np.array(words.words, object), positions, variants.words)
    return ChunkWords(merged.tolist(), words.counts, np.insert(words.is_variant, positions, True))


def _split_character_ngrams(
    tokenizer: Tokenizer, lengths: tuple[int, int], chunks: list[str]
) -> ChunkWords:
    words = _split_with_tokenizer(tokenizer, chunks)
    terms = tokenizer.terms(words.words)
    ngrams = {term: extract_character_ngrams(term, *lengths) if term else [] for term in set(terms)}
    split = split_each_chunk(ngrams.__getitem__, terms)
    return split._replace(counts=np.diff(build_offsets(split.counts)[build_offsets(words.counts)]))
