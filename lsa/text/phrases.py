"""Collocation extraction: learn two-word phrases such as "new york"."""

from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

lazy from nltk.collocations import BigramAssocMeasures, BigramCollocationFinder
lazy from nltk.probability import FreqDist

from lsa.text import segmentation
from lsa.text.tokenizer import Tokenizer

_MIN_COUNT = 3
# Excludes bigrams that repeat within one text only, such as a refrain.
_MIN_DOCUMENT_FREQUENCY = 2
# Dunning's log-likelihood ratio at p = 0.001, and at least 16 times the count expected by chance.
_MIN_LIKELIHOOD_RATIO = 10.83
_MIN_MUTUAL_INFORMATION = 4.0
MAX_PHRASES = 5000


def learn_phrases(tokenizer: Tokenizer, texts: Iterable[str]) -> tuple[str, ...]:
    """Return the strongest collocations in the texts, best first, for `Tokenizer.phrases`."""
    term_counts, bigram_counts = _count_bigrams(
        tokenizer, [texts] if isinstance(texts, str) else texts
    )
    finder = BigramCollocationFinder(FreqDist(term_counts), FreqDist(bigram_counts))
    information = dict(finder.score_ngrams(BigramAssocMeasures.pmi))
    finder.apply_ngram_filter(lambda *pair: information[pair] < _MIN_MUTUAL_INFORMATION)
    ranked = finder.score_ngrams(BigramAssocMeasures.likelihood_ratio)[:MAX_PHRASES]
    return tuple(" ".join(pair) for pair, ratio in ranked if ratio >= _MIN_LIKELIHOOD_RATIO)


def _count_bigrams(
    tokenizer: Tokenizer, texts: Iterable[str]
) -> tuple[Counter[str], dict[tuple[str, str], int]]:
    """Count all terms, and the frequent bigrams that span no stop word."""
    term_by_word: dict[str, str] = {}
    term_counts: Counter[str] = Counter()
    bigram_counts: Counter[tuple[str, str]] = Counter()
    document_frequencies: Counter[tuple[str, str]] = Counter()
    text_count = 0
    for text in texts:
        text_count += 1
        words = tokenizer.words(text)
        new_words = list(set(words).difference(term_by_word))
        term_by_word.update(zip(new_words, tokenizer.terms(new_words), strict=True))
        sequence = list(map(term_by_word.__getitem__, words))
        term_counts.update(sequence)
        bigrams = list(filter(all, pairwise(sequence)))
        bigram_counts.update(bigrams)
        document_frequencies.update(set(bigrams))
    return term_counts, {
        pair: count
        for pair, count in bigram_counts.items()
        if count >= _MIN_COUNT
        and document_frequencies[pair] >= min(_MIN_DOCUMENT_FREQUENCY, text_count)
        and _is_phrase_candidate(*pair)
    }


def _is_phrase_candidate(first: str, second: str) -> bool:
    """Exclude repeated terms, numbers, and character n-grams, which overlap their neighbours."""
    numeric = first.isdigit() or second.isdigit()
    return not (first == second or numeric or segmentation.has_unspaced_script(first + second))
