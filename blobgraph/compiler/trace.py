"""A segment of a net as a graph of values whose shapes are known."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from blobgraph.backends.interface import Device, Form
from blobgraph.compiler.expressions.expression import Expression
from blobgraph.compiler.rounding import Precision
from blobgraph.errors import require
from blobgraph.graph.dataflow import nested_nets
from blobgraph.graph.operator import Operator
from blobgraph.graph.origins import OperatorError, blame
from blobgraph.graph.spec import Shape, Spec
from blobgraph.sizes import FIXED, Sizes, is_variable

Op = TypeVar("Op", bound=Operator, covariant=True)


@dataclass(eq=False, slots=True)
class Value:
    """What a blob holds between one write and the next."""

    name: str
    spec: Spec
    is_read_only: bool = False
    """True for an input that the net never writes, or a folded constant. It can be prepacked."""
    is_needed: bool = True
    """False for an output that nothing reads or keeps. Kernels may skip it."""

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    @property
    def size(self) -> int:
        return self.spec.size


def are_known(values: Iterable[Value]) -> bool:
    """Whether inferring the shapes has given all their contents, so that nothing computes them."""
    return all(value.spec.known is not None for value in values)


@dataclass(eq=False, frozen=True)
class Formula:
    """What tracing an operator's `run` gave. It names inputs and outputs by their positions."""

    results: dict[int, Expression]
    """For the outputs that are needed."""
    checks: list[Expression]
    expressions: list[Expression]
    """All that those consist of, with operands before their users."""
    reads: list[int]
    is_shared: bool
    """Whether it also serves other operators that have the same arguments and input specs."""


@dataclass(eq=False, slots=True)
class Node(Generic[Op]):
    op: Op
    device: Device
    inputs: list[Value]
    outputs: list[Value]
    formula: Formula | None = None
    """Set if it gets a generated kernel."""
    obstacle: str = ""
    """If it could not be traced, a clause that says why."""
    is_conversion: bool = False
    """True for a cast that lets a float32 kernel serve a half type. Explanations leave it out."""
    part_of: "Node[Operator] | None" = None
    """The composite operator or the loop that it comes from."""
    precision: Precision = "float32"
    """What the net asks of its products. Of the parts, only a product of rounded factors has it."""
    declared_inputs: tuple[Spec, ...] = ()
    """Those that the user gave it. Passes may give it others, such as copies in float32."""

    @property
    def whole(self) -> "Node[Operator]":
        """The operator of the net that it is, or is a part of."""
        return self.part_of.whole if self.part_of else self

    @property
    def reads(self) -> list[Value]:
        """The inputs whose contents it needs. Of the others, it uses only the shapes."""
        return [self.inputs[at] for at in self.formula.reads] if self.formula else self.inputs

    @property
    def type(self) -> str:
        return self.op.definition.type

    @property
    def is_folded(self) -> bool:
        return any(value.is_read_only for value in self.outputs)

    def blame(self, cause: Exception, net_name: str, sizes: Sizes = FIXED) -> OperatorError:
        """It names an operator that the user knows: one of the net, or of a loop's body."""
        node: Node[Operator] = self if nested_nets(self.whole.op.definition) else self.whole
        specs = sizes([*node.declared_inputs] or [value.spec for value in node.inputs])
        return blame(cause, node.op.definition, net_name, specs)


class Group(NamedTuple):
    """Traced operators that are fused, and run where the last of them stands."""

    device: Device
    nodes: list[Node[Operator]]


class Home(NamedTuple):
    """The place of a value within the result of a concatenation."""

    whole: Value
    axis: int
    start: int
    device: Device


class Pattern(NamedTuple):
    """Operators that one hand-written kernel computes, in the place of the `anchor` among them.

    The values that they pass to each other are never stored. A later pattern that needs one of
    those lists its operator too, and computes it again.
    """

    name: str
    anchor: Node[Operator]
    nodes: list[Node[Operator]]
    lower: Callable[[Any], None]
    """It takes the builder."""


class Placed(NamedTuple):
    """An operator of a created net, and where it is to run."""

    op: Operator
    device: Device
    precision: Precision = "float32"


@dataclass
class Trace:
    nodes: list[Node[Operator]] = field(default_factory=list)
    inputs: dict[Value, Form] = field(default_factory=dict)
    outputs: dict[str, Value] = field(default_factory=dict)
    """The last value of each blob that the segment writes."""
    groups: dict[Node[Operator], Group] = field(default_factory=dict)
    """The fused groups, by their last nodes."""
    homes: dict[Value, Home] = field(default_factory=dict)
    patterns: dict[Node[Operator], Pattern] = field(default_factory=dict)
    """By their anchors."""


def trace_segment(ops: Iterable[Placed], form_of: Callable[[str], Form], net_name: str) -> Trace:
    """Infer the operators' shapes in order, up to the first whose shapes cannot be inferred."""
    trace = Trace()
    latest: dict[str, Value] = {}
    for op, device, precision in ops:
        if type(op).infer is Operator.infer:
            break
        input_specs: list[Spec] = []
        try:
            forms = {name: form_of(name) for name in op.input_names if name not in latest}
            entering = {name: Value(name, form.spec) for name, form in forms.items()}
            inputs = [entering.get(name) or latest[name] for name in op.input_names]
            input_specs = [value.spec for value in inputs]
            specs = op.output_specs(input_specs)
            require(not is_variable(vars(op)), "Its `infer` keeps a size that is variable.")
        except Exception as error:
            raise blame(error, op.definition, net_name, input_specs)  # noqa: B904
        if specs is None or any(spec.dtype.hasobject for spec in specs):
            break
        outputs = [Value(name, spec) for name, spec in zip(op.output_names, specs, strict=True)]
        trace.nodes.append(
            Node(op, device, inputs, outputs, precision=precision, declared_inputs=(*input_specs,))
        )
        trace.inputs.update((value, forms[name]) for name, value in entering.items())
        trace.outputs.update(zip(op.output_names, outputs))
        latest.update(entering)
        latest.update(zip(op.output_names, outputs))
    return trace
