from hypothesis import given
from hypothesis import strategies as st

from lsa.text.normalization import fold_text, map_folded_offsets


def test_fast_path_equals_full_normalization():
    for character in map(chr, range(0x2100)):
        # The soft hyphen disables the fast path, and is removed.
        assert fold_text(f"x{character}x") == fold_text(f"\u00adx{character}x")


@given(st.text("aßﬁİ \u0301\u00ad한ㄱㅏ\u1100\u1161ｶﾞ½") | st.text())
def test_every_folded_character_maps_into_the_text(text):
    starts, ends = map_folded_offsets(text)
    assert len(starts) == len(ends) == len(fold_text(text))
    assert all(0 <= start < end <= len(text) for start, end in zip(starts, ends, strict=True))
