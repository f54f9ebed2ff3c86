import pytest
from sklearn.decomposition import PCA

from lsa import Index


@pytest.mark.parametrize("options", [{}, {"local_weight": "bm25"}, {"reducer": PCA(8)}])
def test_the_parts_add_up_to_the_score(themed_texts, options):
    long = " ".join(themed_texts[1::6])
    index = Index.build([*themed_texts, long], **options)
    for mode in "blend", "latent", "keyword":
        hits = index.search("t1w2 t1w2 t1w9", mode=mode, explain=True)
        hits += index.similar("7", mode=mode, explain=True)
        hits += index.search("t1w2", mode=mode, explain=True, path="600")
        for hit in hits:
            assert sum(p.score for p in hit.explanation) == pytest.approx(hit.score, abs=1e-5)
            assert any(p.keyword for p in hit.explanation) <= (mode != "latent")
            assert any(p.latent for p in hit.explanation) == (mode != "keyword")
        assert len(hits[-1].explanation) <= 103


def test_words_are_spelt_out_and_marked_as_shared():
    index = Index.build(["engines need petrol", "petrol and diesel", "bread and soup"])
    hit = index.search("engine", explain=True)[0]
    assert (hit.explanation[0].word, hit.explanation[0].shared) == ("engines", True)
    assert [part.word for part in hit.explanation if part.keyword] == ["engines", "(passage)"]
    assert not any(part.shared for part in hit.explanation[1:])
    assert index.search("engine")[0].explanation == ()
