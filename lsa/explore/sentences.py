"""Sentence segmentation with nltk's Punkt, trained on the input so that it needs no data files."""

import re
from collections.abc import Collection, Iterator

from nltk.tokenize.punkt import PunktSentenceTokenizer, PunktToken, PunktTrainer

from lsa.text.languages import load_function_words
from lsa.text.normalization import fold_text
from lsa.text.segmentation import has_unspaced_script

_TRAINING_CHARACTERS = 30_000
# One document is seldom long enough for Punkt to learn even the most common abbreviations.
_ABBREVIATIONS = """
    mr mrs ms dr prof st jr sr vs cf al fig figs eq vol pp ch approx inc ltd corp dept gen gov
    sen rev lt col sgt mt jan feb aug sept oct nov dec e.g i.e a.m p.m u.s u.k ph.d
    bzw ca nr vgl z.b d.h u.a mme mlle sra dra ing г гг им см рис ул т.е
"""
_FENCED_CODE = re.compile(r"^```.*?(?:^```|\Z)", re.MULTILINE | re.DOTALL)
_BLOCK_START = re.compile(r"\n[ \t\r]*\n|\n(?=[ \t]*(?:[-*•]|\d{1,2}[.)]|#{1,6}) )")
_BLOCK_MARKER = re.compile(r"\A(?:[-*•]|\d{1,2}[.)]|#{1,6}) ")
_HEADING = re.compile(r"^(#{1,6} .*)$", re.MULTILINE)
# Terminators unknown to Punkt: East Asian, Indic, Arabic, Armenian, Ethiopic, Khmer, Burmese.
_TERMINATORS = "。！？।॥؟۔։።។။"
_AFTER_TERMINATOR = re.compile(
    f"(?<=[{_TERMINATORS}])(?![{_TERMINATORS}”」』）])|(?<=[{_TERMINATORS}][”」』）])"
)
_THAI_SPACE = re.compile("(?<=[\u0e01-\u0eff]) (?=[\u0e01-\u0eff])")
_SENTENCE_END = re.compile(f"[.!?…{_TERMINATORS}][\"'”’»)\\]」』）*_]*$")
# These languages write an ordinal as a number and a period: "am 3. Mai", "Karel IV. zemřel".
_ORDINAL_LANGUAGES = """
    basque czech danish estonian finnish german hungarian norwegian polish serbian turkish
"""
_ORDINAL = re.compile(
    r"(?<![\w:,.])((?:\d\d?\.)?\d{1,3}|[IVX]{1,6})\.(?=[ \t\xa0\u202f]*(?:\r?\n[ \t]*)?\b(\w+))"
)
# German capitalizes nouns, so these frequent sentence openers are told from them by name.
_GERMAN_ADVERB = re.compile(
    "Dar?(?:a[nu][fs]?|bei|durch|für|gegen|her|in|mals|nach|neben|über|um|unter|von|vor|zu)(?:hin)?"
    "|Allerdings|Anschließend|Außerdem|Bereits|Dennoch|Deshalb|Erst|Gestern|Heute|Insgesamt"
    "|Inzwischen|Jetzt|Nun|Schließlich|Seitdem|Später|Trotzdem|Viele|Zudem|Zuletzt|Zuvor"
)
_LIST_NUMBER = re.compile(r"^[ \t]*(\d\d?)\. ", re.MULTILINE)
_MASKED_PERIOD = "\ufdd0"  # A Unicode noncharacter.
_CHUNK_LENGTH = 600
_MIN_THAI_LENGTH = 80


class FastPunktToken(PunktToken):
    """Skips two regular expressions for alphabetic tokens, which saves a third of training time."""

    def _get_type(self, tok: str) -> str:
        return tok.lower() if tok.isalpha() else super()._get_type(tok)

    @property
    def is_ellipsis(self) -> bool:
        return self.tok.startswith("..") and bool(super().is_ellipsis)


def split_sentences(text: str, languages: Collection[str] = ("english",)) -> list[str]:
    """Return the sentences of `text`, each on one line. A heading or list item is a sentence."""
    if ordinal_languages := _select_ordinal_languages(text, languages):
        text = _mask_ordinals(text, frozenset().union(*map(load_function_words, ordinal_languages)))
    parameters = PunktTrainer(text[:_TRAINING_CHARACTERS], token_cls=FastPunktToken).get_params()
    # On little text, Punkt misclassifies short sentence-final words as abbreviations.
    learned = {word for word in parameters.abbrev_types if "." in word or len(word) == 1}
    parameters.abbrev_types = learned.union(_ABBREVIATIONS.split())
    tokenizer = PunktSentenceTokenizer(parameters)
    return [
        sentence.replace(_MASKED_PERIOD, ".")
        for block in _split_blocks(text)
        for segment in tokenizer.tokenize(block)
        for part in _AFTER_TERMINATOR.split(segment)
        for sentence in _split_unpunctuated(part.strip())
        if sentence
    ]


def has_terminator(sentence: str) -> bool:
    """Return whether `sentence` has final punctuation, unlike a heading, caption or table row."""
    return _SENTENCE_END.search(sentence[-10:]) is not None


def _select_ordinal_languages(text: str, languages: Collection[str]) -> set[str]:
    """Return the text's languages that write ordinals with a period.

    Language detection ignores very short texts, so the function words are also counted here.
    """
    candidates, words = _ORDINAL_LANGUAGES.split(), re.findall(r"\w+", fold_text(text[:2_000]))
    best = max(
        [*languages, *candidates],
        key=lambda language: sum(map(load_function_words(language).__contains__, words)),
    )
    return {best, *languages}.intersection(candidates)


def _mask_ordinals(text: str, function_words: frozenset[str]) -> str:
    """Replace the period of each ordinal, so that it ends no sentence and starts no list item."""
    list_numbers = {match.start(1): int(match[1]) for match in _LIST_NUMBER.finditer(text)}
    used_numbers = set(list_numbers.values())

    def mask_period(match: re.Match[str]) -> str:
        word = match[2]
        if (word.istitle() and fold_text(word) in function_words) or _GERMAN_ADVERB.fullmatch(word):
            return match[0]
        number = list_numbers.get(match.start())
        if number is not None and not used_numbers.isdisjoint((number - 1, number + 1)):
            previous_words = text[max(match.start() - 20, 0) : match.start()].split()
            if not previous_words or fold_text(previous_words[-1]) not in function_words:
                return match[0]  # A list item, not a wrapped line.
        return match[1] + _MASKED_PERIOD

    return _ORDINAL.sub(mask_period, text)


def _split_blocks(text: str) -> Iterator[str]:
    """Yield paragraphs with hard-wrapped lines joined. Unwrapped lines are separate blocks."""
    text = _HEADING.sub("\\1\n", _FENCED_CODE.sub("", text).strip() or text)
    for block in _BLOCK_START.split(text):
        lines = [line for line in (" ".join(raw.split()) for raw in block.split("\n")) if line]
        width = max(map(len, lines), default=0)
        is_unpunctuated = not any(". " in line or has_terminator(line) for line in lines)
        paragraphs: list[list[str]] = [[]]
        for line in lines:
            paragraphs[-1].append(line)
            if is_unpunctuated or len(line) < width / 2 or width > _CHUNK_LENGTH / 3:
                paragraphs.append([])
        for paragraph in filter(None, paragraphs):
            is_unspaced = has_unspaced_script(paragraph[0][-1]) and " " not in paragraph[0]
            yield _BLOCK_MARKER.sub("", ("" if is_unspaced else " ").join(paragraph))


def _split_unpunctuated(sentence: str) -> Iterator[str]:
    """Split text without terminators: Thai at its spaces, and any other script by length."""
    buffer = ""
    for phrase in _THAI_SPACE.split(sentence):
        buffer = f"{buffer} {phrase}".lstrip()
        if len(buffer) >= _MIN_THAI_LENGTH:
            yield from _split_by_length(buffer)
            buffer = ""
    yield buffer


def _split_by_length(text: str) -> Iterator[str]:
    start = 0
    while len(text) - start > 2 * _CHUNK_LENGTH:
        stop = max(text.rfind(" ", start, start + _CHUNK_LENGTH), start + _CHUNK_LENGTH // 2)
        yield text[start:stop].strip()
        start = stop
    yield text[start:].strip()
