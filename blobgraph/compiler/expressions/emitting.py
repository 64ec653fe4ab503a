"""Lowering a fused group to launches of generated kernels.

Scheduling is slow, and nets repeat their blocks. So a recent group's kernels are used again for
one with the same formulas, wiring and strides.
"""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import NamedTuple, cast

from blobgraph.backends.interface import Buffer, Storage, storages_of
from blobgraph.backends.loops import Nest
from blobgraph.compiler.builder import Builder, Offer
from blobgraph.compiler.expressions.journal import Journal, Recorder, Renaming
from blobgraph.compiler.expressions.nests import Access, Kernel, merge
from blobgraph.compiler.expressions.scheduling import Schedule
from blobgraph.compiler.trace import Node, Value
from blobgraph.graph.operator import Operator
from blobgraph.sizes import RECORDING


class _Scheduled(NamedTuple):
    journal: Journal
    kernels: list[Kernel]
    temporaries: set[Storage]


@lru_cache(256)
def _recent(key: Hashable) -> list[_Scheduled]:
    """A place for the kernels of a group, which is empty at first."""
    return []


def lower_group(b: Builder, nodes: Sequence[Node[Operator]]) -> None:
    results = (node.outputs[at] for node in nodes if node.formula for at in node.formula.results)
    outputs = [value for value in results if b.is_used_beyond(value, nodes)]
    for empty in (value for node in nodes for value in node.outputs if not value.size):
        b.write_empty(empty)
    # All checks come first: one that fails must find the inputs as they were, and nothing written.
    if any(node.formula and node.formula.checks for node in nodes):
        _emit(b, nodes, None)
    _emit(b, nodes, outputs)


def _emit(b: Builder, nodes: Sequence[Node[Operator]], outputs: list[Value] | None) -> None:
    """Launch what computes the outputs; or, without any, the checks."""
    wiring = [value for node in nodes for value in (*node.reads, *node.outputs)]
    values = list(dict.fromkeys(wiring))
    numbers = {value: number for number, value in enumerate(values)}
    place = _recent((
        b.device,
        RECORDING.get(),
        *(node.formula for node in nodes),
        tuple(numbers[value] for value in wiring),
        None if outputs is None else tuple((numbers[v], b.is_kept(v)) for v in outputs),
        *(b.view(value).strides for value in values if value.size and b.is_written(value)),
    ))  # fmt: skip
    scheduled, renaming = next(iter(place), None), Renaming()
    if scheduled is None or not scheduled.journal.replay(b, values, renaming):
        recorder = Recorder(b, values)
        schedule = Schedule(cast(Builder, recorder), nodes, outputs)
        kernels = merge(schedule.statements, schedule.temporaries)
        scheduled = _Scheduled(recorder.journal, kernels, schedule.temporaries)
        renaming = recorder.renaming
        if all(node.formula and node.formula.is_shared for node in nodes):
            place[:] = [scheduled]
    temporaries = {renaming.current[storage] for storage in scheduled.temporaries}
    for kernel in scheduled.kernels:
        _launch(b, kernel, renaming, temporaries)


def _offer_for(b: Builder, kernel: Kernel, renaming: Renaming) -> Offer | None:
    """If the kernel can be the epilogue of a launch, take that launch out of the steps."""
    for offer in b.offers:
        if recorded := renaming.recorded.get(offer.result.storage):
            matrix = Buffer(recorded, offer.result.dtype, offer.result.offset)
            if kernel.maps(matrix, offer.rows, offer.columns) and b.take_offer(offer):
                return offer
    return None


def _launch(b: Builder, kernel: Kernel, renaming: Renaming, temporaries: set[Storage]) -> None:
    copied = kernel.as_copy()
    offer = None if copied else _offer_for(b, kernel, renaming)
    nest = kernel.nest((offer.columns, offer.rows) if offer else ())
    nest = nest._replace(accesses=[(renaming.of(buffer), own) for buffer, own in nest.accesses])
    in_use = set(storages_of(offer.launch)) - {offer.result.storage} if offer else set()
    _allow_in_place(nest, temporaries, in_use)
    if offer:
        slot = [buffer.storage for buffer, _ in nest.accesses].index(offer.result.storage)
        b.steps.append(b.device.with_epilogue(offer.launch, nest, slot))
    elif copied:
        b.copy_elements(*(Access(renaming.of(buffer), runs) for buffer, runs in copied))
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
