"""Tracing the operators that have no hand-written kernel, and fusing them into groups."""

from blobgraph.backends.cpu.device import HOST
from blobgraph.backends.interface import Device
from blobgraph.compiler.expressions.expression import Untraceable
from blobgraph.compiler.expressions.tracing import trace_operator
from blobgraph.compiler.lowering import has_tuned_kernel
from blobgraph.compiler.passes.integers import INTEGER_PRODUCTS, MOVES
from blobgraph.compiler.trace import Group, Node, Trace, Value, are_known
from blobgraph.graph.operator import Operator

_MOST_NODES = 32  # in a group


def _generating_device(node: Node[Operator]) -> Device:
    if node.device is HOST:
        return HOST
    inner = node.formula.expressions if node.formula else []  # may be larger than its outputs
    sizes = (each.size for some in (node.inputs, node.outputs, inner) for each in some)
    return node.device if all(map(node.device.can_generate, sizes)) else HOST


def trace_operators(trace: Trace) -> None:
    for node in trace.nodes:
        devices = () if are_known(node.outputs) else {node.device, _generating_device(node)}
        if not any(has_tuned_kernel(node, device) for device in devices):
            try:
                node.formula = trace_operator(node)
            except Untraceable as obstacle:
                node.obstacle = str(obstacle)


def fuse(trace: Trace) -> None:
    """Join each traced operator with the open groups that compute its inputs.

    A group is open until an operator outside it reads one of its results. So nothing between its
    first and its last node depends on it, and all of it can run in the place of the last.

    A group that reads an integer product is to be its epilogue. So it takes no second such group,
    and no rearranging, which by itself is only a view.
    """
    sums = {node.outputs[0] for node in trace.nodes if node.type in INTEGER_PRODUCTS}

    def reads_sums(group: Group) -> bool:
        return bool(sums) and any(not sums.isdisjoint(node.reads) for node in group.nodes)

    positions = {node: at for at, node in enumerate(trace.nodes)}
    open_groups: dict[Value, Group] = {}
    for node in trace.nodes:
        sources = {id(g): g for value in node.reads if (g := open_groups.get(value))}.values()
        group = Group(_generating_device(node), [node])
        # When a check fails, its operator runs in NumPy for the message, and so needs its inputs.
        may_fuse = node.formula and not (node.formula.checks or node.is_folded)
        for source in sources:
            for member in source.nodes:
                for value in member.outputs:
                    del open_groups[value]
            fits = len(source.nodes) + len(group.nodes) <= _MOST_NODES
            fits = fits and not (reads_sums(source) and (node.type in MOVES or reads_sums(group)))
            if may_fuse and fits and source.device is group.device:
                group.nodes.extend(trace.groups.pop(source.nodes[-1]).nodes)
        if node.formula:
            group.nodes.sort(key=positions.__getitem__)
            trace.groups[node] = group
        if may_fuse:
            open_groups |= {value: group for member in group.nodes for value in member.outputs}


def delay_integer_products(trace: Trace) -> None:
    """Move each to just before the first kernel that reads its sums, which may be its epilogue."""
    waiting: dict[Value, Node[Operator]] = {}
    nodes: list[Node[Operator]] = []
    for node in trace.nodes:
        kernel = trace.groups.get(node) or trace.patterns.get(node)
        readers = kernel.nodes if kernel else [] if node.formula else [node]
        nodes += [waiting.pop(x) for reader in readers for x in reader.reads if x in waiting]
        if node.type in INTEGER_PRODUCTS:
            waiting[node.outputs[0]] = node
        else:
            nodes.append(node)
    trace.nodes = [*nodes, *waiting.values()]
