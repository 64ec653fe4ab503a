"""Generated kernels: their sources, and sharing their work out among threads.

A source depends on a program's instructions, and only roughly on its numbers of loops. All else is
in the kernel's argument, an array of jobs; see loops.cuh.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from blobgraph.backends.cuda.codegen.primitives import bits_of
from blobgraph.backends.cuda.codegen.stages import ENTRY, generate
from blobgraph.backends.cuda.signature import MAX_PARAMETER_BYTES
from blobgraph.backends.cuda.source import (
    MAX_THREADS,
    WARP,
    Code,
    Grid,
    Kernel,
    ceil_div,
    divisor,
    power_of_two,
    read_files,
)
from blobgraph.backends.interface import Argument, Device, Launch
from blobgraph.backends.loops import Instruction, Nest, Program
from blobgraph.errors import Error
from blobgraph.sizes import smallest

_HEADERS = read_files(__file__, "divisor.cuh", "halves.cuh", "loops.cuh")
_MOST_JOBS = 64
_PER_THREAD = 4  # elements, where there is a choice
_LOADS_IN_FLIGHT = 12  # of one thread; more would take too many registers
_LONGEST_FOR_A_WARP = 1024
_LONGEST_FOR_A_THREAD, _ENOUGH_THREADS = 256, 8192


class _Outline(NamedTuple):
    """All that a source depends on."""

    summary: str
    instructions: tuple[Instruction, ...]
    accesses: int
    constants: int
    outer: int
    inner: int
    """The numbers of loops that there is room for."""


def _room_for(loops: int) -> int:
    """A single loop needs no division, so it gets a kernel of its own."""
    return 1 if loops <= 1 else 4 * ceil_div(loops, 4)


@cache
def _outline(program: Program) -> _Outline:
    """A map counts as one long row, so what differs between its own rows moves into the sweep."""
    instructions, outer, inner = program.instructions, _room_for(program.outer), program.inner
    if not program.reduces:
        outer, inner = 0, program.outer + program.inner
        if program.outer:
            instructions = tuple(i._replace(stage=int(i.name != "constant")) for i in instructions)
    counts = len(program.accesses), max(len(program.constants), 1), outer, _room_for(inner)
    return _Outline(program.summary(), instructions, *counts)


@cache
def _kernel(outline: _Outline, jobs: int) -> Kernel:
    loads = sum(i.name == "load" and i.stage % 2 for i in outline.instructions)
    macros = {
        "JOBS": jobs,
        "ACCESSES": outline.accesses,
        "CONSTANTS": outline.constants,
        "OUTER": outline.outer,
        "LOOPS": outline.outer + outline.inner,
        "AT_ONCE": next((n for n in (_PER_THREAD, 2) if n * loads <= _LOADS_IN_FLIGHT), 1),
    }
    text = f'{_HEADERS}\n#line 1 "{ENTRY}"\n{generate(outline.instructions)}'
    return Code(outline.summary, text, macros, label=outline.summary)[ENTRY]


def _capacity(outline: _Outline) -> int:
    """How many jobs fit into a kernel's parameters."""
    loops = (outline.outer + outline.inner) * (3 + outline.accesses)
    words = outline.accesses + outline.constants + ceil_div(loops + 6, 2)
    if 8 * words > MAX_PARAMETER_BYTES:
        raise Error("It has too many inputs and axes for a kernel on the GPU. Run it on the CPU.")
    return min(MAX_PARAMETER_BYTES // (8 * words), _MOST_JOBS)


def _group_size(program: Program, rows: int, length: int) -> int:
    """How many threads share a row. It follows from the shapes, and so does the order of a sum."""
    if not program.reduces:
        return Grid.over(length, _PER_THREAD).blocks * MAX_THREADS
    if program.is_columnar and (length <= _LONGEST_FOR_A_THREAD or rows >= _ENOUGH_THREADS):
        return 1
    if length > _LONGEST_FOR_A_WARP:
        return MAX_THREADS
    return smallest(power_of_two(ceil_div(length, _PER_THREAD)), WARP)


def _loops(nest: Nest, loops: range, room: int) -> Iterator[int]:
    for loop in reversed(loops):
        yield from divisor(nest.extents[loop])
        yield from (strides[loop] for _, strides in nest.accesses)
    yield from [0] * (room - len(loops)) * (3 + len(nest.accesses))


def _job(nest: Nest, outline: _Outline) -> tuple[list[Argument], int]:
    """The fields of a `Job` up to its first block, and its number of blocks."""
    program = nest.program
    outer = program.outer if program.reduces else 0
    rows, length = math.prod(nest.extents[:outer]), math.prod(nest.extents[outer:])
    group_size = _group_size(program, rows, length)
    fields: list[Argument] = [buffer for buffer, _ in nest.accesses]
    fields += list(map(bits_of, nest.constants, program.constants)) or [0]
    fields += _loops(nest, range(outer), outline.outer)
    fields += _loops(nest, range(outer, len(nest.extents)), outline.inner)
    fields += *divisor(group_size), rows, length
    return fields, ceil_div(rows * group_size, MAX_THREADS)


def generated_launches(device: Device, nests: Sequence[Nest]) -> Iterator[Launch]:
    """As few launches as can do these nests, which must be independent and have one kernel."""
    outline = _outline(nests[0].program)
    capacity = _capacity(outline)
    kernel = _kernel(outline, capacity if len(nests) > 1 else 1)
    for start in range(0, len(nests), capacity):
        arguments, blocks = list[Argument](), 0
        for nest in nests[start : start + capacity]:
            fields, own = _job(nest, outline)
            arguments += *fields, blocks
            blocks += own
        yield Launch(device, kernel, Grid(blocks), tuple(arguments))
