"""Converts a trained model of the first Caffe into an init net and a predict net."""

import argparse
from collections.abc import Sequence
from typing import Any

import numpy as np

from blobgraph.compat.caffe_layers import Translation
from blobgraph.errors import Error, require
from blobgraph.files import naming
from blobgraph.graph import dataflow
from blobgraph.graph.definitions import CreateOperator
from blobgraph.graph.spec import Array
from blobgraph.io.messages import TryReadProtoWithClass, read_bytes
from blobgraph.io.nets import write_net
from blobgraph.proto.caffe2_pb2 import NetDef, TensorProtos
from blobgraph.proto.caffe_net_pb2 import TEST, TRAIN, NetParameter, NetState
from blobgraph.proto.tensors import Caffe2TensorToNumpyArray, NumpyArrayToCaffe2Tensor

__all__ = ["ConvertTensorProtosToInitNet", "TranslateModel"]


def _meets(state: Any, rule: Any) -> bool:
    return (
        (not rule.HasField("phase") or rule.phase == state.phase)
        and (not rule.HasField("min_level") or rule.min_level <= state.level)
        and (not rule.HasField("max_level") or rule.max_level >= state.level)
        and set(rule.stage) <= set(state.stage)
        and set(rule.not_stage).isdisjoint(state.stage)
    )


def _is_wanted(state: Any, layer: Any) -> bool:
    if layer.include:
        return any(_meets(state, rule) for rule in layer.include)
    return not any(_meets(state, rule) for rule in layer.exclude)


def _array(blob: Any) -> Array:
    shape = (blob.num, blob.channels, blob.height, blob.width) if blob.num else blob.shape.dim
    values = np.array(blob.data or blob.double_data, np.float32)
    require(
        values.size == np.prod(shape), f"A blob has {values.size} values for the shape {shape}."
    )
    return values.reshape(tuple(shape))


def TranslateModel(
    caffe_net: Any,
    pretrained_net: Any,
    is_test: bool = False,
    net_state: Any = None,
    remove_legacy_pad: bool = False,
    input_dims: Sequence[int] | None = None,
) -> tuple[NetDef, TensorProtos]:
    """A net and its parameters, from the NetParameter of a .prototxt and that of a .caffemodel."""
    require(not remove_legacy_pad, "remove_legacy_pad is not supported; the net runs without it.")
    require(not caffe_net.layers, "The net is in Caffe's old format. Use upgrade_net_proto_text.")
    own, phase = caffe_net.state, TEST if is_test else TRAIN
    state = net_state or NetState(phase=phase, level=own.level, stage=own.stage)
    trained = {layer.name: layer.blobs for layer in (*pretrained_net.layer, *pretrained_net.layers)}
    translation = Translation(is_test)
    for layer in caffe_net.layer:
        try:
            if _is_wanted(state, layer):
                translation.add(layer, [*map(_array, trained.get(layer.name, ()))])
        except Error as error:
            raise Error(f'Layer "{layer.name}": {error}') from None
    params = (NumpyArrayToCaffe2Tensor(value, name) for name, value in translation.params.items())
    return NetDef(name=caffe_net.name, op=translation.ops), TensorProtos(protos=params)


def ConvertTensorProtosToInitNet(net_params: TensorProtos, input_name: str) -> NetDef:
    """A net that fills the parameters, and the input with a placeholder."""
    net = NetDef()
    for tensor in net_params.protos:
        values = Caffe2TensorToNumpyArray(tensor)
        net.op.append(
            CreateOperator("GivenTensorFill", [], tensor.name, shape=values.shape, values=values)
        )
    net.op.append(CreateOperator("ConstantFill", [], input_name, shape=[1]))
    return net


def _read(path: str) -> NetParameter:
    with naming("read", path):
        return TryReadProtoWithClass(NetParameter, read_bytes(path))


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="caffe_translator", description=__doc__)
    parser.add_argument("prototext", help="the net for deployment")
    parser.add_argument("caffemodel", help="its weights")
    parser.add_argument("--init_net", default="init_net.pb")
    parser.add_argument("--predict_net", default="predict_net.pb")
    options = parser.parse_args(argv)
    try:
        net, params = TranslateModel(_read(options.prototext), _read(options.caffemodel), True)
        require(net.op, f'"{options.prototext}" has no layers.')
        names = [tensor.name for tensor in params.protos]
        inputs = [name for name in dataflow.read_before_written(net.op) if name not in names]
        net.external_input[:], net.external_output[:] = inputs + names, net.op[-1].output[:1]
        write_net(ConvertTensorProtosToInitNet(params, inputs[0]), options.init_net)
        write_net(net, options.predict_net)
    except Error as error:
        parser.exit(1, f"{parser.prog}: {error}\n")


if __name__ == "__main__":
    main()
