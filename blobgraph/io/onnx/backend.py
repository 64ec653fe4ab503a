"""ONNX's backend interface: `prepare(model).run(inputs)`."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from blobgraph.backends.cuda.device import count_gpus
from blobgraph.errors import Error, import_extra, require
from blobgraph.graph.spec import Array, Spec
from blobgraph.io.onnx.loading import read_onnx
from blobgraph.proto.caffe2_pb2 import CPU, CUDA, DeviceOption, NetDef
from blobgraph.runtime.predictor import Predictor

__all__ = ["PreparedModel", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]

onnx = import_extra("onnx", "onnx", "ONNX's backend interface")
_base = import_extra("onnx.backend.base", "onnx", "ONNX's backend interface")


class PreparedModel:
    """A model that is ready to run. `predict_net` is its net, and `uninitialized` its inputs."""

    def __init__(self, model: Any, device: str | None = None) -> None:
        net, weights, self._inputs, _ = read_onnx(model)
        if device is not None:
            net.device_option.CopyFrom(device_option(device))
        self.predict_net: NetDef = net
        self.uninitialized = [value.name for value in self._inputs]
        self._predictor = Predictor(weights, net)
        self._outputs = _base.namedtupledict("Outputs", list(net.external_output))

    def run(self, inputs: Any, **_: Any) -> tuple[Array, ...]:
        """The outputs, by position and by name, for a list of inputs, a dict, or the only one."""
        if not isinstance(inputs, Mapping):
            listed = inputs if isinstance(inputs, list | tuple) else [inputs]
            require(
                len(listed) == len(self._inputs),
                f"The model takes the inputs {self.uninitialized}, but was given {len(listed)}.",
            )
            inputs = dict(zip(self.uninitialized, listed))
        for value in self._inputs:
            _check(value, inputs.get(value.name))
        return self._outputs(*map(_decoded, self._predictor.run(inputs)))  # type: ignore[no-any-return]


def _check(value: Any, given: object) -> None:
    if not isinstance(given, np.ndarray) or given.dtype.kind in "OSU":
        return
    if given.dtype != value.declared or value.ndim not in (None, given.ndim):
        shape = ", ".join(str(size or "?") for size in value.shape or ())
        wanted = f"{value.declared}[{shape}]"
        raise Error(f'"{value.name}" must be {wanted}, but is {Spec.of(given)}.')


def _decoded(array: Array) -> Array:
    return np.vectorize(bytes.decode, [object])(array) if array.dtype.hasobject else array


def _is_device(device: str) -> bool:
    return bool(re.fullmatch(r"(CPU|CUDA)(:\d{1,4})?", str(device)))


def device_option(device: str) -> DeviceOption:
    require(_is_device(device), f'The device must be "CPU" or like "CUDA:0", not {device!r:.80}.')
    kind, _, number = device.partition(":")
    return DeviceOption(device_type=CUDA if kind == "CUDA" else CPU, device_id=int(number or 0))


def prepare(model: Any, device: str | None = None, **_: Any) -> PreparedModel:
    """Import a model, which may also be a path. `device` is "CPU" or like "CUDA:0"."""
    return PreparedModel(model, device)


def run_model(model: Any, inputs: Any, device: str | None = None, **_: Any) -> tuple[Array, ...]:
    """Import a model and run it once."""
    return prepare(model, device).run(inputs)


def run_node(
    node: Any,
    inputs: Sequence[Any] | Mapping[str, Any],
    device: str | None = None,
    outputs_info: Any = None,
    opset_version: int | None = None,
) -> tuple[Array, ...]:
    """Run one `onnx.NodeProto`, by default as the newest opset defines it."""
    named = inputs if isinstance(inputs, Mapping) else dict(zip(filter(None, node.input), inputs))
    arrays, helper = {name: np.asarray(x) for name, x in named.items()}, onnx.helper
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in arrays.items()
    ]
    outputs = list(map(helper.make_empty_tensor_value_info, filter(None, node.output)))
    opset = helper.make_opsetid("", opset_version or onnx.defs.onnx_opset_version())
    graph = helper.make_graph([node], node.op_type, declared, outputs)
    return run_model(helper.make_model(graph, opset_imports=[opset]), arrays, device)


def supports_device(device: str) -> bool:
    """Whether "CPU", or a GPU such as "CUDA:0", is there."""
    kind, _, number = str(device).partition(":")
    return _is_device(device) and (kind == "CPU" or int(number or 0) < count_gpus())


def is_compatible(model: Any, device: str = "CPU", **_: Any) -> bool:
    """Whether the model can be imported, and the device is there."""
    try:
        read_onnx(model)
    except Error:
        return False
    return supports_device(device)
