"""Kernels: functions that numba compiles once, and that later processes load without numba.

Importing numba takes longer than a search, so a kernel's object code is cached, linked by llvmlite
and called through ctypes, which releases the GIL. Kernels run on our own threads, because numba's
`parallel=True` kills forked children and aborts when two threads call it at once.

A kernel takes arrays, scalars and tuples of those, and returns a scalar or None. It cannot allocate
arrays, and has no bounds checks. It may call `primitives`, and plain functions, which are inlined.
"""

import os
import struct
import threading
from array import array
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

lazy from lsa.jit.compiler import compile_object_code
lazy from lsa.jit.object_code import CacheEntry, LinkedCode, link_object_code

# For each argument: (dtype, ndim, is C-contiguous), a scalar type, or (tuple class, Signature).
type Signature = tuple[Any, ...]

# Interpreting this many steps takes about as long as loading a kernel from the cache.
MAX_INTERPRETED_STEPS = 100_000
_COMPILATION_COST_RATIO = 200
_lock = threading.Lock()
if hasattr(os, "register_at_fork"):  # A child must not inherit this lock, or numba's, while held.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class Kernel:
    """Calls the machine code of `function`, which is compiled once for each `Signature`."""

    _is_any_linked = False

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.__doc__ = function, function.__doc__
        self._linked: dict[Signature, LinkedCode] = {}
        self._interpreted_steps = 0.0

    def __call__(self, *arguments: Any) -> Any:
        words = array("q", (0, 0))  # The result, and numba's description of an exception.
        signature = _pack_arguments(arguments, words)
        code = self._linked.get(signature) or self._link_code(signature)
        address = words.buffer_info()[0]
        if code.call(address, address + 8, address + 16):
            raise RuntimeError(f"The kernel {self.function.__name__} raised an exception.")
        return struct.unpack_from(code.result_format, words)[0] if code.result_format else None

    def call_or_interpret(self, step_count: float, *arguments: Any) -> Any:
        """Call the kernel, or interpret it while that costs less than loading or compiling it.

        `step_count` estimates the scalar operations. The kernel must round alike in both modes:
        numpy keeps a float32 times a Python float in float32, and numba does not.
        """
        if self._linked or not self._should_interpret(step_count, arguments):
            return self(*arguments)
        with np.errstate(all="ignore"):
            return self.function(*arguments)

    def _should_interpret(self, step_count: float, arguments: tuple[Any, ...]) -> bool:
        self._interpreted_steps += step_count
        if self._interpreted_steps <= MAX_INTERPRETED_STEPS:
            return True
        # A process that runs only small calls postpones compilation until they have cost as much.
        is_small = step_count <= MAX_INTERPRETED_STEPS and not Kernel._is_any_linked
        if (
            not is_small
            or self._interpreted_steps > _COMPILATION_COST_RATIO * MAX_INTERPRETED_STEPS
        ):
            return False
        return CacheEntry(self.function, _pack_arguments(arguments, array("q"))).load() is None

    def _link_code(self, signature: Signature) -> LinkedCode:
        with _lock:
            if signature not in self._linked:
                entry = CacheEntry(self.function, signature)
                if (code := entry.load()) is None:
                    entry.save(code := compile_object_code(self.function, signature))
                self._linked[signature] = link_object_code(code)
                Kernel._is_any_linked = True
            return self._linked[signature]


def compile_kernel(function: Callable[..., Any]) -> Kernel:
    """Compile `function` on its first call, unless it is in the cache."""
    return Kernel(function)


def prevent_inlining[F: Callable[..., Any]](function: F) -> F:
    """Mark a function that kernels call from several sites, so that LLVM may keep one copy."""
    function.is_inlined = False  # type: ignore[attr-defined]
    return function


def _pack_arguments(arguments: Iterable[Any], words: array[int]) -> Signature:
    """Append a 64-bit word for each scalar and array, and return their signature."""
    signature: list[Any] = []
    for value in arguments:
        if isinstance(value, np.ndarray):
            words.append(id(value))
            signature.append((value.dtype, value.ndim, value.flags.c_contiguous))
        elif isinstance(value, tuple):
            signature.append((type(value), _pack_arguments(value, words)))
        elif isinstance(value, (float, np.floating)):
            words.frombytes(struct.pack("d", value))
            signature.append(float)
        else:
            words.append(int(value))
            signature.append(bool if isinstance(value, (bool, np.bool)) else int)
    return tuple(signature)
