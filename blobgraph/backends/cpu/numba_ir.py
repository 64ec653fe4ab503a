"""Using Numba only to turn Python into LLVM IR.

Left alone, it would optimise every function and make machine code of it, again for each level that
the function is inlined into. We optimise a kernel once, as a whole, and would throw all that away.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _WithoutEngine:
    """Numba's code generator, for functions that never reach its execution engine."""

    def __init__(self, codegen: Any) -> None:
        self._codegen = codegen

    def __getattr__(self, name: str) -> Any:
        return getattr(self._codegen, name)

    def set_env(self, *_: object) -> None:
        pass


class _Library(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class ToIR(Compiler):  # type: ignore[misc]
    """A `pipeline_class` whose functions can be inspected and linked to, but not called."""

    def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
        library = library or _Library(_WithoutEngine(target.codegen()), "blobgraph")
        super().__init__(typing, target, library, *others)
