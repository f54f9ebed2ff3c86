from math import ceil

import numpy as np
import pytest

from lsa.indexing import passages
from lsa.indexing.postings import LatentVocabulary
from lsa.storage.string_array import RaggedArray, build_offsets


@pytest.mark.parametrize("max_passages", [1000, 10])
def test_passage_rows_equal_the_counts_of_each_slice(monkeypatch, max_passages):
    monkeypatch.setattr(passages, "_MAX_FIT_PASSAGES", max_passages)
    rng = np.random.default_rng(0)
    keys = np.sort(rng.integers(2**64, size=50, dtype=np.uint64))
    columns, lengths = rng.permutation(25), [700, 0, 3, 1500, 181, 0]
    vocabulary = LatentVocabulary(keys[::2], columns, np.ones(25, np.float32), 0)
    terms = rng.integers(50, size=sum(lengths))
    flags = rng.integers(4, size=len(terms), dtype=np.uint32)
    tokens = passages.hash_tokens(keys)[terms] << passages.FLAG_BITS | flags
    column = RaggedArray(tokens, build_offsets(lengths))

    expected, ratio = [], min(max_passages * passages.PASSAGE_TOKENS / len(terms), 1)
    for document in np.split(terms, column.offsets[1:-1]):
        count = max(round(len(document) / passages.PASSAGE_TOKENS), 1)
        for index in np.arange(ceil(count * ratio)) * count // ceil(count * ratio):
            span = document[index * len(document) // count : (index + 1) * len(document) // count]
            row = np.bincount(columns[span[span % 2 == 0] // 2], minlength=25)
            expected.append(row / (np.linalg.norm(row) or 1))

    pages = [column.slice(0, 2), column.slice(2, 5), column.slice(5, 6)]
    rows = passages.build_passage_rows(pages, len(terms), vocabulary, "raw", jobs=2)
    assert rows.has_canonical_format
    np.testing.assert_allclose(rows.toarray(), expected, atol=1e-6)
