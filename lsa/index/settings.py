"""The settings of an index."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from lsa.corpus.sources import ReadOptions
from lsa.errors import InputError, format_suggestion
from lsa.index import defaults
from lsa.linalg import SOLVERS
from lsa.linalg.rank_selection import check_components
from lsa.text.tokenizer import Tokenizer, check_tokenizer
from lsa.text.weighting import VocabularyFilter, check_weights
from lsa.validation import check_choice

_AUTOMATIC_SETTINGS = ("n_components", "language", "min_df")
_FILE_SELECTION_SETTINGS = ("include", "exclude", "ignore", "follow_links")


@dataclass(frozen=True, kw_only=True)
class Settings(ReadOptions):
    """The settings of an index. None means automatic: chosen again at every refresh.

    `min_df`, `max_df` and `max_features` limit only the latent vocabulary; keyword search has every
    term. `phrases` is True to learn two-word phrases from the corpus, or a list of them. `fields`
    names the metadata to store; by default all is stored.
    """

    n_components: int | float | str | None = None
    solver: str = "lanczos"
    language: str | tuple[str, ...] | None = None
    stop_words: bool | Collection[str] | None = True
    stemmer: str | None = "snowball"
    splitter: str = "unicode"
    ngram_range: tuple[int, int] = (1, 1)
    phrases: bool | tuple[str, ...] = False
    local_weight: str = defaults.LOCAL_WEIGHT
    global_weight: str = defaults.GLOBAL_WEIGHT
    min_df: float | None = None
    max_df: float = 1.0
    max_features: int = defaults.MAX_LATENT_TERMS
    fields: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("solver", self.solver, SOLVERS)
        # The tokenizer validates its own settings, and gives each a canonical, JSON-safe form.
        tokenizer = self.create_tokenizer("english")
        normalized: dict[str, Any] = {
            "language": self.language and tokenizer.language,
            "stop_words": tokenizer.stop_words,
            "stemmer": tokenizer.stemmer,
            "ngram_range": tokenizer.ngram_range,
            "phrases": self.phrases is True or tokenizer.phrases or False,
            "global_weight": self.global_weight or "none",
        }
        if self.n_components is not None:
            normalized["n_components"] = check_components(self.n_components)
        if self.fields is not None:
            is_one = isinstance(self.fields, str) or not isinstance(self.fields, Iterable)
            names: list[Any] = [self.fields] if is_one else list(self.fields)
            if not all(isinstance(name, str) for name in names):
                raise InputError(f"`fields` cannot be {self.fields!r}; give a list of names.")
            normalized["fields"] = tuple(sorted(set(names)))
        if self.max_features is None:
            normalized["max_features"] = defaults.MAX_LATENT_TERMS
        for name, value in normalized.items():
            object.__setattr__(self, name, value)
        check_weights(self.local_weight, self.global_weight)
        self.create_vocabulary_filter(0)  # Validates min_df, max_df and max_features.

    def updated(self, changes: Mapping[str, Any]) -> Settings:
        """Return a copy with `changes` applied. A `tokenizer` key sets all tokenizer settings."""
        changes = {name: _normalize_value(name, value) for name, value in changes.items()}
        if (tokenizer := changes.pop("tokenizer", None)) is not None:
            changes = check_tokenizer(tokenizer).to_dict() | changes
        names = [field.name for field in dataclasses.fields(self)]
        for name in changes.keys() - names:
            raise InputError(f'An index has no setting "{name}"{format_suggestion(name, names)}')
        return replace(self, **changes)

    def to_dict(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def reads_like(self, other: Settings) -> bool:
        """Return whether a file gives the same documents under both settings."""
        names = (
            f.name
            for f in dataclasses.fields(ReadOptions)
            if f.name not in _FILE_SELECTION_SETTINGS
        )
        return all(getattr(self, name) == getattr(other, name) for name in (*names, "fields"))

    def create_tokenizer(self, detected_language: str | tuple[str, ...]) -> Tokenizer:
        return Tokenizer(
            language=self.language or detected_language,
            stop_words=self.stop_words,
            stemmer=self.stemmer,
            splitter=self.splitter,
            ngram_range=self.ngram_range,
            phrases=() if isinstance(self.phrases, bool) else self.phrases,
        )

    def create_vocabulary_filter(self, document_count: int) -> VocabularyFilter:
        min_df = defaults.choose_min_df(document_count) if self.min_df is None else self.min_df
        return VocabularyFilter(min_df, self.max_df, self.max_features)


def _normalize_value(name: str, value: Any) -> Any:
    """Map "auto" to None, and numpy values to Python values."""
    if name in _AUTOMATIC_SETTINGS and isinstance(value, str):
        return None if value.lower() == "auto" else value
    return value.tolist() if hasattr(value, "tolist") else value
