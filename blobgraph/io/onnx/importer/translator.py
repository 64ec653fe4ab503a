"""Going through a model's nodes, and through the graphs and functions within them."""

import itertools
import os
from collections import ChainMap, defaultdict
from collections.abc import Container, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import onnx
from onnx import FunctionProto, GraphProto, NodeProto, OperatorSetIdProto, TensorProto
from onnx.defs import OpSchema

from blobgraph.errors import Error, require
from blobgraph.files import naming
from blobgraph.io.onnx.importer import rules  # noqa: F401  (fills the table)
from blobgraph.io.onnx.importer.contrib import contrib_function
from blobgraph.io.onnx.importer.files import ModelSource, Storage, Weights, dtype_of, read_model
from blobgraph.io.onnx.importer.functions import body_for, function_of, has_function
from blobgraph.io.onnx.importer.idioms import join_idioms
from blobgraph.io.onnx.importer.nets import NetBuilder
from blobgraph.io.onnx.importer.node import RULES, Node, Rule
from blobgraph.io.onnx.importer.values import Value, infer_types, read_type
from blobgraph.proto.caffe2_pb2 import NetDef
from blobgraph.proto.dtypes import DATA_TYPES, DataType, is_half

OLDEST_OPSET, NEWEST_OPSET = 7, 29
MOST_NODES = 1_000_000  # once the functions are filled in
MOST_NESTED = 32  # functions and graphs


class Imported(NamedTuple):
    net: NetDef
    weights: Weights
    inputs: list[Value]
    parameters: set[str]
    """The weights that can be trained. The others are tables, masks and the like."""


class _Lacking(Exception):
    """It needs a value that could not be imported, which has been noted already."""


class _Fatal(Exception):
    """It ends the import at once."""


@dataclass
class _Progress:
    refusals: dict[tuple[str, str], list[str]] = field(default_factory=lambda: defaultdict(list))
    """The names of the nodes, by their type and the reason."""
    nodes: "itertools.count[int]" = field(default_factory=itertools.count)


@dataclass(frozen=True)
class _Scope:
    """A graph or a function's body, with the values that its nodes can see."""

    net: NetBuilder
    storage: Storage
    functions: dict[tuple[str, str, str], FunctionProto]
    opsets: dict[str, int]
    progress: _Progress = field(default_factory=_Progress)
    values: ChainMap[str, Value | None] = field(default_factory=ChainMap)
    """None stands for one that could not be imported."""
    reserved: set[str] = field(default_factory=set)
    """The names of the model's outputs, until their nodes take them."""
    depth: int = 0
    prefix: str = ""

    def stored(self, name: str, tensor: TensorProto) -> Value:
        is_widened = is_half(dtype_of(tensor.data_type))  # its blob is not of the output's type
        return Value.stored(
            self.net.fresh(name) if is_widened else self._name_for(name), tensor, self.storage
        )

    def _name_for(self, name: str) -> str:
        if name in self.reserved:
            self.reserved.remove(name)
            return name
        return self.net.fresh(self.prefix + name)

    def _inner(self, values: ChainMap[str, Value | None], prefix: str) -> "_Scope":
        if self.depth >= MOST_NESTED:
            raise _Fatal(f"Its functions and graphs are nested more than {MOST_NESTED} deep.")
        return replace(self, values=values, reserved=set(), depth=self.depth + 1, prefix=prefix)

    def refuse(self, kind: str, name: str, reason: object) -> None:
        self.progress.refusals[kind, str(reason).rstrip(".")].append(self.prefix + name)

    def look_up(self, name: str) -> Value:
        require(name in self.values, f'nothing before it gives "{name}"')
        if (value := self.values[name]) is None:
            raise _Lacking
        return value

    def subgraph(self, graph: GraphProto, inputs: Sequence[Value]) -> list[Value]:
        require(len(inputs) == len(graph.input), f"its graph must take {len(inputs)} inputs")
        given = {declared.name: value for declared, value in zip(graph.input, inputs)}
        inner = self._inner(self.values.new_child({**given}), self.prefix)
        inner.follow(graph)
        return [inner.look_up(output.name) for output in graph.output]

    def follow(self, graph: GraphProto, fed: Container[str] = ()) -> None:
        _check_names(*(each.name for each in graph.initializer))
        for sparse in graph.sparse_initializer:
            self.values[sparse.values.name] = None
            self.refuse("Initializer", sparse.values.name, "it is sparse")
        for tensor in graph.initializer:
            try:
                self.values[tensor.name] = self.stored(tensor.name, tensor)._replace(
                    is_initializer=True, may_be_fed=tensor.name in fed
                )
            except Error as reason:
                self.values[tensor.name] = None
                self.refuse("Initializer", tensor.name, reason)
        self._follow_nodes(graph.node)

    def _follow_nodes(self, nodes: Iterable[NodeProto]) -> None:
        for node in nodes:
            if next(self.progress.nodes) > MOST_NODES:
                raise _Fatal(f"It is past the limit of {MOST_NODES:,} nodes.")
            _check_names(node.name, node.op_type, node.domain, *node.input, *node.output)
            _check_names(*(attribute.name for attribute in node.attribute))
            try:
                self._convert(node)
            except (Error, _Lacking) as reason:
                self.values.update(dict.fromkeys(filter(None, node.output)))
                if isinstance(reason, Error):
                    kind = f"{node.domain}.{node.op_type}".lstrip(".")
                    self.refuse(kind, node.name or "".join(node.output[:1]), reason)

    def _convert(self, node: NodeProto) -> None:
        start, stem = len(self.net.ops), self.prefix + next(filter(None, node.output), "")
        self.net.stem = f"{stem}:part"
        results = self._results(node, stem)
        renamed: dict[str, str] = {}
        for name, value in itertools.zip_longest(node.output, results):
            if name:
                if value is None:
                    raise Error(f'its output "{name}" is not supported')
                if value.name not in renamed and not value.source:
                    is_output = name in self.reserved and not is_half(value.declared)
                    new = name if is_output else self.net.fresh(self.prefix + name)
                    if self.net.rename(value.name, new, start):
                        renamed[value.name] = new
                self.values[name] = value._replace(name=renamed.get(value.name, value.name))

    def _results(self, node: NodeProto, stem: str) -> Sequence[Value | None]:
        function = self.functions.get((node.domain, node.op_type, node.overload))
        function = function or contrib_function(node)
        schema = None if function else self._schema(node)
        inputs = [self.look_up(name) if name else None for name in node.input]
        if schema:
            if (results := self._by_rule(node, schema, inputs)) is not None:
                return results
            function = function_of(schema, self.opsets[schema.domain], node, inputs)
        assert function
        given = {name: value for name, value in zip(function.input, inputs) if value}
        body, left_out = body_for(function, node), {*function.input} - given.keys()
        _leave_out(left_out, body)
        inner = self._inner(ChainMap({**given}), f"{stem}/")
        inner = replace(inner, opsets=self.opsets | _opsets(function.opset_import))
        inner._follow_nodes(body)
        pairs = zip(function.output, node.output)
        return [inner.look_up(name) if wanted else None for name, wanted in pairs]

    def _schema(self, node: NodeProto) -> OpSchema:
        domain = _domain(node.domain)
        opset = self.opsets.get(domain, 0)
        try:
            schema = onnx.defs.get_schema(node.op_type, opset, domain)
        except (onnx.defs.SchemaError, TypeError):
            raise Error("blobgraph has no such operator") from None
        require(has_function(schema) or _rule_of(schema), "blobgraph has no such operator")
        if not domain and opset < OLDEST_OPSET:
            is_same = onnx.defs.get_schema(node.op_type, OLDEST_OPSET).since_version <= opset
            require(is_same, f"opset {opset} is too old; upgrade it with onnx.version_converter")
        return schema

    def _by_rule(
        self, proto: NodeProto, schema: OpSchema, inputs: list[Value | None]
    ) -> list[Value | None] | None:
        if not (rule := _rule_of(schema)):
            return None
        tells_types = proto.op_type in ("Constant", "If", "Loop", "Scan")
        opset = self.opsets[schema.domain]
        types = [] if tells_types else infer_types(proto, schema, opset, inputs)
        node = Node(proto, schema, self, types)
        if (built := rule(node, *inputs)) is None:
            require(has_function(schema), "it is not supported for these inputs")
            return None
        require(not node.unread, f"its attributes {sorted(node.unread)} are not supported")
        results: list[Value | None] = []
        for at, result in enumerate(built if isinstance(built, list) else [built]):
            inferred = next(iter(types[at:]), None)
            if isinstance(result, Value) and inferred:
                shape = inferred[1] if result.shape is None else result.shape
                results.append(result._replace(declared=inferred[0], shape=shape))
            elif isinstance(result, Value):
                results.append(result)
            else:
                results.append(inferred and Value(self.net.blob(result), *inferred))
        return results


def _leave_out(names: set[str], nodes: Iterable[NodeProto]) -> None:
    for node in nodes:
        node.input[:] = ["" if name in names else name for name in node.input]
        for graph in (each.g for each in node.attribute if each.HasField("g")):
            own = {each.name for each in (*graph.input, *graph.initializer)}
            _leave_out(names - own, graph.node)


def _check_names(*names: object) -> None:
    """Protobuf gives bytes for a name that is not UTF-8."""
    if bytes in map(type, names):
        raise _Fatal("It is damaged: some of its names are not text.")


def _rule_of(schema: OpSchema) -> Rule | None:
    is_known = not schema.domain and schema.since_version <= NEWEST_OPSET
    return RULES.get(schema.name) if is_known else None


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _opsets(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {_domain(each.domain): each.version for each in imports}


def translate(source: ModelSource) -> Imported:
    is_path = isinstance(source, str | os.PathLike)
    with naming("import", source) if is_path else nullcontext():  # type: ignore[arg-type]
        try:
            return _translate(*read_model(source))
        except _Fatal as reason:
            raise Error(str(reason)) from None


def _translate(model: onnx.ModelProto, storage: Storage) -> Imported:
    graph, net, opsets = model.graph, NetBuilder(), _opsets(model.opset_import)
    opset, newest = opsets.get("", 0), onnx.defs.onnx_opset_version()
    require(opset <= newest, f"It has opset {opset}, but onnx knows only {newest}. Upgrade onnx.")
    _check_names(graph.name, *(each.name for each in (*graph.input, *graph.output)))
    functions = {(each.domain, each.name, each.overload): each for each in model.functions}
    outputs, filled = [each.name for each in graph.output], {x.name for x in graph.initializer}
    scope = _Scope(net, storage, functions, opsets, reserved={*map(net.fresh, {*outputs})})
    inputs = []
    for declared in (each for each in graph.input if each.name not in filled):
        try:
            inputs.append(x := Value(scope._name_for(declared.name), *read_type(declared.type)))
            if is_half(x.declared):
                x = x._replace(name=net.fresh(f"{x.name}:float"))
                net.add("Cast", [inputs[-1]], [x.name], to=DataType.FLOAT)
            scope.values[declared.name] = x
        except Error as reason:
            scope.values[declared.name] = None
            scope.refuse("Input", declared.name, reason)
    # Before IR version 4, all initializers had to be listed as inputs, constants too.
    scope.follow(graph, {x.name for x in graph.input} if model.ir_version >= 4 else ())
    if scope.progress.refusals:
        raise Error(_report(scope.progress.refusals))
    for name in dict.fromkeys(outputs):
        require(name in scope.values, f'No node gives the output "{name}".')
        y = scope.look_up(name)
        if net.blob(y) != name and name not in {x.name for x in inputs}:
            if is_half(y.declared):
                net.add("Cast", [y], [name], to=DATA_TYPES[y.declared])
            else:
                net.add("Copy", [y], [name])
    join_idioms(net, outputs)
    predict = NetDef(name=graph.name or "model", op=net.constants + net.ops)
    predict.external_input.extend([*(x.name for x in inputs), *net.weights])
    predict.external_output.extend(outputs)
    return Imported(predict, net.weights, inputs, net.parameters)


def _report(refusals: dict[tuple[str, str], list[str]]) -> str:
    lines = ["These parts of the model are not supported:"]
    for (kind, reason), names in refusals.items():
        more = f" and {len(names) - 3} more" * (len(names) > 3)
        listed = ", ".join(f'"{name}"' for name in names[:3])
        lines.append(f"  {kind} {listed}{more}: {reason}.")
    return "\n".join(lines)
