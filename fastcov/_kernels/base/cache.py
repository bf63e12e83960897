"""The disk cache of a kernel. Whatever goes wrong with it, the kernel is compiled as if there were none.

Numba's own fails on a damaged file or a full disk, and ignores a folder that it cannot write to.
"""

import contextlib
import hashlib
import os
import pickle
import sys
import uuid
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import CacheImpl, NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

SUFFIX = ".nbc"

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(NullCache):
    """One file for each signature: a checksum, then the code. The kernel's name must identify its source."""

    def __init__(self, kernel_name: str) -> None:
        self._kernel_name = kernel_name

    @property
    def cache_path(self) -> str | None:
        _, writable = cache_folders()
        return str(writable) if writable else None

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        for folder in cache_folders()[0]:
            with contextlib.suppress(OSError):
                content = (folder / self._name(signature, context.codegen())).read_bytes()
                checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
                if hashlib.sha256(code).digest() == checksum:
                    return CompileResult._rebuild(context, *pickle.loads(code))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        _, folder = cache_folders()
        if folder is None or result.library.has_dynamic_globals:  # those are addresses in this process
            return
        code, draft = dumps(result._reduce()), folder / f"{uuid.uuid4().hex}.tmp"
        with contextlib.suppress(OSError):
            try:
                draft.write_bytes(hashlib.sha256(code).digest() + code)
                os.replace(draft, folder / self._name(signature, result.codegen))
            finally:
                draft.unlink(missing_ok=True)

    def _name(self, signature: Any, codegen: Any) -> str:
        kinds = [str(kind) for kind in getattr(signature, "args", signature)]
        target = kinds, codegen.magic_tuple(), sys.implementation.cache_tag, getattr(sys, "abiflags", "")
        return f"{self._kernel_name}.{hashlib.sha256(repr(target).encode()).hexdigest()[:12]}{SUFFIX}"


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
