"""Converting an operator that has no rule, from the expressions that tracing its `run` gives.

An expression is for fixed shapes. So where sizes are free, the operator is traced for several
values of them, the *probes*. Its expressions must be the same each time, but for sizes and
constants that are multiples of the free sizes.
"""

import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from blobgraph.backends.loops import PRIMITIVES, REDUCTIONS
from blobgraph.compiler.expressions.expression import Expression, Untraceable
from blobgraph.compiler.expressions.purity import may_decide_by_size
from blobgraph.compiler.expressions.tracing import formula_of
from blobgraph.compiler.trace import Formula, Value
from blobgraph.errors import Error, require
from blobgraph.graph.operator import Operator, is_built_in
from blobgraph.graph.spec import Spec
from blobgraph.io.onnx.primitives import apply_primitive, as_number
from blobgraph.io.onnx.terms import END, Operand, Size, Term, constant, integers, joined, product
from blobgraph.proto.dtypes import is_float, limits_of

_VARIES = "what it computes depends on the batch size, or on another size that varies"
_FARTHEST, _MOST_ELEMENTS = 1000, 1 << 26  # of the last probe, for which `run` may fill an array
_MOST_SPLIT_OFF = 3  # bounds the search among the inputs of a long sum

Place = tuple[int, int]
"""An input's position, and one of its axes."""


class _Probe(NamedTuple):
    sizes: Sequence[int]
    outputs: Sequence[Spec]
    formula: Formula


def from_expressions(op: Operator, *inputs: Operand) -> list[Term]:
    """The rule of all operators without one."""
    alike: dict[tuple[int, ...], list[Place]] = {}
    for at, x in enumerate(inputs):
        for axis in itertools.filterfalse(x.is_fixed, range(x.ndim)):
            alike.setdefault(tuple(trial.shape[axis] for trial in x.trials), []).append((at, axis))
    free = [tied for places in alike.values() for tied in _tied(op, inputs, places)]
    return _Translation(op, inputs, free).outputs()


def _tied(op: Operator, inputs: Sequence[Operand], places: list[Place]) -> list[list[Place]]:
    """Sizes may be equal in the trials by chance, so split off those that can change alone."""
    for count in range(1, min(len(places) // 2, _MOST_SPLIT_OFF) + 1):
        for some in itertools.combinations(places, count):
            with suppress(Error):
                _trace(op, inputs, {place: 2 + (place in some) for place in places})
                return [list(some), *_tied(op, inputs, [p for p in places if p not in some])]
    return [places]


def _trace(
    op: Operator, inputs: Sequence[Operand], sizes: Mapping[Place, int]
) -> tuple[Sequence[Spec], Formula]:
    """The outputs' specs and their formula, for inputs that have these sizes."""
    specs = [
        x.fixed_spec()._replace(
            shape=tuple(sizes.get((at, axis), size) for axis, size in enumerate(x.shape))
        )
        for at, x in enumerate(inputs)
    ]
    try:
        outputs = op.output_specs(specs)
    except Exception as error:  # a user's `infer` may raise anything
        raise Error(f"it does not take other sizes ({error})") from None
    if outputs is None:
        raise Error("its shape depends on data")
    if not any(spec.size for spec in outputs):
        return outputs, Formula({}, [], [], [], is_shared=False)
    reads = list(map(Value, op.input_names, specs))
    try:
        return outputs, formula_of(op, reads, list(map(Value, op.output_names, outputs)))
    except Untraceable as obstacle:
        raise Error(str(obstacle)) from None


def _structure(formula: Formula) -> list[Hashable]:
    """All of a formula but its sizes and constants."""
    places = {expression: at for at, expression in enumerate(formula.expressions)}

    def described(e: Expression) -> Hashable:
        detail = e.detail.tobytes() if e.kind == "table" else e.detail
        operands = tuple(places[operand] for operand in e.operands)
        return e.kind, e.dtype, len(e.shape), operands, None if e.kind == "constant" else detail

    return [*map(described, places), *((at, places[e]) for at, e in formula.results.items())]


def _arithmetic(formula: Formula) -> list[Expression]:
    return [e for e in formula.expressions if e.kind in PRIMITIVES or e.kind == "constant"]


class _Translation:
    """Each list in `free` holds the places of one free size."""

    def __init__(self, op: Operator, inputs: Sequence[Operand], free: list[list[Place]]) -> None:
        self.op, self.inputs, self.free = op, inputs, free
        self.probes: list[_Probe] = []
        for sizes in self._sizes_to_probe():
            self.probes.append(self._probe(sizes))
            first, last = (_structure(self.probes[at].formula) for at in (0, -1))
            require(first == last, _VARIES)
        require(not free or is_built_in(type(op)) or not may_decide_by_size(op), _VARIES)
        columns = zip(*(probe.formula.expressions for probe in self.probes))
        self.twins = {column[0]: column for column in columns}
        """For each expression of the first probe, the same one in each probe."""
        self.at_one = self._constants_at_one()
        self.terms: dict[Expression, Term] = {}
        self.unexpanded: set[Expression] = set()
        """Those whose terms leave a broadcast to the operators that read them."""

    def _sizes_to_probe(self) -> list[tuple[int, ...]]:
        """The least that is not special, the given size, and two larger ones."""
        largest = max([1, *(x.spec.size for x in self.inputs)])
        far = min(_FARTHEST, int((_MOST_ELEMENTS // largest) ** (1 / max(len(self.free), 1)))) + 1
        columns = []
        for offset, ((at, axis), *_) in enumerate(self.free):
            given, _, most, *_ = (max(trial.shape[axis], 3) for trial in self.inputs[at].trials)
            columns.append((2 + offset, given, most + offset, most + far + offset))
        return list(zip(*columns)) or [()]

    def _probe(self, sizes: Sequence[int]) -> _Probe:
        changed = {place: size for places, size in zip(self.free, sizes) for place in places}
        return _Probe(sizes, *_trace(self.op, self.inputs, changed))

    def _constants_at_one(self) -> dict[Expression, Any]:
        """Tracing drops broadcasts and sums along a size of one, but the arithmetic must stay."""
        if not self.free:
            return {}
        usual = _arithmetic(self.probes[0].formula)
        special = _arithmetic(self._probe([1] * len(self.free)).formula)
        require([e.kind for e in usual] == [e.kind for e in special], _VARIES)
        return {e: other.detail for e, other in zip(usual, special)}

    def outputs(self) -> list[Term]:
        _, specs, formula = self.probes[0]
        for e in formula.expressions:
            if e.kind != "check":
                self.terms[e] = self._term(e).cast(e.dtype)
        return [
            self._expanded(formula.results[at])
            if spec.size
            else constant(np.zeros((), spec.dtype)).op(
                "Expand", self._sizes([probe.outputs[at] for probe in self.probes])
            )
            for at, spec in enumerate(specs)
        ]

    def _term(self, e: Expression) -> Term:
        if e.kind in PRIMITIVES:
            if self.unexpanded.issuperset(e.operands):
                self.unexpanded.add(e)
            return apply_primitive(e.kind, *(self.terms[operand] for operand in e.operands))
        if e.kind == "input":
            return self.inputs[int(e.detail)]
        if e.kind == "constant":
            return self._constant(e)
        if e.kind == "table":
            return constant(e.detail)
        operands = [self._expanded(operand) for operand in e.operands]
        if e.kind in REDUCTIONS:
            return as_number(operands[0]).reduced(e.kind.title(), e.detail, keepdims=True)
        if e.kind == "concatenate":
            return joined(operands, e.detail)
        if e.kind == "reshape":
            return operands[0].reshaped(*self._sizes(self.twins[e]))
        return self._view(e, operands[0])

    def _expanded(self, e: Expression) -> Term:
        term = self.terms[e]
        return term.op("Expand", self._sizes(self.twins[e])) if e in self.unexpanded else term

    def _view(self, e: Expression, x: Term) -> Term:
        for at, (axis, start, step) in enumerate(e.detail):
            counts = [(twin.shape[axis], twin.operands[0].shape[at]) for twin in self.twins[e]]
            if step and (step != 1 or any(taken != length for taken, length in counts)):
                require(len({taken for taken, _ in counts}) == 1, _VARIES)
                end = start + e.shape[axis] * step
                x = x.sliced(at, start, end if end >= 0 else -END, step)
        if len(e.shape) > len(e.detail) or not all(window.step for window in e.detail):
            self.unexpanded.add(e)
        return x.transposed(*sorted(range(len(e.detail)), key=lambda at: e.detail[at].axis))

    def _sizes(self, twins: Sequence[Expression | Spec]) -> list[Size]:
        probed = [probe.sizes for probe in self.probes]
        return [self._whole(sizes, probed) for sizes in zip(*(twin.shape for twin in twins))]

    def _constant(self, e: Expression) -> Term:
        values = [twin.detail for twin in self.twins[e]]
        probed = [probe.sizes for probe in self.probes]
        if e in self.at_one:
            values, probed = [self.at_one[e], *values], [[1] * len(self.free), *probed]
        if len(set(map(repr, values))) == 1:
            return constant(np.array(e.detail, e.dtype))
        if not is_float(e.dtype):
            return integers([self._whole(values, probed)]).reshaped()
        tolerance = 2 * float(limits_of(e.dtype).eps)
        for (count, sizes), power in itertools.product(self._counts(probed), (1, -1)):
            factors = [value / size**power for value, size in zip(values, sizes)]
            if all(math.isclose(factor, factors[0], rel_tol=tolerance) for factor in factors):
                scale = integers([count]).reshaped().cast(np.promote_types(e.dtype, np.float32))
                return scale * factors[0] if power == 1 else scale.beside(factors[0]) / scale
        raise Error(_VARIES)

    def _whole(self, values: Sequence[int], probed: Sequence[Sequence[int]]) -> Size:
        """The integer that has these values at these probes."""
        for count, sizes in self._counts(probed):
            factor = values[0] // sizes[0]
            if all(value == factor * size for value, size in zip(values, sizes)):
                return count * factor
        raise Error(_VARIES)

    def _counts(self, probed: Sequence[Sequence[int]]) -> list[tuple[Size, list[int]]]:
        """Each product of up to three free sizes, with its value at each probe."""
        free = [self.inputs[at].sizes[axis] for (at, axis), *_ in self.free]
        return [
            (product(free[i] for i in some), [math.prod(row[i] for i in some) for row in probed])
            for length in range(4)
            for some in itertools.combinations_with_replacement(range(len(free)), length)
        ]
