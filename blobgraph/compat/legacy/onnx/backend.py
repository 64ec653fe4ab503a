"""Running ONNX models."""

from typing import Any

from blobgraph.io.onnx import import_onnx
from blobgraph.io.onnx.backend import (
    PreparedModel,
    device_option,
    is_compatible,
    prepare,
    run_model,
    run_node,
    supports_device,
)
from blobgraph.proto.caffe2_pb2 import NetDef

__all__ = [
    "Caffe2Backend",
    "Caffe2Rep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]

Caffe2Rep = PreparedModel


class Caffe2Backend:
    """The module's functions, as a class."""

    is_compatible = staticmethod(is_compatible)
    prepare = staticmethod(prepare)
    run_model = staticmethod(run_model)
    run_node = staticmethod(run_node)
    supports_device = staticmethod(supports_device)

    @staticmethod
    def onnx_graph_to_caffe2_net(
        model: Any, device: str | None = None, opset_version: int | None = None
    ) -> tuple[NetDef, NetDef]:
        """The init net and the predict net. The model itself tells its opset."""
        nets = import_onnx(model)
        for net in nets if device else ():
            net.device_option.CopyFrom(device_option(device or ""))
        return nets
