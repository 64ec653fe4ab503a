"""Generated kernels: compiling them, keeping them, and dividing their work into tasks."""

import hashlib
from functools import cache, cached_property
from typing import Any

import llvmlite.binding as llvm
from numba import types

from blobgraph.backends.cpu import cache as disk
from blobgraph.backends.cpu import loader
from blobgraph.backends.cpu.codegen.loops import ENTRY, generate
from blobgraph.backends.cpu.device import HOST
from blobgraph.backends.cpu.jit import Kernel
from blobgraph.backends.cpu.pointers import Raw
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import task_count
from blobgraph.backends.interface import Launch
from blobgraph.backends.loops import TRANSCENDENTALS, Nest, Program
from blobgraph.interrupts import uninterrupted
from blobgraph.sizes import largest, sizing


class Generated:
    """A program's machine code. The cache's key is its IR."""

    def __init__(self, program: Program, is_epilogue: bool) -> None:
        self._program, self._is_epilogue = program, is_epilogue
        self.name = self.label = program.summary()
        loops = [types.int64] * (program.outer + program.inner)
        constants = [types.float64 if c.kind == "f" else types.int64 for c in program.constants]
        accesses = [Raw.numba_type, *loops] * len(program.accesses)
        self.argument_types = [*loops, *accesses, *constants, *[types.int64] * (not is_epilogue)]
        swept = [i.name for i in program.instructions if i.stage % 2]
        work = len(swept) + sum(16 * (name in TRANSCENDENTALS) for name in swept)
        self.cycles_each = max(work / 2 / WIDTH, len(program.accesses) / 8)

    @cached_property
    def address(self) -> int:
        text = generate(self._program, self._is_epilogue)
        symbol = f"{ENTRY}.{hashlib.sha256(text.encode()).hexdigest()[:32]}"
        with loader.LOCK, uninterrupted():
            if symbol not in loader.ADDRESSES:
                if (code := disk.read(symbol)) is None:
                    disk.write(symbol, code := _compile(text, symbol))
                loader.load(code, symbol)
        return loader.ADDRESSES[symbol]


generated = cache(Generated)


def _compile(text: str, symbol: str) -> bytes:
    machine, module = loader.target_machine(), llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.get_function(ENTRY).name = symbol
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(1)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = False
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)
    return bytes(machine.emit_object(module))


def generated_launch(nest: Nest) -> Launch:
    program, kernel = nest.program, generated(nest.program, False)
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
        self.label = f"{kernel.label}, then {epilogue.label}"
        self.argument_types = [*kernel.argument_types, *epilogue.argument_types]

    @property
    def address(self) -> int:
        return self._kernel.address


def with_epilogue(launch: Launch, nest: Nest) -> Launch:
    epilogue = generated(nest.program, True)
    arguments: Any = (*launch.arguments[:-1], epilogue, *nest.arguments())
    return launch._replace(kernel=_WithEpilogue(launch.kernel, epilogue), arguments=arguments)
