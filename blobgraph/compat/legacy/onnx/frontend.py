"""Converting nets to ONNX."""

from collections.abc import Mapping, Sequence
from typing import Any

from blobgraph.errors import import_extra, require
from blobgraph.graph.spec import Spec
from blobgraph.io.nets import NetSource
from blobgraph.io.onnx import export_onnx

__all__ = ["Caffe2Frontend", "caffe2_net_to_onnx_graph", "caffe2_net_to_onnx_model"]

_ValueInfo = Mapping[str, tuple[int, Sequence[int]]]


def caffe2_net_to_onnx_model(
    predict_net: NetSource, init_net: NetSource | None = None, value_info: _ValueInfo | None = None
) -> Any:
    """An `onnx.ModelProto`. `value_info` has each input's ONNX data type and shape."""
    require(value_info, 'Give value_info, as in {"data": (onnx.TensorProto.FLOAT, (1, 3, 8, 8))}.')
    dtype_of = import_extra("onnx", "onnx", "Exporting to ONNX").helper.tensor_dtype_to_np_dtype
    specs = {
        n: Spec(tuple(shape), dtype_of(kind)) for n, (kind, shape) in (value_info or {}).items()
    }
    return export_onnx(init_net or {}, predict_net, specs, free_batch=False)


def caffe2_net_to_onnx_graph(
    predict_net: NetSource, init_net: NetSource | None = None, value_info: _ValueInfo | None = None
) -> Any:
    """The graph of `caffe2_net_to_onnx_model`, which uses opset 18."""
    return caffe2_net_to_onnx_model(predict_net, init_net, value_info).graph


class Caffe2Frontend:
    """The module's functions, as a class."""

    caffe2_net_to_onnx_graph = staticmethod(caffe2_net_to_onnx_graph)
    caffe2_net_to_onnx_model = staticmethod(caffe2_net_to_onnx_model)
