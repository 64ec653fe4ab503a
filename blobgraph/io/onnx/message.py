"""Writing terms as an ONNX model."""

from collections.abc import Container, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from blobgraph.errors import Error, import_extra, require
from blobgraph.graph.names import UniqueNames
from blobgraph.io.onnx.terms import Node, Operand, Source, Subgraph, Term
from blobgraph.proto.wire import MAX_MESSAGE_BYTES

OPSET, _IR_VERSION = 18, 8


def import_onnx() -> ModuleType:
    return import_extra("onnx", "onnx", "Exporting to ONNX")


def in_order(outputs: Sequence[Term], skip: Container[Source] = ()) -> list[Source]:
    """All that the outputs need, each after what it reads. That includes what bodies borrow."""
    done: dict[Source, None] = {}
    pending = [(term.source, False) for term in reversed(outputs)]
    while pending:
        source, is_ready = pending.pop()
        if source in done or source in skip:
            continue
        if is_ready or source.node is None:
            done[source] = None
        else:
            pending += [(source, True), *((each, False) for each in _needs(source.node)[::-1])]
    return list(done)


def _bodies(node: Node | None) -> list[Subgraph]:
    return [x for x in node.attributes.values() if isinstance(x, Subgraph)] if node else []


def _needs(node: Node) -> list[Source]:
    needs = [term.source for term in node.inputs if term is not None]
    for body in _bodies(node):
        around = {term.source for term in body.borrowed}
        inside = in_order(body.outputs, around)
        read = [x.source for x in body.outputs]
        read += [each for source in inside if source.node for each in _needs(source.node)]
        needs += [source for source in read if source in around]
    return needs


def everything_in(outputs: Sequence[Term]) -> Iterator[Source]:
    """All that the outputs need, also within bodies."""
    for source in in_order(outputs):
        yield source
        for body in _bodies(source.node):
            yield from everything_in(body.outputs)


class _Writer:
    def __init__(self) -> None:
        self.onnx = import_onnx()
        self.names: dict[Source, str] = {}
        self.initializers: list[Any] = []
        self._unique = UniqueNames()

    def name(self, source: Source, wish: str) -> str:
        self.names[source] = self._unique.claim(wish)
        return self.names[source]

    def graph(
        self, title: str, inputs: list[Any], outputs: Sequence[tuple[str, Term]], describe: Any
    ) -> Any:
        """An output that is no new result of a node is copied, as ONNX needs a name for each."""
        finals = [
            term if self._is_new(term, outputs[:at]) else term.op("Identity")
            for at, (_, term) in enumerate(outputs)
        ]
        known = dict(self.names)
        infos = [
            describe(self.name(final.source, wish), term)
            for (wish, term), final in zip(outputs, finals)
        ]
        by_node: dict[Node, dict[int, Source]] = {}
        for source in in_order(finals, known):
            if source not in self.names:
                self.name(source, source.name or (source.node.kind if source.node else "constant"))
            if source.node is not None:
                by_node.setdefault(source.node, {})[source.index] = source
            else:
                self._add_initializer(source)
        nodes = [self._node(node, results) for node, results in by_node.items()]
        return self.onnx.helper.make_graph(nodes, title, inputs, infos)

    def _is_new(self, term: Term, earlier: Sequence[tuple[str, Term]]) -> bool:
        is_repeated = any(term.source is other.source for _, other in earlier)
        return term.source.node is not None and term.source not in self.names and not is_repeated

    def _add_initializer(self, source: Source) -> None:
        array = np.asarray(source.array)
        self.initializers.append(self.onnx.numpy_helper.from_array(array, self.names[source]))

    def _node(self, node: Node, results: dict[int, Source]) -> Any:
        inputs = ["" if term is None else self.names[term.source] for term in node.inputs]
        outputs = [
            self.names[results[index]] if index in results else self._unique.claim("unused")
            for index in range(node.output_count)
        ]
        attributes = {name: self._attribute(value) for name, value in node.attributes.items()}
        name = self._unique.claim(f"{node.kind}:{outputs[0]}")
        return self.onnx.helper.make_node(node.kind, inputs, outputs, name, **attributes)

    def _attribute(self, value: Any) -> Any:
        if isinstance(value, np.dtype):
            return self.onnx.helper.np_dtype_to_tensor_dtype(value)
        if not isinstance(value, Subgraph):
            return int(value) if isinstance(value, bool) else value
        outer = dict(self.names)
        inputs = [
            self._loosely(self.name(x.source, x.source.name or "round"), x) for x in value.inputs
        ]
        graph = self.graph("body", inputs, [("result", x) for x in value.outputs], self._loosely)
        self.names = outer
        return graph

    def _loosely(self, name: str, term: Term) -> Any:
        return self.info(name, term, [None] * term.ndim if isinstance(term, Operand) else [])

    def info(self, name: str, term: Term, shape: Sequence[int | str | None]) -> Any:
        return self.onnx.helper.make_tensor_value_info(name, self._attribute(term.dtype), shape)


def make_model(
    title: str,
    inputs: Mapping[str, Operand],
    outputs: Mapping[str, Operand],
    named_axes: Mapping[str, Sequence[tuple[str, int]]],
) -> Any:
    """A model that has passed ONNX's checker. Free sizes that go together share a name."""
    writer = _Writer()
    onnx = writer.onnx
    symbols = {
        tuple(trial.shape[axis] for trial in inputs[blob].trials): symbol
        for symbol, ((blob, axis), *_) in named_axes.items()
    }

    def describe(name: str, x: Operand) -> Any:
        shape: list[int | str | None] = []
        for axis, sizes in enumerate(zip(*(trial.shape for trial in x.trials))):
            if x.source.node is None and x.array is None and not x.is_fixed(axis):
                symbols.setdefault(
                    sizes, f"{name}_rows" if "batch" in symbols.values() else "batch"
                )
            shape.append(sizes[0] if x.is_fixed(axis) else symbols.get(sizes))
        return writer.info(name, x, shape)

    weights = (source.array for source in set(everything_in(list(outputs.values()))))
    nbytes = sum(array.nbytes for array in weights if array is not None)
    require(nbytes < MAX_MESSAGE_BYTES, "Its parameters are past ONNX's limit of 2 GiB for a file.")
    infos = [describe(writer.name(x.source, name), x) for name, x in inputs.items()]
    named = [(name + "_out" * (name in inputs), x) for name, x in outputs.items()]
    model = onnx.helper.make_model(
        writer.graph(title, infos, named, describe),
        producer_name="blobgraph",
        ir_version=_IR_VERSION,
        opset_imports=[onnx.helper.make_opsetid("", OPSET)],
    )
    model.graph.initializer.extend(writer.initializers)
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise Error(f"ONNX's checker refuses the model: {str(error).strip()}") from None
    return model
