"""A net's operators with all that a display says of them: pass, shapes, parameters and FLOPs."""

import enum
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from blobgraph.errors import Error, did_you_mean
from blobgraph.graph.displays import Shapes
from blobgraph.graph.operator import OPERATORS, Operator
from blobgraph.graph.roles import Role, input_roles
from blobgraph.graph.shapes import ShapeTracker, given_specs
from blobgraph.graph.spec import OPAQUE, Spec
from blobgraph.proto.caffe2_pb2 import NetDef, OperatorDef
from blobgraph.proto.reading import as_message
from blobgraph.runtime.current import current
from blobgraph.runtime.workspace import Workspace
from blobgraph.view.tables import counted, printable, scaled

_GRADIENT_NAME = re.compile(r"(_autogen)?_grad(_auto\w*|_indices|_values)?$")


class Pass(enum.Enum):
    FORWARD = "forward"
    BACKWARD = "backward"
    UPDATE = "update"


@dataclass(eq=False)
class Entry:
    """One operator. A spec is None where it is not known."""

    op: OperatorDef
    part: Pass
    inputs: list[Spec | None]
    outputs: list[Spec | None]
    parameters: int
    """How many trained values it is the first to read."""
    flops: int
    error: Error | None

    @property
    def name(self) -> str:
        """Its first output; or, in the backward pass, the blob whose gradient it starts from."""
        names = [*self.op.output, *self.op.input, self.op.type]
        if self.part is Pass.BACKWARD:
            gradients = (n for n in [*self.op.input, *names] if _GRADIENT_NAME.search(printable(n)))
            return _GRADIENT_NAME.sub("", printable(next(gradients, names[0])))
        return printable(names[0])


@dataclass
class Outline:
    name: str
    entries: list[Entry]
    parameters: set[str]

    def totals(self) -> str:
        """One line on the whole net."""
        figures = [counted(len(self.entries), "operator")]
        if parameters := sum(entry.parameters for entry in self.entries):
            figures.append(counted(parameters, "parameter"))
        for part in Pass:
            if flops := sum(entry.flops for entry in self.entries if entry.part is part):
                figures.append(f"{scaled(flops, 'FLOP')} {part.value}")
        return f"{printable(self.name) or 'unnamed'}: {', '.join(figures)}"

    def notes(self) -> list[str]:
        """What is wrong with the net, or keeps its shapes unknown."""
        notes = [str(entry.error) for entry in self.entries if entry.error][:3]
        if names := self._missing_shapes():
            listed = ", ".join(f'"{printable(name)}"' for name in names[:3])
            more = f" and {len(names) - 3} more" * (len(names) > 3)
            notes.append(f"Shapes and totals are incomplete without the shape of {listed}{more}.")
        return notes

    def _missing_shapes(self) -> list[str]:
        """The blobs that a shape rule lacks, and that no other shape would lead to."""
        missing, downstream = dict[str, None](), set[str]()
        for entry in (entry for entry in self.entries if entry.part is Pass.FORWARD):
            has_rule = OPERATORS.get(entry.op.type, Operator).infer is not Operator.infer
            unknown = [name for name, spec in zip(entry.op.input, entry.inputs) if spec is None]
            if has_rule and (unknown or entry.error):
                missing.update((name, None) for name in unknown if name not in downstream)
                downstream.update(entry.op.output)
        return list(missing)


def outline_of(source: Any, shapes: Shapes | None) -> Outline:
    """The outline of a Net or a ModelHelper, with the blobs of the current workspace."""
    init_net = getattr(source, "param_init_net", None)
    return outline(
        as_message(NetDef, source),
        NetDef() if init_net is None else as_message(NetDef, init_net),
        shapes or {},
        current(),
        list(map(str, getattr(source, "params", ()))),
    )


def outline(
    net: NetDef,
    init_net: NetDef,
    shapes: Shapes,
    workspace: Workspace,
    declared: Collection[str] = (),
) -> Outline:
    """A blob's shape comes from `shapes`, else from the init net, else from the workspace."""
    roles, (given, untyped) = input_roles(net), given_specs(shapes)
    blobs = {*roles, *net.external_input, *(name for op in net.op for name in op.output)}
    for name in given.keys() - blobs:
        raise Error(f'Net "{net.name}" has no blob "{name}".{did_you_mean(name, blobs)}')
    tensors = {name: workspace.blob(name).tensor for name in workspace.Blobs()}
    stored = {name: tensor.form.spec for name, tensor in tensors.items() if tensor}
    filled = _filled_by(init_net, stored, roles)
    parameters = {*declared, *filled.keys() - given.keys()}
    others = Role.DATA, Role.LABEL, Role.UNKNOWN
    parameters |= {name for name, role in roles.items() if role not in others}
    uncounted = {name for name in declared or parameters if roles.get(name) is not Role.STATISTIC}
    uncounted &= roles.keys()
    known = {name: stored[name] for name in roles if name in stored} | filled | given
    tracker, entries = ShapeTracker(known, untyped), []
    for index, (op, part) in enumerate(zip(net.op, _passes(net.op))):
        inputs = [tracker.specs.get(name) for name in op.input]
        inferred, flops = tracker.step(net, index), 0
        if inferred.op and inferred.outputs:
            flops = inferred.op.flops(*inferred.inputs or ())
        elif not inferred.error:  # such as a reader: its shapes are given, or the last run's
            assumed = given or (stored if inferred.op else {})
            for name in assumed.keys() & op.output:
                tracker.assume(name, assumed[name], name in untyped)
        first_read = uncounted.intersection(op.input if part is Pass.FORWARD else ())
        uncounted -= first_read
        count = sum(known[name].size for name in first_read if known.get(name, OPAQUE) != OPAQUE)
        outputs = [tracker.specs.get(name) for name in op.output]
        entries.append(Entry(op, part, inputs, outputs, count, flops, inferred.error))
    return Outline(net.name, entries, parameters)


def _filled_by(
    init_net: NetDef, stored: dict[str, Spec], roles: dict[str, Role]
) -> dict[str, Spec]:
    """The specs that the init net fills, without an exported model's input placeholders."""
    tracker = ShapeTracker(stored)
    for index in range(len(init_net.op)):
        tracker.step(init_net, index)
    filled = {name: tracker.specs.get(name, OPAQUE) for op in init_net.op for name in op.output}
    return {
        name: spec
        for name, spec in filled.items()
        if roles.get(name) is not Role.DATA or spec.shape != (1,)
    }


def _passes(ops: Sequence[OperatorDef]) -> list[Pass]:
    """Each operator's pass. Only some gradient operators are marked, so it follows the data."""
    last = max((index for index, op in enumerate(ops) if op.is_gradient_op), default=-1)
    passes, gradients = [Pass.FORWARD] * len(ops), set[str]()
    for index, op in enumerate(ops if last >= 0 else ()):
        is_seed = op.type == "ConstantFill" and _any_gradient(op.output) and index < last
        if op.is_gradient_op or is_seed or not gradients.isdisjoint(op.input):
            is_total = op.type == "Sum" and _any_gradient(op.output)
            passes[index] = Pass.BACKWARD if index <= last or is_total else Pass.UPDATE
            gradients.update(op.output)
    # What only the update reads, such as the learning rate, belongs to it.
    readers: dict[str, set[Pass]] = {}
    for index, op in reversed(list(enumerate(ops))):
        users = {part for name in op.output for part in readers.pop(name, ())}
        if passes[index] is Pass.FORWARD and users == {Pass.UPDATE}:
            passes[index] = Pass.UPDATE
        for name in op.input:
            readers.setdefault(name, set()).add(passes[index])
    return passes


def _any_gradient(names: Iterable[str]) -> bool:
    return any(_GRADIENT_NAME.search(printable(name)) for name in names)
