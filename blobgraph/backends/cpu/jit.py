"""From Python functions to native code: inline functions, routines and kernels.

Sizes are always run-time arguments, so each is compiled once, whatever the nets and shapes.
"""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from llvmlite import ir

from blobgraph.backends.cpu.fingerprint import Fingerprint
from blobgraph.backends.cpu.loader import Native, Units
from blobgraph.backends.cpu.pointers import BlockEpilogue
from blobgraph.backends.cpu.translator.arithmetic import truth
from blobgraph.backends.cpu.translator.module import (
    MEANINGS,
    Function,
    Module,
)
from blobgraph.backends.cpu.translator.source import Source, Unsupported
from blobgraph.backends.cpu.translator.values import (
    INT64,
    TupleKind,
    Value,
    annotated_kind,
    annotations_of,
    assemble,
    leaf_types,
)
from blobgraph.locks import cached_property

DEFINED: dict[Callable[..., Any], "HandWritten"] = {}
"""Every routine and kernel, by its function."""


class Task(NamedTuple):
    """Which of a launch's tasks to do, and which worker of the thread pool does it."""

    number: int
    total: int
    worker: int


def inline(function: Function) -> Function:
    """A function that is compiled into the kernels that call it. Python can still call it too."""
    MEANINGS[function] = Source(function)
    return function


class HandWritten(Native):
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.name = function, f"{function.__module__}.{function.__name__}"
        self.source = MEANINGS[function] = Source(function)
        DEFINED[function] = self

    @cached_property
    def annotations(self) -> list[Any]:
        annotations = annotations_of(self.function)
        try:
            for annotation in annotations:
                annotated_kind(annotation)
        except Unsupported as reason:
            raise self.source.error(f"Annotate each parameter. {reason}") from None
        return annotations

    def declare(self, module: Module, units: Units) -> str:
        fingerprint = Fingerprint((self.function, self.annotations), MEANINGS)
        symbol = f"{self.name}.{fingerprint.digest}"
        if isinstance(self, Routine):
            module.routines[self.function] = symbol
        for function in fingerprint.reached:
            if isinstance(DEFINED.get(function), Routine) and function not in module.routines:
                DEFINED[function].declare(module, units)
        units[symbol] = partial(self.translate, module, symbol)
        return symbol

    @property
    def parameters(self) -> TupleKind:
        return TupleKind(tuple, tuple(map(annotated_kind, self.annotations)))

    def translate(self, module: Module, symbol: str) -> str:
        raise NotImplementedError


class Routine(HandWritten):
    """A function of numbers, pointers and named tuples of those, which returns an int.

    It is compiled once, and kernels link to it, so a large one does not slow their compilation.
    """

    def translate(self, module: Module, symbol: str) -> str:
        def unpack(b: Any, *parameters: Any) -> Value:
            return assemble(self.parameters, iter(parameters))

        types = leaf_types(self.parameters)
        return module.export(symbol, self.function, types, unpack, lambda _, value: value)


def routine(function: Function) -> Function:
    """Declare a `Routine` that kernels call by this name."""
    Routine(function)
    return function


class Kernel(HandWritten):
    """A function `(task, *arguments)` to launch. It returns False to refuse bad input.

    The native entry point takes a pointer to its arguments, each of which is a 64-bit word, and
    returns 0 to refuse.
    """

    @property
    def label(self) -> str:
        return self.function.__name__.lstrip("_")

    @cached_property
    def argument_types(self) -> list[Any]:
        """The annotation of each word: `int`, `float` or a pointer's class."""
        words = [leaf for annotation in self.annotations[1:] for leaf in _flattened(annotation)]
        are_words = all(word in (int, float) or _is_pointer(word) for word in words)
        if self.annotations[:1] != [Task] or not are_words:
            raise self.source.error("A kernel takes a Task, and then ints, floats and pointers.")
        return words

    def translate(self, module: Module, symbol: str) -> str:
        def unpack(b: Any, words: Any, *task: Any) -> Value:
            arguments = map(partial(_read, b, words), itertools.count(), self.argument_types)
            return assemble(self.parameters, itertools.chain(task, arguments))

        def accepts(b: Any, value: Value) -> Value:
            return value is None or truth(b, value)

        types = [INT64.as_pointer(), *leaf_types(annotated_kind(Task))]
        return module.export(symbol, self.function, types, unpack, accepts)


kernel = Kernel


def _flattened(annotation: Any) -> Iterator[Any]:
    if hasattr(annotation, "_fields"):
        for member in annotations_of(annotation):
            yield from _flattened(member)
    else:
        yield annotation


def _is_pointer(annotation: Any) -> bool:
    return isinstance(annotated_kind(annotation), ir.PointerType)


def _read(b: Any, words: Any, at: int, annotation: Any) -> Value:
    place = b.gep(words, [INT64(at)])
    if annotation is BlockEpilogue:
        return place
    return b.load(b.bitcast(place, annotated_kind(annotation).as_pointer()))
