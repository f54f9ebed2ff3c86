import random
import string

import pytest
import Stemmer

from lsa import Tokenizer
from lsa.text.languages import LANGUAGES, detect, load_stop_words

# Model-written.
SAMPLES = {
    "english": "The river runs through the town, and it is full of fish that come from the sea.",
    "german": "Der Fluss fließt durch die Stadt, und er ist voll von Fischen aus dem Meer.",
    "french": "La rivière traverse la ville et elle est pleine de poissons qui viennent de la mer.",
    "spanish": "El río pasa por la ciudad y está lleno de los peces que vienen del mar.",
    "portuguese": "O rio passa pela cidade e não tem os peixes que vêm do mar para a lagoa.",
    "italian": "Il fiume passa per la città ed è pieno di pesci che vengono dal mare.",
    "romanian": "Râul trece prin oraș și este plin de pești care vin din mare.",
    "dutch": "De rivier loopt door de stad en het water zit vol met vis uit de zee.",
    "swedish": "Floden rinner genom staden och den är full av fisk som kommer från havet.",
    "turkish": "Bu nehir şehrin içinden geçer ve denizden gelen çok sayıda balık ile doludur.",
    "vietnamese": "Con sông này chảy qua thành phố và có rất nhiều cá của biển.",
    "russian": "Река течёт через город, и в ней много рыбы, которая приходит из моря.",
    "ukrainian": "Річка тече через місто, і в ній є риба, що приходить з моря до берега.",
    "greek": "Το ποτάμι περνά μέσα από την πόλη.",
    "arabic": "يمر النهر في المدينة وفيه كثير من السمك الذي يأتي من البحر.",
    "persian": "این رود از شهر می گذرد و پر از ماهی است که از دریا می آید.",
    "hindi": "यह नदी शहर से होकर बहती है और इस में बहुत मछलियाँ हैं।",
    "chinese": "这条河流经城市，河里有很多鱼。",
    "japanese": "この川は町の中を流れていて、魚がたくさんいます。",
    "korean": "이 강은 도시를 지나 흐른다.",
    "thai": "แม่น้ำสายนี้ไหลผ่านเมือง",
}


def test_every_configured_stemmer_is_installed():
    stemmers = {language.stemmer for language in LANGUAGES.values() if language.stemmer}
    assert stemmers <= set(Stemmer.algorithms())


@pytest.mark.parametrize("name", LANGUAGES)
def test_a_language_drops_its_stop_words_and_keeps_other_words(name):
    tokenizer = Tokenizer(language=LANGUAGES[name].codes.split()[0])
    assert tokenizer.language == name
    assert load_stop_words(name) or not LANGUAGES[name].stemmer
    # Entries with an apostrophe include suffixes that only nltk tokenizers produce.
    listed = sorted(word for word in load_stop_words(name) if "'" not in word)
    assert tokenizer.words(" ".join(listed)) == listed
    assert tokenizer(" ".join([*listed, "2024"])) == ["2024"]


@pytest.mark.parametrize("name", SAMPLES)
def test_a_language_is_detected(name):
    assert detect([SAMPLES[name]]) == (name,)


def test_mixed_corpus_languages_are_ordered_by_frequency():
    counts = {"german": 9, "chinese": 7, "english": 5, "russian": 3, "french": 2}
    assert detect([SAMPLES[name] for name, n in counts.items() for _ in range(n)]) == (*counts,)


def test_rare_language_is_not_detected():
    assert detect([SAMPLES["english"]] * 99 + [SAMPLES["german"]]) == ("english",)


def test_short_titles_are_scored_together():
    assert detect(["Haus und Hof", "Der Garten", "Brief an das Amt"]) == ("german",)


def test_code_noise_and_empty_input_default_to_english():
    rng = random.Random(0)
    noise = ["".join(rng.choices(string.ascii_lowercase + " " * 6, k=1000)) for _ in range(400)]
    code = ["for (i = 0; i < n; i++) { y = a * x + de; }"] * 5
    for texts in noise, code, [], [""], ["123 ✓"], ["ქართული ენა"]:
        assert detect(texts) == ("english",)
