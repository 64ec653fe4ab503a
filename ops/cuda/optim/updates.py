"""The optimizers' dense updates. Those of many parameters share a launch."""

from collections.abc import Sequence

from blobgraph.backends.cuda.source import Source
from blobgraph.backends.interface import Layout
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.trace import Node, Value
from blobgraph.graph.spec import FLOAT32, INT64
from blobgraph.ops.cuda.batches import Batched, Job
from blobgraph.ops.cuda.common import on_gpu
from blobgraph.ops.cuda.math.formulas import quad_blocks
from blobgraph.ops.optim.adagrad import Adagrad
from blobgraph.ops.optim.adam import Adam
from blobgraph.ops.optim.rmsprop import RmsProp
from blobgraph.ops.optim.sgd import FP32MomentumSGDUpdate, MomentumSGD, MomentumSGDUpdate

_JOBS = 36
_SOURCE = Source(__file__, "quads.cuh", "batches.cuh", "updates.cu", JOBS=_JOBS)
_KERNELS = {name: Batched(_SOURCE[name], _JOBS) for name in _SOURCE.signatures}

_Pair = tuple[Value | None, Value | None]
_NEITHER = None, None


def _update(
    b: Builder,
    name: str,
    tensors: Sequence[_Pair],
    constants: tuple[float, float, float],
    lr: Value,
    iteration: Value | None = None,
) -> None:
    """`tensors` are the old and new parameter, gradient and step, first and second moment."""
    given = [old for old, _ in tensors if old]
    is_one_shape = len({value.shape for value in given}) == 1
    layout = b.layout_among(*given) if is_one_shape else Layout.PLAIN
    sources = [b.read(old, layout) if old else None for old, _ in tensors]
    scalars = b.read(lr), b.read(iteration) if iteration else None
    parameter, step, first, second = (
        b.write(new, layout, over=source) if new and new.is_needed else None
        for (_, new), source in zip(tensors, sources)
    )
    count, outputs = given[0].size, (parameter, first, second, step)
    _KERNELS[name].launch(
        b, Job((*sources, *scalars), outputs, (constants, count), quad_blocks(count))
    )


@on_gpu(MomentumSGD, MomentumSGDUpdate, FP32MomentumSGDUpdate)
def momentum_update(b: Builder, node: Node[MomentumSGD | MomentumSGDUpdate]) -> None:
    op, (gradient, velocity, lr, *old), (step, new_velocity, *new) = (
        node.op,
        node.inputs,
        node.outputs,
    )
    parameter = (old[0], new[0]) if old else _NEITHER
    tensors = parameter, (gradient, step), (velocity, new_velocity), _NEITHER
    decay = op.weight_decay if isinstance(op, FP32MomentumSGDUpdate) else 0
    _update(b, "momentum_update", tensors, (op.momentum, decay, op.nesterov), lr)


@on_gpu(Adagrad)
def adagrad_update(b: Builder, node: Node[Adagrad]) -> None:
    op, (parameter, moment, gradient, lr) = node.op, node.inputs
    new_parameter, new_moment, rate, change = [*node.outputs, None, None][:4]
    tensors = (parameter, new_parameter), (gradient, change), (moment, new_moment), (None, rate)
    _update(b, "adagrad_update", tensors, (op.decay, op.weight_decay, op.epsilon), lr)


@on_gpu(RmsProp)
def rms_prop_update(b: Builder, node: Node[RmsProp]) -> None:
    op, tensors = node.op, [_NEITHER, *zip(node.inputs, node.outputs)]
    _update(b, "rms_prop_update", tensors, (1 - op.decay, op.momentum, op.epsilon), node.inputs[3])


def _is_usual_adam(node: Node[Adam]) -> bool:
    dtypes = [value.spec.dtype for value in node.inputs]
    return dtypes == [FLOAT32] * 5 + [INT64] and not node.op.enableRAdam


@on_gpu(Adam, when=_is_usual_adam)
def adam_update(b: Builder, node: Node[Adam]) -> None:
    op, outputs = node.op, [*node.outputs, None]
    parameter, first, second, gradient = zip(node.inputs[:4], outputs)
    constants = 1 - op.beta1, 1 - op.beta2, op.epsilon
    _update(b, "adam_update", (parameter, gradient, first, second), constants, *node.inputs[4:])
