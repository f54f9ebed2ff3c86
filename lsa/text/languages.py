"""Supported languages, their stop words, and language detection."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain, filterfalse
from typing import NamedTuple

from lsa.errors import InputError, format_suggestion

_MIN_STOP_WORD_FRACTION = 0.05
_MIN_LANGUAGE_FRACTION = 0.03
_NON_LATIN = "[\u0370-\u1cff\u3040-\ud7ff]"  # Slow to compile, and a search does not need it.
_MIN_SCORE_RATIO = 1.75


class Language(NamedTuple):
    """A language's ISO 639-1 codes, scripts and Snowball algorithm."""

    codes: str
    scripts: str
    stemmer: str | None
    # Distinct letters of its alphabet, which accent stripping preserves.
    letters: str = ""


_VIETNAMESE = "àáảãạăằắẳẵặâầấẩẫậđèéẻẽẹêềếểễệìíỉĩịòóỏõọôồốổỗộơờớởỡợùúủũụưừứửữựỳýỷỹỵ"

# The first language of each script is the default for that script.
LANGUAGES = {
    "english": Language("en", "latin", "english"),
    "russian": Language("ru", "cyrillic", "russian"),
    "arabic": Language("ar", "arabic", "arabic"),
    "hindi": Language("hi", "devanagari", "hindi"),
    "hebrew": Language("he", "hebrew", None),
    "armenian": Language("hy", "armenian", "armenian"),
    "basque": Language("eu", "latin", "basque"),
    "bulgarian": Language("bg", "cyrillic", "russian"),
    "burmese": Language("my", "myanmar", None),
    "catalan": Language("ca", "latin", "catalan"),
    "chinese": Language("zh", "cjk", None),
    "czech": Language("cs", "latin", "czech"),
    "danish": Language("da", "latin", "danish", "æøå"),
    "dutch": Language("nl", "latin", "dutch"),
    "esperanto": Language("eo", "latin", "esperanto", "ĉĝĥĵŝŭ"),
    "estonian": Language("et", "latin", "estonian", "õäöü"),
    "finnish": Language("fi", "latin", "finnish", "äö"),
    "french": Language("fr", "latin", "french"),
    "german": Language("de", "latin", "german"),
    "greek": Language("el", "greek", "greek"),
    "hungarian": Language("hu", "latin", "hungarian"),
    "indonesian": Language("id", "latin", "indonesian"),
    "irish": Language("ga", "latin", "irish"),
    "italian": Language("it", "latin", "italian"),
    "japanese": Language("ja", "hiragana katakana", None),
    "khmer": Language("km", "khmer", None),
    "korean": Language("ko", "hangul", None),
    "lao": Language("lo", "lao", None),
    "lithuanian": Language("lt", "latin", "lithuanian"),
    "nepali": Language("ne", "devanagari", "nepali"),
    "norwegian": Language("no nb nn", "latin", "norwegian", "æøå"),
    "persian": Language("fa", "arabic", "persian"),
    "polish": Language("pl", "latin", "polish"),
    "portuguese": Language("pt", "latin", "portuguese"),
    "romanian": Language("ro", "latin", "romanian"),
    "serbian": Language("sr hr bs", "latin cyrillic", "serbian"),
    "sesotho": Language("st", "latin", "sesotho"),
    "spanish": Language("es", "latin", "spanish", "ñ"),
    "swedish": Language("sv", "latin", "swedish", "åäö"),
    "tamil": Language("ta", "tamil", "tamil"),
    "thai": Language("th", "thai", None),
    "turkish": Language("tr", "latin", "turkish"),
    "ukrainian": Language("uk", "cyrillic", "ukrainian"),
    "vietnamese": Language("vi", "latin", None, _VIETNAMESE),
    "yiddish": Language("yi", "hebrew", "yiddish"),
}


def resolve_language(language: str) -> str:
    """Return the name of a language given as a name, an ISO code or a locale such as pt-BR."""
    key = language.strip().lower().replace("_", "-").partition("-")[0]
    for name, definition in LANGUAGES.items():
        if key == name or key in definition.codes.split():
            return name
    suggestion = format_suggestion(key, LANGUAGES)
    if suggestion == ".":
        suggestion = f"; choose from {', '.join(sorted(LANGUAGES))}."
    raise InputError(f'There is no language "{language}"{suggestion}')


@cache
def get_script(character: str) -> str:
    """Return a character's script: the first word of its Unicode name. Digits count as Latin."""
    if character.isascii():
        return "latin"
    return unicodedata.name(character, "unknown").split()[0].lower()


@cache
def load_function_words(language: str, *, unambiguous: bool = False) -> frozenset[str]:
    """Return the case-folded function words of `language`.

    A file lists the `unambiguous` words, which are no content word in another language, then a
    blank line, then the others.
    """
    path = os.path.join(os.path.dirname(__file__), "stop_words", f"{language}.txt")
    if not os.path.exists(path):
        return frozenset()
    with open(path, encoding="utf-8") as file:
        text = file.read()
    return frozenset((text.partition("\n\n")[0] if unambiguous else text).split())


@cache
def load_negations(language: str) -> frozenset[str]:
    """Return the negations of `language`. They help to detect it, but are never removed."""
    path = os.path.join(os.path.dirname(__file__), "stop_words", "negations.txt")
    with open(path, encoding="utf-8") as file:
        rows = {name: words for name, *words in map(str.split, file)}
    return frozenset(rows.get(language, ()))


def load_stop_words(language: str, *, unambiguous: bool = False) -> frozenset[str]:
    """Return the function words of `language` other than negations."""
    return load_function_words(language, unambiguous=unambiguous) - load_negations(language)


def detect(texts: Sequence[str], *, rare: Sequence[str] = ()) -> tuple[str, ...]:
    """Return the languages of a corpus, most common first, from excerpts of its documents.

    The script of an excerpt selects the candidates and its stop words select the language. Excerpts
    with few stop words (code, tables, titles) are ignored. `rare` excerpts count only for scripts
    that do not occur in `texts`.
    """
    script_weights: defaultdict[str, float] = defaultdict(float)
    excerpts: defaultdict[str, list[str]] = defaultdict(list)
    for text in texts:
        for script, fraction in _measure_scripts(text).items():
            script_weights[script] += fraction
            excerpts[script].append(text)
    for text in rare:
        for script in _measure_scripts(text).keys() - script_weights.keys():
            excerpts[script].append(text)
    weights: defaultdict[str, float] = defaultdict(float)
    for script, script_texts in excerpts.items():
        votes = _count_votes(script, script_texts)
        for language, count in votes.items():
            weights[language] += script_weights[script] * count / votes.total()
    return tuple(sorted(weights, key=lambda name: (-weights[name], name))) or ("english",)


def extract_excerpt(text: str, length: int = 1000) -> str:
    """Return the middle `length` characters of `text`, which skips headers and licences."""
    start = max(0, len(text) - length) // 2
    return text[start : start + length]


def sample_non_latin_excerpts(texts: Iterable[str], max_per_script: int = 10) -> list[str]:
    """Return excerpts of the first texts in each non-Latin script, for `detect(rare=...)`."""
    excerpts, counts = [], Counter[str]()
    for excerpt in map(extract_excerpt, filterfalse(str.isascii, texts)):
        if match := re.search(_NON_LATIN, _sample_characters(excerpt)):
            script = get_script(match[0])
            if counts[script] < max_per_script and _measure_scripts(excerpt).keys() - {"latin"}:
                counts[script] += 1
                excerpts.append(excerpt)
    return excerpts


def _sample_characters(text: str) -> str:
    return text[:: 1 + len(text) // 64]


def _measure_scripts(text: str) -> dict[str, float]:
    """Return the fraction of letters in each supported script that has at least 10% of them."""
    if text.isascii():
        return {"latin": 1.0} if text else {}
    counts = Counter(map(get_script, filter(str.isalpha, _sample_characters(text))))
    # Han characters count as Japanese in a text with kana.
    if kana := counts.pop("katakana", 0) + counts["hiragana"]:
        counts["hiragana"] = kana + counts.pop("cjk", 0)
    total = counts.total()
    return {s: n / total for s, n in counts.items() if n >= total / 10 and _list_languages(s)}


def _count_votes(script: str, texts: list[str]) -> Counter[str]:
    """Return the number of `texts` in each language of `script`, omitting rare languages."""
    default = Counter(_list_languages(script)[:1])
    if len(_list_languages(script)) == 1:
        return default
    text_scores = list(filter(None, (_score_languages(script, [text]) for text in texts)))
    min_votes = _MIN_LANGUAGE_FRACTION * len(texts)
    # If few texts are long enough to score, score them all as one.
    total_scores = (
        sum(text_scores, Counter())
        if len(text_scores) >= min_votes
        else _score_languages(script, texts)
    )
    if not total_scores:
        return default
    primary = _select_best(total_scores)
    votes: Counter[str] = Counter()
    for scores in text_scores:
        # Related languages such as Danish and Norwegian share most stop words: require a margin.
        best = _select_best(scores)
        votes[best if scores[best] >= _MIN_SCORE_RATIO * scores[primary] else primary] += 1
    # Each additional stemmer conflates more terms, so a language needs `min_votes`.
    return Counter({name: n for name, n in votes.items() if n >= min_votes}) or Counter([primary])


def _score_languages(script: str, texts: list[str]) -> Counter[str]:
    """Count the stop words of each language in `texts`; empty if there are too few."""
    languages_by_word = _index_stop_words(script)
    stop_words: list[str] = []
    word_count = 0
    for text in texts:
        words = set(text.casefold().split())
        stop_words += languages_by_word.keys() & words
        word_count += len(words)
    scores = Counter(chain.from_iterable(map(languages_by_word.__getitem__, stop_words)))
    if not scores or scores[best := _select_best(scores)] < max(
        3, _MIN_STOP_WORD_FRACTION * word_count
    ):
        return Counter()
    return (
        scores
        if len(load_function_words(best, unambiguous=True).intersection(stop_words)) > 1
        else Counter()
    )


def _select_best(scores: Counter[str]) -> str:
    """Return the language with the highest score; a tie goes to the one that is listed first."""
    max_score = max(scores.values())
    return next(name for name in LANGUAGES if scores.get(name) == max_score)


@cache
def _list_languages(script: str) -> list[str]:
    return [name for name, language in LANGUAGES.items() if script in language.scripts.split()]


@cache
def _index_stop_words(script: str) -> dict[str, list[str]]:
    """Map each stop word to its languages, omitting single ASCII letters (often variables)."""
    languages_by_word: dict[str, list[str]] = {}
    for language in _list_languages(script):
        for word in load_function_words(language):
            if get_script(word[0]) == script and not (len(word) == 1 and word.isascii()):
                languages_by_word.setdefault(word, []).append(language)
    return languages_by_word
