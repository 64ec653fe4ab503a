"""Dropout in training."""

from typing import Any

import numpy as np
from llvmlite import ir

from blobgraph.backends.cpu.jit import Task, kernel
from blobgraph.backends.cpu.pointers import F32, I64, Raw, is_given
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import elementwise_tasks, share
from blobgraph.backends.cpu.translator.module import primitive
from blobgraph.backends.cpu.vectors import Mask, load, load_some, splat, store_some, where
from blobgraph.backends.interface import Device
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import all_float32, tuned
from blobgraph.compiler.steps import HostCall
from blobgraph.compiler.trace import Node
from blobgraph.graph.spec import INT64, Array
from blobgraph.ops.cpu.math.philox import DRAWN, draw_fractions
from blobgraph.ops.cpu.scratch import ThreadScratch, scratch_of, thread_scratch
from blobgraph.ops.nn.dropout import Dropout


def _emit_store_opposites(b: Any, target: Any, flags: Any) -> None:
    stored = b.zext(b.not_(flags), ir.VectorType(ir.IntType(8), WIDTH))
    b.store(stored, b.bitcast(target, stored.type.as_pointer()), align=1)


@primitive(_emit_store_opposites)
def _store_opposites(target: Raw, flags: Mask) -> None:
    raise NotImplementedError


@kernel
def _thin(
    task: Task,
    key: I64,
    x: F32,
    y: F32,
    kept: Raw,
    count: int,
    ratio: float,
    scratch: ThreadScratch,
) -> None:
    start, end = share(task, count, DRAWN)
    fractions, scale = scratch_of(scratch, task), 1 / (1 - ratio)
    for first in range(start, end, DRAWN):
        draw_fractions(key[0], first, fractions)
        for at in range(first, min(first + DRAWN, end), WIDTH):
            is_dropped = load(fractions + (at - first)) < ratio
            factor = where(is_dropped, splat(0), splat(1))
            store_some(y + at, load_some(x + at, end - at) * scale * factor, end - at)
            if is_given(kept) and at + WIDTH <= end:
                _store_opposites(kept + at, is_dropped)
            elif is_given(kept):
                for i in range(at, end):
                    kept[i] = int(fractions[i - first] >= np.float32(ratio))


@tuned("cpu", Dropout, when=lambda node: all_float32(node) and not node.op.is_test)
def dropout(b: Builder, node: Node[Dropout]) -> None:
    """Each run takes a new key from the operator's stream, and so follows all that this does."""
    op, (x,), (y, *masks) = node.op, node.inputs, node.outputs

    def draw_key(_: Device, target: Array) -> None:
        target[0] = op.rng.integers(1 << 63)

    key, source = b.scratch(1, INT64), b.read(x)
    b.steps.append(HostCall((key,), 1, draw_key, node))
    kept = b.write(masks[0]) if masks and masks[0].is_needed else None
    tasks, tensors = elementwise_tasks(x.size, 2), (source, b.write(y, over=source), kept)
    b.launch(_thin, tasks, key, tensors, x.size, op.ratio, thread_scratch(b, DRAWN))
