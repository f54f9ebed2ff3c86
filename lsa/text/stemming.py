"""Stop word removal and stemming, by the languages that use the script of each word."""

from collections import defaultdict
from functools import lru_cache

import Stemmer

from lsa.text import nltk_adapters, orthography
from lsa.text.languages import LANGUAGES, get_script, load_stop_words

# Words are truncated to this length. Longer ones are encoded data, identified by their prefix.
MAX_WORD_LENGTH = 128
# Repeated stemming stops at this length, below which unrelated words are conflated.
_MIN_RESTEMMED_LENGTH = 4


class StemmingRules:
    """The stop words, stemmers and alphabet of the languages that share one script."""

    def __init__(
        self, languages: list[str], stemmer: str | None, stop_words: frozenset[str] | None
    ) -> None:
        definitions = [LANGUAGES[name] for name in languages]
        self._stemmer = stemmer
        self._algorithms = sorted(
            {language.stemmer for language in definitions if language.stemmer}
        )
        self._alphabet = "".join(language.letters for language in definitions)
        self._languages = languages
        self._is_turkish = "turkish" in languages
        entries = list(merge_stop_words(languages) if stop_words is None else stop_words)
        self._stop_terms = dict.fromkeys(orthography.standardize_spelling(entries, languages), "")

    @property
    def stop_words(self) -> frozenset[str]:
        return frozenset(self._stop_terms)

    @property
    def direct_algorithms(self) -> tuple[str, ...] | None:
        """The one or no Snowball algorithm that alone stems an ASCII word; None if more is done."""
        algorithms = tuple(self._algorithms) if self._stemmer else ()
        if self._stemmer in nltk_adapters.STEMMERS or len(algorithms) > 1:
            return None
        return None if any(map(orthography.has_rewrite_rules, algorithms)) else algorithms

    def convert_ascii_words(self, words: list[str]) -> list[str]:
        """Return the terms of ASCII words with no apostrophe: the fast path."""
        return list(map(self._stop_terms.get, words, self._stem_words(words), strict=False))

    def convert_words(self, words: list[str]) -> list[str]:
        """Return the term of each word; "" for a stop word."""
        words = orthography.standardize_spelling(
            [word[:MAX_WORD_LENGTH] for word in words], self._languages
        )
        stripped = [
            orthography.strip_clitics(word, turkish=self._is_turkish) if "'" in word else word
            for word in words
        ]
        # Snowball's stemmers differ in whether they need accents; nltk's all do better without.
        stems = self._stem_words(
            stripped if self._stemmer == "snowball" else self._strip_accents(stripped)
        )
        terms = map(self._stop_terms.get, stripped, self._strip_accents(stems), strict=False)
        return list(map(self._stop_terms.get, words, terms, strict=False))

    def _strip_accents(self, words: list[str]) -> list[str]:
        return orthography.strip_accents(words, self._alphabet)

    def _stem_words(self, words: list[str]) -> list[str]:
        if self._stemmer in nltk_adapters.STEMMERS:
            return nltk_adapters.stem_words(self._stemmer, words)
        if not self._stemmer or not self._algorithms:
            return words
        stems = self._find_shortest_stems(words)
        # The language of a word is unknown, so different stemmers may apply to two of its forms,
        # and Turkish has more suffixes than one pass removes. Repeated stemming conflates those
        # forms.
        if len(self._algorithms) > 1 or self._is_turkish:
            self._restem_words(
                stems, [i for i, word in enumerate(words) if len(stems[i]) < len(word)]
            )
        return stems

    def _restem_words(self, stems: list[str], indices: list[int]) -> None:
        while indices := [i for i in indices if len(stems[i]) > _MIN_RESTEMMED_LENGTH]:
            candidates = zip(
                indices, self._find_shortest_stems([stems[i] for i in indices]), strict=True
            )
            shorter = {
                i: s for i, s in candidates if _MIN_RESTEMMED_LENGTH <= len(s) < len(stems[i])
            }
            for index, stem in shorter.items():
                stems[index] = stem
            indices = list(shorter)

    def _find_shortest_stems(self, words: list[str]) -> list[str]:
        stems = self._apply_snowball(self._algorithms[0], words)
        for algorithm in self._algorithms[1:]:
            pairs = zip(stems, self._apply_snowball(algorithm, words), strict=True)
            stems = [new if len(new) < len(old) else old for old, new in pairs]
        return stems

    def _apply_snowball(self, algorithm: str, words: list[str]) -> list[str]:
        prepared = orthography.preprocess_words(words, algorithm, self._alphabet)
        # A Stemmer is cheap to create and not thread-safe. Its cache (size 0) would only add time.
        stems = Stemmer.Stemmer(algorithm, 0).stemWords(prepared)
        if not all(stems):
            stems = [stem or word for stem, word in zip(stems, words, strict=True)]
        return orthography.postprocess_stems(stems, algorithm, self._alphabet)


def convert_to_terms(
    words: list[str],
    languages: tuple[str, ...],
    stemmer: str | None,
    stop_words: frozenset[str] | None,
) -> list[str]:
    """Return the term of each word. `stop_words=None` selects the lists of `languages`."""
    joined = "".join(words)
    if (
        joined.isascii()
        and "'" not in joined
        and max(map(len, words), default=0) <= MAX_WORD_LENGTH
    ):
        return get_rules("latin", languages, stemmer, stop_words).convert_ascii_words(words)
    indices_by_script: defaultdict[str, list[int]] = defaultdict(list)
    for index, word in enumerate(words):
        is_plain = word.isascii() and "'" not in word and len(word) <= MAX_WORD_LENGTH
        indices_by_script["" if is_plain else get_script(word[0])].append(index)
    terms = list(words)
    for script, indices in indices_by_script.items():
        rules = get_rules(script or "latin", languages, stemmer, stop_words)
        converted = (rules.convert_words if script else rules.convert_ascii_words)(
            [words[i] for i in indices]
        )
        for index, term in zip(indices, converted, strict=True):
            terms[index] = term
    return terms


@lru_cache(maxsize=256)
def get_rules(
    script: str, languages: tuple[str, ...], stemmer: str | None, stop_words: frozenset[str] | None
) -> StemmingRules:
    """Return the rules of those `languages` that are written in `script`."""
    return StemmingRules(
        [n for n in languages if script in LANGUAGES[n].scripts.split()], stemmer, stop_words
    )


def merge_stop_words(languages: list[str]) -> frozenset[str]:
    """Return the stop words that are no content word in another language, as German "die" is."""
    if not languages:
        return frozenset()
    common = frozenset.intersection(*map(load_stop_words, languages))
    return common.union(*(load_stop_words(name, unambiguous=True) for name in languages))
