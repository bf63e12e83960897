"""Every jit option in one place, and names under which cached code cannot go stale."""

import functools
import hashlib
import types
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic, overload

from .cache import KernelCache, source_digest
from .pipeline import CalleeCompiler, EntryCompiler

# fastmath is set, and not left to its default, because a callee without it inherits its caller's flags.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": False, "nogil": True}
_CALLEE = {**_OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "pipeline_class": CalleeCompiler}


def cpu_features() -> set[str]:
    """The instruction sets that Numba compiles for."""
    features = numba.config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return {feature[1:] for feature in features.split(",") if feature.startswith("+")}


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """A small step that dissolves into the kernel that calls it. Not callable from Python."""
    return _callee(function, forceinline=True)


def glue(function: Callable[..., Any]) -> Callable[..., Any]:
    """Calls to subroutines, pasted into the caller before its types are known."""
    return numba.njit(inline="always", **_CALLEE)(function)


def subroutine(function: Callable[..., Any]) -> Callable[..., Any]:
    """A loop that kernels call. Not callable from Python."""
    return _callee(function, forceinline=False)


def _callee(function: Callable[..., Any], *, forceinline: bool) -> Any:
    """Numba would compile it anew for each constant that it gets, such as a counter's first value."""
    dispatcher = numba.njit(forceinline=forceinline, **_CALLEE)(function)
    template_for = dispatcher.get_call_template
    dispatcher.get_call_template = lambda kinds, named: template_for(tuple(map(_plain, kinds)), named)
    return dispatcher


def _plain(kind: Any) -> Any:
    if isinstance(kind, numba.types.Tuple | numba.types.UniTuple):
        return numba.types.BaseTuple.from_types([_plain(each) for each in kind])
    return numba.types.unliteral(kind)


def by_type(choose: Callable[..., Any]) -> Callable[..., Any]:
    """An inline step whose code `choose` picks, at compile time, from the types of its arguments."""
    overload(choose, jit_options={"forceinline": True, **_CALLEE}, strict=False)(choose)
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
    options = {"no_cfunc_wrapper": True, **_OPTIONS, **(options or {})}
    compiler = Compiler if options.get("parallel") else EntryCompiler
    dispatcher = numba.njit(pipeline_class=compiler, **options)(function)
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
    processor = numba.config.CPU_NAME or binding.get_host_cpu_name()
    build = source_digest(), processor, sorted(cpu_features())
    return hashlib.sha256(repr(build).encode()).hexdigest()[:12]
