"""The tokenizer: the reference definition of a term, shared by indexing and queries."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from importlib import import_module
from itertools import pairwise
from numbers import Integral
from operator import itemgetter
from typing import Any, Self

import Stemmer

from lsa.errors import InputError, format_suggestion
from lsa.text import languages, nltk_adapters, segmentation
from lsa.text.normalization import fold_text, map_folded_offsets
from lsa.text.stemming import StemmingRules, convert_to_terms, get_rules
from lsa.validation import check_choice

# Increment whenever a change to this package or its stop lists changes the terms of any text.
REVISION = 3
STEMMERS = ("snowball", "none", *nltk_adapters.STEMMERS)
SPLITTERS = ("unicode", *nltk_adapters.SPLITTERS)


@dataclass(frozen=True, kw_only=True)
class Tokenizer:
    """Convert a text to terms: normalize, fold case, split, remove stop words and stem.

    Args:
        language: A name or ISO code, or several. Each applies to the words in its own script.
        stop_words: True for the languages' own, None or False for none, the words to drop, or
            the name of the language whose list to use.
        stemmer: "snowball", None, or one of nltk's, such as "porter" or "lancaster".
        splitter: "unicode", or one of nltk's tokenizers, such as "treebank" or "tweet".
        ngram_range: The minimum and maximum length of the word n-grams to return.
        phrases: Pairs of terms, joined by a space, to return as well; see `learn_phrases`.
        char_ngram_range: The minimum and maximum length of the character n-grams that replace each
            term, so that similar spellings share features. For `TfidfVectorizer`, not for an index.
    """

    language: str | tuple[str, ...] = "english"
    stop_words: bool | Collection[str] | None = True
    stemmer: str | None = "snowball"
    splitter: str = "unicode"
    ngram_range: tuple[int, int] = (1, 1)
    phrases: tuple[str, ...] = ()
    char_ngram_range: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        check_choice("stemmer", "none" if self.stemmer is None else self.stemmer, STEMMERS)
        check_choice("splitter", self.splitter, SPLITTERS)
        # Store canonical values, so that equivalent tokenizers compare and hash equal.
        settings = {
            "language": _parse_language(self.language),
            "stop_words": self._parse_stop_words(),
            "stemmer": None if self.stemmer == "none" else self.stemmer,
            "ngram_range": parse_ngram_range("ngram_range", self.ngram_range),
            "phrases": _parse_phrases(self.phrases),
        }
        if self.char_ngram_range is not None:
            if settings["ngram_range"] != (1, 1) or settings["phrases"]:
                raise InputError("`char_ngram_range` excludes `ngram_range` and `phrases`.")
            settings["char_ngram_range"] = parse_ngram_range(
                "char_ngram_range", self.char_ngram_range
            )
        for name, value in settings.items():
            object.__setattr__(self, name, value)

    @property
    def languages(self) -> tuple[str, ...]:
        """The names of the languages, as a tuple even if there is one."""
        return (self.language,) if isinstance(self.language, str) else self.language

    @property
    def version(self) -> str:
        """The versions of the code that determines the terms. An index recounts when it changes."""
        versions = [f"revision {REVISION}"]
        if self.stemmer == "snowball":
            versions.append(f"PyStemmer {Stemmer.version()}")
        if self.stemmer not in ("snowball", None) or self.splitter != "unicode":
            versions.append(f"nltk {import_module('nltk').__version__}")
        return ", ".join(versions)

    @property
    def splits_at_ascii(self) -> bool:
        """Whether the splitter is the default one, whose ASCII rules are also compiled."""
        return self.splitter == "unicode"

    @property
    def ascii_rules(self) -> StemmingRules:
        """The stop words and stemmers that apply to ASCII words."""
        return get_rules("latin", self.languages, self.stemmer, self._custom_stop_words)

    def words(self, text: str) -> list[str]:
        """Return the normalised words of a text, stop words included."""
        folded = fold_text(text)
        if self.splits_at_ascii:
            return segmentation.split_words(folded)
        return [folded[start:end] for start, end in self._locate_words(folded)]

    def find_variants(self, text: str) -> list[str]:
        """Return the parts of camelCase words, then the hyphenated words such as "wi-fi"."""
        if not self.splits_at_ascii:
            return []
        parts = [fold_text(text[a:b]) for a, b in segmentation.locate_camel_case_parts(text)]
        return parts + [word for _, _, word in segmentation.locate_compounds(fold_text(text))]

    def terms(self, words: list[str]) -> list[str]:
        """Return the term of each word, independent of context; "" for a stop word."""
        if self.splits_at_ascii and "-" in "".join(words):  # A compound counts as its solid form.
            words = [word.replace("-", "") for word in words]
        return convert_to_terms(words, self.languages, self.stemmer, self._custom_stop_words)

    def __call__(self, text: str) -> list[str]:
        """Return the terms of the words of `text`, of its variants, then n-grams and phrases."""
        terms = list(filter(None, self.terms(self.words(text))))
        min_n, max_n = self.ngram_range
        features = (
            [*terms, *filter(None, self.terms(self.find_variants(text)))] if min_n == 1 else []
        )
        if self.phrases and not min_n <= 2 <= max_n:
            features += filter(self._phrase_set.__contains__, map(" ".join, pairwise(terms)))
        for n in range(max(min_n, 2), min(max_n, len(terms)) + 1):
            features += (" ".join(terms[i : i + n]) for i in range(len(terms) - n + 1))
        if self.char_ngram_range:
            extract, lengths = segmentation.extract_character_ngrams, self.char_ngram_range
            return [ngram for term in features for ngram in extract(term, *lengths)]
        return features

    def spans(self, text: str) -> list[tuple[int, int, str]]:
        """Return (start, end, term) for each unigram, with offsets into `text`, by start offset.

        The spans of variants and of character n-grams overlap others.
        """
        folded = fold_text(text)
        words = [(start, end, folded[start:end]) for start, end in self._locate_words(folded)]
        if self.splits_at_ascii:
            words += segmentation.locate_compounds(folded)
        if not text.isascii():
            starts, ends = map_folded_offsets(text)
            words = [(starts[start], ends[end - 1], word) for start, end, word in words]
        if self.splits_at_ascii:
            parts = segmentation.locate_camel_case_parts(text)
            words += [(start, end, fold_text(text[start:end])) for start, end in parts]
            words.sort(key=itemgetter(0))
        terms = zip(words, self.terms([word for _, _, word in words]), strict=True)
        return [(start, end, term) for (start, end, _), term in terms if term]

    def to_dict(self) -> dict[str, Any]:
        """Return the settings as JSON-serializable values."""
        settings = {field.name: getattr(self, field.name) for field in fields(self)}
        if self.char_ngram_range is None:
            del settings["char_ngram_range"]  # An index has no such setting.
        return {name: list(v) if isinstance(v, tuple) else v for name, v in settings.items()}

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> Self:
        """Create a tokenizer from the result of `to_dict`."""
        field_names = [field.name for field in fields(cls)]
        for name in settings:
            if name not in field_names:
                raise InputError(
                    f'A tokenizer has no setting "{name}"{format_suggestion(name, field_names)}'
                )
        return cls(**settings)

    @cached_property
    def _custom_stop_words(self) -> frozenset[str] | None:
        if self.stop_words is True:
            return None
        entries = self.stop_words or ()
        return frozenset(word for entry in entries for word in self.words(entry))

    @cached_property
    def _phrase_set(self) -> frozenset[str]:
        return frozenset(self.phrases)

    def _locate_words(self, folded: str) -> Iterator[tuple[int, int]]:
        if self.splits_at_ascii:
            return segmentation.locate_words(folded)
        return nltk_adapters.locate_words(self.splitter, folded)

    def _parse_stop_words(self) -> bool | tuple[str, ...]:
        if self.stop_words is None or isinstance(self.stop_words, bool):
            return bool(self.stop_words)
        if isinstance(self.stop_words, str) and self.stop_words in languages.LANGUAGES:
            return tuple(sorted(languages.load_stop_words(self.stop_words))) or False
        expected = "True for the language's own, None for none, or a list of words"
        return tuple(sorted(set(_parse_strings("stop_words", self.stop_words, expected)))) or False


def check_tokenizer(tokenizer: object) -> Tokenizer:
    """Return `tokenizer`, or raise InputError if it is not a `Tokenizer`."""
    if not isinstance(tokenizer, Tokenizer):
        raise InputError(f"`tokenizer` must be an lsa.Tokenizer, not {tokenizer!r}.")
    return tokenizer


def _parse_strings(parameter: str, value: object, expected: str) -> list[str]:
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        items = list(value)
        if all(isinstance(item, str) for item in items):
            return list(map(str, items))
    raise InputError(f"`{parameter}` cannot be {value!r:.60}; give {expected}.")


def _parse_language(language: object) -> str | tuple[str, ...]:
    expected = 'a name or code such as "german" or "de", or several'
    values = language.split(",") if isinstance(language, str) else language or None
    names = tuple(
        dict.fromkeys(map(languages.resolve_language, _parse_strings("language", values, expected)))
    )
    return names[0] if len(names) == 1 else names


def parse_ngram_range(name: str, value: object) -> tuple[int, int]:
    """Validate the parameter `name`, and return its (minimum, maximum)."""
    match value:
        case [Integral() as min_n, Integral() as max_n] if 1 <= int(min_n) <= int(max_n):
            return int(min_n), int(max_n)
    raise InputError(f"`{name}` cannot be {value!r}; give (min, max) with 1 <= min <= max.")


def _parse_phrases(phrases: object) -> tuple[str, ...]:
    expected = 'pairs of terms joined by a space, such as ["new york"]'
    parsed = tuple(_parse_strings("phrases", phrases, expected))
    for phrase in parsed:
        if len(phrase.split()) != 2 or phrase != " ".join(phrase.split()):
            raise InputError(f"`phrases` cannot contain {phrase!r}; give {expected}.")
    return parsed
