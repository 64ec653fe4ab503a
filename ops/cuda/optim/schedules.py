"""The iteration counter, and the learning rate's policies."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from blobgraph.backends.cuda.signature import Lasting
from blobgraph.backends.cuda.source import WARP, Grid, Source
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import any_dtype
from blobgraph.compiler.trace import Node
from blobgraph.graph.spec import INT64
from blobgraph.ops.cuda.common import on_gpu, write_over
from blobgraph.ops.optim.schedules import (
    AtomicIter,
    Iter,
    LearningRate,
    Settings,
    find_policy,
    warmup_cosine_settings,
)

_SOURCE = Source(__file__, "schedules.cu")
_ONE_WARP = Grid(1, WARP)


class _Curve(NamedTuple):
    kernel: str
    constants: tuple[float, ...]
    warmup: tuple[float, float, float] = (0, 0, 0)


_FIXED = _Curve("stepped_rate", (1, 1))


def _two_levels(early: float, end: float, late: float, period: float = math.inf) -> _Curve:
    return _Curve("piecewise_rate", (early, end, late, math.inf, late, period))


def _alternating(s: Settings) -> _Curve:
    active, inactive = s("active_period"), s("inactive_period")
    levels = (1, active, 0) if s("active_first", 1) else (0, inactive, 1)
    return _two_levels(*levels, period=active + inactive)


def _hill(s: Settings) -> _Curve:
    ends = s("start_multiplier", 0), s("end_multiplier", 0)
    return _Curve("inverse_rate", (s("gamma"), s("power"), s("num_iter"), *ends))


def _slope(s: Settings) -> _Curve:
    levels = s("multiplier_1", 1), s("multiplier_2", 1)
    return _Curve("sloping_rate", (s("num_iter_1"), s("num_iter_2"), *levels))


def _pieces(s: Settings) -> _Curve:
    levels = s("m1", 0.5), s("n1", 0), s("m2", 0.5), s("n2", 0), s("m3", 0.5)
    return _Curve("piecewise_rate", (*levels, math.inf))


def _cyclical(s: Settings, prefix: str = "", length: str = "stepsize") -> _Curve:
    height = abs(s(prefix + "max_lr", 0.005) / s("base_lr")) - 1
    return _Curve("cyclical_rate", (s(prefix + length), height, s(prefix + "decay", 1)))


def _cosine(s: Settings, prefix: str = "") -> _Curve:
    defaults = {"period": 50, "t_mult": 1, "min_lr": 0.1, "max_lr": 0.5, "lr_shrink": 0.99}
    return _Curve("cosine_rate", tuple(s(prefix + name, value) for name, value in defaults.items()))


def _warmup_cosine(s: Settings) -> _Curve:
    peak, last, start, end = warmup_cosine_settings(s)
    return _Curve("half_cosine_rate", (last - peak, end), warmup=(0, peak, start))


def _after_warmup(s: Settings, then: _Curve) -> _Curve:
    lengths = s("constant_warmup_num_iter", 1e7), s("linear_warmup_num_iter", 1e7)
    return then._replace(warmup=(*lengths, s("start_warmup_multiplier", 0.1)))


_CURVES: dict[str, Callable[[Settings], _Curve]] = {
    "fixed": lambda s: _FIXED,
    "step": lambda s: _Curve("stepped_rate", (s("gamma"), s("stepsize"))),
    "exp": lambda s: _Curve("stepped_rate", (s("gamma"), 1)),
    "inv": lambda s: _Curve("inverse_rate", (s("gamma"), s("power"), 0, 0, 0)),
    "poly": lambda s: _Curve("polynomial_rate", (s("max_iter"), s("power"))),
    "warmupCosine": _warmup_cosine,
    "alter": _alternating,
    "hill": _hill,
    "slope": _slope,
    "gate": lambda s: _two_levels(s("multiplier_1", 1), s("num_iter"), s("multiplier_2", 1)),
    "linearWarmup": lambda s: _FIXED._replace(warmup=(0, s("num_iter"), s("start_multiplier", 0))),
    "constantWarmup": lambda s: _two_levels(s("multiplier", 0.5), s("num_iter"), 1),
    "pieceWarmup": _pieces,
    "cyclical": _cyclical,
    "cosine": _cosine,
    "constantThenLinearWarmup": lambda s: _after_warmup(s, _FIXED),
    "compositeCyclical": lambda s: _after_warmup(s, _cyclical(s, "cyclical_", "step_size")),
    "compositeCosine": lambda s: _after_warmup(s, _cosine(s, "cosine_")),
}


def _parts(op: LearningRate) -> Iterator[tuple[_Curve, float, float, float]]:
    """Each part of the policy: its curve, its base rate, and its first and last iteration."""
    if op.policy != "composite":
        yield _CURVES[op.policy](Settings(op.arguments)), op.base_lr, 0, math.inf
        return
    ends = [-1, *itertools.accumulate(op.arguments["sub_policy_num_iters"][:-1]), math.inf]
    for part, (before, last) in enumerate(itertools.pairwise(ends)):
        settings = Settings(op.arguments, f"sub_policy_{part}_")
        name = op.arguments.get(f"{settings.prefix}policy", b"").decode()
        find_policy(name)(0, settings)  # checks its arguments
        yield _CURVES[name](settings), op.base_lr * settings("lr_scale", 1), before + 1, last


def advance(b: Builder, counter: Buffer | Lasting, result: Buffer | Lasting) -> None:
    b.launch(_SOURCE["increment"], _ONE_WARP, counter, result)


@on_gpu(Iter, AtomicIter, when=any_dtype)
def increment(b: Builder, node: Node[Iter | AtomicIter]) -> None:
    """A GPU runs one kernel at a time, so the nets of several threads can share a counter."""
    counter, (result,) = node.inputs[-1], node.outputs
    advance(b, b.read(counter), write_over(b, result, counter))


@on_gpu(LearningRate, when=lambda node: node.inputs[0].spec.dtype == INT64)
def learning_rate(b: Builder, node: Node[LearningRate]) -> None:
    tensors = b.read(node.inputs[0]), b.write(node.outputs[0])
    for curve, *span in _parts(node.op):
        b.launch(_SOURCE[curve.kernel], _ONE_WARP, tensors, *span, curve.warmup, curve.constants)
