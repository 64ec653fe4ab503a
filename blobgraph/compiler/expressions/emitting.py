"""Lowering a fused group to launches of generated kernels."""

from collections.abc import Sequence

from blobgraph.backends.interface import Storage, storages_of
from blobgraph.backends.loops import Nest
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.expressions.nests import Kernel, merge
from blobgraph.compiler.expressions.scheduling import Schedule
from blobgraph.compiler.trace import Node
from blobgraph.graph.operator import Operator


def lower_group(b: Builder, nodes: Sequence[Node[Operator]]) -> None:
    formulas = [node.formula for node in nodes if node.formula]
    outputs = [v for formula in formulas for v in formula.results if b.is_used_beyond(v, nodes)]
    for empty in (value for node in nodes for value in node.outputs if not value.size):
        b.copy(nothing := b.write(empty), nothing, 0)  # the memory plan needs a step that has it
    # All checks come first: one that fails must find the inputs as they were, and nothing written.
    if any(formula.checks for formula in formulas):
        _emit(b, Schedule(b, formulas, []))
    _emit(b, Schedule(b, [formula._replace(checks=[]) for formula in formulas], outputs))


def _emit(b: Builder, schedule: Schedule) -> None:
    kernels = merge(statement for statement in schedule.statements if not statement.is_idle)
    temporaries, unread = set(schedule.temporaries), []
    for kernel in reversed(kernels):
        unread.append(set(temporaries))
        temporaries -= {load.buffer.storage for s, _ in kernel.statements for load in s.loads}
    for kernel, own in zip(kernels, reversed(unread)):
        _launch(b, kernel, own, schedule.temporaries)


def _launch(b: Builder, kernel: Kernel, unread: set[Storage], temporaries: set[Storage]) -> None:
    """No later kernel reads the `unread` temporaries."""
    (first, _), *others = kernel.statements
    is_copy = first.action == "store" and first.term.name == "load" and not others
    offer = None if is_copy else b.take_offer(kernel)
    nest = kernel.nest(unread, (offer.columns, offer.rows) if offer else ())
    in_use = set(storages_of(offer.launch)) - {offer.result.storage} if offer else set()
    _allow_in_place(nest, temporaries, in_use)
    if offer:
        b.steps.append(b.device.with_epilogue(offer.launch, nest))
    elif is_copy and first.target:
        b.copy_elements(first.loads[first.term.detail], first.target)
    else:
        b.generate(nest)


def _allow_in_place(nest: Nest, temporaries: set[Storage], in_use: set[Storage]) -> None:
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
            and source.storage not in in_use
            and last_loads.get(slot, store.stage + 1) <= store.stage
            and (source.offset, source.dtype, own) == (target.offset, target.dtype, strides)
            and storages.count(source.storage) == 1
        )
