"""Random nets of fused operators, against the same formulas one by one in float64 NumPy.

All values are whole numbers that float32 holds, or NaN or infinite, so the results must be equal.
BLOBGRAPH_FUZZ=all draws thousands of nets, which takes minutes.
"""

import math
import os
import random
from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
import pytest

from blobgraph import core
from blobgraph.ops import Spec, require
from blobgraph.workspace import Workspace
from tests.cpu.compare import many_threads, widened
from tests.cpu.formulas import operator_for, results_of, temporary_operators

NETS = 3000 if os.environ.get("BLOBGRAPH_FUZZ") == "all" else 60
SIZES = 1, 1, 2, 2, 3, 4, 4, 5, 6, 7, 8, 12, 16, 17, 31, 33
LONG_SIZES = 129, 192, 1009, 4096, 16411, 20000, 70001
MOST_ELEMENTS, LARGEST_VALUE = 600_000, 1 << 23


def shape_of(r):
    shape = r.choices(SIZES, k=r.choice([0, 1, 2, 2, 3, 4, 4, 4, 5]))
    if shape and r.random() < 0.2:
        shape[r.randrange(len(shape))] = r.choice(LONG_SIZES) if r.random() < 0.85 else 0
    return tuple(shape) if math.prod(shape) < MOST_ELEMENTS / 2 else shape_of(r)


def values_of(r, shape):
    values = np.array(np.random.default_rng(r.getrandbits(32)).integers(-4, 5, shape), np.float32)
    if values.size and r.random() < 0.15:
        values.flat[r.choices(range(values.size), k=3)] = np.nan, np.inf, -np.inf
    return values


def some_axes(r, x):
    axes = r.sample(range(x.ndim), r.randint(min(x.ndim, 1), x.ndim))
    return tuple(axis - x.ndim * r.randrange(2) for axis in axes)


def checked(x):
    y = x + 1
    require((y != 0.5).all(), "The values must be whole.")
    return y


def convolved(x, w):
    return (x[:, None] * w).sum(axis=2)


# Each of these draws a formula for x. Any further parameter of it is an array that broadcasts to x.


def mapping(r, x):
    return r.choice(
        [
            lambda x: -x,
            lambda x: abs(x) - 2,
            lambda x: np.clip(x, -3, 2),
            lambda x: np.rint(8 * np.tanh(x)),
            lambda x: (x + 1, x * 2),
            lambda x: x,
            checked,
            lambda x: np.full_like(x, 3),
            lambda x: x + np.arange(x.shape[-1], dtype=x.dtype) % 3,
        ]
    )


def combining(r, x):
    return r.choice(
        [
            lambda x, y: x + y,
            lambda x, y: y - x,
            lambda x, y: x * y,
            lambda x, y: np.maximum(x, y),
            lambda x, y: (y, x),
            lambda x, y, z: np.where(y > z, x, z),
        ]
    )


def casting(r, x):
    dtype = r.choice([np.float32, np.float32, np.int32, np.int64, np.int16])
    return lambda x: np.where(abs(x) < 100, x, 1).astype(dtype)


def transposing(r, x):
    order = r.sample(range(x.ndim), x.ndim)
    return lambda x: x.transpose(order)


def reshaping(r, x):
    left, shape = x.size, []
    for _ in range(r.randrange(4)):
        shape.append(r.choice([size for size in range(1, 40) if left % size == 0]))
        left //= shape[-1]
    shape = r.sample([*shape, left], len(shape) + 1)
    return lambda x: x.reshape(shape)


def slicing(r, x):
    def part(size):
        first, last = sorted(r.choices(range(size), k=2))
        some, step = slice(first, last + 1, r.choice([1, 1, 2, 3])), r.choice([-1, -1, -2])
        return r.choice([slice(None), slice(None), slice(None, None, step), some, some, first])

    index = tuple(map(part, x.shape))
    return lambda x: x[index]


def joining(r, x):
    axis, shift = r.randrange(x.ndim), r.randint(-5, 5)
    widths = [r.choices([0, 0, 1, 3], k=2) for _ in x.shape]
    return r.choice(
        [
            lambda x, y: np.concatenate([x, np.broadcast_to(y, x.shape), x + 1], axis),
            lambda x, y: np.concatenate([y, x], axis),
            lambda x, y: np.stack([np.broadcast_to(y, x.shape), x], axis - x.ndim),
            lambda x: np.split(x, [x.shape[axis] // 2], axis),
            lambda x: np.pad(x, widths, constant_values=shift),
            lambda x: np.roll(x, shift, axis),
            lambda x: np.repeat(x, 2, axis),
            lambda x: np.tile(x, (2, 1)),
        ]
    )


def reducing(r, x):
    reduce, axes, keeps = r.choice([np.sum, np.sum, np.max, np.min]), some_axes(r, x), r.random()
    return r.choice(
        [
            lambda x: reduce(x, axes, keepdims=keeps < 0.5),
            lambda x, y: reduce(x + y, axes, keepdims=keeps < 0.5) - 1,
            lambda x: x - reduce(x, axes, keepdims=True),
            lambda x: (x == x.max(axes, keepdims=True)).sum(axes).astype(x.dtype),
            lambda x: np.any(x > 3, axes).astype(x.dtype),
        ]
    )


KINDS = mapping, combining, combining, casting, transposing, reshaping, slicing, joining, reducing


class Step(NamedTuple):
    function: Callable
    inputs: list[str]
    outputs: list[str]

    def apply(self, blobs):
        """The results in float64. Raises OverflowError if float32 might round them."""
        arrays = [blobs[name] for name in self.inputs]
        results = results_of(self.function, *map(widened, arrays))
        for result in map(np.abs, results):
            if result.size > MOST_ELEMENTS or (result[result < np.inf] > LARGEST_VALUE).any():
                raise OverflowError
        return [y.astype(np.float32) if y.dtype.kind == "f" else y for y in results]


class RandomNet:
    def __init__(self, seed):
        self.r = random.Random(seed)
        self.net, self.steps, self.feeds, self.blobs = core.Net("random"), [], {}, {}
        self.feed(shape_of(self.r))
        length = self.r.randint(1, 12)
        while len(self.steps) < length:
            try:
                self.grow()
            except (ValueError, IndexError, OverflowError):  # the formula does not suit the blob
                continue

    def feed(self, shape):
        name = f"x{len(self.feeds)}"
        self.feeds[name] = self.blobs[name] = values_of(self.r, shape)
        return name

    def partner(self, x):
        fitting = [
            name
            for name, y in self.blobs.items()
            if y.ndim <= x.ndim and all(m in (1, n) for m, n in zip(y.shape[::-1], x.shape[::-1]))
        ]
        if self.r.random() < 0.7:
            return self.r.choice(fitting)
        shape = [self.r.choice([size, size, 1]) for size in x.shape]
        return self.feed(shape[self.r.choice([0, 0, 1, 2]) :])

    def name_for(self, result, inputs, taken):
        """Often an input's. A fed blob keeps its spec, so that the net can run again."""
        name = self.r.choice([*inputs, self.r.choice(list(self.blobs))])
        fits = name not in self.feeds or Spec.of(self.feeds[name]) == Spec.of(result)
        is_new = not fits or name in taken or self.r.random() < 0.55
        return f"y{len(self.steps)}_{len(taken)}" if is_new else name

    def formula(self, source):
        x = self.blobs[source]
        function = self.r.choice(KINDS)(self.r, x)
        others = (self.partner(x) for _ in range(function.__code__.co_argcount - 1))
        return Step(function, [source, *others], []), None

    def layer(self, source):
        """Hand-written kernels write the channels last, and a convolution takes epilogues."""
        kind, channels = self.r.choice(["AveragePool", "Conv", "Relu"]), self.blobs[source].shape[1]
        if kind == "Conv" and channels < 100:
            w = self.feed((self.r.choice(SIZES), channels, 1, 1))
            return Step(convolved, [source, w], []), kind
        if kind == "Relu":
            return Step(lambda x: np.maximum(x, 0), [source], []), kind
        return Step(np.copy, [source], []), "AveragePool"

    def grow(self):
        r = self.r
        source = r.choice(
            self.steps[-1].outputs if self.steps and r.random() < 0.6 else [*self.blobs]
        )
        x = self.blobs[source]
        is_image = x.ndim == 4 and x.size and x.dtype == np.float32
        step, op_type = (
            self.layer(source) if is_image and r.random() < 0.4 else self.formula(source)
        )
        results = step.apply(self.blobs)
        for result in results:
            step.outputs.append(self.name_for(result, step.inputs, step.outputs))
        # An operator that is not pure runs in NumPy, and one without specs ends a segment too.
        cuts = r.random() < 0.03 and all(
            self.blobs[name].dtype == np.float32 for name in step.inputs
        )
        specs = None if cuts else [*map(Spec.of, results)]
        op_type = op_type or operator_for(step.function, specs, is_pure=r.random() < 0.95)
        arguments = {"kernel": 1} if op_type in ("AveragePool", "Conv") else {}
        getattr(self.net, op_type)(step.inputs, step.outputs, **arguments)
        self.steps.append(step)
        self.blobs.update(zip(step.outputs, results))

    def keep(self):
        written = sorted({name for step in self.steps for name in step.outputs})
        some = {
            *self.r.sample(written, self.r.randrange(len(written)) // 2),
            *self.steps[-1].outputs,
        }
        return sorted(some) if self.r.random() < 0.75 else None


def check_runs(drawn, keep):
    ws, blobs = Workspace(), dict(drawn.feeds)
    for name, array in drawn.feeds.items():
        ws.FeedBlob(name, array)
    ws.CreateNet(drawn.net, keep=keep)
    segment = ws.created_net(drawn.net).segment_at(0)
    for node in segment.compiled.nodes if segment else ():
        has_excuse = not (node.op.is_pure and all(v.size for v in (*node.inputs, *node.outputs)))
        assert has_excuse or not node.obstacle
    for _ in range(3):
        try:
            for step in drawn.steps:
                blobs.update(zip(step.outputs, step.apply(blobs)))
        except OverflowError:  # what the net updates has grown too much in the earlier runs
            return
        ws.RunNet(drawn.net)
        for name in {*drawn.feeds, *(keep or blobs)}:
            np.testing.assert_array_equal(ws.FetchBlob(name), blobs[name], name, strict=True)


@pytest.mark.parametrize("seed", range(NETS))
def test_a_random_net_gives_numpys_results(seed):
    with temporary_operators():
        drawn = RandomNet(seed)
        keep = drawn.keep()
        for threads in (nullcontext(), many_threads()):
            with threads:
                check_runs(drawn, keep)
