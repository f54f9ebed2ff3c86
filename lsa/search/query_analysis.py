"""Parse queries into terms and constraints: `"a phrase"`, `-excluded` and `prefix*`.

Every string is a valid query.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, compress, islice, repeat
from operator import not_
from typing import NamedTuple

import numpy as np

from lsa.errors import format_names
from lsa.index.index_reader import IndexReader
from lsa.search.bm25 import QueryTerms, compute_idf
from lsa.search.file_names import FileNameMatcher
from lsa.search.phrases import Phrase, compile_name, compile_phrase, find_candidates, find_matches
from lsa.search.spelling import SpellingCorrector, expand_prefix, find_unknown_words
from lsa.storage.string_array import hash_strings
from lsa.text.segmentation import locate_compounds

# The weight of a variant of a typed word, such as "wifi" for "Wi-Fi".
VARIANT_WEIGHT = 0.3
# A query of more words and phrases is pasted prose, whose punctuation is not syntax.
MAX_CLAUSES = 32
MAX_PREFIX_TERMS = 32
MAX_CORRECTED_WORDS = 16
# A query of at most this many words may be a name, which tokenization would lose.
MAX_NAME_QUERY_WORDS = 4
_IDENTIFIER = re.compile(r"_*[^\W_]+(?:[_.:/\\@-]+[^\W_]+)+_*|_+[^\W_]+_*")
_MAX_IDENTIFIER_LENGTH = 300
_MAX_CACHED_CHARACTERS = 1 << 17
_QUOTES = '"“”„«»'
_OPERATOR = re.compile(rf"[{_QUOTES}]|\*(?<=[^\W_]\*)|-(?<!\S-)[^\W\d_]")
# An operator counts only at the edge of a word, so `5"`, `x-ray`, `--flag` and `2*3` are plain.
# So is a hyphen before one ASCII letter, which is more often a flag, as in `ls -l`.
_CLAUSE = rf"""(?P<minus>(?<!\S)-(?![A-Za-z][.,;:!?)]*(?!\S))(?=[^\W\d_]|[{_QUOTES}]))?
    (?: (?<![0-9A-Za-z])[{_QUOTES}](?P<phrase>[^{_QUOTES}]*+)[{_QUOTES}]
      | (?P<prefix>[^\W_]{{2,}}+)\*(?!\S)
      | (?P<word>[{_QUOTES}]?[^\s{_QUOTES}]*+(?<=\S)) )"""


class Clause(NamedTuple):
    """A part of a query. `kind` is "word", "phrase" or "prefix"; `text` has no operators."""

    kind: str
    text: str
    is_excluded: bool = False


def has_operators(query: str) -> bool:
    """Return False if `query` is certain to consist of plain words."""
    return _OPERATOR.search(query) is not None


def split_clauses(query: str) -> list[Clause]:
    """Return the clauses of `query` in order. An unmatched quotation mark is punctuation."""
    clauses = []
    for match in re.finditer(_CLAUSE, query, re.VERBOSE):
        kind = match.lastgroup
        assert kind is not None
        if match[kind].strip():
            clauses.append(Clause(kind, match[kind], match["minus"] is not None))
    return clauses


class Query(NamedTuple):
    """A parsed query.

    Attributes:
        terms: The terms to score, in typed order, after spelling correction and prefix expansion.
        notices: Messages for the user: corrections, unknown words, phrases that were not found.
        required, excluded: The phrases that a hit must have, and must not have.
        excluded_terms: The terms that a hit must not have.
        name: An identifier or name; documents that have it verbatim come first.
        term_factors: Weight multipliers, for variants and the terms that a prefix expands to.
    """

    terms: list[str]
    term_factors: dict[str, float]
    name: Phrase | None
    notices: tuple[str, ...] = ()
    required: tuple[Phrase, ...] = ()
    excluded: tuple[Phrase, ...] = ()
    excluded_terms: tuple[str, ...] = ()


class QueryAnalyzer:
    def __init__(self, reader: IndexReader) -> None:
        self._reader, self._corrector = reader, SpellingCorrector(reader)
        self.file_names = FileNameMatcher(reader)
        self._terms_by_word: dict[str, str] = {}
        self._cached_characters = 0

    def analyze_queries(self, texts: Sequence[str], plain: bool) -> tuple[list[Query], QueryTerms]:
        """Parse `texts`. Plain words that are all indexed, the usual case, need one look-up."""
        has_syntax = [not plain and has_operators(text) for text in texts]
        tokenized = self._tokenize_texts(list(compress(texts, map(not_, has_syntax))))
        queries = [
            self._analyze_syntax(text)
            if is_complex
            else Query(*next(tokenized), self._find_name(text))
            for text, is_complex in zip(texts, has_syntax, strict=True)
        ]
        batch = self._look_up_terms(queries)
        if batch.terms.min(initial=0) >= 0:
            return queries, batch
        unknown = ((batch.terms < 0) & (batch.factors == 1)).nonzero()[0]
        rows = set((batch.offsets.searchsorted(unknown, "right") - 1).tolist())
        misspelled = [row for row in rows if not has_syntax[row]]
        for row in misspelled:
            queries[row] = self._analyze_clauses([Clause("word", texts[row])])
        return queries, self._look_up_terms(queries) if misspelled else batch

    def _tokenize_texts(self, texts: Sequence[str]) -> Iterator[tuple[list[str], dict[str, float]]]:
        """Yield the terms of each text, and the factors of its variants. Stems in one call."""
        tokenizer = self._reader.tokenizer
        has_ngrams = tokenizer.phrases or tokenizer.ngram_range != (1, 1)
        words, variants = [*map(tokenizer.words, texts)], [*map(tokenizer.find_variants, texts)]
        get_term = self._stem_words(set(chain(*words, *variants))).__getitem__
        for text, text_words, text_variants in zip(texts, words, variants, strict=True):
            terms, factors = [*filter(None, map(get_term, text_words))], {}
            if text_variants:
                new_terms = (t for t in map(get_term, text_variants) if t and t not in terms)
                factors = dict.fromkeys(new_terms, VARIANT_WEIGHT)
            yield tokenizer(text) if has_ngrams else [*terms, *factors], factors

    def _stem_words(self, words: set[str]) -> dict[str, str]:
        """Return a mapping from word to term that has at least `words`."""
        terms = self._terms_by_word
        if missing := list(words.difference(terms)):
            terms.update(dict(zip(missing, self._reader.tokenizer.terms(missing), strict=True)))
            self._cached_characters += sum(map(len, missing))
            if self._cached_characters > _MAX_CACHED_CHARACTERS:
                self._terms_by_word, self._cached_characters = {}, 0
        return terms

    def _look_up_terms(self, queries: list[Query]) -> QueryTerms:
        terms = [query.terms for query in queries]
        keys = hash_strings(list(chain.from_iterable(terms)))
        offsets = [0, *accumulate(map(len, terms))]
        factors = np.ones(len(keys))
        for query, start in zip(queries, offsets, strict=False):
            if query.term_factors:
                values = list(map(query.term_factors.get, query.terms, repeat(1.0)))
                factors[start : start + len(values)] = values
        return QueryTerms(np.array(offsets), keys, self._reader.find_term_keys(keys), factors)

    def _analyze_syntax(self, text: str) -> Query:
        clauses = split_clauses(text)
        has_operator = any(kind != "word" or is_excluded for kind, _, is_excluded in clauses)
        if len(clauses) <= MAX_CLAUSES or not has_operator:
            return self._analyze_clauses(clauses)
        query = self._analyze_clauses([Clause("word", text)])
        notice = f"The query has over {MAX_CLAUSES} words, so its operators are ignored."
        return query._replace(notices=(notice, *query.notices))

    def _analyze_clauses(self, clauses: list[Clause]) -> Query:
        reader, tokenizer = self._reader, self._reader.tokenizer
        words, required, notices, factors = [], [], [], dict[str, float]()
        for kind, text, _ in (clause for clause in clauses if not clause.is_excluded):
            if kind == "prefix":
                factors |= (expansions := self._weigh_expansions(text))
                notices += [] if expansions else [f'No word starts with "{text}".']
                continue
            words.append(text)
            if kind == "phrase" and (phrase := compile_phrase(tokenizer, text)):
                if any(find_matches(reader, phrase, find_candidates(reader, phrase))):
                    required.append(phrase)
                else:
                    notices.append(f'No document has the phrase "{text}"; searching for its words.')
        text = " ".join(words)
        ((terms, variant_factors),) = self._tokenize_texts([text])
        spelling_notices: list[str] = []
        if reader.find_terms(terms).min(initial=0) < 0:
            text, spelling_notices = self._correct_words(text)
            ((terms, variant_factors),) = self._tokenize_texts([text])
        name = None if required or factors else self._find_name(text)
        excluded, excluded_terms = self._analyze_exclusions(clauses)
        if (excluded or excluded_terms) and not (words or factors):
            notices.append("The query only excludes; add a word to search for.")
        factors = {term: factor for term, factor in factors.items() if term not in terms}
        return Query(
            [*terms, *factors],
            variant_factors | factors,
            name,
            (*notices, *spelling_notices),
            tuple(required),
            excluded,
            excluded_terms,
        )

    def _analyze_exclusions(
        self, clauses: list[Clause]
    ) -> tuple[tuple[Phrase, ...], tuple[str, ...]]:
        """An unquoted word excludes every form of it; anything else excludes its exact words."""
        phrases, terms = [], list[str]()
        for kind, text, _ in (clause for clause in clauses if clause.is_excluded):
            if kind == "prefix":
                terms += expand_prefix(self._reader, text)[0]
            elif phrase := compile_phrase(self._reader.tokenizer, text):
                if (
                    kind == "word"
                    and len(self._reader.tokenizer.words(text)) == len(phrase.terms) == 1
                ):
                    terms += phrase.terms
                else:
                    phrases.append(phrase)
        return tuple(phrases), tuple(terms)

    def _weigh_expansions(self, prefix: str) -> dict[str, float]:
        """Return factors that give each expansion the idf of their union, as if they were one."""
        terms, frequencies = expand_prefix(self._reader, prefix)
        count = self._reader.document_count
        union_idf = compute_idf(np.minimum(frequencies.sum(), count), count)
        factors = union_idf / compute_idf(frequencies[:MAX_PREFIX_TERMS], count)
        return dict(zip(terms, factors.tolist(), strict=False))

    def _correct_words(self, text: str) -> tuple[str, list[str]]:
        """Return `text` with its unknown words corrected, and notices that say so."""
        tokenizer, notices, uncorrected = self._reader.tokenizer, [], []
        compounds = (
            list(islice(locate_compounds(text.lower()), MAX_CORRECTED_WORDS))
            if text.isascii()
            else []
        )
        for start, end, compound in reversed(compounds):
            # If only the solid form of "e-mail" is indexed, it is the word and not a mere variant.
            *parts, whole = self._reader.find_terms(tokenizer(text[start:end]) or [""]).tolist()
            if whole >= 0 and -1 in parts:
                text = text[:start] + compound.replace("-", "") + text[end:]
        for index, word in enumerate(self.find_unknown_words(text)):
            if index < MAX_CORRECTED_WORDS and (correction := self._corrector.correct_word(word)):
                text = re.sub(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", correction, text)
                notices.append(f'No document has "{word}"; searching for "{correction}".')
            else:
                uncorrected.append(word)
        if uncorrected:
            notices.append(f"No document has {format_names(uncorrected)}.")
        return text, notices

    def find_unknown_words(self, text: str) -> list[str]:
        """Return the words of `text` that are in no document and no file name."""
        tokenizer, find_documents = self._reader.tokenizer, self.file_names.find_documents
        words = find_unknown_words(self._reader, text)
        return [w for w in words if not any(len(find_documents(term)) for term in tokenizer(w)[:1])]

    def _find_name(self, text: str) -> Phrase | None:
        """Return what terms cannot express: a lone identifier, or an upper-case stop word."""
        tokenizer, words = self._reader.tokenizer, text.split(maxsplit=MAX_NAME_QUERY_WORDS)
        if len(words) > MAX_NAME_QUERY_WORDS or len(text) > _MAX_IDENTIFIER_LENGTH:
            return None
        if len(words) == 1 and (identifier := _IDENTIFIER.search(text)):
            return compile_name(tokenizer, [identifier[0]])
        if text.islower() or (len(words) > 2 and text.isupper()):
            return None
        for index, word in enumerate(words):
            # A letter is a name only with the word before it, and "I" also needs the word after.
            if word.isupper() and word.isalpha() and (index or word[1:]) and not tokenizer(word):
                span = slice(index - (len(word) == 1), index + 1 + (word == "I"))
                return compile_name(tokenizer, words[span])
        return None
