import random
import subprocess
import sys
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lsa import Tokenizer
from lsa.storage.string_array import StringArray, hash_strings
from lsa.text.analyzer import create_analyzer
from lsa.text.cjk_bigrams import DELIMITERS
from lsa.text.count_matrix import merge_counts
from lsa.text.languages import LANGUAGES
from lsa.text.term_counter import count_sequences, count_terms, encode_texts
from lsa.text.tokenizer_kernels import intern_chunks

FRAGMENTS = [
    *("the", "Cats", "cat", "running", "C++", "c#", "don’t", "l'été", "İstanbul", "straße", "ﬁle"),
    *(
        "上海",
        "ภาษา",
        "भारत",
        "ﷺ",
        "㌀",
        "e\u0301",
        "\u0338",
        "\u00ad",
        "½",
        "\ud800",
        "9",
        "x" * 140,
    ),
    *("abcdefgh", "abcdefghi", "abcdefghijklmnop", "abcdefghijklmnopq"),
    *("R&D", "Wi-Fi", "getID", "HTTPServer", "0.1", "🙂", "\u2011", "３", "🇫", "naïveBayes"),
    *" \n\0_-=.'+#&@[`{",
]
TEXTS = st.lists(
    st.lists(st.sampled_from(FRAGMENTS), max_size=25).map("".join) | st.text(), max_size=6
)


@pytest.fixture(autouse=True, params=["compiled", "python"], scope="module")
def backend(request):
    with pytest.MonkeyPatch.context() as patch:
        limit = 0 if request.param == "compiled" else np.inf
        patch.setattr("lsa.text.term_counter._MIN_COMPILED_BYTES", limit)
        yield


def to_counters(counts):
    labels, rows = counts.labels.tolist(), counts.to_csc().toarray()
    return [Counter({labels[t]: row[t] for t in np.flatnonzero(row)}) for row in rows]


@pytest.mark.parametrize(
    "tokenizer",
    [
        Tokenizer(),
        Tokenizer(language=("turkish", "french"), ngram_range=(1, 3)),
        Tokenizer(ngram_range=(2, 2), stemmer=None, stop_words=None),
        Tokenizer(phrases=("cat run", "cat cat", "no such")),
        Tokenizer(language="german", stop_words=["cat"]),
        Tokenizer(char_ngram_range=(2, 4)),
        Tokenizer(splitter="wordpunct", stemmer="porter"),
    ],
)
@given(texts=TEXTS)
def test_counts_match_tokenizer(tokenizer, texts):
    if not tokenizer.splits_at_ascii:
        texts = [text.replace("\ud800", "") for text in texts]
    counts = count_terms(*encode_texts(texts), tokenizer)
    assert to_counters(counts) == [Counter(tokenizer(text)) for text in texts]
    assert counts.lengths.tolist() == [len(tokenizer(text)) for text in texts]
    assert counts.keys.tolist() == sorted(hash_strings(counts.labels.tolist()))


@given(
    st.lists(st.text("上海がかカー한한\u3099\u200b，。“（·・…ก㌀々c+#'1 ", max_size=30), max_size=4)
)
def test_unspaced_counts_match_tokenizer(texts):
    tokenizer = Tokenizer(language=("japanese", "korean"), ngram_range=(1, 2))
    assert to_counters(count_terms(*encode_texts(texts), tokenizer)) == [
        Counter(tokenizer(t)) for t in texts
    ]


def test_every_cjk_character_matches_tokenizer(monkeypatch):
    monkeypatch.setattr("lsa.text.term_counter._MAX_WIDE_CHARACTERS", 10_000)
    codes = [*range(0x3000, 0x3100), *range(0x4D00, 0xA100), *range(0xAB00, 0xD800)]
    words = [f"上{chr(code)}海" for code in codes]
    texts = ["", *("。".join(words[start::7]) for start in range(7)), ""]
    tokenizer = Tokenizer()
    assert to_counters(count_terms(*encode_texts(texts), tokenizer)) == [
        Counter(tokenizer(t)) for t in texts
    ]


def test_every_cjk_delimiter_matches_tokenizer():
    delimiters = [*DELIMITERS, *map(chr, range(128))]
    contexts = ["", "c", "x\u0301", "\u0301", "々", "ก", "ب", "𠀀", "上"]
    texts = [
        f"{context}{delimiter}上海か{delimiter}{context}"
        for delimiter in delimiters
        for context in contexts
    ]
    tokenizer = Tokenizer(ngram_range=(1, 2), stop_words=["上海"])
    assert to_counters(count_terms(*encode_texts(texts), tokenizer)) == [
        Counter(tokenizer(t)) for t in texts
    ]


def test_hash_table_grows_within_long_documents():
    rng = random.Random(0)
    words = ["".join(rng.choices("ab1", k=rng.randint(1, 30))) for _ in range(60_000)]
    texts = [" ".join(words), "z" * 50_000 + " end", ",".join(words[::-2])]
    tokenizer = Tokenizer()
    assert to_counters(count_terms(*encode_texts(texts), tokenizer)) == [
        Counter(tokenizer(t)) for t in texts
    ]


def test_encoded_offsets_delimit_ascii_and_non_ascii_texts():
    texts = ["é" * n if n == 200 else "x" * (n % 5) for n in range(500)]
    data, offsets = encode_texts(texts)
    assert [data[a:b].tobytes().decode() for a, b in pairwise(offsets)] == [f"{t}\n" for t in texts]


def test_label_is_most_frequent_surface_form():
    counts = count_terms(
        *encode_texts(["Studies studies study", "studied ponies"]), Tokenizer(), spelled=True
    )
    assert sorted(counts.labels.tolist()) == ["ponies", "studies"]


def test_compound_is_labelled_as_written_and_keyed_by_its_solid_form():
    counts = count_terms(*encode_texts(["Wi-Fi wi-fi wifi"]), Tokenizer(), spelled=True)
    assert counts.labels[counts.keys.searchsorted(hash_strings(["wifi"])).item()] == "wi-fi"
    assert sorted(counts.counts) == [2, 2, 3]


def test_spelled_ngrams_keep_the_keys_of_their_terms():
    tokenizer = Tokenizer(ngram_range=(1, 2))
    counts = count_terms(*encode_texts(["running ponies"]), tokenizer, spelled=True)
    assert "running ponies" in counts.labels.tolist()
    assert set(counts.keys) == set(hash_strings(tokenizer("running ponies")))


@given(first=TEXTS, second=TEXTS, split_key=st.integers(0, 2**64 - 2))
def test_merging_shards_by_key_range_equals_counting_at_once(first, second, split_key):
    shards = [count_terms(*encode_texts(texts), Tokenizer()) for texts in (first, second)]
    expected = count_terms(*encode_texts(first + second), Tokenizer())
    halves = [
        to_counters(merge_counts([shard.slice_keys(*keys) for shard in shards], expected.lengths))
        for keys in ((0, split_key), (split_key + 1, 2**64 - 1))
    ]
    assert [low + high for low, high in zip(*halves, strict=True)] == to_counters(expected)


def generate_ascii_texts(count, length):
    rng = random.Random(0)
    alphabet = "aabbcsABC12'&-.+#_  "
    return ["".join(rng.choices(alphabet, k=rng.randint(0, length))) for _ in range(count)]


def test_random_ascii_punctuation_matches_tokenizer():
    texts, tokenizer = generate_ascii_texts(300, 400), Tokenizer()
    counts = count_terms(*encode_texts(texts), tokenizer)
    assert to_counters(counts) == [Counter(tokenizer(text)) for text in texts]


def test_compiled_chunks_match_chunk_pattern():
    data, offsets = encode_texts(generate_ascii_texts(100, 400))
    chunk_data, chunk_ids, _ = intern_chunks(data, offsets, None)
    chunks = StringArray.from_buffer(chunk_data).take(chunk_ids.astype(int)).tolist()
    expected = create_analyzer(Tokenizer()).find_chunks(data.tobytes())
    assert [chunk.lower().encode() for chunk in chunks] == [chunk.lower() for chunk in expected]


@pytest.mark.parametrize("language", [name for name in LANGUAGES if LANGUAGES[name].stemmer])
def test_stems_match_tokenizer_in_every_language(language):
    rng, tokenizer = random.Random(0), Tokenizer(language=language)
    text = " ".join("".join(rng.choices("aeiouijcdnrstz", k=rng.randint(1, 9))) for _ in range(900))
    counts = count_terms(*encode_texts([text]), tokenizer)
    assert to_counters(counts) == [Counter(tokenizer(text))]


def test_counting_works_without_exported_c_functions(monkeypatch):
    monkeypatch.setattr("lsa.text.word_kernels._load_libraries", lambda: None)
    assert to_counters(count_terms(*encode_texts(["the cats cat"]), Tokenizer())) == [{"cat": 2}]


@settings(max_examples=30)
@given(documents=st.lists(TEXTS.filter(bool), max_size=3))
@pytest.mark.parametrize("max_wide_characters", [3, 1000])
def test_sequences_list_the_terms_of_each_segment_in_order(max_wide_characters, documents):
    tokenizer = Tokenizer(ngram_range=(1, 2))
    segments = [segment for document in documents for segment in document]
    data, boundaries = encode_texts(segments)
    offsets = boundaries[np.cumsum([0, *map(len, documents)])]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lsa.text.term_counter._MAX_WIDE_CHARACTERS", max_wide_characters)
        counts, sequences = count_sequences(data, offsets, boundaries, tokenizer)
    expected = count_terms(data, offsets, tokenizer)
    assert np.array_equal(counts.keys, expected.keys)
    assert (counts.to_csc() != expected.to_csc()).nnz == 0
    for segment, (start, end) in zip(segments, pairwise(sequences.offsets), strict=True):
        tokens = sequences.tokens[start:end]
        keys, is_variant = sequences.keys[tokens // 2], tokens % 2 == 1
        words, variants = (
            hash_strings(list(filter(None, tokenizer.terms(split(segment))))).tolist()
            for split in (tokenizer.words, tokenizer.find_variants)
        )
        assert keys[~is_variant].tolist() == words
        assert sorted(keys[is_variant].tolist()) == sorted(variants)


def test_small_input_imports_neither_llvmlite_nor_scipy():
    code = (
        "import sys, lsa; from lsa.text.term_counter import count_terms, encode_texts;"
        "count_terms(*encode_texts(['Wi-Fi moon']), lsa.Tokenizer(ngram_range=(1, 2)));"
        "print(*{'llvmlite', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
