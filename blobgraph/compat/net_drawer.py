"""Nets and plans as graphs, handed over as the pydot objects that Caffe2's programs expect."""

import json
from collections.abc import Callable, Iterable, Sequence
from types import ModuleType
from typing import Any, Protocol, TypeAlias

from blobgraph.errors import Error, import_extra, warn
from blobgraph.files import PathLike, atomic_write, naming
from blobgraph.graph.dataflow import VersionedBlob, versioned
from blobgraph.proto.caffe2_pb2 import ExecutionStep, NetDef, OperatorDef, PlanDef
from blobgraph.view.dot import Graph, Key, dot_string, quoted

OP_STYLE = {"shape": "box", "color": "#0F9D58", "style": "filled", "fontcolor": "#FFFFFF"}
BLOB_STYLE = {"shape": "octagon"}


class _HasNet(Protocol):
    """A Net or a ModelHelper."""

    def Proto(self) -> NetDef: ...


Operators: TypeAlias = _HasNet | NetDef | Iterable[OperatorDef]
OpNodeProducer: TypeAlias = Callable[[OperatorDef, int], Any]
BlobNodeProducer: TypeAlias = Callable[..., Any]

_BLANK_PNG = bytes.fromhex(
    "89504e470d0a1a0a 0000000d 49484452 00000001 00000001 0800000000 3a7e9b55"
    "0000000a 49444154 789c63f80f0001010100 b138f614 00000000 49454e44 ae426082"
)


def _pydot() -> ModuleType:
    return import_extra("pydot", "plots", "Drawing a net")


def _as_pydot(graph: Graph[Key], rankdir: str, produce: Callable[[Key], Any] | None = None) -> Any:
    """`produce` makes each key's `pydot.Node`, in place of the graph's own attributes for it."""
    pydot, nodes = _pydot(), {}
    result = pydot.Dot(dot_string(graph.name), rankdir=rankdir)
    for key, style in graph.nodes.items():
        nodes[key] = produce(key) if produce else pydot.Node(dot_string(str(key)), **quoted(style))
        result.add_node(nodes[key])
    for source, target, style in graph.edges:
        result.add_edge(pydot.Edge(nodes[source], nodes[target], **quoted(style)))
    return result


def _title(op: OperatorDef) -> str:
    return f"{op.name}/{op.type}" if op.name else op.type


def _name_and_operators(given: Operators) -> tuple[str, Sequence[OperatorDef]]:
    source = given.Proto() if hasattr(given, "Proto") else given
    if isinstance(source, NetDef):
        return source.name or "unnamed", source.op
    if isinstance(source, Iterable):
        operators = list(source)
        if all(isinstance(op, OperatorDef) for op in operators):
            return "unnamed", operators
    raise Error(f"Only a net, a model or a list of operators can be drawn, not {source!r:.80}.")


def _dataflow(name: str, ops: Sequence[OperatorDef]) -> Graph[int | VersionedBlob]:
    """A node for each operator, by its index, and one for each version of a blob."""
    graph = Graph[int | VersionedBlob](name)
    for index, (read, written) in enumerate(versioned(ops, {})):
        graph.nodes[index] = {"label": _title(ops[index])}
        graph.nodes |= {value: {"label": value[0]} for value in (*read, *written)}
        for value in read:
            graph.add_edge(value, index)
        for value in written:
            graph.add_edge(index, value)
    return graph


def GetOpNodeProducer(append_output: bool, **kwargs: Any) -> OpNodeProducer:
    """A maker of operators' nodes with these attributes; with `append_output` they list those."""

    def produce(op: OperatorDef, op_id: int) -> Any:
        lines = [f"{_title(op)} (op#{op_id})", *(op.output if append_output else ())]
        return _pydot().Node(dot_string("\n".join(lines)), **kwargs)

    return produce


def GetBlobNodeProducer(**kwargs: Any) -> BlobNodeProducer:
    """A maker of blobs' nodes with these attributes. It gets a name and a label, both quoted."""

    def produce(node_name: str, label: str) -> Any:
        return _pydot().Node(node_name, label=label, **kwargs)

    return produce


def GetPydotGraph(
    operators_or_net: Operators,
    name: str | None = None,
    rankdir: str = "LR",
    op_node_producer: OpNodeProducer | None = None,
    blob_node_producer: BlobNodeProducer | None = None,
) -> Any:
    """A `pydot.Dot` of the operators and blobs. A blob has a node for each time it is written."""
    own_name, ops = _name_and_operators(operators_or_net)
    op_node = op_node_producer or GetOpNodeProducer(False, **OP_STYLE)
    blob_node = blob_node_producer or GetBlobNodeProducer(**BLOB_STYLE)

    def produce(key: int | VersionedBlob) -> Any:
        if isinstance(key, int):
            return op_node(ops[key], key)
        blob, version = key
        return blob_node(dot_string(f"{blob}#{version}"), label=dot_string(blob))

    return _as_pydot(_dataflow(name or own_name, ops), rankdir, produce)


def GetPydotGraphMinimal(
    operators_or_net: Operators,
    name: str | None = None,
    rankdir: str = "LR",
    minimal_dependency: bool = False,
    op_node_producer: OpNodeProducer | None = None,
) -> Any:
    """A `pydot.Dot` of the operators alone; with `minimal_dependency`, less the implied edges."""
    own_name, ops = _name_and_operators(operators_or_net)
    op_node = op_node_producer or GetOpNodeProducer(False, **OP_STYLE)
    graph = Graph[int](name or own_name)
    writer: dict[str, int] = {}
    ancestors: list[int] = []  # For each operator, a bit for each one that it depends on.
    for index, op in enumerate(ops):
        graph.nodes[index] = {}
        parents = dict.fromkeys(writer[blob] for blob in op.input if blob in writer)
        indirect = 0
        for parent in parents:
            indirect |= ancestors[parent]
        for parent in parents:
            if not (minimal_dependency and indirect >> parent & 1):
                graph.add_edge(parent, index)
        ancestors.append(indirect | sum(1 << parent for parent in parents))
        writer.update(dict.fromkeys(op.output, index))
    return _as_pydot(graph, rankdir, lambda index: op_node(ops[index], index))


def GetGraphInJson(operators_or_net: Operators, output_filepath: PathLike) -> None:
    """Write the nodes and edges of `GetPydotGraph` as JSON."""
    graph = _dataflow(*_name_and_operators(operators_or_net))
    ids = {key: number for number, key in enumerate(graph.nodes)}
    nodes = [
        {"id": ids[key], **attributes}
        | ({"op_id": key, "type": "op"} if isinstance(key, int) else {"type": "blob"})
        for key, attributes in graph.nodes.items()
    ]
    edges = [{"source": ids[source], "target": ids[target]} for source, target, _ in graph.edges]
    with naming("write", output_filepath), atomic_write(output_filepath) as file:
        file.write(json.dumps({"nodes": nodes, "edges": edges}).encode())


def GetOperatorMapForPlan(plan_def: PlanDef) -> dict[str, Sequence[OperatorDef]]:
    """The operators of each of a plan's nets, by `<plan>_<net>`."""
    return {
        f"{plan_def.name}_{net.name or f'network_{index}'}": net.op
        for index, net in enumerate(plan_def.network)
    }


def GetPlanGraph(plan_def: PlanDef, name: str | None = None, rankdir: str = "TB") -> Any:
    """A `pydot.Dot` in which solid edges say "and then", and dashed ones lead to a step's parts."""
    graph = Graph[str](name or plan_def.name)
    part_of = {"arrowhead": "dot", "style": "dashed"}

    def add_step(step: ExecutionStep, path: str) -> str:
        times = f"{step.num_iter} times" * (step.num_iter > 1)
        until = f"until {step.should_stop_blob}" * bool(step.should_stop_blob)
        label = "\n".join(filter(None, [step.name, times, until]))
        graph.nodes[path] = {"label": label, **OP_STYLE}
        for index, net in enumerate(step.network):
            graph.nodes[f"{path}_net{index}"] = {"label": net}
            graph.add_edge(path, f"{path}_net{index}", **part_of)
        parts = add_steps(step.substep, path, in_turn=not step.concurrent_substeps)
        for part in parts if step.concurrent_substeps else parts[:1]:
            graph.add_edge(path, part, **part_of)
        return path

    def add_steps(steps: Iterable[ExecutionStep], path: str, in_turn: bool) -> list[str]:
        paths = [add_step(step, f"{path}_{index}") for index, step in enumerate(steps)]
        for earlier, later in zip(paths, paths[1:] if in_turn else []):
            graph.add_edge(earlier, later)
        return paths

    add_steps(plan_def.execution_step, "step", in_turn=True)
    return _as_pydot(graph, rankdir)


def GetGraphPngSafe(func: Callable[..., Any], *args: Any, **kwargs: Any) -> bytes:
    """A PNG of the graph `func(*args, **kwargs)`; or, with a warning, a blank one if that fails."""
    try:
        return bytes(func(*args, **kwargs).create_png())
    except Exception as error:
        warn(f"The graph could not be drawn, which takes Graphviz's program dot: {error}")
        return _BLANK_PNG
