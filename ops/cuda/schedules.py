"""The iteration counter, and the common learning-rate policies."""

from collections.abc import Callable

from blobgraph.graph.spec import INT64
from blobgraph.ops.cuda.common import on_gpu, write_over
from blobgraph.ops.schedules import Iter, LearningRate, Settings
from blobgraph.runtime.builder import Builder
from blobgraph.runtime.cuda.source import WARP, Grid, Source
from blobgraph.runtime.kernels import any_dtype
from blobgraph.runtime.trace import Node

_SOURCE = Source(__file__, "schedules.cu")
_ONE_WARP = Grid(1, WARP)

_POLICIES: dict[str, Callable[[Settings], tuple[str, float, float]]] = {
    "fixed": lambda s: ("stepped_rate", 1, 1),
    "step": lambda s: ("stepped_rate", s("gamma"), s("stepsize")),
    "exp": lambda s: ("stepped_rate", s("gamma"), 1),
    "inv": lambda s: ("inverse_rate", s("gamma"), s("power")),
    "poly": lambda s: ("polynomial_rate", s("max_iter"), s("power")),
}


@on_gpu(Iter, when=any_dtype)
def increment(b: Builder, node: Node[Iter]) -> None:
    (counter,), (result,) = node.inputs, node.outputs
    b.launch(_SOURCE["increment"], _ONE_WARP, b.read(counter), write_over(b, result, counter))


def _has_common_policy(node: Node[LearningRate]) -> bool:
    return node.op.policy in _POLICIES and node.inputs[0].spec.dtype == INT64


@on_gpu(LearningRate, when=_has_common_policy)
def learning_rate(b: Builder, node: Node[LearningRate]) -> None:
    op, (iteration,), (rate,) = node.op, node.inputs, node.outputs
    name, *settings = _POLICIES[op.policy](Settings(op.arguments))
    b.launch(_SOURCE[name], _ONE_WARP, b.read(iteration), b.write(rate), op.base_lr, *settings)
