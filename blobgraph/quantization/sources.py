"""The forms in which a float model can be given."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from blobgraph.errors import require
from blobgraph.graph.dataflow import all_operators
from blobgraph.graph.net import Net
from blobgraph.graph.spec import DType, Spec
from blobgraph.io.nets import as_net
from blobgraph.proto.caffe2_pb2 import NetDef
from blobgraph.quantization.graph import Sample
from blobgraph.runtime.predictor import Predictor

_QUANTIZED = "Int8", "QuantizeLinear", "DequantizeLinear", "ConvInteger", "MatMulInteger"


class Source(NamedTuple):
    """A copy of the user's model."""

    net: NetDef
    weights: dict[str, Any]
    dtypes: dict[str, DType]
    shapes: dict[str, tuple[int | str, ...]]
    """Of the inputs, as far as an ONNX model declares them. A free size has a name."""
    header: Any = None
    """An ONNX model with nothing but its inputs and its metadata."""


class Interface(NamedTuple):
    """What an exported model must have in common with the float model."""

    inputs: dict[str, Spec]
    free_axes: dict[str, dict[int, str]]
    """Those that are declared free, or that vary among the samples."""
    free_batch: bool
    header: Any


def read_source(model: Any) -> Source:
    declared: tuple[Any, ...] = {}, {}
    if isinstance(model, tuple | list):
        require(len(model) == 2, "Give the init net and the predict net as a pair.")
        init, net = model
        model = Predictor(init if isinstance(init, Mapping) else as_net(init), as_net(net))
    elif not isinstance(model, Predictor):
        require(not isinstance(model, Net | NetDef), "Give the net in a pair with its parameters.")
        declared, model = _declared(model), Predictor(model)
    weights, encoded, *_ = model.__getstate__()
    net = NetDef.FromString(encoded)
    net.external_output[:] = net.external_output[:] or net.op[-1].output[:1]
    for op in all_operators(net):
        require(
            not op.type.startswith(_QUANTIZED),
            f'The model is quantized already: it has {op.type}, at "{"".join(op.output[:1])}". '
            "Give the float model that it was made from.",
        )
    return Source(net, weights, *declared)


def _declared(model: Any) -> tuple[Any, ...]:
    """The last three fields of the `Source` for an ONNX model."""
    from blobgraph.io.onnx.importer.files import read_model
    from blobgraph.io.onnx.loading import read_onnx

    dtypes = {x.name: x.declared for x in read_onnx(model).inputs}
    whole = read_model(model)[0]
    header = type(whole)(metadata_props=whole.metadata_props)
    header.graph.input.extend(x for x in whole.graph.input if x.name in dtypes)
    types = {x.name: x.type.tensor_type for x in header.graph.input}
    shapes = {
        name: tuple(
            size.dim_value if size.dim_value > 0 else size.dim_param or f"size{axis}"
            for axis, size in enumerate(types[name].shape.dim)
        )
        for name in dtypes
        if types[name].HasField("shape")
    }
    return dtypes, shapes, header


def interface_of(source: Source, samples: Sequence[Sample]) -> Interface:
    free: dict[str, dict[int, str]] = {}
    names: dict[tuple[int, ...], str] = {}
    for blob in samples[0]:
        sizes = enumerate(zip(*(sample[blob].shape for sample in samples)))
        varying = {at: names.setdefault(n, f"size{len(names)}") for at, n in sizes if len({*n}) > 1}
        declared = enumerate(source.shapes.get(blob, ()))
        named = {axis: size for axis, size in declared if isinstance(size, str)}
        free[blob] = {axis: name for axis, name in varying.items() if axis} | named
    specs = {name: Spec.of(x) for name, x in samples[0].items()}
    return Interface(specs, free, not source.shapes, source.header)
