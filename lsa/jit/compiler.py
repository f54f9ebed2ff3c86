"""Compile a kernel to object files that need nothing from numba at run time."""

import logging
import re
import sys
from collections.abc import Callable
from functools import cache
from itertools import count
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Flags, compile_extra
from numba.core.registry import cpu_target

from lsa.jit import Signature, intrinsics, primitives
from lsa.jit.object_code import ObjectCode

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "_nrt": False,  # No memory runtime.
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}
_SCALAR_TYPES = {bool: types.boolean, int: types.int64, float: types.float64}
_RESULT_FORMATS = {types.none: "", types.boolean: "?", types.int64: "q", types.float64: "d"}
_RUNTIME_SYMBOL = re.compile(r'^declare .*@"?((?:numba|NRT)\w+)', re.MULTILINE)


class _CalleeLibrary(JITCodeLibrary):
    """The IR of a function that kernels call, which is optimized only as a part of each kernel.

    numba would also optimize it alone and generate its machine code, which nothing would run.
    """

    def finalize(self) -> None:
        for library in dict.fromkeys(self._linking_libraries):
            self._final_module.link_in(library._get_module_for_linking(), preserve=True)
        self._finalized = True

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


def compile_object_code(function: Callable[..., Any], signature: Signature) -> ObjectCode:
    """Compile `function` behind an entry point that takes the address of its packed arguments."""
    _log_first_compilation()
    argument_types = tuple(map(_convert_type, signature))
    dispatcher = numba.njit(_bind_callees(function), **_OPTIONS)
    dispatcher.compile(argument_types)
    kernel = dispatcher.overloads[argument_types]
    if symbols := _RUNTIME_SYMBOL.findall(kernel.library.get_llvm_str()):
        raise TypeError(f"The kernel {function.__name__} needs numba's runtime for {symbols}.")
    call_kernel = _create_caller(kernel)
    dispatcher = numba.njit((types.intp,), **_OPTIONS)(lambda address: call_kernel(address))
    entry: Any = next(iter(dispatcher.overloads.values()))
    files = [result.library.serialize_using_object_code()[2][0] for result in (kernel, entry)]
    result_format = _RESULT_FORMATS[types.unliteral(kernel.signature.return_type)]
    return ObjectCode(entry.fndesc.mangled_name, result_format, files)


@cache
def _log_first_compilation() -> None:
    message = "Compiling the kernels for this job. That takes some seconds, on its first run only."
    logging.getLogger(__name__).warning(message)


def _bind_callees(function: Any) -> Any:
    """Return a copy of `function` that calls the numba versions of other functions."""
    namespace, module = dict(function.__globals__), sys.modules[function.__module__]
    for name in namespace.keys() & function.__code__.co_names:
        value = getattr(module, name)  # Unlike the dictionary, this resolves a lazy import.
        namespace[name] = _convert_callee(value) if isinstance(value, FunctionType) else value
    return FunctionType(function.__code__, namespace)


@cache
def _convert_callee(function: Any) -> Any:
    if function.__module__ == primitives.__name__:
        return getattr(intrinsics, function.__name__)
    copy = _bind_callees(function)
    if function.__annotations__.get("return") is np.ndarray:
        # Without the memory runtime a function cannot return an array, unless numba inlines it.
        return numba.njit(copy, inline="always", **_OPTIONS)
    # A loop that contains a call is not vectorized.
    options = {"forceinline": getattr(function, "is_inlined", True), "nopython": True, **_OPTIONS}

    @cache
    def compile_callee(argument_types: tuple[Any, ...]) -> Any:
        contexts = cpu_target.typing_context, cpu_target.target_context
        flags = cpu_target.options.parse_as_flags(Flags(), options)
        flags.no_compile = True
        library = _CalleeLibrary(contexts[1].codegen(), function.__name__)
        return compile_extra(*contexts, copy, argument_types, None, flags, {}, library)

    def type_call(typing_context: Any, *argument_types: Any) -> Any:
        callee = compile_callee(tuple(map(types.unliteral, argument_types)))

        def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            context.add_linking_libs([callee.library])
            values = cgutils.unpack_tuple(builder, arguments[0], len(argument_types))
            return context.call_internal(builder, callee.fndesc, callee.signature, values)

        packed = types.StarArgTuple.from_types(callee.signature.args)
        return callee.signature.return_type(packed), generate_code

    return intrinsics.intrinsic(type_call)


def _convert_type(entry: Any) -> Any:
    """Return the numba type for an entry of a `Signature`."""
    match entry:
        case dtype, ndim, is_contiguous:
            return types.Array(numba.from_dtype(dtype), ndim, "C" if is_contiguous else "A")
        case tuple_class, members:
            return types.BaseTuple.from_types(list(map(_convert_type, members)), tuple_class)
    return _SCALAR_TYPES[entry]


def _create_caller(kernel: Any) -> Any:
    """Return an intrinsic that calls a compiled kernel with the 64-bit words at an address.

    It refers to the kernel as an external symbol, so that LLVM does not optimize that again.
    """

    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        offsets = count(0, 8)

        def load_value(value_type: Any) -> Any:
            if hasattr(value_type, "types"):  # A tuple.
                return context.make_tuple(
                    builder, value_type, list(map(load_value, value_type.types))
                )
            word_type = value_type if value_type == types.float64 else types.int64
            word = intrinsics.emit_load(context, builder, arguments[0], next(offsets), word_type)
            if isinstance(value_type, types.Array):
                return intrinsics.emit_array(context, builder, word, value_type)
            return context.cast(builder, word, word_type, value_type)

        values = list(map(load_value, kernel.signature.args))
        return context.call_internal(builder, kernel.fndesc, kernel.signature, values)

    signature = kernel.signature.return_type(types.intp)
    return intrinsics.intrinsic(lambda _, address: (signature, generate_code))
