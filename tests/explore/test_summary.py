"""Sentence segmentation and extractive summaries."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk.tokenize.punkt import PunktToken

from lsa.api.index import Index
from lsa.corpus.document import Document
from lsa.errors import InputError, NotFoundError
from lsa.explore.sentences import FastPunktToken, split_sentences
from lsa.explore.summary import summarize

TIDES = [
    "The moon pulls on the ocean and raises the tides along every coast.",
    "My uncle once owned a green bicycle with a rather loud brass bell.",
    "Spring tides come when the sun and moon pull on the ocean together.",
    "On a shallow coast the tides can rise by several metres of water.",
    "Bakers knead dough so that the bread rises well in a hot oven.",
    "A hot oven gives the dough a crust, which bakers want on bread.",
]


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Lee paid $3.50, e.g. for tea.", "Was it good?", 'She said "No."', "It was not."],
        ["The cat sat.", "The dog ran.", "The cat sat.", "So it goes."],
        ["Das ist z.B. ein Satz.", "Hier ist noch einer."],
        ["今天下雨。", "他说：“我不去！”", "你呢？"],
        ["यह एक वाक्य है।", "यह दूसरा है।"],
    ],
)
def test_sentence_boundaries_match_expected(sentences):
    assert split_sentences(" ".join(sentences)) == sentences


@pytest.mark.parametrize(
    "sentences",
    [
        ["Er kam am 3. Mai nach Bonn.", "Sie blieb vom 1. bis 15. Juni.", "Das war zu kurz."],
        ["Im 19. Jahrhundert gab es den 1. FC Köln nicht.", "Ludwig XIV. war schon tot."],
        ["Sie ist auf Platz 3.", "Der Sieger wurde 45.", "Danach war er müde."],
        ["Das war 1945.", "Zeugen gibt es nicht.", "Es stand 2:1.", "Müller traf am 3.5. erneut."],
        ["3. Mai 1945 steht auf dem Brief.", "Er ist vom 3./4. Mai und nicht von mir."],
        ["Han blev født efter 2. Verdenskrig, og det var ikke nemt.", "Hun kom den 5. maj."],
        ["Bu kitap 2. Dünya Savaşı ile ilgili bir eser ve çok güzel.", "Ama daha okumadım."],
        ["Am 3. Mai kam er."],
        ["She is number 3.", "May was not in the race."],
    ],
)
def test_ordinal_period_does_not_end_sentence(sentences):
    summary = summarize(None, Document("d", " ".join(sentences)), sentences=9)
    assert [sentence.text for sentence in summary] == sentences


def test_wrapped_ordinal_is_not_list_item():
    text = "Die Feier ist am\n3. Mai im Saal.\n\n1. Milch\n2. Brot\n3. Käse\n"
    expected = ["Die Feier ist am 3. Mai im Saal.", "Milch", "Brot", "Käse"]
    assert split_sentences(text, ["german"]) == expected


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_wrapped_lines_are_joined_except_headings_and_list_items(newline):
    text = "# Tea\nTea is a drink made\nfrom dried leaves.\n- green\n- black\n\n```\nx = 1\n```\n"
    expected = ["Tea", "Tea is a drink made from dried leaves.", "green", "black"]
    assert split_sentences(text.replace("\n", newline)) == expected


@given(st.text("ab AI.?!\n\t。”กข", max_size=200), st.sampled_from(["english", "german"]))
def test_splitting_preserves_non_whitespace_characters(text, language):
    assert "".join("".join(split_sentences(text, [language])).split()) == "".join(text.split())


def test_code_only_text_has_sentences():
    assert "x = 1" in split_sentences("```\nx = 1\n```\n")


def test_unpunctuated_text_is_split_by_length():
    assert max(map(len, split_sentences("word " * 5000))) <= 1200


def test_summary_covers_each_topic_once_in_document_order():
    summary = summarize(None, Document("d", " ".join(TIDES)), sentences=2)
    assert [sentence.text for sentence in summary] == [TIDES[s.position - 1] for s in summary]
    assert "tides" in summary[0].text
    assert "bread" in summary[1].text
    assert 0.5 < sum(sentence.score for sentence in summary) <= 1


def test_short_document_is_returned_without_repeated_sentences():
    summary = summarize(None, Document("d", "Yes. Go on. Yes."), sentences=5)
    assert [sentence.text for sentence in summary] == ["Yes.", "Go on."]


def test_mail_summary_excludes_headers_quotations_and_signature():
    text = f"From: a@b.example\nSubject: Hi\n\nBo writes:\n> {TIDES[0]}\n\n{TIDES[2]}\n-- \nAl.\n"
    assert [sentence.text for sentence in summarize(None, Document("d", text))] == [TIDES[2]]


def test_id_and_file_give_same_summary(tmp_path):
    path = tmp_path / "tides.txt"
    path.write_text(" ".join(TIDES))
    index = Index.build({"tides": " ".join(TIDES), "blank": " "})
    assert summarize(index, "tides") == summarize(index, path) == summarize(None, path)
    with pytest.raises(InputError, match="no text"):
        summarize(index, "blank")
    for source in (index, None):
        with pytest.raises(NotFoundError, match="absent"):
            summarize(source, "absent")


def test_file_is_read_from_disk_before_index(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text(TIDES[0])
    index = Index.build(tmp_path)
    path.write_text(TIDES[1])
    assert summarize(index, index.ids[0])[0].text == TIDES[1]
    path.unlink()
    assert summarize(index, index.ids[0])[0].text == TIDES[0]


def test_integer_is_id_not_file_descriptor():
    assert summarize(Index.build(TIDES), 1)[0].text == TIDES[1]


@given(st.text("aB1.,-é²", min_size=1, max_size=4))
def test_fast_token_matches_punkt_token(text):
    actual, expected = FastPunktToken(text), PunktToken(text)
    assert (actual.type, actual.is_ellipsis) == (expected.type, bool(expected.is_ellipsis))
