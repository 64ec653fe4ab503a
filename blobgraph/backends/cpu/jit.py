"""From Python functions to native code: inline functions, routines and kernels.

Sizes are always run-time arguments, so each is compiled once, whatever the nets and shapes.
"""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any, NamedTuple, cast, get_type_hints

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable

from blobgraph import settings
from blobgraph.backends.cpu import cache as disk
from blobgraph.backends.cpu import loader, target
from blobgraph.backends.cpu.fingerprint import Fingerprint
from blobgraph.backends.cpu.numba_ir import ToIR
from blobgraph.backends.cpu.pointers import (
    I64,
    INT64,
    MEANINGS,
    BlockEpilogue,
    Function,
    PointerType,
    call_llvm,
    primitive,
)
from blobgraph.errors import require
from blobgraph.interrupts import uninterrupted

_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "_nrt": False, "pipeline_class": ToIR}
_NO_WRAPPERS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_C_LIBRARY = {"sched_yield", "memmove", "memset", "log", "logf", "pow", "sqrt", "sqrtf"}

_routines: dict[Callable[..., Any], "Routine"] = {}
_frozen: dict[Callable[..., Any], str] = {}


class Task(NamedTuple):
    """Which of a launch's tasks to do, and which worker of the thread pool does it."""

    number: int
    total: int
    worker: int


def inline(function: Function) -> Function:
    """A function that is compiled into the kernels that call it. Python can still call it too."""
    _frozen[function] = ""
    return cast(Function, register_jitable(**_OPTIONS, **_NO_WRAPPERS, forceinline=True)(function))


def numba_type(annotation: Any) -> Any:
    """The type for `int`, `float`, a pointer, or a named tuple of those."""
    if issubclass(annotation, tuple):
        members = [numba_type(member) for member in get_type_hints(annotation).values()]
        return types.BaseTuple.from_types(members, annotation)
    return {int: types.int64, float: types.float64}.get(annotation) or annotation.numba_type


def _leaves(kind: Any) -> Iterator[Any]:
    if isinstance(kind, types.BaseTuple):
        for member in kind:
            yield from _leaves(member)
    else:
        yield kind


class Native:
    """A function that is loaded from the cache, or else compiled, when first needed."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.name = f"{function.__module__}.{function.__name__}"

    @cached_property
    def _fingerprint(self) -> Fingerprint:
        return Fingerprint(self.function, MEANINGS)

    @cached_property
    def symbol(self) -> str:
        """The name and the fingerprint, so that changed code gets a new symbol and cache file."""
        return f"{self.name}.{self._fingerprint.digest}"

    @cached_property
    def parameter_types(self) -> list[Any]:
        hints = get_type_hints(self.function)
        return [numba_type(hints[name]) for name in inspect.signature(self.function).parameters]

    def entry_point(self) -> Any:
        """A Numba `cfunc`."""
        raise NotImplementedError

    @property
    def address(self) -> int:
        with loader.LOCK:
            if self.symbol not in loader.ADDRESSES:
                for function in self._fingerprint.reached:
                    if function in _routines and function is not self.function:
                        _routines[function].address  # noqa: B018  (loads it, for the linker)
                with uninterrupted():  # neither Numba nor LLVM can be left half-way
                    loader.load(self._object_code(), self.symbol)
            return loader.ADDRESSES[self.symbol]

    def _object_code(self) -> bytes:
        code = disk.read(self.symbol)
        if code is None:
            _announce_compiling()
            for function in self._fingerprint.reached.keys() & _frozen.keys():
                _freeze(function)
            with _numba_settings():
                code = _extract_object_code(self.entry_point(), self.symbol)
            disk.write(self.symbol, code)
        return code


def _freeze(function: Callable[..., Any]) -> None:
    """Refuse an inline function whose globals changed: Numba would keep using the old values."""
    digest = Fingerprint(function, MEANINGS).digest
    require(
        _frozen[function] in ("", digest),
        f"Something that {function.__name__} uses has changed since it was compiled. Define "
        f"{function.__name__} again.",
    )
    _frozen[function] = digest


class Routine(Native):
    """A function of numbers, pointers and named tuples of those, which returns an int.

    It is compiled once, and kernels link to it, so a large one does not slow their compilation.
    """

    def __init__(self, function: Callable[..., int]) -> None:
        super().__init__(function)
        _routines[function] = self

    def entry_point(self) -> Any:
        return numba.cfunc(types.int64(*self.parameter_types), **_OPTIONS)(self.function)

    def emit_call(self, builder: Any, *arguments: Any) -> Any:
        return call_llvm(builder, self.symbol, INT64, *arguments)


def routine(function: Function) -> Function:
    """Declare a `Routine` that kernels call by this name."""
    native = Routine(function)
    primitive(types.int64(*native.parameter_types), native.emit_call)(function)
    del MEANINGS[function]  # its own body is what runs
    return function


class Kernel(Native):
    """A function `(task, *arguments)` to launch. It returns False to refuse bad input.

    The native entry point takes a pointer to its arguments, each of which is a 64-bit word, and
    returns 0 to refuse.
    """

    @property
    def label(self) -> str:
        return self.function.__name__.lstrip("_")

    @cached_property
    def argument_types(self) -> list[Any]:
        return [leaf for kind in self.parameter_types[1:] for leaf in _leaves(kind)]

    def entry_point(self) -> Any:
        body, unpack = inline(self.function), _unpacker(types.Tuple(self.parameter_types[1:]))

        def entry(words: I64, number: int, total: int, worker: int) -> int:
            return body(Task(number, total, worker), *unpack(words)) is not False

        signature = types.int64(I64.numba_type, types.int64, types.int64, types.int64)
        return numba.cfunc(signature, **_OPTIONS)(entry)


kernel = Kernel


def _unpacker(arguments: Any) -> Callable[[I64], tuple[Any, ...]]:
    models = numba.core.datamodel.default_manager

    def emit(b: Any, words: Any) -> Any:
        positions = iter(range(sys.maxsize))

        def read(kind: Any) -> Any:
            llvm_type = models[kind].get_value_type()
            if isinstance(kind, types.BaseTuple):
                value = llvm_type(ir.Undefined)
                for at, member in enumerate(kind):
                    value = b.insert_value(value, read(member), at)
                return value
            place = b.gep(words, [INT64(next(positions))])
            if kind is BlockEpilogue.numba_type:
                return place
            word = b.load(place)
            convert = b.inttoptr if isinstance(kind, PointerType) else b.bitcast
            return convert(word, llvm_type)

        return read(arguments)

    @primitive(arguments(I64.numba_type), emit)
    def unpack(words: I64) -> tuple[Any, ...]:
        raise NotImplementedError

    return unpack


@contextmanager
def _numba_settings() -> Iterator[None]:
    """Override the program's Numba settings while kernels compile."""
    config = numba.config
    ours = {"DISABLE_JIT": 0, "DEBUGINFO_DEFAULT": 0}
    with global_compiler_lock:
        theirs = {name: getattr(config, name) for name in ours}
        vars(config).update(ours)
        try:
            yield
        finally:
            vars(config).update(theirs)


def _flatten(module: Any) -> None:
    """Inline, and drop Numba's checks for exceptions that nothing raises."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_sroa_pass()
    passes.add_sccp_pass()
    passes.add_simplify_cfg_pass()
    tuning = llvm.create_pipeline_tuning_options(0)
    passes.run(module, llvm.create_pass_builder(loader.target_machine(cpu=""), tuning))


def _extract_object_code(compiled: Any, symbol: str) -> bytes:
    """Optimise the entry point and return its object code, which must not need Numba's runtime."""
    module, machine = llvm.parse_assembly(compiled.inspect_llvm()), loader.target_machine()
    for value in (*module.functions, *module.global_variables):
        if value.name == compiled.native_name:
            value.name = symbol
        elif not value.is_declaration:
            value.linkage = "internal"
    # Kernels are vectorized by hand, and their loops are short. Tuned for this core, LLVM would
    # unroll them, at a greater cost in loop setup than it saves.
    tuning = llvm.create_pipeline_tuning_options(2)
    tuning.loop_vectorization = tuning.slp_vectorization = False
    builder = llvm.create_pass_builder(loader.target_machine(cpu=""), tuning)
    _flatten(module)
    builder.getModulePassManager().run(module, builder)
    needed = {f.name for f in module.functions if f.is_declaration and f.name[:5] != "llvm."}
    if unavailable := needed - _C_LIBRARY - loader.ADDRESSES.keys():
        raise TypeError(f"{symbol} may raise or allocate, as it needs {sorted(unavailable)}.")
    return bytes(machine.emit_object(module))


@cache
def _announce_compiling() -> None:
    print(
        f"blobgraph: compiling CPU kernels for {target.CPU_NAME}. Each takes a moment, once: "
        f"they are kept in {settings.cache_folder()}.",
        file=sys.stderr,
    )
