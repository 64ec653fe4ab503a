"""Translating calls, and putting together the IR of a function and of all that it calls.

An inline function or a primitive becomes one LLVM function for each combination of its arguments'
kinds. LLVM inlines those, which is much quicker than translating them at each call.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from llvmlite import ir

from blobgraph.backends.cpu.translator.functions import FUNCTIONS, Emit
from blobgraph.backends.cpu.translator.paths import join_values
from blobgraph.backends.cpu.translator.source import Source, Unsupported
from blobgraph.backends.cpu.translator.statements import Body, Findings, StartAgain
from blobgraph.backends.cpu.translator.values import (
    INT64,
    Kind,
    Value,
    annotated_kind,
    annotations_of,
    assemble,
    call_llvm,
    convert,
    describe,
    from_python,
    kind_of,
    leaf_types,
    leaves,
    make_tuple,
    signature_of,
)

Function = TypeVar("Function", bound=Callable[..., Any])

MEANINGS: dict[Any, Source | Emit] = {}
"""The functions that kernels may call: each one's source, or the emitter of a primitive."""


def primitive(emit: Emit) -> Callable[[Function], Function]:
    """Make calls of a stub compile to `emit(builder, *arguments)`.

    The arguments are converted to the stub's annotations, unless those are `Any`.
    """

    def define(stub: Function) -> Function:
        MEANINGS[stub] = emit
        return stub

    return define


class _Callee(NamedTuple):
    function: Any
    result: Kind


class Module:
    """Functions that are translated together.

    Globals are read during translation, so a module is not kept for later.
    """

    def __init__(self) -> None:
        self.routines: dict[Any, str] = {}
        """The symbols of the functions that are not inlined, but left to the linker."""
        self._module = ir.Module()
        self._callees: dict[tuple[Any, Kind], _Callee] = {}
        self._unfinished: set[Any] = set()
        self._printed: dict[Any, tuple[str, list[Any]]] = {}

    def export(
        self, symbol: str, function: Any, types: Sequence[Any], unpack: Emit, result: Emit
    ) -> str:
        """The IR of an entry point that takes these LLVM types and returns an int.

        `unpack(builder, *parameters)` gives the function's arguments, and `result(builder, value)`
        the int for what it returns.
        """
        b, returns = self._translate(function, types, unpack)
        for block, value in returns:
            b.position_at_end(block)
            try:
                b.ret(convert(b, result(b, value), INT64))
            except Unsupported as reason:
                raise _misreturned(function, reason) from None
        reached: dict[Any, str] = {}
        entry = self._finish(b, INT64, "entry")
        self._print(entry, reached)
        reached[entry] = reached[entry].replace(entry.get_reference(), f'@"{symbol}"', 1)
        return "\n".join([*reached.values(), *map(str, self._module.metadata)])

    def _print(self, function: Any, reached: dict[Any, str]) -> None:
        if function not in self._printed:
            steps = (step for block in function.blocks for step in block.instructions)
            callees = [step.callee for step in steps if isinstance(step, ir.CallInstr)]
            self._printed[function] = str(function), callees
        reached[function], callees = self._printed[function]
        for callee in callees:
            if isinstance(callee, ir.Function) and callee not in reached:
                self._print(callee, reached)

    def _start(self, types: Sequence[Any]) -> Any:
        """A builder for a draft, since the type of the result is not known yet."""
        signature = ir.FunctionType(ir.VoidType(), types)
        draft = ir.Function(self._module, signature, self._module.get_unique_name("draft"))
        return ir.IRBuilder(draft.append_basic_block())

    def _finish(self, b: Any, result: Any, name: str) -> Any:
        signature = ir.FunctionType(result, b.function.ftype.args)
        function = ir.Function(self._module, signature, self._module.get_unique_name(f".{name}"))
        function.args, function.blocks = b.function.args, b.function.blocks
        function.attributes.add("nounwind")
        return function

    def _translate(
        self, function: Any, types: Sequence[Any], unpack: Emit
    ) -> tuple[Any, list[tuple[Any, Value]]]:
        """Gives the builder, and the unfinished blocks that return, each with its value."""
        meaning, names = MEANINGS[function], signature_of(function).parameters
        findings = Findings()
        while True:
            b = self._start(types)
            arguments = unpack(b, *b.function.args)
            if not isinstance(meaning, Source):
                value = meaning(b, *arguments)
                is_void = signature_of(function).return_annotation in (None, "None")
                return b, [(b.block, None if is_void else value)]
            with suppress(StartAgain):
                body = Body(b, function, meaning, self._call, findings)
                return b, body.translate(dict(zip(names, arguments)))

    def _define(self, function: Any, kind: Kind) -> _Callee:
        if function in self._unfinished:
            raise Unsupported(f"{function.__name__} calls itself, so it cannot be inlined.")
        self._unfinished.add(function)
        try:
            b, returns = self._translate(
                function, leaf_types(kind), lambda _, *parameters: assemble(kind, iter(parameters))
            )
        finally:
            self._unfinished.remove(function)
        try:
            value = join_values(b, returns)
        except Unsupported as reason:
            raise _misreturned(function, reason) from None
        parts = leaves(value)
        packed = ir.LiteralStructType([part.type for part in parts])(ir.Undefined)
        for at, part in enumerate(parts):
            packed = b.insert_value(packed, part, at)
        b.ret(packed)
        defined = self._finish(b, packed.type, function.__name__)
        defined.linkage = "internal"
        defined.attributes.add("alwaysinline")
        return _Callee(defined, kind_of(value))

    def _call(
        self, b: Any, function: Any, given: Sequence[Value], named: dict[str, Value]
    ) -> Value:
        if isinstance(function, type) and hasattr(function, "_fields"):
            return make_tuple(function, _bind(function, given, named))
        if function in FUNCTIONS:
            if named:
                raise Unsupported(f"In a kernel, {function.__name__} takes no keywords.")
            _bind(FUNCTIONS[function], [b, *given], {}, function.__name__)
            return FUNCTIONS[function](b, *given)
        if function not in MEANINGS:
            name = describe(kind_of(function))
            raise Unsupported(f"A kernel cannot call {name}. Mark your own functions with @inline.")
        arguments = tuple(_bind(function, given, named))
        if function in self.routines or not isinstance(MEANINGS[function], Source):
            arguments = tuple(
                value if annotation is Any else convert(b, value, annotated_kind(annotation))
                for value, annotation in zip(arguments, annotations_of(function))
            )
        if function in self.routines:
            return call_llvm(b, self.routines[function], INT64, *leaves(arguments))
        key = function, kind_of(arguments)
        if key not in self._callees:
            self._callees[key] = self._define(*key)
        callee = self._callees[key]
        packed = b.call(callee.function, leaves(arguments))
        parts = (b.extract_value(packed, at) for at in range(len(packed.type)))
        return assemble(callee.result, parts)


def _bind(
    function: Any, given: Sequence[Value], named: dict[str, Value], name: str = ""
) -> Sequence[Value]:
    """The arguments in the order of the parameters."""
    signature = signature_of(function)
    if not named and len(given) == len(signature.parameters):
        return given
    try:
        bound = signature.bind(*given, **named).arguments
    except TypeError as error:
        raise Unsupported(f"The call of {name or function.__name__} is wrong: {error}.") from None
    return [
        bound[name] if name in bound else from_python(parameter.default)
        for name, parameter in signature.parameters.items()
    ]


def _misreturned(function: Any, reason: Unsupported) -> Exception:
    source = MEANINGS[function]
    assert isinstance(source, Source)
    return source.error(f"What it returns is wrong. {reason}")
