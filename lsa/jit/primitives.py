"""Operations that numba lacks or does not vectorize, for use in kernels.

These definitions run when a kernel is interpreted. The compiler replaces each by the intrinsic of
the same name. An `offset` counts the elements of a contiguous array, whatever its shape.
"""

import ctypes
from typing import Any

import numpy as np

VECTOR_WIDTH = 16  # LLVM splits a vector into as many registers as the processor needs.


def make_zeros(array: np.ndarray) -> Any:
    """Return a vector of zeros, of the dtype of `array`."""
    return np.zeros(VECTOR_WIDTH, array.dtype)


def load_vector(array: np.ndarray, offset: Any) -> Any:
    return array.flat[offset : offset + VECTOR_WIDTH]


def store_vector(array: np.ndarray, offset: Any, vector: Any) -> None:
    array.flat[offset : offset + VECTOR_WIDTH] = vector


def load_scalar(array: np.ndarray, offset: Any) -> Any:
    return array.flat[offset]


def prefetch(array: np.ndarray, offset: Any) -> None:
    """Hint that the cache line at `offset`, which may be out of bounds, will be read soon."""


def add_scaled(total: Any, factor: Any, vector: Any) -> Any:
    """Return the vector `total + factor * vector`, for a scalar factor."""
    return total + total.dtype.type(factor) * vector


def add_product(total: Any, left: Any, right: Any) -> Any:
    """Return the scalar `total + left * right`. A sum of these may be reordered and vectorized."""
    return total + left * right


def compute_integer_dot(codes: np.ndarray, offset: Any, vector: np.ndarray) -> Any:
    """Return the product of an int16 `vector` with as many int8 `codes` from `offset`.

    The length is a multiple of `VECTOR_WIDTH`, and the result must fit in 32 bits.
    """
    return codes.flat[offset : offset + len(vector)] @ vector.astype(np.int64)


def load_uint64(data: np.ndarray, offset: Any) -> Any:
    """Return eight bytes of `data` as a little-endian integer."""
    return data[offset : offset + 8].view("<u8")[0]


def load_nonzero_mask(data: np.ndarray, offset: Any) -> Any:
    """Return a bit for each of 64 bytes of `data`, set if the byte is not 0."""
    return np.packbits(data[offset : offset + 64], bitorder="little").view("<u8")[0]


def count_trailing_zeros(value: Any) -> Any:
    return np.uint64((~int(value) & int(value) - 1).bit_count())


def multiply_and_fold(left: Any, right: Any) -> Any:
    """Return the XOR of the two halves of the 128-bit product."""
    high, low = divmod(int(left) * int(right), 1 << 64)
    return np.uint64(high ^ low)


def get_array(address: Any, like: np.ndarray) -> np.ndarray:
    """Return the array whose `id` is `address`. It has the dtype, ndim and layout of `like`."""
    return ctypes.cast(int(address), ctypes.py_object).value


def load_byte(address: Any) -> Any:
    return np.uint8(ctypes.c_uint8.from_address(int(address)).value)


def call_function(address: Any, first: Any, second: Any, third: Any) -> Any:
    """Call a C function of up to three integer or pointer arguments; return its result register."""
    return ctypes.CFUNCTYPE(*[ctypes.c_int64] * 4)(address)(first, second, third)
