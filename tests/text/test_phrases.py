import random

from lsa import Tokenizer
from lsa.text.phrases import learn_phrases


def make_corpus(*planted):
    rng = random.Random(0)
    words = [f"w{n}" for n in range(60)]
    return [
        " ".join([*rng.choices(words, k=20), planted[n % len(planted)], *rng.choices(words, k=20)])
        for n in range(60)
    ]


def test_planted_phrases_are_learned_and_chance_pairs_are_not():
    texts = make_corpus("New York", "black holes", "black hole")
    phrases = learn_phrases(Tokenizer(), iter(texts))
    assert phrases == ("black hole", "new york")
    assert learn_phrases(Tokenizer(), reversed(texts)) == phrases
    assert "black hole" in Tokenizer(phrases=phrases)("Black holes")


def test_stop_words_numbers_and_character_pairs_make_no_phrase():
    assert learn_phrases(Tokenizer(), make_corpus("salt and pepper", "page 12", "上海")) == ()


def test_bigram_repeated_in_one_text_is_no_phrase():
    assert learn_phrases(Tokenizer(), [*make_corpus("x"), "hey jude " * 9]) == ()


def test_empty_corpus_has_no_phrases():
    assert learn_phrases(Tokenizer(), []) == learn_phrases(Tokenizer(), ["", "the"]) == ()
