import pytest
from hypothesis import given
from hypothesis import strategies as st

from lsa import Document, Index
from lsa.search.snippets import SNIPPET_WIDTH, Highlight, extract_snippet

FILLER = "Bread rises slowly in a cold kitchen, and soup simmers for hours. "


def get_highlighted(hit):
    return [hit.snippet[start:end] for start, end in hit.highlights]


@pytest.mark.parametrize("length", [5, 3000])
def test_the_snippet_is_the_passage_with_the_most_of_the_query(length):
    noise = (FILLER + "A moon. A honeymoon in England. ") * length
    text = f"{noise}Two Rockets\n  landed on the moon. {noise}A rocket."
    hit = Index.build([text, "cats"]).search("rocket moon landing")[0]
    assert "Two Rockets landed on the moon." in hit.snippet
    assert " ".join(get_highlighted(hit)).count("Rockets landed moon") == 1
    assert len(hit.snippet) <= SNIPPET_WIDTH + 2


@pytest.mark.parametrize("length", [1, 300])
@pytest.mark.parametrize(
    ("filler", "passage", "query", "word"),
    [
        (FILLER, "Her “Résumé” is short.", "resume", "Résumé"),
        (FILLER, "Her re\u0301sume\u0301 is short.", "résumé", "re\u0301sume\u0301"),
        (FILLER, "The ﬁle is short.", "file", "ﬁle"),
        (FILLER, "It was a happy day.", "happiness", "happy"),
        ("今天天气很好。", "我明天去上海开会。", "上海", "上海"),
        ("Сегодня хорошая погода. ", "Я живу в Москве.", "москва", "Москве"),
    ],
)
def test_a_match_is_highlighted_as_it_was_written(length, filler, passage, query, word):
    hit = Index.build([f"{filler * length}{passage} {filler * length}"]).search(query)[0]
    assert get_highlighted(hit) == [word]


@pytest.mark.parametrize("length", [1, 300])
def test_a_latent_match_highlights_the_related_words(length):
    texts = ["automobile engine petrol", "bread soup kitchen"] * 5
    texts.append(f"{'It is so. ' * length}The engine needs petrol.")
    hits = Index.build(texts, n_components=2).search("automobile")
    assert {"engine", "petrol"} <= set(get_highlighted(next(hit for hit in hits if hit.id == "10")))


def test_a_heading_is_repeated_only_if_the_match_is_there():
    index = Index.build([Document("a", "Soup\n\nIt needs leeks."), Document("b", "Buy.", "Bread")])
    assert (index.search("leeks")[0].title, index.search("leeks")[0].snippet) == (
        "Soup",
        "It needs leeks.",
    )
    assert get_highlighted(index.search("soup")[0]) == ["Soup"]
    assert get_highlighted(index.search("bread")[0]) == ["Bread"]


@given(*[st.text("ab .\n。", max_size=400)] * 2)
def test_a_cut_holds_its_mark_on_one_short_line(before, after):
    mark = Highlight(len(before), len(before) + 4, 0, 1.0)
    text, highlights = extract_snippet(f"{before}moon{after}", [mark], mark.start, mark.end)
    assert [text[start:end] for start, end in highlights] == ["moon"]
    assert text == " ".join(text.split())
    assert len(text) <= SNIPPET_WIDTH + 2


def test_a_saved_message_is_shown_by_its_subject_and_body():
    message = "From: ann@example.org\nSubject: Moon rocks\nLines: 1\n\nThe moon is dusty.\n"
    index = Index.build([message, "Bread rises."])
    [hit] = index.search("moon")
    assert (hit.title, hit.snippet) == ("Moon rocks", "The moon is dusty.")
    assert "ann@example.org" in index.search("ann")[0].snippet
