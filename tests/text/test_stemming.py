import pytest

from lsa import Tokenizer


@pytest.mark.parametrize(
    ("language", "forms"),
    [
        ("german", "Haus Häuser Haeuser HÄUSERN"),
        ("french", "activité activités activite l’activité d'activités"),
        ("french", "modifier modifié modifiées modifie"),
        ("french", "œuvre oeuvres"),
        ("italian", "arte dell'arte l’arte"),
        ("spanish", "energía energia energías"),
        ("spanish", "información informacion informaciones"),
        ("portuguese", "informação informacao informações informacoes"),
        ("romanian", "ţară țară"),
        ("polish", "Łódź lodz"),
        ("turkish", "kitap kitaplar kitapları KİTAPLARI kitaplarında"),
        ("turkish", "ırmak IRMAK ırmaklar"),
        ("turkish", "İstanbul istanbul'da ISTANBUL’UN"),
        ("russian", "книга книги книгами"),
        ("ukrainian", "місто міста містами"),
        ("greek", "άνθρωπος ΑΝΘΡΩΠΟΙ ανθρώπων"),
        ("arabic", "مدرسة المدرسة والمدرسة للمدرسة مَدْرَسَة"),
        ("arabic", "كلمة الكلمات"),
        ("arabic", "أحمد احمد"),
        ("persian", "کتاب كتاب کتاب\u200cها"),
        ("hindi", "लड़का लड़के लडकों"),
        ("vietnamese", "hòa hoà"),
        ("english,dutch", "résumé resume"),
        ("english,russian", "книга книги"),
        ("english,german", "connect connected connections"),
        ("english,german", "Kind Kinder Kindern"),
    ],
)
def test_forms_of_a_word_share_a_term(language, forms):
    terms = Tokenizer(language=language)(forms)
    assert len(terms) == len(forms.split())
    assert len(set(terms)) == 1, terms


@pytest.mark.parametrize(
    ("language", "words"),
    [("spanish", "año ano"), ("swedish", "kål kal"), ("vietnamese", "ma má mã")],
)
def test_letters_of_the_alphabet_are_not_accents(language, words):
    assert len(set(Tokenizer(language=language)(words))) == len(words.split())


def test_ambiguous_stop_words_are_kept_in_mixed_languages():
    assert Tokenizer(language="german")("die war hat") == []
    mixed = Tokenizer(language=("german", "english", "french", "spanish"))
    assert len(mixed("die war hat man son pain once comment but will")) == 10
    assert mixed("the und les los") == []


def test_stop_words_match_before_accent_stripping():
    assert Tokenizer(language="french")("mais maïs c'est qu’il") == ["mais"]
    assert Tokenizer(language="turkish")("NASIL nasıl İÇİN") == []


def test_a_language_in_another_script_changes_nothing():
    text = "The dying wars of universities"
    assert Tokenizer(language=("russian", "english", "hindi"))(text) == Tokenizer()(text)


def test_the_order_of_languages_changes_nothing():
    text = "Kindern running evlerinde nations"
    assert Tokenizer(language="de,en,tr")(text) == Tokenizer(language="tr,en,de")(text)
