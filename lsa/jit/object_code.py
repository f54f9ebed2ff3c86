"""Cache the object code of kernels on disk, and link it into this process."""

import ctypes
import marshal
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from llvmlite import binding as llvm
from xxhash import xxh3_64_digest, xxh3_64_hexdigest
lazy from platformdirs import user_cache_path

# numba's calling convention: pointers to the result, an exception and the arguments; a status.
_ENTRY_TYPE = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 3)
_IMPORT_PATTERN = re.compile(rb"\n(?:from ([\w.]+) )?import (\([^)]*\)|.*)")
_CHECKSUM_BYTES = 8


class ObjectCode(NamedTuple):
    """Object files, their entry point, and the `struct` format of the result or ""."""

    symbol: str
    result_format: str
    files: list[bytes]


class LinkedCode(NamedTuple):
    call: Callable[[int, int, int], int]
    result_format: str
    engine: Any  # Owns the executable memory.


def link_object_code(code: ObjectCode) -> LinkedCode:
    """Link `code` by an engine of its own, since numba's symbols are unique only in one process."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    for data in code.files:
        engine.add_object_file(llvm.ObjectFileRef.from_data(data))
    engine.finalize_object()
    call = _ENTRY_TYPE(engine.get_function_address(code.symbol))
    return LinkedCode(call, code.result_format, engine)


class CacheEntry:
    """The file for one signature of a function on this processor.

    Its checksum also covers the source, so an outdated, truncated or corrupt file is a miss.
    """

    def __init__(self, function: Callable[..., Any], signature: object) -> None:
        module, key = function.__module__, repr((signature, _describe_platform()))
        self._name = f"{module}.{function.__qualname__}.{xxh3_64_hexdigest(key.encode())}.kernel"
        self._source_directory = Path(function.__code__.co_filename).parent
        self._stamp = (self._name + _hash_sources(module) + _hash_compiler()).encode()

    def load(self) -> ObjectCode | None:
        for directory in self._iter_directories():
            with suppress(OSError):
                content = (directory / self._name).read_bytes()
                checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
                if checksum == xxh3_64_digest(self._stamp + payload):
                    return ObjectCode(*marshal.loads(payload))
        return None

    def save(self, code: ObjectCode) -> None:
        """Write to the first writable directory. A failure only costs another compilation."""
        payload = marshal.dumps(tuple(code))
        for directory in self._iter_directories():
            with suppress(OSError):
                directory.mkdir(parents=True, exist_ok=True)
                (directory / self._name).write_bytes(
                    xxh3_64_digest(self._stamp + payload) + payload
                )
                return

    def _iter_directories(self) -> Iterator[Path]:
        configured = os.environ.get("NUMBA_CACHE_DIR")
        yield Path(configured) if configured else self._source_directory / "__pycache__"
        yield user_cache_path("lsa-kernels")


@cache
def _describe_platform() -> tuple[object, ...]:
    features = ""
    with suppress(RuntimeError):  # LLVM cannot list the features of every processor.
        features = llvm.get_host_cpu_features().flatten()
    processor = llvm.get_process_triple(), llvm.get_host_cpu_name(), features
    return *processor, llvm.llvm_version_info, sys.implementation.cache_tag, object.__basicsize__


@cache
def _hash_compiler() -> str:
    paths = sorted(Path(__file__).parent.glob("*.py"))
    return xxh3_64_hexdigest(b"".join(map(Path.read_bytes, paths)))


def _hash_sources(module: str) -> str:
    """Hash a module and, transitively, its module-level imports from the same package."""
    digests, pending = {}, [module]
    while pending:
        if (name := pending.pop()) not in digests:
            digests[name], imports = _scan_source(name)
            pending += imports
    return "".join(digests.values())


@cache
def _scan_source(module: str) -> tuple[str, list[str]]:
    """Return a module's hash, and the modules or attributes of its package that it imports."""
    if not (path := getattr(sys.modules.get(module), "__file__", None)):
        return "", []
    source, names = Path(path).read_bytes(), []
    for parent, clause in _IMPORT_PATTERN.findall(b"\n" + source):
        children = re.findall(rb"[\w.]+", clause)
        names += [parent, *(parent + b"." + child for child in children)] if parent else children
    prefix = module.partition(".")[0].encode() + b"."
    return xxh3_64_hexdigest(source), [name.decode() for name in names if name.startswith(prefix)]
