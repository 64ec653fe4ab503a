"""Lowering a fused group to launches of generated kernels."""

from collections.abc import Sequence

from blobgraph.backends.interface import Storage
from blobgraph.backends.loops import Nest
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.expressions.nests import Kernel, merge
from blobgraph.compiler.expressions.scheduling import Schedule
from blobgraph.compiler.trace import Node
from blobgraph.graph.operator import Operator


def lower_group(b: Builder, nodes: Sequence[Node[Operator]]) -> None:
    formulas = [node.formula for node in nodes if node.formula]
    outputs = [v for formula in formulas for v in formula.results if b.is_used_beyond(v, nodes)]
    schedule = Schedule(b, formulas, outputs)
    kernels, temporaries, nests = merge(schedule.statements), set(schedule.temporaries), []
    for kernel in reversed(kernels):
        nests.append(kernel.nest(temporaries))
        temporaries -= {buffer.storage for buffer, _ in nests[-1].accesses}
    for kernel, nest in zip(kernels, reversed(nests)):
        _allow_in_place(nest, schedule.temporaries)
        _launch(b, kernel, nest)


def _launch(b: Builder, kernel: Kernel, nest: Nest) -> None:
    (first, _), *others = kernel.statements
    if first.action == "store" and first.term.name == "load" and first.target and not others:
        b.copy_elements(first.loads[first.term.detail], first.target)
    else:
        b.generate(nest)


def _allow_in_place(nest: Nest, temporaries: set[Storage]) -> None:
    """An output may overwrite what the kernel reads only in the same way, and no later."""
    instructions, storages = nest.program.instructions, [b.storage for b, _ in nest.accesses]
    last_loads = {
        i.slot: i.stage for i in sorted(instructions, key=lambda i: i.stage) if i.name == "load"
    }
    for store in instructions:
        if store.name != "store" or store.stage % 2 == 0 or storages[store.slot] in temporaries:
            continue
        target, strides = nest.accesses[store.slot]
        if nest.size * target.dtype.itemsize != target.storage.nbytes:
            continue
        target.storage.may_reuse = tuple(
            source.storage
            for slot, (source, own) in enumerate(nest.accesses)
            if slot != store.slot
            and last_loads.get(slot, store.stage + 1) <= store.stage
            and (source.offset, source.dtype, own) == (target.offset, target.dtype, strides)
            and storages.count(source.storage) == 1
        )
