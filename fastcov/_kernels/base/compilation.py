"""Every jit option in one place, and names under which cached code cannot go stale."""

import functools
import hashlib
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
from llvmlite import binding
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic, overload

from .cache import KernelCache

# fastmath is set, and not left to its default, because a callee without it inherits its caller's flags.
_OPTIONS = {"error_model": "numpy", "fastmath": False, "nogil": True}
_NO_WRAPPERS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def cpu_features() -> set[str]:
    """The instruction sets that Numba compiles for."""
    features = numba.config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return {feature[1:] for feature in features.split(",") if feature.startswith("+")}


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """A small step that dissolves into the kernel that calls it. Not callable from Python."""
    return numba.njit(forceinline=True, **_OPTIONS, **_NO_WRAPPERS)(function)


def glue(function: Callable[..., Any]) -> Callable[..., Any]:
    """Calls to subroutines, pasted into the caller. Compiled alone, they would be optimised once more."""
    return numba.njit(inline="always", **_OPTIONS, **_NO_WRAPPERS)(function)


def subroutine(function: Callable[..., Any]) -> Callable[..., Any]:
    """A loop that kernels call. Not callable from Python."""
    return numba.njit(forceinline=False, **_OPTIONS, **_NO_WRAPPERS)(function)


def by_type(choose: Callable[..., Any]) -> Callable[..., Any]:
    """An inline step whose code `choose` picks, at compile time, from the types of its arguments."""
    overload(choose, jit_options={"forceinline": True, **_OPTIONS}, strict=False)(choose)
    return choose


def embeddable(function: Callable[..., Any], *, allocates: bool = False) -> Callable[..., Any]:
    """A public function for users' own compiled code. It takes many signatures, so it is not cached.

    Without Numba's memory runtime, it and its callees count no references, which would cost more than a
    2 x 2 draw. The compiler then also refuses any allocation.
    """
    return numba.njit(forceinline=True, no_cfunc_wrapper=True, _nrt=allocates, **_OPTIONS)(function)


@intrinsic
def as_written(typing: Any) -> Any:
    """Keep LLVM from unrolling or vectorising the calling function, and align its stack.

    Its loops are short, cold or vectorised already, so that would only slow it and its compilation. Left
    to itself, LLVM spills vectors across cache lines or not, as the caller's frame happens to end.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.function.attributes.add("optsize")
        builder.function.attributes.alignstack = 64

    return numba.void(), generate


def bind(function: Callable[..., Any], **bound: Any) -> Callable[..., Any]:
    """A copy of a function with `bound` in place of those globals, under a name of its own.

    The name is the key to the cache, so it carries a digest of all kernel sources and one of `bound`.
    """
    variant = hashlib.sha256(repr([function.__module__, *map(_describe, bound.values())]).encode())
    copy = types.FunctionType(function.__code__, function.__globals__ | bound, function.__name__)
    copy.__qualname__ = f"{function.__name__}_{build_digest()}_{variant.hexdigest()[:12]}"
    return copy


def kernel(function: Callable[..., Any], *, options: dict[str, bool] | None = None, **bound: Any) -> Any:
    """An entry point, cached on disk. Callers must use only one signature of it."""
    function = bind(function, **bound)
    dispatcher = numba.njit(**{"no_cfunc_wrapper": True, **_OPTIONS, **(options or {})})(function)
    dispatcher._cache = KernelCache(function.__qualname__)
    return dispatcher


def address_of(dispatcher: Any, signature: Any, *, from_c: bool = False) -> int:
    """Of a kernel's code, to be called by Numba's convention or else from C."""
    with global_compiler_lock:
        compiled = dispatcher.get_compile_result(signature)
        name = compiled.fndesc.llvm_cfunc_wrapper_name if from_c else compiled.fndesc.llvm_func_name
        return compiled.library.get_pointer_to_function(name)


def _describe(value: Any) -> str:
    return f"{value.__module__}.{value.__qualname__}" if callable(value) else repr(value)


@functools.cache
def build_digest() -> str:
    """Of the sources of the kernels, the compiler and the processor."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    processor = numba.config.CPU_NAME or binding.get_host_cpu_name()
    digest.update(repr((numba.__version__, llvmlite.__version__, processor, sorted(cpu_features()))).encode())
    return digest.hexdigest()[:12]
