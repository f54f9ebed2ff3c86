"""Identifiers, names, file names and symbols find their documents."""

import re

import pytest

from lsa import Index

IDENTIFIERS = [
    "ERR_CONN_42",
    "get_user_name",
    "550e8400-e29b-41d4-a716-446655440000",
    "os.path.join",
    "std::vector",
    "ann@example.org",
    "PROJ-1234",
    "__init__",
    "größe_ändern",
]
FILLER = "Bread rises slowly in a cold kitchen, and soup simmers for hours. " * 20


def get_highlighted(hit):
    return [hit.snippet[start:end] for start, end in hit.highlights]


@pytest.mark.parametrize("identifier", IDENTIFIERS)
def test_an_identifier_finds_its_document_first_though_its_parts_are_common(identifier):
    parts = " ".join(re.findall(r"[^\W_]+", identifier))
    decoys = [f"{parts} fails, {parts}; x{identifier} {identifier}0 ({n})" for n in range(70)]
    index = Index.build([*decoys, f"{FILLER} See ({identifier}). {FILLER}"])
    for query in identifier, identifier.lower(), f"{identifier}()":
        for mode in "blend", "keyword":
            first, second = index.search(query, mode=mode, top=2, explain=True)
            assert (first.id, get_highlighted(first)) == ("70", [identifier])
            assert first.score > second.score
            assert sum(part.score for part in first.explanation) == pytest.approx(first.score)


def test_an_identifier_among_other_words_is_found_by_proximity():
    decoys = [f"A user fails to get a {word} name." for word in ("long", "new", "short")]
    index = Index.build([*decoys, "It fails in get_user_name today."])
    assert index.search("why get_user_name fails")[0].id == "3"


def test_an_identifier_made_of_stop_words_is_found():
    index = Index.build(["a loop for each cat", "Call for_each on the list."])
    assert [hit.id for hit in index.search("for_each")] == ["1"]


def test_a_version_is_not_the_start_of_a_longer_one():
    index = Index.build(["v1.2.3.4 v1.2.3.5", "v1.2.30 and 3", f"{FILLER} Use v1.2.3."])
    assert index.search("v1.2.3")[0].id == "2"


@pytest.mark.parametrize(
    ("query", "written"),
    [
        ("vitamin A", "Vitamin\nA"),
        ("foods with vitamin A", "vitamin A"),
        ("type I diabetes", "Type I diabetes"),
        ("WHO", "WHO"),
        ("IT budget", "IT budget"),
    ],
)
def test_an_upper_case_stop_word_is_part_of_a_name(query, written):
    decoy = "Give the vitamin a try, you who type it. Budget foods: vitamin C, type II diabetes."
    first = Index.build([decoy, f"{FILLER} On {written}, see below."]).search(query)[0]
    assert first.id == "1"
    assert " ".join(get_highlighted(first)) == " ".join(written.split())


@pytest.mark.parametrize("query", ["A soup", "soup I can cook", "MAKE A SOUP"])
def test_an_article_or_pronoun_is_not_part_of_a_name(query):
    index = Index.build(["Make soup, cook soup.", f"{FILLER} A soup I like. MAKE A SOUP."])
    hits = index.search(query, explain=True)
    assert not any(part.word.startswith('"') for hit in hits for part in hit.explanation)


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("R&D", "The board raised the R&D budget after a long meeting."),
        ("wifi", "The Wi-Fi password is on the fridge."),
        ("e-mail", "Send an email to the landlord."),
        ("invoice", "Call refreshInvoiceTotals every night."),
        ("🚀", "We shipped it 🚀 at last."),
        ("0.1", "The sum of 0.1 and 0.2 is inexact."),
    ],
)
def test_symbols_and_compounds_are_found_without_a_notice(query, text):
    index = Index.build(["Plots in R need vitamin D; R reads D. 0 or 1, 1 or 0.", text, FILLER])
    hit = index.search(query)[0]
    assert (hit.id, len(hit.highlights), index.parse_query(query).notices) == ("1", 1, ())


def test_an_age_does_not_take_over_a_query():
    economy = "The economy of Japan slid into recession as exports and growth fell."
    index = Index.build([economy, "The 40-year-old striker scored twice.", FILLER])
    assert index.search("japan economy recession exports growth fell 40-year-old")[0].id == "0"


def test_a_file_name_counts_as_text_but_copies_stay_identical(docs, write):
    write(
        {"docs/Dishwasher warranties.txt": "Valid two years.", "docs/copy.txt": "Valid two years."}
    )
    index = Index.build("docs")
    (hit, *_) = index.search("dishwasher warranty", explain=True)
    assert (hit.id, hit.snippet) == ("docs/Dishwasher warranties.txt", "Valid two years.")
    assert sum(part.score for part in hit.explanation) == pytest.approx(hit.score)
    assert index.parse_query("dishwasher").notices == ()
    assert index.search("txt") == index.search("docs") == []
    assert index.similar("docs/copy.txt")[0].score == 1
