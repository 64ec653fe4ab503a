"""Counting iterations, and the learning rate that follows from the count."""

import math
from collections.abc import Callable, Collection, Mapping
from numbers import Real
from typing import Any

import numpy as np

from blobgraph.autograd import no_gradient
from blobgraph.errors import Error, did_you_mean, require
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Indices
from blobgraph.graph.spec import INT64, Result, Spec
from blobgraph.graph.strays import HINTS, unknown_argument
from blobgraph.ops.common import expect_size


def _check_counter(counter: Spec) -> Spec:
    expect_size("The iteration counter", counter, 1)
    require(counter.dtype == INT64, f"The iteration counter must be int64, not {counter.dtype}.")
    return counter


class Iter(Operator):
    """The iteration counter plus one. It is meant to run in place."""

    gradient = no_gradient

    def infer(self, counter: Spec) -> Spec:
        return _check_counter(counter)

    def run(self, counter: Indices) -> Result:
        return counter + 1


class AtomicIter(Operator):
    """Iter, for a counter that the nets of several threads share."""

    updates = {0: 1}  # noqa: RUF012
    gradient = no_gradient

    def infer(self, mutex: Spec, counter: Spec) -> Spec:
        return _check_counter(counter)

    def run(self, mutex: object, counter: Indices) -> Result:
        counter += 1
        return counter


class Mutex:
    """What CreateMutex puts in a blob. It only marks the blob: AtomicIter needs no lock."""


class CreateMutex(Operator):
    """The first input of AtomicIter."""

    outputs = "mutex"

    def run(self) -> Mutex:
        return Mutex()


class Settings:
    """A policy's arguments. Those of a composite policy's parts carry a prefix."""

    def __init__(self, arguments: Mapping[str, Any], prefix: str = "") -> None:
        self.arguments, self.prefix = arguments, prefix
        self.read: dict[str, None] = {}

    def __call__(self, name: str, default: float | None = None) -> float:
        self.read[self.prefix + name] = None
        value = self.arguments.get(self.prefix + name, default)
        require(value is not None, f'This policy needs the argument "{self.prefix}{name}".')
        require(isinstance(value, Real | np.bool_), f'"{self.prefix}{name}" must be a number.')
        return float(value)

    def text(self, name: str) -> str:
        self.read[self.prefix + name] = None
        value = self.arguments.get(self.prefix + name, "")
        return value.decode() if isinstance(value, bytes) else str(value)

    def positive(self, name: str, default: float | None = None) -> float:
        require(self(name, default) > 0, f'"{self.prefix}{name}" must be positive.')
        return self(name, default)


Policy = Callable[[int, Settings], float]
"""At every step, it reads all the settings that it has. That is how they are known."""


def _ramp(step: float, length: float, start: float, end: float = 1.0) -> float:
    return end if step >= length else start + (end - start) * max(step, 0) / length


def _alternating(step: int, s: Settings) -> float:
    active, inactive = s.positive("active_period"), s("inactive_period")
    phase = step % (active + inactive)
    return float(phase < active if s("active_first", 1) else phase >= inactive)


def _hill(step: int, s: Settings) -> float:
    top, start, end = s.positive("num_iter"), s("start_multiplier", 0), s("end_multiplier", 0)
    decay = (1 + s("gamma") * max(step - top, 0)) ** -s("power")
    return _ramp(step, top, start) if step < top else max(end, float(decay))


def _slope(step: int, s: Settings) -> float:
    first, second = s("num_iter_1"), s("num_iter_2")
    require(first < second, "num_iter_1 must lie before num_iter_2.")
    return _ramp(step - first, second - first, s("multiplier_1", 1), s("multiplier_2", 1))


def _pieces(step: int, s: Settings) -> float:
    first, second, levels = s("n1", 0), s("n2", 0), [s(f"m{n}", 0.5) for n in (1, 2, 3)]
    return levels[0 if step < first else 1 if step < second else 2]


def _cyclical(step: float, s: Settings, prefix: str = "", length: str = "stepsize") -> float:
    cycle, phase = divmod(step / s.positive(prefix + length), 2)
    require(s("base_lr"), "A cyclical policy needs a base_lr other than zero.")
    height = abs(s(prefix + "max_lr", 0.005) / s("base_lr")) - 1
    return 1 + height * (1 - abs(phase - 1)) * float(s(prefix + "decay", 1) ** cycle)


def _cosine(step: float, s: Settings, prefix: str = "") -> float:
    period, growth = s.positive(prefix + "period", 50), s.positive(prefix + "t_mult", 1)
    cycle, into = divmod(step, period)
    if growth != 1:
        cycle = math.floor(math.log(1 + step / period * (growth - 1), growth) + 1e-9)
        into = step - period * (growth**cycle - 1) / (growth - 1)
    low, high = s(prefix + "min_lr", 0.1), s(prefix + "max_lr", 0.5)
    wave = (1 + math.cos(math.pi * into / (period * growth**cycle))) / 2
    return (low + (high - low) * wave) * float(s(prefix + "lr_shrink", 0.99) ** cycle)


def warmup_cosine_settings(s: Settings) -> tuple[float, float, float, float]:
    """The iterations of the peak and of the end, and the first and the last factor."""
    peak, last = s("num_iter", 0), s("max_iter")
    require(
        0 <= peak < last, "num_iter, the length of the warm-up, must lie from 0 to max_iter - 1."
    )
    return peak, last, s("start_multiplier", 0), s("end_multiplier", 0)


def _warmup_cosine(step: int, s: Settings) -> float:
    peak, last, start, end = warmup_cosine_settings(s)
    wave = (1 + math.cos(math.pi * _ramp(step - peak, last - peak, 0))) / 2
    return _ramp(step, peak, start) if step < peak else end + (1 - end) * wave


def _after_warmup(then: Callable[[float, Settings], float]) -> Policy:
    def policy(step: int, s: Settings) -> float:
        level, rising = s("constant_warmup_num_iter", 1e7), s("linear_warmup_num_iter", 1e7)
        warmup = _ramp(step - level, rising, s("start_warmup_multiplier", 0.1))
        later = then(max(step - level - rising, 0), s)
        return later if step >= level + rising else warmup

    return policy


def _composite(step: int, s: Settings) -> float:
    lengths = list(s.arguments.get("sub_policy_num_iters", ()))
    require(lengths and not s.prefix, 'It needs "sub_policy_num_iters", and cannot be nested.')
    # A part's last iteration is the sum of the lengths so far, and it sees the overall count.
    part = min(int(np.searchsorted(np.cumsum(lengths), step)), len(lengths) - 1)
    return _part(step, Settings(s.arguments, f"sub_policy_{part}_"))


def _part(step: int, s: Settings) -> float:
    return s("lr_scale", 1) * find_policy(s.text("policy"))(step, s)


POLICIES: dict[str, Policy] = {
    "fixed": lambda step, s: 1.0,
    "step": lambda step, s: s.positive("gamma") ** (step // s.positive("stepsize")),
    "exp": lambda step, s: s.positive("gamma") ** step,
    "inv": lambda step, s: (1 + s.positive("gamma") * step) ** -s("power"),
    "poly": lambda step, s: max(1 - step / s.positive("max_iter"), 0) ** s.positive("power"),
    "warmupCosine": _warmup_cosine,
    "alter": _alternating,
    "hill": _hill,
    "slope": _slope,
    "gate": lambda step, s: (s("multiplier_1", 1), s("multiplier_2", 1))[step >= s("num_iter")],
    "linearWarmup": lambda step, s: _ramp(step, s("num_iter"), s("start_multiplier", 0)),
    "constantWarmup": lambda step, s: (s("multiplier", 0.5), 1.0)[step >= s("num_iter")],
    "pieceWarmup": _pieces,
    "cyclical": _cyclical,
    "cosine": _cosine,
    "constantThenLinearWarmup": _after_warmup(lambda step, s: 1.0),
    "compositeCyclical": _after_warmup(
        lambda step, s: _cyclical(step, s, "cyclical_", "step_size")
    ),
    "compositeCosine": _after_warmup(lambda step, s: _cosine(step, s, "cosine_")),
    "composite": _composite,
}


def find_policy(name: str) -> Policy:
    if name not in POLICIES:
        hint = did_you_mean(name, POLICIES) or f" There are: {', '.join(POLICIES)}."
        raise Error(f'There is no learning-rate policy "{name}".{hint}')
    return POLICIES[name]


def settings_of(arguments: Mapping[str, Any]) -> list[str]:
    """The names of the arguments that their `policy` reads. It refuses those that it cannot use."""
    whole = Settings(arguments)
    find_policy(whole.text("policy"))(0, whole)
    if whole.text("policy") == "composite":
        whole.read["sub_policy_num_iters"] = None
        for number in range(len(arguments["sub_policy_num_iters"])):
            _part(0, part := Settings(arguments, f"sub_policy_{number}_"))
            whole.read |= part.read
    return list(whole.read)


def unread_setting(name: str, policy: str, known: Collection[str]) -> str:
    """The complaint about an argument that is not among the known ones under this policy."""
    if name in LearningRate.schema().parameters:
        return f'policy="{policy}" does not read "{name}". Choose one that does; see LearningRate.'
    return unknown_argument(name, known)


class LearningRate(Operator):
    """`base_lr` times a factor that `policy` computes from the iteration i.

    fixed: 1. step: gamma ** (i // stepsize). exp: gamma ** i. inv: (1 + gamma * i) ** -power.
    poly: (1 - i / max_iter) ** power, and 0 from then on. warmupCosine: a straight line from
    start_multiplier to 1 at num_iter, and then half a cosine down to end_multiplier at max_iter,
    where it stays; all but max_iter are 0 by default. Caffe2's others work too, with its
    arguments: alter, hill, slope, gate, linearWarmup, constantWarmup, pieceWarmup, cyclical,
    cosine, constantThenLinearWarmup, compositeCyclical, compositeCosine and composite.
    """

    outputs = "rate"
    base_lr: float
    policy: str
    gamma: float | None = None
    stepsize: int | None = None
    power: float | None = None
    max_iter: int | None = None

    gradient = no_gradient

    @classmethod
    def unheeded(cls, arguments: Mapping[str, Any], inputs: int) -> dict[str, str]:
        if "policy" not in arguments:
            return super().unheeded(arguments, inputs)
        policy, known = Settings(arguments).text("policy"), ["base_lr", *settings_of(arguments)]
        return {
            name: unread_setting(name, policy, known)
            for name in arguments
            if name not in known and name not in HINTS
        }

    def rate_at(self, step: int) -> float:
        try:
            return self.base_lr * find_policy(self.policy)(step, Settings(self.arguments))
        except OverflowError:
            return self.base_lr * math.inf

    def infer(self, iteration: Spec) -> Spec:
        expect_size("The iteration", iteration, 1)
        self.rate_at(0)  # checks the policy's arguments
        return Spec(())

    def run(self, iteration: Indices) -> Result:
        require(iteration.item() >= 0, f"The iteration {iteration.item()} is negative.")
        return np.asarray(self.rate_at(iteration.item()))
