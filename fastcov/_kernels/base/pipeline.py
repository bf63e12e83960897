"""Numba's compiler, without the work that the kernels do not need.

Numba optimises each function together with all that it calls, and makes machine code of it, even if only
other compiled code will call it. Here that happens once, for the entry point. A callee stays as bitcode,
which is cached, so that a new kernel compiles only what no other kernel has needed.
"""

import gc
import os
import uuid
from collections.abc import Callable
from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder, compile_result
from numba.core.compiler_machinery import register_pass
from numba.core.environment import Environment
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering

from .cache import BITCODE_SUFFIX, file_name, load, save, source_digest

_KERNELS = __name__.rsplit(".", 2)[0] + "."  # the digest covers no other module
_RUN = uuid.uuid4().hex

# For features that kernels do not use.
_SKIPPED_PASSES = {
    "with_lifting",
    "nopython_rewrites",
    "rewrite_semantic_constants",
    "Rewrite dynamic raises",
    "find_literally",
    "literal_unroll",
    "LiteralPropagation",
    "annotate_types",
    "dump_parfor_diagnostics",
}


class _Lower(Lower):
    """At each use of a tuple, Numba's takes it all apart in search of references to count."""

    def incref(self, kind: Any, value: Any) -> None:
        if self.context.data_model_manager[kind].contains_nrt_meminfo():
            super().incref(kind, value)

    def decref(self, kind: Any, value: Any) -> None:
        if self.context.data_model_manager[kind].contains_nrt_meminfo():
            super().decref(kind, value)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(NativeLowering):
    _name, lowering_class = "fastcov_lowering", _Lower


class EntryCompiler(CompilerBase):
    """For a function that is called from Python, or by its address."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        """Compiling makes millions of objects that live on, and scanning them would take a tenth of it."""
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()

    def define_pipelines(self) -> list[Any]:
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_Lowering if kind is NativeLowering else kind, purpose)
            for kind, purpose in pipeline.passes
            if kind.name() not in _SKIPPED_PASSES
        ]
        pipeline.finalize()
        return [pipeline]


class _Bitcode(JITCodeLibrary):
    """Code that is only ever linked into its callers. It has no address."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> "_Bitcode":
        """Numba asks for it only to call `set_env`."""
        return self

    def set_env(self, name: str, environment: Any) -> None:
        """Only code that touches Python objects reads its environment."""

    def dump(self) -> bytes:
        # Two of Numba's own helpers may differ only by a serial number, which each process counts anew.
        for function in self._final_module.functions:
            name = function.name
            if name.startswith("_ZN") and not name.startswith("_ZN7fastcov") and "." not in name:
                function.name = f"{name}.{_RUN}{os.getpid()}"
        return self._final_module.as_bitcode()

    def restore(self, bitcode: bytes) -> None:
        self._final_module, self._finalized = binding.parse_bitcode(bitcode), True


class CalleeCompiler(EntryCompiler):
    """For a function that only compiled code calls."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        state, codegen = self.state, self.state.targetctx.codegen()
        state.library = _Bitcode(codegen, function.__qualname__)
        if not function.__module__.startswith(_KERNELS) or function.__closure__:
            return super().compile_extra(function)
        source = function.__module__, function.__qualname__, function.__code__.co_firstlineno
        details = source_digest(), *source, state.flags.get_mangle_string(), *state.args
        name = file_name(function.__name__.strip("<>"), details, codegen) + BITCODE_SUFFIX
        # Two types may have one name, as named tuples of different modules can.
        if (saved := load(name)) and saved[0].args == tuple(state.args):
            return self._restored(*saved)
        result = super().compile_extra(function)
        if not state.library.has_dynamic_globals:  # those are addresses in this process
            result.fndesc.typemap = result.fndesc.calltypes = None  # as in Numba's own cache
            save(name, (result.signature, result.fndesc, state.library.dump()))
        return result

    def _restored(self, signature: Any, description: Any, bitcode: bytes) -> Any:
        library, context = self.state.library, self.state.targetctx
        library.restore(bitcode)
        environment = Environment.from_fndesc(description)
        entry = context.get_executable(library, description, environment)
        context.insert_user_function(entry, description, [library])
        return compile_result(
            typing_context=self.state.typingctx,
            target_context=context,
            entry_point=entry,
            signature=signature,
            objectmode=False,
            lifted=(),
            fndesc=description,
            library=library,
            environment=environment,
        )
