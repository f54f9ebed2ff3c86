"""Language-specific spelling normalization: accents, clitics and stemmer adjustments."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache
from itertools import chain
from typing import NamedTuple

# Elided articles and pronouns of French, Italian and Catalan: l'eau, dell'arte.
_ELISION = (
    r"(?:[cdjlmnst]|(?:jus|lors|puis|quoi)?qu|(?:a|da|de|ne|su|que)ll|quest|un)"
    r"'(?=[aeiouyhà-æè-ïò-öù-üœ])"
)
# Letters with no Unicode decomposition, interchangeable Arabic and Persian letters, and
# Devanagari's candrabindu and nukta.
_VARIANTS = {"æ": "ae", "œ": "oe", "\u0901": "\u0902", "\u093c": ""} | dict(
    zip("øłđħıёأإآٱىیکة", "oldhiеااااييكه", strict=True)
)

_ACCENTED_RANGES = (range(0xE0, 0x250), range(0x1E00, 0x1F00))  # Accented Latin letters.
_MAYBE_ACCENTED = (
    f"[{''.join(_VARIANTS)}{''.join(f'{r[0]:c}-{r[-1]:c}' for r in _ACCENTED_RANGES)}]"
)


class RewriteRule(NamedTuple):
    """A regular expression substitution; ^ and $ match at word boundaries."""

    pattern: str
    replacement: str | Callable[[re.Match[str]], str]


# These algorithms receive words without accents, so that a query typed without them matches.
# _BEFORE_STEMMING restores the accents by which they recognize suffixes.
_ACCENTLESS_ALGORITHMS = frozenset(
    ["english", "french", "german", "italian", "portuguese", "spanish"]
)
_BEFORE_STEMMING = {
    "french": [
        RewriteRule(r"(?<=it)e(?=s?$)|e(?=es?$)", "é"),
        RewriteRule(r"(?<=i)e(?=res?$|rement$)", "è"),
    ],
    "portuguese": [
        RewriteRule(r"cao$", "ção"),
        RewriteRule(r"coes$", "ções"),
        RewriteRule(r"ao$", "ão"),
        RewriteRule(r"ave(?:l|is)$", "ável"),
        RewriteRule(r"ive(?:l|is)$", "ível"),
        RewriteRule(r"a(?=ncias?$)", "â"),
        RewriteRule(r"e(?=ncias?$)", "ê"),
    ],
    "spanish": [RewriteRule(r"(?<=log)i(?=as?$)|i(?=an$|amos$)", "í")],
    # Case folding conflates i and ı; vowel harmony restores the distinction in suffixes.
    "turkish": [
        RewriteRule(
            r"i(?=[^aeouöü\n]*+a)|(?<=[aou])[^aeouöü\n]*+(?<!ki)$",
            lambda match: match[0].replace("i", "ı"),
        ),
    ],
    # Snowball keeps the article after a conjunction, and stems a noun differently with it.
    "arabic": [RewriteRule(r"^[وف]?(?:[بك]?ال|لل)(?=.{3})|(?<=..)ي?(?:ات|ة)$|(?<=...)[وي]ن$", "")],
}
# Without accents, these algorithms leave a final i on only some forms of a word.
_AFTER_STEMMING = {name: [RewriteRule(r"(?<=[^\n]{3})i$", "")] for name in ("french", "spanish")}
# Vietnamese puts the tone of a final oa, oe or uy on either vowel.
_TONES = {
    unicodedata.normalize("NFC", a + tone + b): unicodedata.normalize("NFC", a + b + tone)
    for a, b in ("oa", "oe", "uy")
    for tone in "\u0300\u0301\u0303\u0309\u0323"
}


def standardize_spelling(words: list[str], languages: list[str]) -> list[str]:
    """Normalize the Turkish dotless i and the position of Vietnamese tone marks."""
    if "turkish" in languages:
        words = [word.replace("ı", "i") for word in words]
    if "vietnamese" in languages:
        words = [word[:-2] + _TONES.get(word[-2:], word[-2:]) for word in words]
    return words


def strip_clitics(word: str, *, turkish: bool) -> str:
    """Remove an elided article, a possessive 's and, in Turkish, the suffixes of a name."""
    if elision := re.match(_ELISION, word):
        word = word[elision.end() :]
    if turkish and (apostrophe := word.find("'", 2)) > 0:
        return word[:apostrophe]
    return word.removesuffix("'s") or word


def strip_accents(words: list[str], alphabet: str) -> list[str]:
    """Replace accented and variant letters with base letters, except those in `alphabet`."""
    joined = "".join(words)
    if joined.isascii() or not re.search(_MAYBE_ACCENTED, joined):
        return words
    table = _build_accent_table(alphabet)
    return [word if word.isascii() else word.translate(table) or word for word in words]


def has_rewrite_rules(algorithm: str) -> bool:
    """Return whether ASCII words are rewritten before or after the Snowball `algorithm`."""
    return algorithm in _BEFORE_STEMMING or algorithm in _AFTER_STEMMING


def preprocess_words(words: list[str], algorithm: str, alphabet: str) -> list[str]:
    """Rewrite `words` to the spelling that the Snowball `algorithm` expects."""
    if algorithm in _ACCENTLESS_ALGORITHMS:
        words = strip_accents(words, alphabet)
    return _apply_rules(words, _BEFORE_STEMMING.get(algorithm, []))


def postprocess_stems(stems: list[str], algorithm: str, alphabet: str) -> list[str]:
    """Normalize the output of `algorithm`, stripping accents that are not in `alphabet`."""
    if algorithm == "english":
        return stems  # It adds no accents.
    return strip_accents(_apply_rules(stems, _AFTER_STEMMING.get(algorithm, [])), alphabet)


def _apply_rules(words: list[str], rules: list[RewriteRule]) -> list[str]:
    if not words or not rules:
        return words
    lines = "\n".join(words)
    for pattern, replacement in rules:
        lines = re.sub(pattern, replacement, lines, flags=re.MULTILINE)
    return lines.split("\n")


@cache
def _build_accent_table(alphabet: str) -> dict[int, str]:
    base_letters = dict(_VARIANTS)
    for letter in map(chr, chain(*_ACCENTED_RANGES)):
        base = unicodedata.normalize("NFD", letter)[0]
        base_letters[letter] = base_letters.get(base, base)
    return {ord(letter): base for letter, base in base_letters.items() if letter not in alphabet}
