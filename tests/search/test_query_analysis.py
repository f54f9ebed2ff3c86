import random

import pytest

from lsa import Index
from lsa.search.query_analysis import Clause, has_operators, split_clauses

FILLER = "Bread rises slowly in a cold kitchen, and soup simmers for hours. "
TEXTS = {
    "apart": "Pump the tyre. Heat warps a pump.",
    "phrase": "The Heat\nPump in the cellar was serviced by the plumber.",
    "plural": "Heat pumps, heated pump.",
    "car": "The Jaguar cars need new brakes.",
    "cat": "The jaguar hunts at night along the river.",
    "state": "The state of the art, or to be sure: to be or to seem.",
    "art": "A state for the art of asynchronous painting.",
    "async": "Use asyncio for a résumé upload.",
}


@pytest.fixture(scope="module")
def index():
    return Index.build(TEXTS)


def search_ids(index, query, **options):
    return [hit.id for hit in index.search(query, **options)]


def test_clauses_are_split_at_operators():
    assert split_clauses('a "b c" -do -“e f” gh* -ij*') == [
        Clause("word", "a"),
        Clause("phrase", "b c"),
        Clause("word", "do", True),
        Clause("phrase", "e f", True),
        Clause("prefix", "gh"),
        Clause("prefix", "ij", True),
    ]


@pytest.mark.parametrize("query", ["-c++", "-x-ray", "-猫", '-"c"', "-b2"])
def test_anything_but_one_bare_ascii_letter_can_be_excluded(query):
    assert has_operators(query)
    assert [clause.is_excluded for clause in split_clauses(query)] == [True]


@pytest.mark.parametrize(
    "query",
    [
        "x-ray",
        "--flag",
        "-5 degrees",
        "2*3",
        "a - b",
        "python -m venv",
        "what is ls -l?",
        '5" by 7" disk',
    ],
)
def test_punctuation_inside_words_is_not_an_operator(query):
    assert {(kind, is_excluded) for kind, _, is_excluded in split_clauses(query)} == {
        ("word", False)
    }


@pytest.mark.parametrize("mode", ["blend", "latent", "keyword"])
def test_phrases_are_required_and_exclusions_are_absolute(index, mode):
    assert search_ids(index, '"heat pump"', mode=mode, min_score=-1) == ["phrase"]
    assert search_ids(index, '"STATE OF THE ART" painting', mode=mode) == ["state"]
    assert search_ids(index, "jaguar -car", mode=mode) == ["cat"]
    assert "car" not in search_ids(index, "jaguar -bra*", mode=mode, min_score=-1)
    assert set(search_ids(index, 'pump -"heat pump"', mode=mode)) == {"apart", "plural"}


def test_a_phrase_ignores_case_and_accents_and_may_be_only_stop_words(index):
    assert search_ids(index, '"a resume"') == ["async"]
    (hit,) = index.search('"to be or to"')
    assert (hit.id, hit.snippet[slice(*hit.highlights[0])]) == ("state", "to be or to")
    assert search_ids(index, '"heat pump" "the cellar"') == ["phrase"]
    assert search_ids(index, '"heat pump" "the tyre"') == []


def test_a_missing_phrase_is_searched_as_words_with_a_notice(index):
    assert search_ids(index, '"pump heat river"') == search_ids(index, "pump heat river")
    assert "phrase" in index.parse_query('"pump heat river"').notices[0]


def test_a_prefix_expands(index):
    assert set(search_ids(index, "asyn*", mode="keyword")) == {"art", "async"}
    assert index.parse_query("qw*").notices == ('No word starts with "qw".',)


def test_plain_turns_the_syntax_off(index):
    assert search_ids(index, '"heat pump" -car', plain=True) == search_ids(index, "heat pump car")
    assert search_ids(index, "asyn*", plain=True) != search_ids(index, "asyn*")


def test_phrases_match_a_scan_of_the_words():
    rng = random.Random(0)
    vocabulary = ["the", "of", "red", "fox", "foxes", "red-fox", "redFox", "runs", "café", "上海"]
    texts = [" ".join(rng.choices(vocabulary, k=rng.choice([4, 9, 900]))) for _ in range(30)]
    index = Index.build(texts)
    words = [f" {' '.join(index.tokenizer.words(text))} " for text in texts]
    for _ in range(60):
        phrase = " ".join(rng.choices(vocabulary[:-1], k=rng.randint(1, 4)))
        needle = f" {' '.join(index.tokenizer.words(phrase))} "
        if expected := {str(row) for row, text in enumerate(words) if needle in text}:
            assert set(search_ids(index, f'"{phrase}"', top=99)) == expected, phrase


def test_a_phrase_is_found_in_a_script_without_spaces():
    index = Index.build(["我明天去上海开会", "海上开会，上海很好"])
    assert search_ids(index, '"上海开会"') == ["0"]


def test_quotation_marks_in_pasted_prose_are_not_operators(index):
    prose = f'{FILLER * 3} The "heat pump" -car'
    assert index.search(prose) == index.search(prose, plain=True)
    assert "operators are ignored" in index.parse_query(prose).notices[0]


def test_any_string_is_a_query(index):
    rng = random.Random(1)
    parts = [
        *'""“”--**  \n\t\0\\_.:é上😀\u0301\ud800',
        "heat",
        "pump",
        "the",
        "WHO",
        "A",
        "jagaur",
        "1",
    ]
    for _ in range(400):
        query = "".join(rng.choices(parts, k=rng.randint(0, 9)))
        clauses = split_clauses(query)
        assert has_operators(query) or all(c.kind == "word" and not c.is_excluded for c in clauses)
        for hit in index.search(
            query, mode=rng.choice(["blend", "latent", "keyword"]), explain=True
        ):
            assert all(0 <= start < end <= len(hit.snippet) for start, end in hit.highlights)
            assert sum(part.score for part in hit.explanation) == pytest.approx(hit.score, abs=1e-4)


@pytest.mark.parametrize("typo", ["jagaur", "jaguarr", "jagar", "jeguar", "asyncronus"])
def test_an_unknown_word_is_corrected_with_a_notice(index, typo):
    expected = "asynchronous" if typo.startswith("a") else "jaguar"
    assert search_ids(index, typo) == search_ids(index, expected)
    (notice,) = index.parse_query(typo).notices
    assert notice == f'No document has "{typo}"; searching for "{expected}".'


def test_the_most_frequent_neighbour_wins_and_short_words_are_kept():
    index = Index.build(["batter", "butter", "butter cake", "lake"])
    assert index.parse_query("botter").terms == ["butter"]
    assert index.parse_query("bake").notices == ('No document has "bake".',)
    assert index.parse_query("batter").notices == ()


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("buitl-in", "built-in"),
        ("StopIteratoin", "stopiteration"),
        ("uiteral", "literal"),
        ("e-mail", "email"),
    ],
)
def test_compounds_and_inflections_are_corrected_as_whole_words(typed, expected):
    index = Index.build(["A built-in StopIteration.", "A literal email.", *["An iterable."] * 3])
    assert index.parse_query(typed).terms == index.parse_query(expected).terms
