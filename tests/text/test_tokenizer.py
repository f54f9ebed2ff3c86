import json
import pickle
import subprocess
import sys
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import pytest
import Stemmer
from hypothesis import given, settings
from hypothesis import strategies as st

from lsa import Tokenizer
from lsa.errors import InputError
from lsa.text.analyzer import create_analyzer
from lsa.text.stemming import MAX_WORD_LENGTH

EDGE_CASE_CHARACTERS = (
    "aAcCiIjJsx19 '+#-_.&=<\n’´ʼéßİıŉǰﬁ™½Σςάй上海がｶﾞ한ㄱㅏเกำकि्عَـש٣\ud800"
    "\u0301\u0307\u030c\u0338\u0345\u00ad\u200b\u200c\u200d\u00a0\u3000\ufdfa"
)
texts = st.text(st.sampled_from(EDGE_CASE_CHARACTERS), max_size=24) | st.text(max_size=24)
tokenize = Tokenizer()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("भारत की राजधानी", "भारत की राजधानी"),
        ("snake_case well-known 3.14", "snake case well known 3.14"),
        ("C++, C# and g++; c++11", "c++ c# and g++ c++ 11"),
        ("count++ page#top a#b 1+2", "count page top a b 1 2"),
        ("'quoted' dogs' O'Brien", "quoted dogs o'brien"),
        ("Acme™ 1½ №5", "acme 1 1 2 5"),
        ("iPhone手机", "iphone 手 手机 机"),
        ("a\x00b\ud800c 🙂", "a b c 🙂"),
        ("R&D AT&T's salt&pepper a&b1", "r&d at&t's salt pepper a b1"),
        ("v1.2.3 ends in 2. 3 file.1", "v1.2.3 ends in 2 3 file 1"),
        ("ok👍🏽🇫🇷❤️ ©", "ok 👍 🇫🇷 ❤"),
        ("", ""),
    ],
)
def test_words(text, words):
    assert tokenize.words(text) == words.split()


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("résumé", unicodedata.normalize("NFD", "résumé")),
        ("résumé", "resume"),
        ("ﬁle", "file"),
        ("don’t O’Brien O´Brien", "don't O'Brien O'Brien"),
        ("STRASSE", "straße"),
        ("hy\u00adphen zero\u200bwidth \ufeffmark", "hyphen zerowidth mark"),
        ("ＡＢＣ１２ ｶﾞｽ", "abc12 ガス"),
        ("٢٠٢٤ २०२४", "2024 2024"),
        ("İstanbul", "Istanbul"),
        ("كِتَـــاب", "كتاب"),
        ("שָׁלוֹם", "שלום"),
        ("ΟΔΟΣ", "οδός"),
        ("моло\u0301ко ёж", "молоко еж"),
        ("l’homme dog's", "homme dogs"),
    ],
)
def test_spellings_of_one_word_give_equal_terms(first, second):
    assert tokenize(first) == tokenize(second) != []


@pytest.mark.parametrize(
    "group", [("vitamin A", "vitamin C", "vitamin D"), ("C", "C++", "C#"), ("мой", "мои")]
)
def test_distinct_names_give_distinct_terms(group):
    assert len({tuple(tokenize(text)) for text in group}) == len(group)


def test_only_function_words_are_stop_words():
    assert len(tokenize("computer system interest fire US May one first well back")) == 10
    assert tokenize("The and of it’s a I would") == []


def test_english_terms_are_snowball_stems():
    words = ["running", "generously", "skies", "computers", "x86", "1990s"]
    assert tokenize.terms(["the", *words]) == ["", *Stemmer.Stemmer("english").stemWords(words)]


@pytest.mark.parametrize("language", ["english", "german", "chinese"])
@pytest.mark.parametrize(
    ("query", "document"),
    [
        ("上海", "我明天去上海开会"),
        ("猫", "我的猫很好"),
        ("コーヒー", "毎朝コーヒーを飲みます"),
        ("서울", "나는 서울에서 일한다"),
        ("น้ำตาล", "กาแฟใส่น้ำตาลสองช้อน"),
        ("ພາສາ", "ຂ້ອຍຮຽນພາສາລາວ"),
        ("ខ្មែរ", "ខ្ញុំរៀនភាសាខ្មែរ"),
        ("မြန်မာ", "မြန်မာနိုင်ငံ"),
    ],
)
def test_unspaced_scripts_are_found_in_any_language(language, query, document):
    tokenizer = Tokenizer(language=language)
    assert set() < set(tokenizer(query)) < set(tokenizer(document))


@settings(max_examples=1500)
@given(texts)
def test_splitting_into_chunks_preserves_words_and_variants(text):
    chunks = create_analyzer(tokenize).find_chunks(text.encode(errors="replace"))
    for split in tokenize.words, tokenize.find_variants:
        words = [word for chunk in chunks for word in split(chunk.decode())]
        assert sorted(words) == sorted(split(text))
        assert all(word.split() == [word] for word in words)


@pytest.mark.parametrize(
    ("text", "variants"),
    [
        ("refreshInvoiceTotals", "refresh invoice totals"),
        ("HTTPServer getID utf8String naïveBayes", "http server get id utf8 string naïve bayes"),
        ("mRNA 0xFF URLs Moon NASA", ""),
        ("Wi-Fi e\u2011mail --dry-run COVID-19", "wi-fi e-mail dry-run covid-19"),
        ("40-year-old state-of-the-art 3-4 a - b", ""),
    ],
)
def test_variants_are_camel_case_parts_and_solid_compounds(text, variants):
    assert tokenize.find_variants(text) == variants.split()


def test_variants_are_terms_but_not_members_of_ngrams():
    terms = Tokenizer(ngram_range=(1, 2))("Wi-Fi JavaScript")
    assert terms == ["wi", "fi", "javascript", "java", "script", "wifi", "wi fi", "fi javascript"]


@pytest.mark.parametrize(
    ("language", "positive", "negative"),
    [
        ("english", "this movie is good", "this movie is not good"),
        ("english", "it does work", "it doesn’t work"),
        ("german", "das ist gut", "das ist nicht gut"),
        ("french", "il est bon", "il n'est pas bon"),
        ("russian", "это хорошо", "это не хорошо"),
    ],
)
def test_negations_are_not_stop_words(language, positive, negative):
    tokenizer = Tokenizer(language=language)
    assert set(tokenizer(positive)) < set(tokenizer(negative))


@given(st.text("abC19 '+#_-.&", max_size=30))
def test_ascii_text_splits_as_it_does_beside_other_text(text):
    assert tokenize.words(f"{text} é 上") == [*tokenize.words(text), "é", "上"]


@settings(max_examples=300)
@given(texts, st.sampled_from(["english", "tr", "fr,de,ru,ar", "vi,el,hi"]))
def test_a_term_depends_on_its_word_alone(text, language):
    tokenizer = Tokenizer(language=language)
    words = tokenizer.words(text)
    assert tokenizer.terms(words) == [tokenizer.terms([word])[0] for word in words]


@settings(max_examples=500)
@given(texts)
def test_spans_give_the_terms_in_order_inside_the_text(text):
    spans = tokenize.spans(text)
    assert sorted(term for _, _, term in spans) == sorted(tokenize(text))
    assert all(0 <= start < end <= len(text) for start, end, _ in spans)
    assert [start for start, _, _ in spans] == sorted(start for start, _, _ in spans)


def test_spans_point_into_the_original_text():
    text = "The ﬁne Straße… cafe\u0301s, co\u00adop İzmir，上海 end"
    substrings = [text[start:end] for start, end, _ in tokenize.spans(text)]
    assert substrings == [
        *("ﬁne", "Straße", "cafe\u0301s", "co\u00adop", "İzmir", "上", "上海", "海", "end")
    ]


@pytest.mark.parametrize(
    "filler", ["a", "a'", "\u0301\u0316", "\u0301\u200d\u0316", "\uff9e\u0301"]
)
def test_very_long_word_is_truncated(filler):
    (term,) = Tokenizer(language="en,tr")("x" + filler * 500_000)
    assert len(term) <= MAX_WORD_LENGTH


def test_stop_words_can_be_replaced_or_switched_off():
    for disabled in (None, False, []):
        assert Tokenizer(stop_words=disabled)("the cat") == ["the", "cat"]
    assert Tokenizer(stop_words={"CAFÉ", "don’t", "Мир"})("the café don't мир") == ["the"]
    assert Tokenizer(stop_words="german")("der the") == ["the"]


def test_stemming_can_be_switched_off():
    assert Tokenizer(stemmer="none") == Tokenizer(stemmer=None)
    assert Tokenizer(stemmer=None)("the running dogs") == ["running", "dogs"]


def test_ngrams_and_phrases_join_adjacent_terms():
    text = "New York is old"
    assert Tokenizer(ngram_range=(2, 10**9))(text) == ["new york", "york old", "new york old"]
    assert Tokenizer(phrases=("new york",))(text) == ["new", "york", "old", "new york"]
    assert Tokenizer(ngram_range=(1, 2), phrases=("new york",))(text).count("new york") == 1


def test_character_ngrams_replace_each_term():
    assert Tokenizer(char_ngram_range=(3, 3))("the Cats x") == [" ca", "cat", "at ", " x "]
    assert Tokenizer(char_ngram_range=(4, 9))("x ab") == [" x ", " ab "]


def test_settings_survive_json_and_pickle():
    tokenizer = Tokenizer(
        language=["de", "pt-BR"], stop_words={"b", "a"}, ngram_range=[1, 2], phrases=["x y"]
    )
    assert tokenizer.language == ("german", "portuguese")
    terms = tokenizer("a Häuser c")
    stored = json.dumps(tokenizer.to_dict())
    for copy in Tokenizer.from_dict(json.loads(stored)), pickle.loads(pickle.dumps(tokenizer)):
        assert {copy} == {tokenizer}
        assert copy("a Häuser c") == terms == ["haus", "c", "haus c"]


@pytest.mark.parametrize(
    ("given_settings", "message"),
    [
        ({"language": "englsh"}, 'did you mean "english"'),
        ({"language": "xx"}, "choose from arabic"),
        ({"language": ()}, "`language` cannot be"),
        ({"language": 3}, "`language` cannot be"),
        ({"stemmer": "wordnet"}, "choose from snowball"),
        ({"splitter": None}, "choose from unicode"),
        ({"stop_words": "the"}, "a list of words"),
        ({"stop_words": [1]}, "a list of words"),
        ({"ngram_range": (2, 1)}, "min <= max"),
        ({"ngram_range": 2}, "min <= max"),
        ({"char_ngram_range": (3, 3), "ngram_range": (1, 2)}, "excludes"),
        ({"phrases": "new york"}, "pairs of terms"),
        ({"phrases": ["york"]}, "pairs of terms"),
        ({"stemer": None}, 'did you mean "stemmer"'),
    ],
)
def test_invalid_settings_raise_input_error(given_settings, message):
    with pytest.raises(InputError, match=message):
        Tokenizer.from_dict(given_settings)


def test_version_tracks_only_the_libraries_in_use(monkeypatch):
    tokenizers = Tokenizer(), Tokenizer(stemmer="porter"), Tokenizer(stemmer=None)

    def find_changed(target, value):
        before = [tokenizer.version for tokenizer in tokenizers]
        monkeypatch.setattr(target, value)
        return [new.version != old for new, old in zip(tokenizers, before, strict=True)]

    assert find_changed("Stemmer.version", lambda: "99") == [True, False, False]
    assert find_changed("nltk.__version__", "99") == [False, True, False]
    assert find_changed("lsa.text.tokenizer.REVISION", 99) == [True, True, True]


def test_threads_can_share_a_tokenizer():
    batch = [f"running dogs {n} größer кошки " * 200 for n in range(24)]
    tokenizer = Tokenizer(language=("english", "russian"))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(tokenizer, batch)) == list(map(tokenizer, batch))


def test_ascii_text_loads_no_heavy_module():
    code = (
        "import sys, lsa; lsa.Tokenizer().spans('moon landings');"
        "print(*{'regex', 'nltk', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
