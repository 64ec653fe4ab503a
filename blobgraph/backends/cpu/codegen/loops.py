"""The LLVM IR of a loop nest.

All values are vectors along the loop that is fastest in memory. If that is an inner loop, the lanes
of a reduction are combined after its sweep. If it is an outer one, each lane is a row of its own.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir

from blobgraph.backends.cpu.codegen.halves import cast
from blobgraph.backends.cpu.codegen.lanes import Lanes, lane_type, splat, vector_of, where
from blobgraph.backends.cpu.codegen.memory import INT64, Cursor, prefetch
from blobgraph.backends.cpu.codegen.primitives import PRIMITIVES
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.loops import REDUCTIONS, Instruction, Program, Step, neutral_element
from blobgraph.graph.spec import INT32
from blobgraph.proto.dtypes import is_float

ENTRY = "generated"
_STRIP, _LINES_AT_ONCE = 1024, 4

_Addresses: TypeAlias = list[Any]
_Numbered: TypeAlias = list[tuple[int, Instruction]]
_Body: TypeAlias = Callable[[_Addresses, Lanes | None], None]


def generate(program: Program, block_slot: int | None) -> str:
    """A module with one function, which takes a pointer to the nest's arguments.

    A kernel also takes its task, and does that share of the loop that one more argument names. An
    epilogue takes a block's address and the bytes between its rows, and the start and the end of
    each of its two loops. The access `block_slot` reads that block.
    """
    module = ir.Module()
    signature = ir.FunctionType(
        INT64, [INT64.as_pointer(), *[INT64] * (3 if block_slot is None else 6)]
    )
    emitter = _ColumnEmitter if program.is_columnar else _Emitter
    emitter(ir.Function(module, signature, ENTRY), program, block_slot)
    return str(module)


class _Emitter:
    def __init__(self, function: Any, program: Program, block_slot: int | None) -> None:
        b = self.b = ir.IRBuilder(function.append_basic_block())
        self.program, self.stages = program, program.stages()
        count = program.outer + program.inner
        self.vector_loop = program.outer - 1 if program.is_columnar else count - 1
        start, *bounds = function.args
        words = (b.load(b.gep(start, [INT64(at)])) for at in itertools.count())
        extents = list(itertools.islice(words, count))
        addresses = self.read_accesses(words, count)
        self.constants = [self.read_constant(next(words), dtype) for dtype in program.constants]
        if block_slot is None:
            self.ranges = self.share(extents, next(words), *bounds[:2])
        else:
            block, pitch, top, bottom, left, right = bounds
            self.ranges, strides = [(top, bottom), (left, right)], self.strides[block_slot]
            strides[0], corner = pitch, b.add(b.mul(top, pitch), b.mul(left, strides[1]))
            addresses[block_slot] = b.sub(block, corner)
        self.values: dict[int, Lanes] = {}
        self.sums = {
            number: b.alloca(vector_of(lane_type(instruction.dtype)))
            for number, instruction in enumerate(program.instructions)
            if instruction.name in REDUCTIONS
        }
        self.emit(addresses)
        b.ret(INT64(1))

    def emit(self, addresses: _Addresses) -> None:
        self.loops(range(self.program.outer), self.row, addresses, None)

    def read_accesses(self, words: Iterator[Any], loops: int) -> _Addresses:
        addresses, self.strides, self.cursors = [], [], []
        for dtype, step in self.program.accesses:
            addresses.append(next(words))
            strides = [self.b.mul(next(words), INT64(dtype.itemsize)) for _ in range(loops)]
            if step is not Step.STRIDED:
                strides[self.vector_loop] = INT64(step.value * dtype.itemsize)
            self.strides.append(strides)
            self.cursors.append(Cursor(self.b, dtype, step, strides[self.vector_loop]))
        return addresses

    def read_constant(self, word: Any, dtype: Any) -> Lanes:
        whole = Lanes(self.b, splat(self.b, word), np.dtype(np.int64))
        return cast(whole.reinterpreted(np.float64) if is_float(dtype) else whole, dtype)

    def share(self, extents: Sequence[Any], divided: Any, task: Any, tasks: Any) -> list[Any]:
        """The start and the end of each loop. Tasks divide one of them, between whole vectors."""
        b, ranges = self.b, []
        is_vector_loop = b.icmp_signed("==", divided, INT64(self.vector_loop))
        unit, length = b.select(is_vector_loop, INT64(WIDTH), INT64(1)), INT64(0)
        for loop, extent in enumerate(extents):
            length = b.select(b.icmp_signed("==", divided, INT64(loop)), extent, length)
        units = b.udiv(b.add(length, b.sub(unit, INT64(1))), unit)
        start, end = (
            b.mul(b.udiv(b.mul(units, t), tasks), unit) for t in (task, b.add(task, INT64(1)))
        )
        end = b.select(b.icmp_signed("<", end, length), end, length)
        for loop, extent in enumerate(extents):
            is_divided = b.icmp_signed("==", divided, INT64(loop))
            ranges.append(
                (b.select(is_divided, start, INT64(0)), b.select(is_divided, end, extent))
            )
        return ranges

    @contextmanager
    def counting(self, start: Any, end: Any, step: int) -> Iterator[Any]:
        b = self.b
        before, head, body, after = b.block, *(b.append_basic_block() for _ in range(3))
        b.branch(head)
        b.position_at_end(head)
        counter = b.phi(INT64)
        counter.add_incoming(start, before)
        b.cbranch(b.icmp_signed("<", counter, end), body, after)
        b.position_at_end(body)
        yield counter
        counter.add_incoming(b.add(counter, INT64(step)), b.block)
        b.branch(head)
        b.position_at_end(after)

    def loops(self, loops: range, body: _Body, addresses: _Addresses, mask: Lanes | None) -> None:
        if not loops:
            body(addresses, mask)
            return
        b, loop, (start, end) = self.b, loops[0], self.ranges[loops[0]]

        def iterate(counter: Any, mask: Lanes | None) -> None:
            if loop == self.vector_loop:
                self.column = counter
            moved = [b.add(a, b.mul(counter, own[loop])) for a, own in zip(addresses, self.strides)]
            self.loops(loops[1:], body, moved, mask)

        if loop != self.vector_loop:
            with self.counting(start, end, 1) as counter:
                iterate(counter, mask)
            return
        left = b.and_(b.sub(end, start), INT64(WIDTH - 1))
        with self.counting(start, last := b.sub(end, left), WIDTH) as counter:
            iterate(counter, None)
        with b.if_then(b.icmp_signed(">", left, INT64(0))):
            numbers = Lanes(b, vector_of(lane_type(INT32))(list(range(WIDTH))), INT32)
            iterate(last, numbers < Lanes(b, splat(b, b.trunc(left, lane_type(INT32))), INT32))

    def row(self, addresses: _Addresses, mask: Lanes | None) -> None:
        outer, inner = self.program.outer, self.program.inner
        for stage, instructions in enumerate(self.stages):
            body = partial(self.run, instructions)
            if stage % 2 == 0:
                body(addresses, mask)
                continue
            reductions = [(n, i) for n, i in instructions if i.name in REDUCTIONS]
            for number, reduction in reductions:
                self.b.store(self.neutral(reduction).value, self.sums[number])
            self.loops(range(outer, outer + inner), body, addresses, mask)
            for number, reduction in reductions:
                total = Lanes(self.b, self.b.load(self.sums[number]), reduction.dtype)
                self.values[number] = self.across(reduction, total)

    def neutral(self, reduction: Instruction) -> Lanes:
        dtype = reduction.dtype
        return Lanes.constant(self.b, neutral_element(reduction.name, dtype), dtype)

    def across(self, reduction: Instruction, lanes: Lanes) -> Lanes:
        """Combine all lanes, and leave the result in each."""
        distance = WIDTH // 2
        while distance:
            partners = vector_of(lane_type(INT32))([at ^ distance for at in range(WIDTH)])
            other = Lanes(
                self.b, self.b.shuffle_vector(lanes.value, lanes.value, partners), lanes.dtype
            )
            lanes, distance = PRIMITIVES[REDUCTIONS[reduction.name]](lanes, other), distance // 2
        return lanes

    def run(self, instructions: _Numbered, addresses: _Addresses, mask: Lanes | None) -> None:
        b = self.b
        for number, instruction in instructions:
            _, name, dtype, numbers, slot = instruction
            operands = [self.values[operand] for operand in numbers]
            if name == "constant":
                self.values[number] = self.constants[slot]
            elif name == "load":
                self.values[number] = self.cursors[slot].load(addresses[slot], mask)
            elif name == "store":
                self.cursors[slot].store(addresses[slot], operands[0], mask)
            elif name == "check":
                fails = operands[0] ^ True
                with b.if_then((fails & mask if mask else fails).any(), likely=False):
                    b.ret(INT64(0))
            elif name in REDUCTIONS:
                term = where(mask, operands[0], self.neutral(instruction)) if mask else operands[0]
                so_far = Lanes(b, b.load(self.sums[number]), dtype)
                b.store(PRIMITIVES[REDUCTIONS[name]](term, so_far).value, self.sums[number])
            elif name == "cast" and (unrounded := self.before_rounding(instruction)):
                self.values[number] = unrounded.rounded_to(dtype)
            elif name == "cast":
                self.values[number] = cast(operands[0], dtype)
            else:
                self.values[number] = PRIMITIVES[name](*operands)

    def before_rounding(self, cast: Instruction) -> Lanes | None:
        """x, if this casts rint(x) to integers and x is at hand."""
        source = self.program.instructions[cast.operands[0]]
        fits = source.name == "rint" and source.stage == cast.stage and cast.dtype.kind in "iu"
        return self.values[source.operands[0]] if fits else None


class _ColumnEmitter(_Emitter):
    """Walking down one column at a time would defeat the prefetcher.

    So each stage goes across a strip of columns, and a sweep does that for a few lines at a time.
    Between its turns, what belongs to a vector of columns is parked on the stack.
    """

    def emit(self, addresses: _Addresses) -> None:
        instructions = self.program.instructions
        used_later = {
            n for i in instructions for n in i.operands if instructions[n].stage != i.stage
        }
        self.parked = {
            number: self.b.alloca(vector_of(lane_type(i.dtype)), _STRIP // WIDTH)
            for number, i in enumerate(instructions)
            if i.name in REDUCTIONS or (number in used_later and i.name != "constant")
        }
        self.loops(range(self.vector_loop), self.strips, addresses, None)

    def strips(self, addresses: _Addresses, _: Lanes | None) -> None:
        inner = range(self.program.outer, self.program.outer + self.program.inner)
        with self.in_pieces(self.vector_loop, _STRIP):
            for stage, instructions in enumerate(self.stages):
                if stage % 2:
                    self.loops(inner[:-1], partial(self.sweep, instructions), addresses, None)
                else:
                    self.each_vector(partial(self.between_sweeps, stage), addresses)

    @contextmanager
    def in_pieces(self, loop: int, size: int) -> Iterator[None]:
        """Repeat the block, with the loop's range narrowed to each piece in turn."""
        b, (start, end) = self.b, self.ranges[loop]
        with self.counting(start, end, size) as first:
            last = b.add(first, INT64(size))
            self.ranges[loop] = first, b.select(b.icmp_signed("<", last, end), last, end)
            yield
        self.ranges[loop] = start, end

    def each_vector(self, body: _Body, addresses: _Addresses) -> None:
        self.loops(range(self.vector_loop, self.vector_loop + 1), body, addresses, None)

    def place(self, number: int) -> Any:
        b, start = self.b, self.ranges[self.vector_loop][0]
        return b.gep(self.parked[number], [b.udiv(b.sub(self.column, start), INT64(WIDTH))])

    def fetch_operands(self, instructions: _Numbered) -> None:
        own = {number for number, _ in instructions}
        for number in sorted({n for _, i in instructions for n in i.operands} - own):
            earlier = self.program.instructions[number]
            if earlier.name == "constant":
                self.values[number] = self.constants[earlier.slot]
            else:
                self.values[number] = Lanes(self.b, self.b.load(self.place(number)), earlier.dtype)

    def between_sweeps(self, stage: int, addresses: _Addresses, mask: Lanes | None) -> None:
        self.fetch_operands(instructions := self.stages[stage])
        self.run(instructions, addresses, mask)
        for number, _ in instructions:
            if number in self.parked:
                self.b.store(self.values[number].value, self.place(number))
        for number, reduction in enumerate(self.program.instructions):
            if number in self.sums and reduction.stage == stage + 1:
                self.b.store(self.neutral(reduction).value, self.place(number))

    def sweep(self, instructions: _Numbered, addresses: _Addresses, _: Lanes | None) -> None:
        b, last = self.b, self.program.outer + self.program.inner - 1
        reductions = [number for number, _ in instructions if number in self.sums]

        def line(addresses: _Addresses, mask: Lanes | None) -> None:
            for slot in {i.slot for _, i in instructions if i.name in ("load", "store")}:
                ahead = b.mul(self.strides[slot][last], INT64(_LINES_AT_ONCE))
                prefetch(b, b.add(addresses[slot], ahead))
            self.run(instructions, addresses, mask)

        def few_lines(addresses: _Addresses, mask: Lanes | None) -> None:
            self.fetch_operands(instructions)
            for number in reductions:
                b.store(b.load(self.place(number)), self.sums[number])
            self.loops(range(last, last + 1), line, addresses, mask)
            for number in reductions:
                b.store(b.load(self.sums[number]), self.place(number))

        with self.in_pieces(last, _LINES_AT_ONCE):
            self.each_vector(few_lines, addresses)
