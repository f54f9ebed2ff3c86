import tracemalloc
from collections import Counter
from itertools import accumulate, pairwise

import numpy as np
import pytest

from lsa import Document, Index, LsaError
from lsa.corpus.document import Section
from lsa.indexing.passages import TOKENS
from lsa.search import passage_scoring
from lsa.storage.string_array import hash_strings

FILLER = "Bread rises slowly in a cold kitchen, and café soup simmers for hours. "


def create_manual(id, parts):
    """Return a document with one section for each (heading, body)."""
    text, sections = "", []
    for heading, body in parts:
        sections.append(Section(len(text), heading, heading.lower().replace(" ", "-")))
        text += f"{heading}\n\n{body}\n\n"
    return Document(id, text, "Manual", sections=tuple(sections))


@pytest.fixture(scope="module")
def manual():
    parts = [
        ("Changes", f"We added trim.prefix to the library. {FILLER * 60}"),
        ("trim.prefix", "Return the text without its start."),
        ("Cleaning", f"{FILLER * 80}Descale the boiler with citric acid. {FILLER * 80}"),
    ]
    scattered = f"Descale it. {FILLER * 20}The boiler. {FILLER * 20}Citric. {FILLER * 20}Acid. " * 2
    return Index.build([Document("scattered", scattered), create_manual("manual", parts)])


def test_terms_in_one_passage_outrank_the_same_terms_scattered(manual):
    query = "descale boiler citric acid"
    assert manual.search(query, mode="keyword")[0].id == "scattered"
    hit = manual.search(query)[0]
    assert (hit.id, hit.location, hit.anchor) == ("manual", "Cleaning", "cleaning")
    assert hit.snippet.startswith("Descale the boiler with citric acid.")
    assert hit.passage in manual.document("manual").text
    assert hit.snippet.rstrip("…") in hit.passage
    assert 1000 < len(hit.passage) <= 1500


@pytest.mark.parametrize("query", ["trim.prefix", "trim prefix", '"trim prefix"'])
def test_a_heading_outranks_a_mention(manual, query):
    hit = manual.search(query)[0]
    assert (hit.anchor, hit.passage) == (
        "trim.prefix",
        "trim.prefix\n\nReturn the text without its start.",
    )


def test_a_section_is_read_by_anchor_or_label(manual):
    expected = "trim.prefix\n\nReturn the text without its start."
    assert manual.section("manual", "trim.prefix").text == expected
    assert manual.section("manual", "CLEANING").text.endswith("hours.")
    with pytest.raises(LsaError, match='did you mean "cleaning"'):
        manual.section("manual", "cleanig")
    with pytest.raises(LsaError, match="no sections"):
        manual.section("scattered", "cleaning")


def test_a_repeated_heading_is_numbered_so_that_a_location_names_one_section():
    labels = ["Example", "example", "Example (2)", "Example"]
    words = ["pump", "zebra", "violin", "glacier"]
    texts = [f"{label}\nAbout the {word}." for label, word in zip(labels, words, strict=True)]
    offsets = accumulate((len(text) + 1 for text in texts), initial=0)
    sections = tuple(map(Section, offsets, labels, strict=False))
    index = Index.build([Document("a", "\n".join(texts), sections=sections)])
    locations = [index.search(word)[0].location for word in words]
    assert locations == ["Example", "example (3)", "Example (2)", "Example (4)"]
    assert [index.section("a", location).text for location in locations] == texts


@pytest.mark.parametrize("query", [["w3", "w1", "w2"], ["w7"], [f"w{n}" for n in range(1, 65)]])
def test_proximity_features_equal_brute_force(query):
    rng = np.random.default_rng(0)
    sizes = [*rng.integers(1, 400, 8), 9000]  # The last has several chunks.
    texts = [[f"w{n}" for n in rng.zipf(1.4, size) % 80] for size in sizes]
    reader = Index.build([" ".join(text) for text in texts]).reader
    weight_of = dict(zip(query, 1 + 1 / np.arange(1, 65), strict=False))
    matcher = passage_scoring.TermMatcher.allocate()
    for slot, (key, word) in enumerate(zip(hash_strings(query), query, strict=True), 1):
        passage_scoring.insert_term(matcher, slot, key, weight_of[word])
        matcher.successors[slot - 1] = slot
    for document, text in enumerate(texts):
        tokens, length = reader.documents.get_ragged(TOKENS, document), len(text) / 100
        *window_scores, bigram_score = passage_scoring.score_proximity(
            tokens, matcher, len(query), length, 16, 128, 3.0
        )
        for size, score in zip((16, 128), window_scores, strict=True):
            windows = (Counter(text[i : i + size]) for i in range(0, len(text), size // 2))
            expected = max(
                sum(w * 2.5 * tf[t] / (tf[t] + 1.5) for t, w in weight_of.items()) for tf in windows
            )
            assert score == pytest.approx(expected, 1e-5)
        tf, damping = Counter(pairwise(text)), 1.5 * (0.25 + 0.75 * length)
        assert bigram_score == pytest.approx(
            sum(
                (weight_of[a] + weight_of[b]) * 1.25 * tf[a, b] / (tf[a, b] + damping)
                for a, b in pairwise(weight_of)
            ),
            1e-5,
        )


def test_only_the_highest_weighted_terms_of_a_long_query_count_in_a_passage():
    rare, common = [f"r{n}" for n in range(64)], ["apple", "pear"]
    texts = [" ".join(rare), *["apple pear fig"] * 5]
    hits = Index.build(texts).search(" ".join(common + rare), explain=True)
    has_gain = [any(part.word == "(passage)" for part in hit.explanation) for hit in hits]
    assert has_gain == [True] + [False] * 5


def test_a_few_long_files_get_a_latent_space_fitted_on_passages():
    rng = np.random.default_rng(0)
    themes = [[f"t{theme}w{n}" for n in range(30)] for theme in range(6)]
    texts = [" ".join(" ".join(rng.choice(theme, 600)) for theme in themes) for _ in range(3)]
    index = Index.build(texts, n_components=6)
    vectors = index.transform(["t0w1", "t0w2", "t1w1"])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    assert vectors[0] @ vectors[1] > 0.9 > 0.2 > vectors[0] @ vectors[2]
    np.testing.assert_allclose(index.transform(texts), index.vectors, atol=1e-5)


def test_a_hit_in_a_huge_document_needs_memory_for_only_a_part_of_it():
    text = f"{FILLER * 60_000}A quokka smiled. {FILLER}"
    index = Index.build([text, "A cat had soup."], n_components=2)
    assert index.search("soup bread")[0].snippet  # Loads the kernels.
    tracemalloc.start()
    hit = index.search("quokka soup")[0]
    snippet, title = hit.snippet, hit.title
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "A quokka smiled." in snippet
    assert title.startswith("Bread")
    assert peak_bytes < len(text) / 4


def test_an_off_topic_query_scores_below_an_on_topic_one(themed_texts):
    index = Index.build([*themed_texts, "The striker was the icing on the cake."])
    off_topic = index.search("recipe for lemon drizzle cake")[0].score
    assert off_topic < 0.2 < 0.3 < index.search("striker cake")[0].score <= 1
    assert index.search("recipe for lemon drizzle cake", min_score=0.2) == []


def test_a_passage_spans_short_sections_without_headings():
    cues = ["Today we bake.", "Mix the flour", "and let the dough rest.", "Then fold it."]
    offsets = accumulate((len(cue) + 1 for cue in cues), initial=0)
    sections = tuple(
        Section(offset, f"00:0{n}") for n, offset in zip(range(4), offsets, strict=False)
    )
    (hit,) = Index.build([Document("a", "\n".join(cues), sections=sections)]).search("dough")
    assert (hit.location, hit.passage) == ("00:02", "\n".join(cues))
