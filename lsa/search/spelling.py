"""Vocabulary look-ups for query words: unknown words, spelling correction and prefixes."""

from collections import Counter
from functools import cached_property
from string import ascii_lowercase

import numpy as np
lazy from rapidfuzz import distance, process

from lsa.index.index_reader import IndexReader
from lsa.search.snippets import merge_spans
from lsa.search.top_k import select_top_k
from lsa.text.normalization import fold_text
from lsa.text.segmentation import has_unspaced_script

# Shorter words have too many neighbours at edit distance 1, and at distance 2.
MIN_CORRECTION_LENGTH, MIN_DISTANCE_2_LENGTH = 5, 9
_INFLECTION_PENALTY = 0.1
_MAX_WORD_LENGTH = 40
_MAX_FREQUENT_WORDS = 20_000
_ALPHABET_SAMPLE, _MAX_ALPHABET_SIZE = 1000, 80


class SpellingCorrector:
    """Replaces a word by the most frequent of the nearest words (Damerau-Levenshtein distance)."""

    def __init__(self, reader: IndexReader) -> None:
        self._reader = reader

    def correct_word(self, word: str) -> str | None:
        """Return the correction of `word`, or None if no indexed word is near."""
        word, reader = fold_text(word), self._reader
        word = word.removesuffix("'s")
        if not word.isalpha() or len(word) > _MAX_WORD_LENGTH or has_unspaced_script(word):
            return None
        # Edits are stemmed and looked up, which covers inflections that `reader.words` lacks.
        edits = [edit for edit in self._list_edits(word) if len(edit) >= MIN_CORRECTION_LENGTH]
        stems = reader.tokenizer.terms(edits)
        if "" in stems:
            return edits[stems.index("")]  # A stop word is more frequent than any term.
        terms = reader.find_terms(stems)
        scorer = distance.OSA.distance
        if len(known := (terms >= 0).nonzero()[0]):
            candidates = [edits[index] for index in known]
            spellings = reader.words.take(terms[known]).tolist()
            # An edit unlike its term's usual spelling may be a non-word that happens to stem to it.
            distances = np.minimum(list(map(scorer, candidates, spellings, strict=True)), 2)
            scores = reader.get_document_frequencies(terms[known]) * _INFLECTION_PENALTY**distances
            return candidates[scores.argmax()]
        if len(word) < MIN_DISTANCE_2_LENGTH:
            return None
        match = process.extractOne(word, self._frequent_words, scorer=scorer, score_cutoff=2)
        return match[0] if match else None

    def _list_edits(self, word: str) -> list[str]:
        """Return every string at edit distance 1 from `word`."""
        edits = []
        for index in range(len(word) + 1):
            head, tail = word[:index], word[index:]
            edits += [head + tail[1:], head + tail[1:2] + tail[:1] + tail[2:]]
            edits += [
                head + letter + rest for rest in (tail, tail[1:]) for letter in self._alphabet
            ]
        return edits

    @cached_property
    def _alphabet(self) -> list[str]:
        """The most common letters of the vocabulary. Terms are in hash order, so this samples."""
        sample = self._reader.words.take(np.arange(min(self._reader.term_count, _ALPHABET_SAMPLE)))
        text = "".join(word for word in sample.tolist() if not has_unspaced_script(word))
        letters = Counter(filter(str.isalpha, text)).most_common(_MAX_ALPHABET_SIZE)
        return sorted({*ascii_lowercase, *(letter for letter, _ in letters)})

    @cached_property
    def _frequent_words(self) -> list[str]:
        terms = select_top_k(self._reader.document_frequencies, _MAX_FREQUENT_WORDS, 1)
        return self._reader.words.take(terms).tolist()


def expand_prefix(reader: IndexReader, prefix: str) -> tuple[list[str], np.ndarray]:
    """Return the terms of the words that start with `prefix`, and their document frequencies."""
    prefix = fold_text(prefix)
    words = reader.words.take(np.array(reader.words.find(prefix, substring=True), np.intp)).tolist()
    # `reader.words` has one spelling a term, so the prefix's own term is added.
    words = [prefix, *(word for word in words if word.startswith(prefix) and " " not in word)]
    terms = sorted(set(reader.tokenizer.terms(words)))
    indices = reader.find_terms(terms)
    frequencies = reader.get_document_frequencies(indices[indices >= 0])
    order = np.argsort(-frequencies, stable=True)
    return [terms[index] for index in np.flatnonzero(indices >= 0)[order]], frequencies[order]


def find_unknown_words(reader: IndexReader, text: str) -> list[str]:
    """Return the words of `text` that no document has, as typed.

    A word is known if a known variant covers it, as "email" does "e-mail". In a script without
    spaces most bigrams are not words, so a run of them is unknown only if none is known.
    """
    spans, words = reader.tokenizer.spans(text), set(reader.tokenizer.words(text))
    indices = reader.find_terms([term for _, _, term in spans]).tolist()
    unknown, bigrams, known_bigrams, covered = [], [], set(), set[int]()
    for (start, end, term), index in zip(spans, indices, strict=True):
        if has_unspaced_script(term) and len(reader.tokenizer.words(term)) > 1:
            bigrams.append((start, end))
            if index >= 0:
                known_bigrams.add(start)
        elif fold_text(text[start:end]) in words:
            unknown += [(start, end)] * (index < 0)
        elif index >= 0 and not text[start:end].isalnum():
            covered.update(range(start, end))
    unknown = [(start, end) for start, end in unknown if start not in covered]
    unknown += (run for run in merge_spans(bigrams) if known_bigrams.isdisjoint(range(*run)))
    return list(dict.fromkeys(text[start:end] for start, end in merge_spans(unknown)))
