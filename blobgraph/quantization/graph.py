"""A net in which every value has a name of its own, so that it can be rewritten freely."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from blobgraph.graph.dataflow import all_operators, nested_nets
from blobgraph.graph.definitions import instantiate
from blobgraph.graph.names import UniqueNames
from blobgraph.graph.spec import Array, Spec
from blobgraph.io.onnx.converter import needed_operators
from blobgraph.io.onnx.terms import spec_of
from blobgraph.proto.caffe2_pb2 import NetDef, OperatorDef
from blobgraph.runtime.serving.analysis import split_off_constants
from blobgraph.runtime.workspace import Workspace


class Sample(dict[str, Any]):
    """The inputs for one run."""

    def __init__(self, inputs: Mapping[str, Any], number: int) -> None:
        super().__init__(inputs)
        self.number = number
        """Of the user's sample that it is, or is a piece of."""


@dataclass
class Graph:
    header: NetDef
    """The net without its operators, and with only its data as inputs."""
    steps: list[Any]
    """Each is an `OperatorDef` or a `Layer`. Both have a `type`, an `input` and an `output`."""
    weights: dict[str, Any]
    names: UniqueNames
    pinned: set[str]
    """The blobs that must stay as they are: state, and all that branches and loops touch."""
    constants: dict[str, Array] = field(default_factory=dict)
    """The weights, and what follows from them alone."""
    specs: dict[str, Spec] = field(default_factory=dict)
    """For the first sample."""
    discrete: set[str] = field(default_factory=set)
    """The results of choices, such as a ranking, which a small error may change altogether."""

    @property
    def exposed(self) -> set[str]:
        """The blobs that more than the steps may read."""
        return self.pinned.union(self.header.external_output)

    def readers(self) -> Mapping[str, list[Any]]:
        readers = defaultdict(list)
        for step in self.steps:
            for name in dict.fromkeys(step.input):
                readers[name].append(step)
        return readers

    def writers(self) -> dict[str, Any]:
        return {name: step for step in self.steps for name in step.output}

    def is_plain_float(self, name: str) -> bool:
        spec = self.specs.get(name)
        return bool(spec and spec.dtype == np.float32) and name not in self.pinned


def workspace_with(blobs: Mapping[str, Any]) -> Workspace:
    workspace = Workspace()
    for name, value in blobs.items():
        workspace.FeedBlob(name, value)
    return workspace


def pruned(header: NetDef, ops: Iterable[OperatorDef], outputs: Collection[str] = ()) -> NetDef:
    """A net of the operators that these outputs, or else the header's, need."""
    whole, net = NetDef(op=ops), NetDef()
    net.CopyFrom(header)
    positions, needed = needed_operators(whole, outputs or header.external_output)
    net.op.extend(whole.op[position] for position in positions)
    net.external_input.extend(sorted(needed.difference(header.external_input)))
    return net


def graph_of(net: NetDef, weights: Mapping[str, Any], sample: Sample) -> Graph:
    header = NetDef(name=net.name, external_input=sample, external_output=net.external_output)
    if net.HasField("device_option"):
        header.device_option.CopyFrom(net.device_option)
    net, names = pruned(header, net.op), UniqueNames()
    weights = {name: value for name, value in weights.items() if name not in sample}
    used = (name for op in all_operators(net) for name in (*op.input, *op.output))
    for name in {*net.external_input, *weights, *used}:
        names.claim(name)
    graph = Graph(header, list(net.op), weights, names, _pinned(net, weights))
    _rename_overwritten(graph)
    _look_at_a_run(graph, net, sample)
    return graph


def _pinned(net: NetDef, weights: Collection[str]) -> set[str]:
    pinned = {name for op in net.op for name in op.output if name in weights}
    for index, op in enumerate(net.op):
        if nested_nets(op) or instantiate(net, index).updates:
            within = all_operators(NetDef(op=[op]))
            pinned.update(name for each in within for name in (*each.input, *each.output))
    return pinned


def _rename_overwritten(graph: Graph) -> None:
    """The last value of a blob keeps its name, unless that is an input's."""
    last, latest = graph.writers(), dict[str, str]()
    inputs = set(graph.header.external_input)
    graph.pinned |= inputs.intersection(graph.header.external_output, last)
    for op in graph.steps:
        op.input[:] = [latest.get(name, name) for name in op.input]
        for name in op.output:
            stays = name in graph.pinned or (last[name] is op and name not in inputs)
            latest[name] = name if stays else graph.names.claim(name)
        op.output[:] = [latest[name] for name in op.output]


def _look_at_a_run(graph: Graph, net: NetDef, sample: Sample) -> None:
    workspace = workspace_with(graph.weights | sample)
    workspace.RunNetOnce(net)
    simple = [op for op in net.op if not nested_nets(op)]
    once, _ = split_off_constants(NetDef(op=simple), frozenset({*sample, *graph.pinned}))
    fixed = {*graph.weights, *(name for op in once.op for name in op.output)} - graph.pinned
    for name in filter(workspace.tensor_in, workspace.Blobs()):
        if isinstance(value := workspace.FetchBlob(name), np.ndarray):
            graph.specs[name] = spec_of(value, "if" if name in fixed else "i")
            graph.constants |= {name: value} if name in fixed else {}
    read = {*graph.readers(), *graph.exposed}
    for index, op in enumerate(net.op):
        specs = [graph.specs[name] for name in op.input if name in graph.specs]
        is_plain = len(specs) == len(op.input) and graph.pinned.isdisjoint(op.output)
        results = instantiate(net, index).output_specs(specs) if is_plain else None
        unknown = (y for name, y in zip(op.output, results or ()) if name in read and not y.known)
        if results is None or any(y.dtype.kind in "iu" for y in unknown):
            graph.discrete.update(op.output)
