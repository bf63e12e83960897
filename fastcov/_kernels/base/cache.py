"""The disk cache. Whatever goes wrong with it, a kernel is compiled as if there were none.

Numba's own fails on a damaged file or a full disk, and ignores a folder that it cannot write to.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.caching import CacheImpl, NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

SUFFIX, BITCODE_SUFFIX = ".nbc", ".nbl"  # of a kernel, and of a function that kernels call

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(NullCache):
    """One file for each signature. The kernel's name must identify its source."""

    def __init__(self, kernel_name: str) -> None:
        self._kernel_name = kernel_name

    @property
    def cache_path(self) -> str | None:
        _, writable = cache_folders()
        return str(writable) if writable else None

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        content = load(self._name(signature, context.codegen()))
        return content and CompileResult._rebuild(context, *content)

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:  # those are addresses in this process
            save(self._name(signature, result.codegen), result._reduce())

    def _name(self, signature: Any, codegen: Any) -> str:
        return file_name(self._kernel_name, getattr(signature, "args", signature), codegen) + SUFFIX


def file_name(name: str, details: Iterable[Any], codegen: Any) -> str:
    python = sys.implementation.cache_tag, getattr(sys, "abiflags", "")
    target = [*map(str, details)], codegen.magic_tuple(), python
    return f"{name}.{hashlib.sha256(repr(target).encode()).hexdigest()[:16]}"


def load(name: str) -> Any:
    """What was saved under a name, or None. A file holds a checksum, then the pickle."""
    for folder in cache_folders()[0]:
        with contextlib.suppress(OSError, ImportError, AttributeError):  # a signature may name a user's class
            content = (folder / name).read_bytes()
            checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if hashlib.sha256(code).digest() == checksum:
                return pickle.loads(code)
    return None


def save(name: str, content: Any) -> None:
    _, folder = cache_folders()
    if folder is None:
        return
    code, draft = dumps(content), folder / f"{uuid.uuid4().hex}.tmp"
    with contextlib.suppress(OSError):
        try:
            draft.write_bytes(hashlib.sha256(code).digest() + code)
            os.replace(draft, folder / name)
        finally:
            draft.unlink(missing_ok=True)


@functools.cache
def source_digest() -> str:
    """Of the sources of the kernels and the compiler's version."""
    digest = hashlib.sha256(f"{numba.__version__} {llvmlite.__version__}".encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def cache_folders() -> tuple[list[Path], Path | None]:
    """The folders to read, in Numba's order and as far as the first writable one; and that one, if any."""
    readable = []
    chosen, beside_source, of_user = CacheImpl._locator_classes[:3]
    kinds = [chosen, beside_source, of_user] if numba.config.CACHE_DIR else [beside_source, of_user]
    for kind in kinds if os.path.exists(__file__) else []:  # without the sources, a stale file would not show
        locator = kind(cache_folders, __file__)
        readable.append(Path(locator.get_cache_path()))
        with contextlib.suppress(OSError):
            locator.ensure_cache_path()
            return readable, readable[-1]
    return readable, None
