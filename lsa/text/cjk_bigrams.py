"""Compiled expansion of Chinese, Japanese and Korean text into unigrams and bigrams.

A run of CJK characters that normalization does not change is rewritten as space-separated words in
the order of the tokenizer, which a property test verifies. Other runs are left to the tokenizer.
"""

import numpy as np

from lsa.jit import compile_kernel

# Prefix of each expanded word. This byte does not occur in UTF-8.
WORD_MARKER = 0xFF
# The minimum first byte of a UTF-8 sequence of three or more bytes, as in all unspaced scripts.
_WIDE_LEAD_BYTE = 0xE0
_BLOCK_BYTES = 1 << 20
# A run is expanded only between ASCII or these: other neighbours may combine with it.
DELIMITERS = "\u3000，。、；：？！．／－～“”（）［］〈〉《》「」『』【】・—…"
_OTHER, _CJK, _DELIMITER = 0, 1, 2
_CATEGORIES = np.zeros(1 << 16, np.uint8)
_CATEGORIES[np.r_[0x4E00:0xA000, 0x3041:0x3097, 0x30A1:0x30FB, 0x30FC, 0xAC00:0xD7A4]] = _CJK
_CATEGORIES[list(map(ord, DELIMITERS))] = _DELIMITER


def count_wide_characters(data: np.ndarray) -> int:
    """Return the number of characters of three or more bytes in UTF-8 `data`."""
    blocks = (
        data[position : position + _BLOCK_BYTES] for position in range(0, len(data), _BLOCK_BYTES)
    )
    wide_blocks = (block for block in blocks if block.max() >= _WIDE_LEAD_BYTE)
    return sum(int(np.count_nonzero(block >= _WIDE_LEAD_BYTE)) for block in wide_blocks)


def expand_bigrams(data: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the expanded data and offsets of newline-terminated UTF-8 documents."""
    # 3 bytes become a unigram and a bigram, each with a marker and a space: 13 bytes.
    out, offsets = np.empty(len(data) + 10 * count_wide_characters(data), np.uint8), offsets.copy()
    _expand_bigrams(data, offsets, _CATEGORIES, out)
    return out[: offsets[-1]], offsets


@compile_kernel
def _expand_bigrams(
    data: np.ndarray, offsets: np.ndarray, categories: np.ndarray, out: np.ndarray
) -> None:
    """Write the expanded documents to `out`, and update `offsets` in place."""
    position = size = 0
    for document in range(1, len(offsets)):
        start, after_delimiter = position, True  # data[start:position] is the pending CJK run.
        while position < offsets[document]:
            code, width, category = np.int64(data[position]), 1, _DELIMITER
            if code >> 4 == _WIDE_LEAD_BYTE >> 4:
                code = (code & 15) << 12 | (data[position + 1] & 63) << 6 | data[position + 2] & 63
                width, category = 3, categories[code]
            elif code > 127:
                category = _OTHER
            position += width
            if category == _CJK and after_delimiter:
                continue
            end = position - width
            if category == _DELIMITER and start < end:
                out[size] = 32
                size += 1
                for first in range(start, end, 3):
                    for last in range(first + 3, min(first + 6, end) + 1, 3):
                        out[size] = WORD_MARKER
                        for index in range(first, last):
                            out[size + 1 + index - first] = data[index]
                        size += last - first + 2
                        out[size - 1] = 32
                start = end
            for index in range(start, position):
                out[size] = data[index]
                size += 1
            start, after_delimiter = position, category == _DELIMITER
        offsets[document] = size
