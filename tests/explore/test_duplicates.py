import random
from collections import Counter
from itertools import groupby, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lsa import Document, Index
from lsa.errors import InputError
from lsa.explore.deduplication import minhash, verification
from lsa.explore.deduplication.minhash import compute_histograms
from lsa.explore.deduplication.shingles import HashedTokens
from lsa.explore.deduplication.verification import PairVerifier, count_min_changes, diff_words
from lsa.explore.duplicates import DuplicateGroup, duplicates


def generate_word(rng):
    return "".join(rng.choices("bcdfghjklmnpqrtvwxz", k=7))


VOCABULARY = [generate_word(random.Random(seed)) for seed in range(3000)]
ZIPF = [1 / rank for rank in range(1, 3001)]


def generate_text(rng, length):
    return " ".join(rng.choices(VOCABULARY, ZIPF, k=length))


def replace_words(rng, text, make_word=generate_word, ratio=0.05):
    words = text.split()
    for position in rng.sample(range(len(words)), round(ratio * len(words))):
        words[position] = make_word(rng)
    return " ".join(words)


def find_groups(texts, **options):
    index = Index.build(texts, n_components=2)
    return [list(map(int, group.ids)) for group in duplicates(index, **options)]


@pytest.mark.parametrize(
    "make_word",
    [generate_word, lambda rng: rng.choice(VOCABULARY[2000:]), lambda rng: generate_text(rng, 1)],
    ids=["new", "rare", "random"],
)
def test_synthetic_duplicates_are_found_without_false_positives(make_word):
    rng = random.Random(0)
    texts = [generate_text(rng, length) for length in (20, 40, 100, 400, 3000) * 12]
    texts += [replace_words(rng, text, make_word) for text in texts[:40]]
    assert find_groups(texts) == [[n, n + 60] for n in range(40)]


def test_group_reports_similarity_and_exactness():
    rng = random.Random(1)
    first, second = generate_text(rng, 50), " ".join(VOCABULARY[:100])
    texts = {"a": Document("a", second, "Title"), "b": Document("b", first)}
    texts |= {id: Document(id, first) for id in "cd"}
    texts["e"] = Document("e", second.replace(VOCABULARY[40], "changed"), "Title")
    exact, near = duplicates(Index.build(texts.values()))
    assert (exact.ids, exact.similarity, exact.exact) == (["b", "c", "d"], 1, True)
    assert near == DuplicateGroup(["a", "e"], pytest.approx(100 / 101), False, "Title")


def test_case_punctuation_and_layout_are_ignored():
    texts = ["The café’s “menu” — soup, and bread.", "# THE CAFE\u0301'S *menu*\n\nsoup and bread"]
    (group,) = duplicates(Index.build(texts), threshold=1)
    assert (group.similarity, group.exact) == (1, False)


@pytest.mark.parametrize(
    ("first", "second", "is_duplicate"),
    [
        ("red,green,blue", "red, green;\tblue", True),
        ("follow-up on log-in", "Follow up—on log in.", True),
        ("打印机坏了请尽快维修", "打印机坏了，请尽\n快 维修", True),
        ("Refund $10.00", "Refund $1,000", False),
        ("ping 10.1.11.1", "ping 10.11.1.1", False),
        ("C++ developer", "C# developer", False),
    ],
)
def test_punctuation_separates_tokens_unless_infix_or_suffix(first, second, is_duplicate):
    assert find_groups([first, second], threshold=1) == [[0, 1]] * is_duplicate


@pytest.mark.parametrize("fields", [1, 2, 3, 5])
def test_form_letters_form_one_group(fields):
    rng = random.Random(9)
    parts = [generate_text(rng, 120 // fields) for _ in range(fields)]
    letters = [" ".join(f"{part} {generate_word(rng)}" for part in parts) for _ in range(30)]
    assert find_groups(letters) == [list(range(30))]


def test_shuffled_words_are_not_duplicates():
    rng = random.Random(2)
    assert find_groups([" ".join(rng.choices(VOCABULARY[:60], k=600)) for _ in range(20)]) == []


@pytest.mark.parametrize(("count", "body"), [(4, 60), (200, 15), (200, 6)])
def test_shared_boilerplate_forms_no_group(count, body):
    rng = random.Random(3)
    licence = generate_text(rng, 200)
    texts = [f"{licence} {' '.join(rng.sample(VOCABULARY, body))}" for _ in range(count)]
    assert find_groups([*texts, replace_words(rng, texts[2])]) == [[2, count]]


def test_edit_chain_does_not_join_its_endpoints():
    rng = random.Random(4)
    texts = [generate_text(rng, 200)]
    for _ in range(40):
        texts.append(replace_words(rng, texts[-1]))
    actual = find_groups(texts)
    assert sum(map(len, actual)) >= 36
    assert max(group[-1] - group[0] for group in actual) <= 7


def test_large_group_needs_linear_comparisons(monkeypatch):
    rng, compared, original = random.Random(5), [], PairVerifier.compute_similarities

    def record_pairs(verifier, pairs):
        compared.extend(pairs)
        return original(verifier, pairs)

    monkeypatch.setattr(PairVerifier, "compute_similarities", record_pairs)
    text = generate_text(rng, 100)
    texts = [text] * 3000 + [replace_words(rng, text) for _ in range(400)]
    largest = find_groups(texts)[0]
    assert largest[:3000] == list(range(3000)) and len(largest[3000:]) >= 0.99 * 400
    assert len(compared) < 2000


def test_unspaced_script_duplicates_are_found():
    rng = random.Random(6)
    characters = [chr(code) for code in range(0x4E00, 0x5200)]
    texts = [" ".join(rng.choices(characters, k=200)) for _ in range(3)]
    texts.append(replace_words(rng, texts[1], lambda rng: rng.choice(characters)))
    assert find_groups([text.replace(" ", "") for text in texts]) == [[1, 3]]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["cat"], []),
        (["", " \n", "", "cat"], []),
        (["to be or not to be", "cat", "to be or not to be"], [[0, 2]]),
        (["???", "!!!", "cat"], []),
        (["\u3000", "\u3000", "cat"], []),
        (["the cat sat on the mat", "the dog sat on the mat", "stocks fell"], []),
    ],
)
def test_tiny_corpora(texts, expected):
    assert find_groups(texts) == expected


def test_threshold_controls_grouping_and_is_validated():
    rng = random.Random(7)
    text = generate_text(rng, 400)
    texts = [text, replace_words(rng, text, ratio=0.03), replace_words(rng, text, ratio=0.25)]
    actual = [find_groups(texts, threshold=threshold) for threshold in (0.99, 0.85, 0.6)]
    assert actual == [[], [[0, 1]], [[0, 1, 2]]]
    for threshold in (0.2, 85, float("nan"), "0.9", None):
        with pytest.raises(InputError, match=r"from 0\.5 to 1"):
            find_groups(texts[:1], threshold=threshold)


def test_short_text_allows_one_change_unless_templated():
    notices = [f"Room {word} is closed" for word in VOCABULARY[:50]]
    texts = ["Quokka burrows closed today", "Quokka burrows zzz today"]
    assert find_groups([*texts, *notices]) == [[0, 1]]


def test_title_is_not_exact_match_of_first_line():
    (group,) = duplicates(
        Index.build([Document("a", "Purr.", "Cats"), Document("b", "Cats\nPurr.")])
    )
    assert (group.similarity, group.exact) == (1, False)


def test_batch_size_does_not_change_results(monkeypatch):
    rng = random.Random(8)
    texts = [generate_text(rng, 300) for _ in range(100)]
    index = Index.build(texts + [replace_words(rng, text) for text in texts], n_components=2)
    expected = duplicates(index)
    monkeypatch.setattr(minhash, "BATCH_BYTES", 3000)
    monkeypatch.setattr(verification, "BATCH_BYTES", 10_000)
    monkeypatch.setattr(verification, "_MAX_RESIDENT_BYTES", 50_000)
    assert len(expected) == 100 and duplicates(index) == expected


def test_hashes_depend_on_every_byte():
    words = [b"a" * size for size in range(1, 40)]
    words += [word[:i] + b"b" + word[i + 1 :] for word in words for i in range(len(word))]
    forward, backward = (
        HashedTokens([b" ".join(each)]).hashes[1:] for each in (words, words[::-1])
    )
    assert len(set(forward)) == len(words) and list(forward) == list(backward[::-1])


def diff_with_sets(first, second):
    def count_changes(words, others):
        known = set(pairwise(["", *others, ""]))
        is_matched = [pair in known for pair in pairwise(["", *words, ""])]
        is_changed = [not any(both) for both in pairwise(is_matched)]
        return sum(is_changed), sum(key for key, _ in groupby(is_changed))

    length = max(len(first), len(second))
    change_count, run_count = max(count_changes(first, second), count_changes(second, first))
    return length, max(change_count, length - (Counter(first) & Counter(second)).total()), run_count


@given(st.lists(st.tuples(*[st.lists(st.sampled_from("abcde"), max_size=20)] * 2), min_size=1))
def test_diff_matches_set_reference(pairs):
    sides = ([" ".join(words).encode() for words in side] for side in zip(*pairs, strict=True))
    actual = list(zip(*diff_words(*sides), strict=True))
    assert actual == [diff_with_sets(*pair) for pair in pairs]


def test_cli_prints_each_format(cli, tmp_path):
    (tmp_path / "docs").mkdir()
    for name, text in {"a": "\x1b[31m cats purr", "b": "dogs bark", "c": "fish swim"}.items():
        (tmp_path / "docs" / f"{name}.txt").write_text(text)
    cli("index", "docs")
    outcome = cli("duplicates")
    assert (outcome.code, outcome.out, outcome.err) == (0, "", "No duplicates among 3 documents.\n")
    (tmp_path / "docs/d.txt").write_text("\x1b[31m cats purr")
    cli("index")
    assert cli("duplicates", "--format", "json").rows[0]["ids"] == ["docs/a.txt", "docs/d.txt"]
    lines = cli("duplicates", "--format", "csv").out.splitlines()
    assert [line.split(",")[1] for line in lines] == ["id", "docs/a.txt", "docs/d.txt"]
    table = cli("duplicates").out
    assert "2 documents, identical" in table and "\x1b" not in table


@given(st.lists(st.lists(st.integers(0, 200), max_size=400), min_size=2, max_size=2))
def test_histogram_bound_never_exceeds_change_count(pair):
    texts = [b" ".join(b"w%d" % word for word in words) for words in pair]
    counts = compute_histograms(HashedTokens(texts))
    length, lower_bound = count_min_changes(counts[:1], counts[1:])
    actual = diff_words(texts[:1], texts[1:])
    assert length == actual.lengths and lower_bound <= actual.change_counts


@pytest.mark.parametrize("separator", [" ", "打"])
def test_long_documents_are_fingerprinted_in_chunks(monkeypatch, separator):
    rng = random.Random(10)
    text = generate_text(rng, 3000)
    texts = [text, "short", text.upper(), generate_text(rng, 3000), replace_words(rng, text), text]
    index = Index.build([each.replace(" ", separator) for each in texts], n_components=2)
    expected = minhash.compute_fingerprints(index.reader.documents, np.arange(6))
    monkeypatch.setattr(minhash, "BATCH_BYTES", 2000)
    actual = minhash.compute_fingerprints(index.reader.documents, np.arange(6))
    assert np.abs(actual.histograms.astype(int) - expected.histograms).sum() <= 200 * (
        separator != " "
    )
    assert [group.ids for group in duplicates(index)] == [["0", "2", "4", "5"]]


def test_document_far_longer_than_all_others_is_not_read(monkeypatch):
    index = Index.build(["cat dog", "word " * 200_000, "cat dog"], n_components=2)
    monkeypatch.delattr(minhash, "_fingerprint_long_document")
    assert [group.ids for group in duplicates(index)] == [["0", "2"]]
