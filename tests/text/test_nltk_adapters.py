import nltk
import pytest

from lsa import Tokenizer
from lsa.text.nltk_adapters import SPLITTERS, STEMMERS


@pytest.mark.parametrize("name", STEMMERS)
def test_stems_match_nltk(name):
    words = ["generously", "maximum", "kindern", "يكتبون"]
    stemmer = getattr(nltk.stem, STEMMERS[name])()
    assert Tokenizer(stemmer=name)(" ".join(words)) == [stemmer.stem(word) for word in words]


@pytest.mark.parametrize("name", SPLITTERS)
def test_every_splitter_returns_terms_and_spans(name):
    tokenizer = Tokenizer(splitter=name)
    text = "The ﬁne Dogs ran. Cats slept \ud800 ! 去上海"
    assert not tokenizer.splits_at_ascii
    assert tokenizer(text) == Tokenizer()(text)
    assert tokenizer.spans(text) == Tokenizer().spans(text)
    assert tokenizer("") == []


def test_splitters_apply_their_own_word_rules():
    assert Tokenizer(splitter="tweet").words("#moon @nasa :-)") == ["#moon", "@nasa"]
    assert Tokenizer(splitter="treebank").words("don't well-known") == ["do", "n't", "well-known"]
    assert Tokenizer(splitter="treebank")("the dog's don't") == ["dog", "n't"]


def test_a_rewritten_token_loses_no_words():
    words = Tokenizer(splitter="tweet").words("caf&eacute; one two café")
    assert words == ["caf", "eacute", "one", "two", "café"]
