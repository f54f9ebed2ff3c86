import numpy as np
import pytest

from lsa import PCA, Index


@pytest.mark.parametrize(
    "options",
    [{}, {"local_weight": "bm25", "min_df": 3}, {"ngram_range": (1, 2)}, {"reducer": PCA(4)}],
)
def test_batch_projection_equals_single_projection(themed_texts, options):
    index = Index.build(themed_texts, **options)
    texts = [*themed_texts, "", "unheard", "t1w1 unheard words t2w2"]
    together = index.transform(texts)
    np.testing.assert_allclose(together, [index.transform([t])[0] for t in texts], atol=1e-5)
    np.testing.assert_allclose(together[:-3], index.vectors, atol=1e-5)
    assert not index.transform(["unheard"] * 1000).any()
