"""The stand-ins that an exported init net puts in a model's inputs, so that those blobs exist."""

import itertools
from collections import Counter

from blobgraph.graph.roles import Role, input_roles
from blobgraph.proto.caffe2_pb2 import NetDef, OperatorDef

PLACEHOLDER_SHAPE = (1, 1)


def looks_like_placeholder(op: OperatorDef) -> bool:
    """Whether the operator fills a blob in the way that exporters fill inputs.

    The mobile exporter gives a 1 x 1 zero, Detectron's no values, and the model zoo one zero. An
    operator with a name never counts: our exports name real parameters that look like this.
    """
    if op.name or op.input or op.type not in ("GivenTensorFill", "ConstantFill"):
        return False
    arguments = {argument.name: argument for argument in op.arg}
    shape = tuple(arguments["shape"].ints) if "shape" in arguments else ()
    small = [(0,), PLACEHOLDER_SHAPE, *[(1,)] * (op.type == "ConstantFill")]
    values = [arguments[name] for name in ("value", "values") if name in arguments]
    return shape in small and not any(v.f or v.i or v.s or any(v.floats) for v in values)


def placeholders(init_net: NetDef, predict_net: NetDef) -> set[str]:
    """The predict net's inputs for which the init net has no real value, though it fills them."""
    roles = input_roles(predict_net)
    writes = Counter(name for op in init_net.op for name in op.output)
    if not writes.keys() >= roles.keys():  # an exporter would have left out no input
        return set()
    alike = {
        name: op
        for op in init_net.op
        if looks_like_placeholder(op)
        for name in op.output
        if name in roles and writes[name] == 1
    }
    # Exporters declare the inputs before the parameters, and fill them after those.
    declared, filled = list(predict_net.external_input), list(writes)
    filled_early = filled[: filled.index(declared[0])] if declared and declared[0] in alike else []
    declared_late = set(itertools.dropwhile(alike.__contains__, declared))

    def is_parameter(name: str) -> bool:
        if roles[name] in (Role.WEIGHT, Role.BIAS):
            return name in filled_early or alike[name].type == "ConstantFill"
        return roles[name] is Role.UNKNOWN and name in filled_early and name in declared_late

    return {name for name in alike if not is_parameter(name)}
