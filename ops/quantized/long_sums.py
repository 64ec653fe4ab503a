"""Cutting an integer product whose sums could overflow int32 into parts whose sums cannot."""

from blobgraph.compiler.expansion import Expansion
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Indices
from blobgraph.graph.spec import INT32, INT64, Array, Result, Spec
from blobgraph.ops.common import with_size
from blobgraph.ops.quantized.products import IntegerProduct, in_int32


class _SliceGroups(Operator):
    """From each of the equal groups along an axis, the indices from `start` to `end`."""

    axis: int
    groups: int
    start: int
    end: int

    def infer(self, x: Spec) -> Spec:
        size = self.groups * (self.end - self.start)
        return x.with_shape(*with_size(x.shape, self.axis, size))

    def run(self, x: Array) -> Result:
        before, (size, *after) = x.shape[: self.axis], x.shape[self.axis :]
        grouped = x.reshape(*before, self.groups, size // self.groups, *after)
        part = grouped[(*[slice(None)] * (self.axis + 1), slice(self.start, self.end))]
        return part.reshape(*before, self.groups * (self.end - self.start), *after)


class _Total(Operator):
    widens: bool

    def infer(self, first: Spec, *others: Spec) -> Spec:
        return Spec(first.shape, INT64 if self.widens else INT32)

    def run(self, first: Indices, *others: Indices) -> Result:
        total = sum((part.astype(INT64) for part in others), first.astype(INT64))
        return total if self.widens else in_int32(total)


def in_parts(op: IntegerProduct, *specs: Spec) -> Expansion | None:
    """None if the sums are short enough."""
    depth, step = op.depth(*specs[:2]), op.safe_depth(*specs)
    if depth.size <= step:
        return None
    e = Expansion(["left", "right", "left_zero", "right_zero"][: len(specs)], specs)
    parts = []
    for start in range(0, depth.size, step):
        end = min(start + step, int(depth.size))
        factors = [
            e.add(_SliceGroups, name, axis=axis % spec.ndim, groups=groups, start=start, end=end)
            for name, spec, axis, groups in zip(e.inputs, specs, depth.axes, depth.groups)
        ]
        parts.append(e.add(type(op), *factors, *e.inputs[2:], **op.arguments))
    e.outputs = [e.add(_Total, *parts, widens=op.widens)]
    return e
