"""Finding the layers that exporters spell out, which as one operator need less memory.

The blobs within an idiom are gone from the net, unless something else needs them.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from blobgraph.io.onnx.importer.nets import NetBuilder
from blobgraph.proto.arguments import arguments_of
from blobgraph.proto.caffe2_pb2 import OperatorDef

Pattern = Any
"""A name for any blob; a float or a list for a constant; or an operator's type with its inputs."""
Found = dict[str, str]

_SHARE = "Add", ("Erf", ("Div", "x", math.sqrt(2))), 1.0
_GELUS = [
    ("Mul", ("Mul", "x", _SHARE), 0.5),
    ("Mul", ("Mul", "x", 0.5), _SHARE),
    ("Mul", "x", ("Mul", _SHARE, 0.5)),
]
_CENTRED = "Sub", "x", ("ReduceAxes", "x", [-1])
_DEVIATION = "Sqrt", ("Add", ("ReduceAxes", ("Power", _CENTRED, 2.0), [-1]), "epsilon")
_LAYER_NORM = "Add", ("Mul", ("Div", _CENTRED, _DEVIATION), "scale"), "bias"


class _Matcher:
    def __init__(self, net: NetBuilder) -> None:
        ops = net.constants + net.ops
        writes = Counter(name for op in ops for name in op.output)
        self.writers = {op.output[0]: op for op in ops if writes[op.output[0]] == 1}

    def constant(self, blob: str) -> Any:
        """As in a pattern, or None."""
        if (op := self.writers.get(blob)) is None or op.type != "Constant":
            return None
        values, shape = (list(arguments_of(op)[name]) for name in ("values", "shape"))
        return values if shape else values[0]

    def matches(self, pattern: Pattern, blob: str, found: Found) -> Iterator[Found]:
        if isinstance(pattern, str):
            if found.get(pattern, blob) == blob:
                yield found | {pattern: blob}
        elif isinstance(pattern, float):
            if isinstance(n := self.constant(blob), float) and math.isclose(
                n, pattern, rel_tol=1e-7
            ):
                yield found
        elif isinstance(pattern, list):
            if self.constant(blob) == pattern:
                yield found
        elif (op := self.writers.get(blob)) and op.type == pattern[0] and _is_plain(op):
            orders = [op.input, op.input[::-1]] if op.type in ("Add", "Mul") else [op.input]
            for inputs in orders if len(op.input) == len(pattern) - 1 else ():
                for first in self.matches(pattern[1], inputs[0], found):
                    yield from self.matches(pattern[2], inputs[1], first) if inputs[1:] else [first]


def _is_plain(op: OperatorDef) -> bool:
    """A reduction in a pattern is a mean that keeps its axis, and the others have no arguments."""
    if op.type != "ReduceAxes":
        return not op.arg
    return bool(arguments_of(op)["function"] == b"mean" and arguments_of(op)["keepdims"])


def join_idioms(net: NetBuilder, outputs: Iterable[str]) -> None:
    matcher, ops, net.ops = _Matcher(net), net.ops, []
    for op in ops:
        if not (op.type in ("Add", "BatchMatMul", "Mul") and _add_joined(net, matcher, op)):
            net.ops.append(op)
    # The last operator of each was replaced, which leaves the others without readers.
    needed, kept = {*outputs}, []
    for op in reversed(net.ops):
        if not needed.isdisjoint(op.output):
            needed.update(op.input)
            kept.append(op)
    net.ops = kept[::-1]


def _add_joined(net: NetBuilder, matcher: _Matcher, op: OperatorDef) -> bool:
    for found in (each for gelu in _GELUS for each in matcher.matches(gelu, op.output[0], {})):
        net.add("Gelu", [found["x"]], op.output)
        return True
    for found in matcher.matches(_LAYER_NORM, op.output[0], {}):
        epsilon, inputs = (
            matcher.constant(found["epsilon"]),
            [found[n] for n in ("x", "scale", "bias")],
        )
        scale, bias = (net.shapes.get(name, ()) for name in inputs[1:])
        if (
            isinstance(epsilon, float)
            and epsilon >= 0
            and len(scale) == 1
            and bias == scale != (1,)
        ):
            net.add("LayerNorm", inputs, op.output, axis=-1, epsilon=epsilon, elementwise_affine=1)
            return True
    flip = matcher.writers.get(op.input[1]) if op.type == "BatchMatMul" else None
    is_flip = (
        flip and flip.type == "Transpose" and list(arguments_of(flip).get("axes", ())) == [1, 0]
    )
    if flip and is_flip and flip.input[0] in net.shapes:  # as for an output layer with tied weights
        options = arguments_of(op) | {"trans_b": not arguments_of(op).get("trans_b")}
        net.add("BatchMatMul", [op.input[0], flip.input[0]], op.output, **options)
        return True
    return False
