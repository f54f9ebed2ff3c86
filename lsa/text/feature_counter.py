"""The counting half of `TfidfVectorizer`, with lsa's terms or with scikit-learn's.

scikit-learn's default word analysis and "char_wb" run through the compiled counter, which applies
scikit-learn's own functions once to each distinct chunk. Its `CountVectorizer` does the rest.
"""

import string
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from lsa.errors import InputError
from lsa.storage.string_array import StringArray
from lsa.text.analyzer import (
    WHITESPACE_TABLE,
    Analyzer,
    create_analyzer,
    split_each_chunk,
    split_joined_chunks,
)
from lsa.text.count_matrix import TermCounts
from lsa.text.term_counter import count_texts
from lsa.text.tokenizer import Tokenizer, parse_ngram_range
from lsa.text.vocabulary import Vocabulary

_DEFAULTS = CountVectorizer().get_params()
_ANALYSIS_PARAMETERS = "analyzer", "preprocessor", "strip_accents", "lowercase"
_WORD_BYTES = f"{string.ascii_letters}{string.digits}_".encode()
_WORD_TABLE = bytes(byte if byte > 127 or byte in _WORD_BYTES else 0 for byte in range(256))


class FeatureCounter:
    """Counts texts under the constructor `parameters` of a `TfidfVectorizer`.

    Attributes:
        tokenizer: The `Tokenizer` in use, or None for scikit-learn's terms, as `literal` forces.
        reference: The equivalent `CountVectorizer`; with a tokenizer, only for decoding.
        analyzer: The rules for the compiled counter, or None if `reference` must count.
    """

    def __init__(self, parameters: Mapping[str, Any], *, literal: bool = False) -> None:
        arguments: dict[str, Any] = {name: parameters[name] for name in _DEFAULTS} | {
            "dtype": np.int32
        }
        stop_words = arguments["stop_words"]
        if not isinstance(stop_words, str | None):
            arguments["stop_words"] = None if isinstance(stop_words, bool) else list(stop_words)
        if arguments["token_pattern"] is None and arguments["tokenizer"] is None:
            arguments["token_pattern"] = _DEFAULTS["token_pattern"]
        arguments["ngram_range"] = parse_ngram_range(
            "ngram_range", arguments["ngram_range"] or (1, 1)
        )
        self.reference, self._jobs = CountVectorizer(**arguments), parameters["n_jobs"]
        self.tokenizer = None if literal else self._create_tokenizer(parameters)
        self.analyzer = (
            create_analyzer(self.tokenizer)
            if self.tokenizer
            else _translate_analyzer(self.reference)
        )

    def read_texts(self, documents: Iterable[Any]) -> list[Any]:
        """Return `documents` as a list; decoded and validated, unless `reference` counts them."""
        is_table = getattr(documents, "ndim", 1) != 1 or hasattr(documents, "columns")
        if is_table or isinstance(documents, str | bytes):
            kind = type(documents).__name__
            raise InputError(f"Expected a list or column of texts, not a {kind}.")
        texts = list(documents.values() if isinstance(documents, Mapping) else documents)
        if self.analyzer is None or (
            self.reference.input == "content" and {*map(type, texts)} <= {str}
        ):
            return texts
        texts = list(map(self.reference.decode, texts))
        for index, text in enumerate(texts):
            if not isinstance(text, str) and self.reference.preprocessor is None:
                raise InputError(f"Text {index} is {text!r:.40}, which is not a string.")
        return texts

    def count_texts(self, texts: list[Any]) -> list[TermCounts]:
        """Return the counts of consecutive shards of `texts`, which `read_texts` returned."""
        if self.analyzer is None:
            return [_convert_matrix(self.reference.transform(texts))]
        if self.tokenizer is None:
            texts = list(map(self.reference.build_preprocessor(), texts))
        return count_texts(texts, self.analyzer, self._jobs)

    def fit_reference(self, texts: list[Any]) -> tuple[list[TermCounts], Vocabulary]:
        """Let `reference` choose the vocabulary and count."""
        shard = _convert_matrix(self.reference.fit_transform(texts))
        return [shard], self.fix_vocabulary(self.reference.get_feature_names_out().tolist())

    def fix_vocabulary(self, terms: list[str]) -> Vocabulary:
        """Return the vocabulary whose columns are `terms`, keyed as `count_texts` keys them."""
        if self.analyzer is not None:
            return Vocabulary.from_terms(terms)
        self.reference.set_params(vocabulary=terms)
        columns = np.arange(len(terms))
        return Vocabulary(np.fromiter(terms, object), columns.astype(np.uint64), columns)

    def _create_tokenizer(self, parameters: Mapping[str, Any]) -> Tokenizer | None:
        tokenizer = Tokenizer() if parameters["tokenizer"] is None else parameters["tokenizer"]
        if not callable(tokenizer):
            raise InputError(
                f"`tokenizer` must be an lsa.Tokenizer or a function, not {tokenizer!r}."
            )
        has_sklearn_analysis = parameters["token_pattern"] is not None or any(
            parameters[name] != _DEFAULTS[name] for name in _ANALYSIS_PARAMETERS
        )
        if has_sklearn_analysis or not isinstance(tokenizer, Tokenizer):
            return None
        if parameters["stop_words"] is not True:
            tokenizer = replace(tokenizer, stop_words=self.reference.get_stop_words())
        ngram_range = parameters["ngram_range"]
        return replace(tokenizer, ngram_range=ngram_range) if ngram_range else tokenizer


def _translate_analyzer(reference: CountVectorizer) -> Analyzer | None:
    """Return an analyzer that yields the features of `reference` from preprocessed text."""
    is_word = reference.analyzer == "word"
    if reference.tokenizer is not None or reference.token_pattern != _DEFAULTS["token_pattern"]:
        return None
    if not is_word and (reference.analyzer != "char_wb" or reference.stop_words):
        return None
    reference.build_analyzer()  # Validates the arguments, and warns of inconsistent stop words.
    if not is_word:
        splitter = CountVectorizer(
            analyzer="char_wb", ngram_range=reference.ngram_range, lowercase=False
        )
        return Analyzer(WHITESPACE_TABLE, partial(split_each_chunk, splitter.build_analyzer()))
    stop_words = frozenset(reference.get_stop_words() or ())
    return Analyzer(
        _WORD_TABLE,
        partial(split_joined_chunks, reference.build_tokenizer()),
        partial(_blank_stop_words, stop_words),
        stop_words=stop_words,
        ngram_range=reference.ngram_range,
    )


def _blank_stop_words(stop_words: frozenset[str], words: list[str]) -> list[str]:
    return ["" if word in stop_words else word for word in words]


def _convert_matrix(counts: Any) -> TermCounts:
    """Return a count matrix as postings, with each column index as its key and no labels."""
    matrix = sparse.csc_array(counts)
    columns = np.flatnonzero(np.diff(matrix.indptr))
    return TermCounts(
        columns.astype(np.uint64),
        StringArray.from_strings([]),
        columns[:0],
        np.append(matrix.indptr[columns], matrix.nnz),
        matrix.indices,
        matrix.data,
        matrix.sum(axis=1),
    )
