"""Quicker compiling: a helper stays LLVM code until a kernel takes it in.

numba would give each helper an entry for Python, optimise it with all that it calls, and make machine code
of it, only to do all that again in each caller.
"""

import gc
from collections.abc import Callable
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import CPUDispatcher, cpu_target

_PYTHON_ENTRY, _COMPILED = "_ZN7cpython", "_ZN"
_COUNTING = ("NRT_incref", "NRT_decref")


def _returns_reference(function: Any) -> bool:
    """A result is written through the first argument. An array in it is a struct with pointers."""
    result = str(getattr(function.args[0].type, "pointee", ""))
    return "{" in result and "*" in result


def _drop_reference_counts(function: Any) -> None:
    """A function that neither gets nor gives a reference only borrows arrays, which its caller keeps alive.

    Its counting is atomic, and LLVM would leave much of it in the loops.
    """
    calls = [
        each for block in function.blocks for each in block.instructions if isinstance(each, ir.CallInstr)
    ]
    counts = {id(call) for call in calls if call.callee.name in _COUNTING}
    called = {function, *(call.callee for call in calls if id(call) not in counts)}
    for each in called:
        if not isinstance(each, ir.Function) or each.name.startswith(("NRT_", "numba_")):
            return
        if each.name.startswith(_COMPILED) and _returns_reference(each):
            return
    for block in function.blocks:
        block.instructions[:] = [each for each in block.instructions if id(each) not in counts]


class _Library(JITCodeLibrary):  # type: ignore[misc]
    """Without an entry for Python, its code is only ever linked into other libraries."""

    _has_entry = False

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if function.name.startswith(_COMPILED) and not function.name.startswith(_PYTHON_ENTRY):
                _drop_reference_counts(function)
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        """numba sets up its passes anew for each function, even for one that is only declared."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if function.name.startswith(_PYTHON_ENTRY):
                self._has_entry = True
            elif not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        if self._has_entry:
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        if self._has_entry:
            super()._finalize_final_module()
        self._finalized = True

    @property
    def codegen(self) -> Any:
        """numba would write the address of the function's environment into machine code that is not there."""
        is_linked_only = self._finalized and not self._has_entry
        return SimpleNamespace(set_env=lambda *_: None) if is_linked_only else self._codegen


def _compile(usual_compile: Callable[..., Any], *signature: Any) -> Any:
    """Other users of numba in this process keep its usual ways. The compiler's lock is held meanwhile."""
    cpu_target.target_context.refresh()  # numba's own runtime gets machine code as usual
    codegen = cpu_target.target_context.codegen()
    usual_library, collects = codegen._library_class, gc.isenabled()
    codegen._library_class = _Library
    gc.disable()  # the compiler makes millions of objects, and keeps most
    try:
        return usual_compile(*signature)
    finally:
        codegen._library_class = usual_library
        if collects:
            gc.collect(1)  # one pass over them, where the collector would make two
            gc.enable()


# CPython maps and unmaps 16 kB whenever its calls cross the end of a piece of its stack, which can take a
# sixth of the compiler's time. A frame this large gets a piece of 1 MB, with room for all the calls below it.
_compile.__code__ = _compile.__code__.replace(co_stacksize=70_000)


class Kernel(CPUDispatcher):  # type: ignore[misc]
    """Python calls this, and other kernels call its twin."""

    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        super().__init__(function, targetoptions=options)
        self._compiler.compile = partial(_compile, self._compiler.compile)

    @cached_property
    def _twin(self) -> Any:
        return _Linked(self.py_func, targetoptions=self.targetoptions | {"no_cpython_wrapper": True})

    @property
    def _numba_type_(self) -> Any:
        return types.Dispatcher(self._twin)


class _Linked(CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, arguments: Any, named: Any) -> Any:
        """numba would compile the function again for each constant that it is given."""
        plain = [each.literal_type if isinstance(each, types.IntegerLiteral) else each for each in arguments]
        return super().get_call_template(tuple(plain), named)
