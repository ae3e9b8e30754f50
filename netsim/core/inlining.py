"""Spare Numba the work of optimising and assembling a kernel that is only ever inlined.

It would do both for each kernel, and again for each caller, which is a third of a first run. A version of Numba that
does not call the methods below just takes that time again.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Library(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if any(b"alwaysinline" in attribute for attribute in function.attributes):
                function.linkage = "available_externally"  # LLVM may inline it, and makes no code for it


class InlinedOnly(Compiler):
    """Numba's compiler, for a function with `forceinline`."""

    def define_pipelines(self) -> Any:
        self.state.library = _Library(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        return super().define_pipelines()
