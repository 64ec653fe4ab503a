"""Generated kernels: compiling them, keeping them, and dividing their work into tasks."""

import hashlib
from functools import cache
from typing import Any

from blobgraph.backends.cpu.codegen.loops import ENTRY, generate
from blobgraph.backends.cpu.device import HOST
from blobgraph.backends.cpu.jit import Kernel
from blobgraph.backends.cpu.loader import Native, Units
from blobgraph.backends.cpu.pointers import Raw
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import task_count
from blobgraph.backends.cpu.translator.module import Module
from blobgraph.backends.interface import Launch
from blobgraph.backends.loops import TRANSCENDENTALS, Nest, Program
from blobgraph.proto.dtypes import is_float
from blobgraph.sizes import largest, sizing


class Generated(Native):
    """A program's machine code. The cache's key is its IR. Only an epilogue has a `block_slot`."""

    def __init__(self, program: Program, block_slot: int | None) -> None:
        self._program, self._block_slot = program, block_slot
        self.name = self.label = program.summary()
        loops = [int] * (program.outer + program.inner)
        constants = [float if is_float(c) else int for c in program.constants]
        accesses = [Raw, *loops] * len(program.accesses)
        self.argument_types = [*loops, *accesses, *constants, *[int] * (block_slot is None)]
        swept = [i.name for i in program.instructions if i.stage % 2]
        work = len(swept) + sum(16 * (name in TRANSCENDENTALS) for name in swept)
        self.cycles_each = max(work / 2 / WIDTH, len(program.accesses) / 8)

    def declare(self, module: Module, units: Units) -> str:
        text = generate(self._program, self._block_slot)
        symbol = f"{ENTRY}.{hashlib.sha256(text.encode()).hexdigest()[:32]}"
        units[symbol] = lambda: text.replace(f'@"{ENTRY}"', f'@"{symbol}"')
        return symbol


generated = cache(Generated)


def generated_launch(nest: Nest) -> Launch:
    program, kernel = nest.program, generated(nest.program, None)
    pieces = list(nest.extents[: program.outer] if program.reduces else nest.extents)
    if program.is_columnar or not program.reduces:
        pieces[-1] = -(-pieces[-1] // WIDTH)
    tasks = task_count(nest.size * kernel.cycles_each, largest(1, *pieces))
    divided = _loop_to_divide(tasks, *pieces) if len(pieces) > 1 else len(pieces) - 1
    return Launch(HOST, kernel, tasks, (*nest.arguments(), divided))


@sizing
def _loop_to_divide(tasks: int, *pieces: int) -> int:
    """The slowest loop that is long enough gives each task one stretch of memory."""
    enough = min(2 * tasks, max(pieces))
    return next(loop for loop, count in enumerate(pieces) if count >= enough)


class _WithEpilogue:
    """A hand-written kernel whose `BlockEpilogue` is followed by that epilogue's arguments."""

    def __init__(self, kernel: Kernel, epilogue: Generated) -> None:
        self._kernel, self.name = kernel, kernel.name
        self.natives = kernel, epilogue
        self.label = f"{kernel.label}, then {epilogue.label}"
        self.argument_types = [*kernel.argument_types, *epilogue.argument_types]

    @property
    def address(self) -> int:
        return self._kernel.address


def with_epilogue(launch: Launch, nest: Nest, slot: int) -> Launch:
    epilogue = generated(nest.program, slot)
    arguments: Any = (*launch.arguments[:-1], epilogue, *nest.arguments())
    return launch._replace(kernel=_WithEpilogue(launch.kernel, epilogue), arguments=arguments)
