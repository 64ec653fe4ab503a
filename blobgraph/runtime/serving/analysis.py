"""Which parts of a predict net are constant, conditional, or have effects."""

from collections import Counter
from collections.abc import Iterator

from blobgraph.compiler.passes.integers import dequantized_weights
from blobgraph.graph.dataflow import all_operators, nested_nets
from blobgraph.graph.definitions import instantiate
from blobgraph.graph.operator import OPERATORS, find_operator, is_built_in
from blobgraph.graph.roles import input_roles
from blobgraph.proto.caffe2_pb2 import NetDef, OperatorDef
from blobgraph.runtime.eager import WorkspaceOperator


def inputs_of(net: NetDef) -> list[str]:
    """The declared inputs, and then any others that the net reads before it writes them."""
    return list(dict.fromkeys([*net.external_input, *input_roles(net)]))


def operators_with_effects(net: NetDef) -> Iterator[OperatorDef]:
    """Those that two calls must not run at once. A user's own may not be thread-safe."""
    for index, op in enumerate(net.op):
        if not all(map(is_built_in, _kinds_within(op))):
            yield op
        elif _is_branching(op):
            for body in nested_nets(op):
                yield from operators_with_effects(body)
        elif not instantiate(net, index).is_pure:
            yield op


def _kinds_within(op: OperatorDef) -> set[type]:
    ops = [op, *(inner for body in nested_nets(op) for inner in all_operators(body))]
    return {OPERATORS[each.type] for each in ops if each.type in OPERATORS}


def _is_branching(op: OperatorDef) -> bool:
    """Whether it runs nets in a workspace, as If does."""
    return bool(nested_nets(op)) and issubclass(find_operator(op.type), WorkspaceOperator)


def written_by_branches(net: NetDef) -> set[str]:
    """The blobs that branches and loops write. A run that skips those would leave old values."""
    holders = (op for op in net.op if op.type != "Do" and _is_branching(op))
    branches = (branch for op in holders for branch in nested_nets(op))
    return {name for branch in branches for op in all_operators(branch) for name in op.output}


def split_off_constants(net: NetDef, fed: frozenset[str]) -> tuple[NetDef, NetDef]:
    """Split the net into the operators that need to run only once, and the rest."""
    once, each_run = (NetDef(name=net.name, device_option=net.device_option) for _ in range(2))
    writes, inputs = Counter(name for op in net.op for name in op.output), set(inputs_of(net))
    constant = inputs - fed - writes.keys()
    # An operator that holds a net may write blobs that it does not list.
    can_fold = not any(map(nested_nets, net.op))
    left_to_compiler = dequantized_weights(net)
    for op in net.op:
        is_sole_writer = all(writes[name] == 1 and name not in inputs for name in op.output)
        is_constant = find_operator(op.type).is_pure and constant.issuperset(op.input)
        if can_fold and is_constant and is_sole_writer and left_to_compiler.isdisjoint(op.output):
            constant.update(op.output)
            once.op.append(op)
        else:
            each_run.op.append(op)
    return once, each_run
