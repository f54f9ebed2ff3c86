"""Adapters for the nltk tokenizers and stemmers that need no download, imported lazily."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

from lsa.text import segmentation

SPLITTERS = {
    "treebank": "TreebankWordTokenizer",
    "nltk": "NLTKWordTokenizer",
    "wordpunct": "WordPunctTokenizer",
    "tweet": "TweetTokenizer",
    "toktok": "ToktokTokenizer",
    "whitespace": "WhitespaceTokenizer",
}
STEMMERS = {
    "porter": "PorterStemmer",
    "lancaster": "LancasterStemmer",
    "cistem": "Cistem",
    "isri": "ISRIStemmer",
    "arlstem": "ARLSTem",
    "arlstem2": "ARLSTem2",
}
_MAX_CACHED_LENGTH = 40


def stem_words(name: str, words: list[str]) -> list[str]:
    """Return the stem of each word. Each call creates a stemmer, since some are stateful."""
    stemmer = getattr(import_module("nltk.stem"), STEMMERS[name])()
    return [stemmer.stem(word) or word for word in words]


def locate_words(name: str, folded: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each token of a folded text that has a letter or a digit."""
    # These tokenizers expect one sentence and return no offsets, so they are applied to each
    # whitespace-delimited chunk.
    for chunk in re.finditer(r"[^\s\0]+", folded):
        locate = _locate_tokens_cached if len(chunk[0]) <= _MAX_CACHED_LENGTH else _locate_tokens
        for start, end in locate(name, chunk[0]):
            yield chunk.start() + start, chunk.start() + end


def _locate_tokens(name: str, chunk: str) -> list[tuple[int, int]]:
    spans: list[tuple[int, int]] = []
    end = 0
    for token in _get_splitter(name).tokenize(chunk):
        word = token.rstrip(".")
        if not any(map(str.isalnum, word)):
            continue
        start = chunk.find(word, end)
        if start < 0:
            # The tokenizer rewrote the text, as "tweet" does HTML entities.
            return list(segmentation.locate_words(chunk))
        end = start + len(word)
        if segmentation.has_unspaced_script(word):
            spans += [
                (start + left, start + right) for left, right in segmentation.locate_words(word)
            ]
        else:
            spans.append((start, end))
    return spans


_locate_tokens_cached = lru_cache(maxsize=1 << 16)(_locate_tokens)


@cache
def _get_splitter(name: str) -> Any:
    return getattr(import_module("nltk.tokenize"), SPLITTERS[name])()
