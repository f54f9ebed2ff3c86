import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lsa.storage.string_array import StringArray

LISTS = st.lists(st.text("ab\né\udce9𝄞", max_size=12), max_size=12)


@given(LISTS, LISTS)
def test_string_array_behaves_as_a_list(first, second):
    both = first + second
    array = StringArray.concatenate(
        [StringArray.from_strings(first), StringArray.from_strings(second)]
    )
    assert array.tolist() == [array[n] for n in range(len(array))] == both
    assert array.slice(len(first), len(both)).tolist() == second
    assert array.take(np.arange(len(both))[::-1]).tolist() == both[::-1]
    assert array.take(array.argsort()).tolist() == sorted(both)
    for string in both:
        assert array.find(string) == [n for n, other in enumerate(both) if other == string]


def test_nul_does_not_shift_the_strings_after_it():
    assert StringArray.from_strings(["a\0b", "c"]).tolist() == ["a\ufffdb", "c"]
