"""Statements, and merging those that can share their loops into one kernel."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from blobgraph.backends.interface import Buffer, Storage
from blobgraph.backends.loops import REDUCTIONS, Instruction, Nest, Program, Step
from blobgraph.compiler.expressions.expression import Expression, reachable
from blobgraph.compiler.expressions.indexing import Runs, common_extents, joined, strides_for
from blobgraph.graph.spec import DType, Shape

_MOST_ACCESSES = 24  # each needs a register or a place on the stack
_KERNELS_TRIED = 8  # keeps merging linear


class Access(NamedTuple):
    """A way through a buffer, which gives one element for each iteration of the loops."""

    buffer: Buffer
    runs: Runs


@dataclass(eq=False, slots=True)
class Term:
    """One element: a primitive of other terms, a "constant", or a "load"."""

    name: str
    dtype: DType
    operands: tuple["Term", ...] = ()
    detail: Any = None
    """A constant's expression, or a load's number in its statement."""


class Statement(NamedTuple):
    """A term that is computed for each iteration, and then stored, reduced or checked."""

    action: str
    """It is "store", "check" or the name of a reduction."""
    terms: list[Term]
    """With operands before their users. The last one is the result."""
    loads: list[Access]
    target: Access | None
    size: int

    @classmethod
    def copy(cls, source: Access, target: Access) -> "Statement":
        size = math.prod(extent for extent, _ in target.runs)
        return cls("store", [Term("load", source.buffer.dtype, detail=0)], [source], target, size)

    @classmethod
    def clear(cls, buffer: Buffer, count: int) -> "Statement":
        zero = Term(
            "constant", buffer.dtype, detail=Expression("constant", (), buffer.dtype, detail=0)
        )
        return cls("store", [zero], [], Access(buffer, joined([(count, 1)])), count)

    @classmethod
    def of(cls, element: Expression, loads: Sequence[Access], target: Access | None) -> "Statement":
        """Store or, without a target, check a single number whose inputs are these loads."""
        terms: dict[Expression, Term] = {}
        for each in reachable([element]):
            operands = tuple(terms[operand] for operand in each.operands)
            name, detail = ("load", each.detail) if each.kind == "input" else (each.kind, each)
            terms[each] = Term(name, each.dtype, operands, detail)
        size = math.prod(extent for extent, _ in loads[0].runs)
        return cls("store" if target else "check", [*terms.values()], [*loads], target, size)

    @property
    def term(self) -> Term:
        return self.terms[-1]

    @property
    def accesses(self) -> list[Access]:
        return [*self.loads, self.target] if self.target else self.loads

    @property
    def is_idle(self) -> bool:
        """Whether it copies a part of a concatenation that lies in its place already."""
        return self.action == "store" and self.term.name == "load" and self.loads == [self.target]

    @property
    def pattern(self) -> Runs:
        """For a reduction, the loops' extents, each with whether it is reduced over."""
        if not (self.target and self.action in REDUCTIONS):
            return ()
        groups = itertools.groupby(self.target.runs, lambda run: run[1] == 0)
        return tuple((math.prod(extent for extent, _ in runs), flag) for flag, runs in groups)

    def for_each_row(self, pattern: Runs) -> "Statement | None":
        """This statement in the loops of a reduction, for whose every result it is done once."""
        kept = tuple(run for run in pattern if not run[1])
        extents = common_extents(kept, *(access.runs for access in self.accesses))
        if extents is None:
            return None

        def loops(access: Access) -> Iterator[tuple[int, int]]:
            own = zip(extents, strides_for(access.runs, extents))
            for left, is_reduced in pattern:
                while left > 1:
                    extent, stride = (left, 0) if is_reduced else next(own)
                    left //= extent
                    yield extent, stride

        *loads, target = (Access(a.buffer, joined(loops(a))) for a in self.accesses)
        return self._replace(loads=loads, target=target)


class Kernel:
    """Statements that share their loops, each with the stage in which it runs."""

    def __init__(self, first: Statement) -> None:
        self.size, self.pattern = first.size, first.pattern
        self.statements: list[tuple[Statement, int]] = []
        self._accesses: set[Access] = set()
        self._written: dict[Storage, dict[Access, int]] = {}
        """For each write, the stage from which its value is known."""
        self.unread: set[Storage] = set()
        """Temporaries that no later kernel reads. They are stored only for a later sweep."""
        self._nests: dict[Shape, Nest] = {}
        self._append(first, 1)

    def _append(self, statement: Statement, stage: int) -> None:
        self.statements.append((statement, stage))
        self.pattern = self.pattern or statement.pattern
        self._accesses.update(statement.accesses)
        if target := statement.target:
            known_from = stage + (statement.action in REDUCTIONS)
            self._written.setdefault(target.buffer.storage, {})[target] = known_from

    def take(self, given: Statement) -> bool:
        """Add the statement, if it fits the loops and that saves a pass over memory."""
        storages = {access.buffer.storage for access in self._accesses}
        if not self._written or storages.isdisjoint(a.buffer.storage for a in given.loads):
            return False
        rows = math.prod(extent for extent, is_reduced in self.pattern if not is_reduced)
        is_sweep = not (self.pattern and given.action == "store" and given.size == rows)
        if is_sweep and (given.size != self.size or not given.target):
            return False
        statement = given if is_sweep else given.for_each_row(self.pattern)
        if statement is None or len({self.pattern, statement.pattern} - {()}) > 1:
            return False
        accesses = self._accesses.union(statement.accesses)
        if len(accesses) > _MOST_ACCESSES or common_extents(*(a.runs for a in accesses)) is None:
            return False
        stage = 0
        for load in statement.loads:
            if (writes := self._written.get(load.buffer.storage)) is not None:
                if load not in writes:  # it reads other iterations' results
                    return False
                stage = max(stage, writes[load])
        self._append(statement, stage + (stage % 2 != is_sweep))
        return True

    def maps(self, matrix: Buffer, rows: int, columns: int) -> bool:
        """Whether it reads each element of this matrix once, in one loop for each of its axes."""
        reads = {a for a in self._accesses if a.buffer.storage is matrix.storage}
        if self.pattern or not self._written or reads != {Access(matrix, ((rows * columns, 1),))}:
            return False
        all_runs = (access.runs for access in self._accesses)
        return common_extents(((columns, 0), (rows, 0)), *all_runs) == [columns, rows]

    def as_copy(self) -> tuple[Access, Access] | None:
        """The source and the target, if all that it does is copy."""
        (first, _), *others = self.statements
        is_copy = first.action == "store" and first.term.name == "load" and not others
        return (first.loads[first.term.detail], first.target) if is_copy and first.target else None

    def nest(self, loops: Shape = ()) -> Nest:
        """With these loops, the fastest first, or else with as few as will do."""
        if loops not in self._nests:
            self._nests[loops] = self._nest(loops)
        return self._nests[loops]

    def _nest(self, loops: Shape) -> Nest:
        extents = [*loops] or common_extents(*(access.runs for access in self._accesses)) or [1]
        is_inner = [at == 0 for at in range(len(extents))]
        if self.pattern:
            target = next(s.target for s, _ in self.statements if s.pattern and s.target)
            is_inner = [stride == 0 for stride in strides_for(target.runs, extents)]
        numbering = _Numbering(extents, is_inner)
        for statement, stage in self.statements:
            numbering.add(statement, stage)
        return numbering.nest(self.unread)


def merge(statements: Iterable[Statement], temporaries: set[Storage]) -> list[Kernel]:
    kernels: list[Kernel] = []
    writers: dict[Storage, int] = {}
    for statement in (statement for statement in statements if not statement.is_idle):
        needed = [writers.get(load.buffer.storage, 0) for load in statement.loads]
        candidates = range(max(0, len(kernels) - _KERNELS_TRIED, *needed), len(kernels))
        at = next((at for at in candidates if kernels[at].take(statement)), len(kernels))
        if at == len(kernels):
            kernels.append(Kernel(statement))
        if statement.target:
            storage = statement.target.buffer.storage
            writers[storage] = max(at, writers.get(storage, 0))
    for kernel in reversed(kernels):
        kernel.unread = temporaries
        temporaries = temporaries - {
            a.buffer.storage for s, _ in kernel.statements for a in s.loads
        }
    return kernels


class _Numbering:
    """Turns statements into instructions, of which no two compute the same.

    What does not change within a row goes into an even stage, outside the sweeps.
    """

    def __init__(self, extents: list[int], is_inner: list[bool]) -> None:
        self._extents, self._is_inner = extents, is_inner
        self._instructions: dict[Instruction, int] = {}
        self._stages: list[int] = []
        """For each instruction, the stage in which its value can be used."""
        self._slots: dict[Access, int] = {}
        self._constants: dict[Any, int] = {}
        self._results: dict[Access, int] = {}
        self._stores: list[tuple[Access, int, int]] = []

    def _number(self, instruction: Instruction) -> int:
        if instruction not in self._instructions:
            self._instructions[instruction] = len(self._stages)
            self._stages.append(instruction.stage + (instruction.name in REDUCTIONS))
        return self._instructions[instruction]

    def _strides(self, access: Access) -> list[int]:
        return strides_for(access.runs, self._extents) if access.runs else [1]

    def _load(self, access: Access, stage: int) -> int:
        result = self._results.get(access)
        if result is not None and (self._stages[result] == stage or self._stages[result] % 2 == 0):
            return result
        varies = any(itertools.compress(self._strides(access), self._is_inner))
        slot = self._slots.setdefault(access, len(self._slots))
        return self._number(Instruction(stage * varies, "load", access.buffer.dtype, (), slot))

    def add(self, statement: Statement, stage: int) -> None:
        numbers: dict[Term, int] = {}

        def compute(term: Term) -> int:
            if term.name == "load":
                return self._load(statement.loads[term.detail], stage)
            if term.name == "constant":
                slot = self._constants.setdefault(term.detail, len(self._constants))
                return self._number(Instruction(0, "constant", term.dtype, (), slot))
            operands = tuple(numbers[operand] for operand in term.operands)
            stages = [self._stages[operand] for operand in operands]
            earliest = stage if stage in stages else max(stages)
            return self._number(Instruction(earliest, term.name, term.dtype, operands))

        for term in statement.terms:
            numbers[term] = compute(term)
        result, dtype = numbers[statement.term], statement.term.dtype
        if statement.action != "store":
            result = self._number(Instruction(stage, statement.action, dtype, (result,)))
        if statement.target:
            self._results[statement.target] = result
            self._stores.append((statement.target, result, stage + bool(statement.pattern)))

    def nest(self, temporaries: set[Storage]) -> Nest:
        for access, result, stage in self._stores:  # last, so that they may overwrite inputs
            if access in self._slots or access.buffer.storage not in temporaries:
                slot = self._slots.setdefault(access, len(self._slots))
                self._number(Instruction(stage, "store", access.buffer.dtype, (result,), slot))
        order = sorted(range(len(self._extents) - 1, -1, -1), key=self._is_inner.__getitem__)
        strides = [self._strides(access) for access in self._slots]
        steps = [Step(own[0]) if own[0] in (0, 1) else Step.STRIDED for own in strides]
        program = Program(
            outer=self._is_inner.count(False),
            inner=self._is_inner.count(True),
            is_columnar=not self._is_inner[0],
            accesses=tuple((access.buffer.dtype, step) for access, step in zip(self._slots, steps)),
            constants=tuple(constant.dtype for constant in self._constants),
            instructions=tuple(self._instructions),
        )
        return Nest(
            program,
            tuple(self._extents[at] for at in order),
            [(a.buffer, tuple(own[at] for at in order)) for a, own in zip(self._slots, strides)],
            [constant.detail for constant in self._constants],
        )
