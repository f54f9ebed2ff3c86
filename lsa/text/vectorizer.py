"""Texts to a sparse TF-IDF matrix, as a scikit-learn transformer."""

import json
import logging
import os
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import clone, get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.utils.validation import check_is_fitted

from lsa.errors import InputError
from lsa.runtime.threads import map_in_threads
from lsa.storage.archive import read_archive, write_archive
from lsa.text.count_matrix import TermCounts
from lsa.text.feature_counter import FeatureCounter
from lsa.text.normalization import fold_text
from lsa.text.stemming import merge_stop_words
from lsa.text.tokenizer import Tokenizer
from lsa.text.vocabulary import Vocabulary, select_vocabulary
from lsa.text.weighting import (
    VocabularyFilter,
    apply_weights,
    check_weights,
    compute_global_weights,
)
from lsa.validation import check_choice

log = logging.getLogger(__name__)

_ARCHIVE_KIND, _ARCHIVE_VERSION = "vectorizer", 1

type SparseMatrix = sparse.csr_matrix | sparse.csr_array


class TfidfVectorizer(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Convert texts to a CSR matrix, with one row per text and one column per term.

    Terms come from `Tokenizer`, which stems and removes stop words. They are scikit-learn's
    instead, with neither by default, if `token_pattern`, `analyzer`, `preprocessor`,
    `strip_accents`, `lowercase=False` or a function as `tokenizer` is given.

    Parameters
    ----------
    tokenizer : a `Tokenizer`, by default English, or a function from a text to its tokens.
    local_weight : "log" for ln(1 + count), "raw", "binary" or "bm25".
    global_weight : "idf" (scikit-learn's smoothed one), "entropy" or "none".
    min_df, max_df : keep terms found in this many documents; a float is a fraction.
    max_features : keep at most this many terms, by document frequency; with scikit-learn's terms,
        by total count.
    ngram_range : the (minimum, maximum) n-gram length. Default: the tokenizer's, or (1, 1).
    norm : scale each row to unit "l2" or "l1" norm, or None.
    n_jobs : the number of threads. Default: all cores. The result does not depend on it.
    stop_words : True for the tokenizer's, None, a list, or "english" for scikit-learn's list.
    sublinear_tf : True for 1 + ln(count), False for the count, or None for `local_weight`.
    vocabulary : the term of each column. Without a `tokenizer`, texts are stemmed only if that
        matches more of these terms.
    Other parameters : as in scikit-learn's `TfidfVectorizer`, but `dtype` defaults to float32.

    Attributes
    ----------
    vocabulary_ : the column of each term. Learned columns are in alphabetical order.
    idf_ : the global weight of each column.
    document_frequency_ : the number of fitted texts that contain each column's term.
    tokenizer_ : the `Tokenizer` in use, or None with scikit-learn's terms.
    """

    def __init__(
        self,
        tokenizer: Tokenizer | Callable[[str], list[str]] | None = None,
        *,
        local_weight: str = "log",
        global_weight: str | None = "idf",
        min_df: float = 1,
        max_df: float = 1.0,
        max_features: int | None = None,
        ngram_range: tuple[int, int] | None = None,
        norm: str | None = "l2",
        n_jobs: int | None = None,
        stop_words: bool | str | Collection[str] | None = True,
        sublinear_tf: bool | None = None,
        binary: bool = False,
        use_idf: bool = True,
        smooth_idf: bool = True,
        vocabulary: Mapping[str, int] | Iterable[str] | None = None,
        analyzer: str | Callable[[Any], Iterable[str]] = "word",
        token_pattern: str | None = None,
        lowercase: bool = True,
        strip_accents: str | Callable[[str], str] | None = None,
        preprocessor: Callable[[Any], str] | None = None,
        input: str = "content",
        encoding: str = "utf-8",
        decode_error: str = "strict",
        dtype: Any = np.float32,
    ) -> None:
        self.tokenizer = tokenizer
        self.local_weight = local_weight
        self.global_weight = global_weight
        self.min_df = min_df
        self.max_df = max_df
        self.max_features = max_features
        self.ngram_range = ngram_range
        self.norm = norm
        self.n_jobs = n_jobs
        self.stop_words = stop_words
        self.sublinear_tf = sublinear_tf
        self.binary = binary
        self.use_idf = use_idf
        self.smooth_idf = smooth_idf
        self.vocabulary = vocabulary
        self.analyzer = analyzer
        self.token_pattern = token_pattern
        self.lowercase = lowercase
        self.strip_accents = strip_accents
        self.preprocessor = preprocessor
        self.input = input
        self.encoding = encoding
        self.decode_error = decode_error
        self.dtype = dtype

    def fit(self, X: Iterable[str], y: object = None) -> Self:
        """Learn the vocabulary and the global weights."""
        self._fit_counts(X)
        return self

    def fit_transform(self, X: Iterable[str], y: object = None) -> SparseMatrix:
        """Learn from the texts and return their matrix, reading them once."""
        return self._build_matrix(self._fit_counts(X))

    def transform(self, X: Iterable[str]) -> SparseMatrix:
        """Return the matrix of texts. Terms outside the vocabulary are ignored."""
        check_is_fitted(self)
        return self._build_matrix(self._counter.count_texts(self._counter.read_texts(X)))

    def inverse_transform(self, X: Any) -> list[np.ndarray]:
        """Return the terms with a non-zero weight in each row of `X`."""
        return CountVectorizer(vocabulary=self.vocabulary_).inverse_transform(X)

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """Return the term of each column."""
        return np.fromiter(self._list_terms(), object)

    def decode(self, doc: Any) -> str:
        """Return the text of one document, according to `input` and `encoding`."""
        return self._create_counter().reference.decode(doc)

    def build_analyzer(self) -> Callable[[Any], list[str]]:
        """Return the function from a document to its terms and n-grams."""
        counter = self._create_counter()
        analyzer = counter.tokenizer or self.analyzer
        return clone(counter.reference).set_params(analyzer=analyzer).build_analyzer()

    def build_preprocessor(self) -> Callable[[str], str]:
        """Return the function that normalizes a text before it is split."""
        counter = self._create_counter()
        return fold_text if counter.tokenizer else counter.reference.build_preprocessor()

    def build_tokenizer(self) -> Callable[[str], list[str]]:
        """Return the function that splits a text into words."""
        counter = self._create_counter()
        return counter.tokenizer.words if counter.tokenizer else counter.reference.build_tokenizer()

    def get_stop_words(self) -> frozenset[str] | None:
        """Return the words that are removed, or None."""
        counter = self._create_counter()
        if counter.tokenizer is None:
            return counter.reference.get_stop_words()
        if counter.tokenizer.stop_words is True:
            return merge_stop_words(list(counter.tokenizer.languages))
        return frozenset(counter.tokenizer.stop_words or ()) or None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted vectorizer to one versioned file, without pickle."""
        check_is_fitted(self)
        parameters = self.get_params(deep=False) | {"dtype": self.idf_.dtype.name}
        if isinstance(self.tokenizer, Tokenizer):
            parameters["tokenizer"] = self.tokenizer.to_dict()
        if functions := [name for name, value in parameters.items() if callable(value)]:
            raise InputError(f"A function as `{functions[0]}` cannot be saved; use pickle instead.")
        parameters["vocabulary"] = self._list_terms() if self.fixed_vocabulary_ else None
        content = {
            "parameters": json.loads(json.dumps(parameters, default=_convert_to_json)),
            "tokenizer_version": self.tokenizer_ and self.tokenizer_.version,
            "terms": self._list_terms(),
            "mean_length": self._mean_length,
        }
        arrays = {"idf": self.idf_, "document_frequency": self.document_frequency_}
        write_archive(path, _ARCHIVE_KIND, _ARCHIVE_VERSION, content, arrays)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a vectorizer that `save` wrote."""
        content, arrays = read_archive(path, _ARCHIVE_KIND, _ARCHIVE_VERSION)
        parameters, version = content["parameters"], content["tokenizer_version"]
        for name, convert in ("tokenizer", Tokenizer.from_dict), ("ngram_range", tuple):
            parameters[name] = parameters[name] and convert(parameters[name])
        vectorizer = cls(**parameters | {"dtype": arrays["idf"].dtype.type})
        counter = vectorizer._create_counter(literal=version is None)
        vectorizer._set_state(counter, counter.fix_vocabulary(content["terms"]), arrays["idf"])
        vectorizer.document_frequency_ = arrays["document_frequency"]
        vectorizer._mean_length = content["mean_length"]
        if counter.tokenizer and counter.tokenizer.version != version:
            message = "%s was fitted with tokenizer %s, not %s; some terms may differ. Refit it."
            log.warning(message, path, version, counter.tokenizer.version)
        return vectorizer

    @cached_property
    def vocabulary_(self) -> dict[str, int]:
        return {term: column for column, term in enumerate(self._list_terms())}

    @property
    def fixed_vocabulary_(self) -> bool:
        return self.vocabulary is not None

    @property
    def idf_(self) -> np.ndarray:
        check_is_fitted(self)
        return self._idf

    @idf_.setter
    def idf_(self, weights: Any) -> None:
        """Replace the global weights. With a `vocabulary` of plain words, this replaces `fit`."""
        terms = self._list_terms()
        if not self.use_idf:
            raise InputError("`idf_` cannot be set when `use_idf=False`.")
        if len(weights) != len(terms):
            raise InputError(
                f"`idf_` needs {len(terms)} weights, one per term, not {len(weights)}."
            )
        self._idf = np.asarray(weights, self._resolve_dtype())
        if not hasattr(self, "_counter"):
            counter = self._create_counter(literal=self.tokenizer is None)
            self._set_state(counter, counter.fix_vocabulary(terms), self._idf)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_counter")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags

    def _create_counter(self, *, literal: bool = False) -> FeatureCounter:
        return FeatureCounter(self.get_params(deep=False), literal=literal)

    def _list_terms(self) -> list[str]:
        if self.__sklearn_is_fitted__():
            return self._vocabulary.terms.tolist()
        if self.vocabulary is None:
            raise NotFittedError("This TfidfVectorizer is not fitted; call `fit` first.")
        return CountVectorizer(vocabulary=self.vocabulary).get_feature_names_out().tolist()

    def _set_state(self, counter: FeatureCounter, vocabulary: Vocabulary, idf: np.ndarray) -> None:
        self._counter, self._vocabulary, self._idf = counter, vocabulary, idf
        self.tokenizer_, self._mean_length = counter.tokenizer, 1.0
        self.document_frequency_ = np.zeros(len(idf), np.int64)
        self.__dict__.pop("vocabulary_", None)

    def _resolve_dtype(self) -> Any:
        if np.dtype(self.dtype) in (np.float32, np.float64):
            return self.dtype
        warnings.warn(f"`dtype` cannot be {self.dtype}; using float64.", stacklevel=2)
        return np.float64

    def _resolve_weights(self) -> tuple[str, str]:
        """Return the local and global scheme; scikit-learn's parameters take precedence."""
        local_weight, global_weight = self.local_weight, self.global_weight or "none"
        check_weights(local_weight, global_weight)
        check_choice("norm", self.norm, ("l2", "l1", None))
        if self.binary or self.sublinear_tf is not None:
            local_weight = "binary" if self.binary else "sublinear" if self.sublinear_tf else "raw"
        if global_weight == "idf" and not self.smooth_idf:
            global_weight = "unsmoothed_idf"
        return local_weight, global_weight if self.use_idf else "none"

    def _fit_counts(self, X: Iterable[str]) -> list[TermCounts]:
        """Set the fitted attributes, and return the counts of `X`."""
        (_, global_weight), dtype = self._resolve_weights(), self._resolve_dtype()
        vocabulary_filter = VocabularyFilter(self.min_df, self.max_df, self.max_features)
        counter = self._create_counter()
        texts = counter.read_texts(X)
        if counter.analyzer is None:
            shards, vocabulary = counter.fit_reference(texts)
            statistics = vocabulary.compute_statistics(shards, global_weight)
        elif self.vocabulary is None:
            shards = counter.count_texts(texts)
            ranking: Any = None if counter.tokenizer else "binary" if self.binary else "count"
            vocabulary, statistics = select_vocabulary(
                shards, vocabulary_filter, global_weight, sklearn_ranking=ranking, jobs=self.n_jobs
            )
        else:
            vocabulary = counter.fix_vocabulary(counter.reference.get_feature_names_out().tolist())
            # The terms may be plain words, or the stems in another vectorizer's `vocabulary_`.
            is_ambiguous = counter.tokenizer and self.tokenizer is None
            counters = [self._create_counter(literal=True), counter] if is_ambiguous else [counter]
            counts = [counter.count_texts(texts) for counter in counters]
            candidates = [vocabulary.compute_statistics(each, global_weight) for each in counts]
            best = int(np.argmax([np.count_nonzero(each[:, 0]) for each in candidates]))
            counter, shards, statistics = counters[best], counts[best], candidates[best]
        idf = compute_global_weights(global_weight, statistics, len(texts), dtype)
        self._set_state(counter, vocabulary, idf)
        self.document_frequency_ = statistics[:, 0].astype(np.int64)
        self._mean_length = (sum(int(shard.lengths.sum()) for shard in shards) or 1) / (
            len(texts) or 1
        )
        return shards

    def _build_matrix(self, shards: list[TermCounts]) -> SparseMatrix:
        local_weight, _ = self._resolve_weights()

        def weight_shard(shard: TermCounts) -> sparse.csr_array:
            rows = shard.to_csr(self._vocabulary.keys, self._vocabulary.columns)
            lengths = shard.lengths / self._mean_length
            return apply_weights(rows, local_weight, self._idf, lengths, self.norm)

        blocks = list(map_in_threads(weight_shard, shards, self.n_jobs))
        matrix = sparse.vstack(blocks) if len(blocks) > 1 else blocks[0]
        return (
            matrix if get_config()["sparse_interface"] == "sparray" else sparse.csr_matrix(matrix)
        )


def _convert_to_json(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else sorted(value)
