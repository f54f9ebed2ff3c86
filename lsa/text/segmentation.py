"""Text segmentation: words and their variants, character n-grams, and the parts of a message."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from lsa.text.normalization import compile_unicode_pattern

# Korean has spaces, but attaches particles and compounds to nouns.
_UNSPACED = (
    r"[[\p{L}\p{N}]&&[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}"
    r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]"
)
# A grapheme cluster: a character with its marks, preceding and following Thai and Lao vowels, and
# Khmer and Burmese subscript consonants.
_CLUSTER = rf"(?:[เ-ไເ-ໄ](?={_UNSPACED}))?{_UNSPACED}(?:[\u17d2\u1039]{_UNSPACED}|[\p{{M}}ะาະາ])*+"
_EMOJI = r"[\p{Extended_Pictographic}--[©®]]|\p{Regional_Indicator}{2}"
_HYPHEN = "[-\u2010]"
# A capital after two letters, the second in lower case (getID), or before two lower-case letters
# (HTTPServer). This leaves mRNA, 0xFF and URLs whole.
_CASE_BOUNDARY = re.compile(r"[A-Z](?:(?<=[A-Za-z][a-z].)|(?<=[A-Za-z0-9].)(?=[a-z]{2}))")
_INNER_HYPHEN = re.compile(rf"{_HYPHEN}(?<=[^\s-].)[^\s-]")
_LATIN_RUN = "[A-Za-z0-9À-ÖØ-öø-ɏ]*"

_HEADERS = re.compile(r"[A-Za-z][\w-]*: .*\n(?:.+\n){1,60}?\r?\n")
_SUBJECT = re.compile(r"^Subject:(.*)", re.MULTILINE)
_SIGNATURE = re.compile(r"\n-- ?\r?\n")
_MAX_SIGNATURE_LINES = 10


def _build_word_pattern(letter: str, first: str, inner: str) -> str:
    """Return the pattern of a word: C++, F#, R&D, or a run with apostrophes and decimal points."""
    ampersand_prefix = rf"[a-z]{{1,3}}&(?=[a-z]{{1,2}}(?!{inner}))"
    continuation = rf"(?:'{letter}|\.(?<=[0-9]\.)[0-9]){inner}*+"
    return (
        rf"[a-z](?:\+\+|#)(?!{letter})"
        rf"|(?:{ampersand_prefix})?{first}{inner}*+(?:{continuation})*+"
    )


def _build_compound_pattern(letter: str, first: str, inner: str, mark: str) -> str:
    """Return the pattern of a hyphenated word of exactly two parts that starts with a letter."""
    start = f"(?<!{first}{mark})(?<!{first}{mark}{_HYPHEN})"
    return rf"{start}({letter}{inner}*+){_HYPHEN}({first}{inner}*+)(?!{_HYPHEN}{first})"


_ASCII_CLASSES = "[a-z]", "[a-z0-9]", "[a-z0-9]"
_CLASSES = [rf"[[{c}]--{_UNSPACED}]" for c in (r"\p{L}", r"\p{L}\p{N}", r"\p{L}\p{N}\p{M}")]
_ASCII_WORD = re.compile(_build_word_pattern(*_ASCII_CLASSES))
_ASCII_COMPOUND = _build_compound_pattern(*_ASCII_CLASSES, mark="")
_COMPOUND = _build_compound_pattern(_CLASSES[0], _CLASSES[1], _CLASSES[2], mark=r"\p{M}*")
_WORD = f"{_build_word_pattern(*_CLASSES)}|{_EMOJI}"
_WORD_OR_CLUSTER = f"{_WORD}|({_CLUSTER})"


def has_unspaced_script(folded: str) -> bool:
    """Return whether `folded` has a character of a script that is split into n-grams."""
    return not folded.isascii() and compile_unicode_pattern(_UNSPACED).search(folded) is not None


def separate_clusters(folded: str) -> str:
    """Insert spaces around each grapheme cluster of the unspaced scripts."""
    return compile_unicode_pattern(_CLUSTER).sub(r" \g<0> ", folded)


def split_words(folded: str) -> list[str]:
    """Return the words of a folded text."""
    if folded.isascii():
        return _ASCII_WORD.findall(folded)
    if not has_unspaced_script(folded):
        return compile_unicode_pattern(_WORD).findall(folded)
    return [folded[start:end] for start, end in locate_words(folded)]


def locate_words(folded: str) -> Iterator[tuple[int, int]]:
    """Yield the span of each word, or of each cluster and cluster bigram in unspaced scripts."""
    pattern = _ASCII_WORD if folded.isascii() else compile_unicode_pattern(_WORD_OR_CLUSTER)
    previous_start = previous_end = -1
    for match in pattern.finditer(folded):
        start, end = match.span()
        if match.lastindex:
            if start == previous_end:
                yield previous_start, end
            previous_start, previous_end = start, end
        yield start, end


def locate_compounds(folded: str) -> Iterator[tuple[int, int, str]]:
    """Yield (start, end, word) for each two-part hyphenated word, with an ASCII hyphen."""
    if _INNER_HYPHEN.search(folded):  # Several times faster than the whole pattern.
        is_ascii = folded.isascii()
        pattern = re.compile(_ASCII_COMPOUND) if is_ascii else compile_unicode_pattern(_COMPOUND)
        for match in pattern.finditer(folded):
            yield match.start(), match.end(), f"{match[1]}-{match[2]}"


def locate_camel_case_parts(text: str) -> Iterator[tuple[int, int]]:
    """Yield the span of each part of each camelCase word in a `text` that is not yet folded."""
    end = 0
    while boundary := _CASE_BOUNDARY.search(text, end):
        match_run = re.compile(_LATIN_RUN).match
        prefix, suffix = (
            match_run(text[end : boundary.start()][::-1]),
            match_run(text, boundary.end()),
        )
        assert prefix and suffix  # The pattern matches the empty string.
        start, end = boundary.start() - prefix.end(), suffix.end()
        cuts = [match.start() for match in _CASE_BOUNDARY.finditer(text, boundary.start(), end)]
        yield from pairwise([start, *cuts, end])


def extract_character_ngrams(word: str, min_n: int, max_n: int) -> list[str]:
    """Return the n-grams of `word` with a space on each side, or all of that if it is shorter."""
    padded = f" {word} "
    lengths = range(min(min_n, len(padded)), min(max_n, len(padded)) + 1)
    return [padded[i : i + n] for n in lengths for i in range(len(padded) - n + 1)]


class MessageParts(NamedTuple):
    """`metadata` is the other headers and the signature. Other texts have only a `body`."""

    subject: str
    body: str
    metadata: str


def split_message(text: str) -> MessageParts:
    """Split `text` if it starts with a header block that has a Subject field."""
    headers = _HEADERS.match(text[:10_000])
    subject = headers and _SUBJECT.search(headers[0])
    if not headers or not subject:
        return MessageParts("", text, "")
    body, metadata = text[headers.end() :], _SUBJECT.sub("", headers[0])
    *_, signature = _SIGNATURE.split(body)
    if len(signature) < len(body) and signature.strip().count("\n") < _MAX_SIGNATURE_LINES:
        body, metadata = body[: len(body) - len(signature)].rstrip("-\r\n "), metadata + signature
    return MessageParts(" ".join(subject[1].split()), body, metadata)
