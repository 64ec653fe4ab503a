"""What the quantizer gives: a model, and a report on its layers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from blobgraph.files import PathLike, atomic_write, naming
from blobgraph.io.onnx.export import export_onnx
from blobgraph.io.onnx.loading import init_net_for
from blobgraph.proto.caffe2_pb2 import NetDef
from blobgraph.quantization.sources import Interface
from blobgraph.runtime.predictor import Predictor
from blobgraph.view.tables import Table, scaled, text_of


def size_of(weights: Mapping[str, Any]) -> int:
    """In bytes."""
    return sum(getattr(value, "nbytes", 0) for value in weights.values())


class LayerReport(NamedTuple):
    """Each error is that of the model's outputs, if nothing else is rounded; or None if untried."""

    name: str
    type: str
    weight_error: float | None
    input_error: float | None
    output_error: float | None
    why_in_floats: str
    """Empty if the layer is quantized."""


@dataclass(frozen=True, repr=False, eq=False)
class QuantizedModel:
    """An Int8 model. Printing it gives the report."""

    predict_net: NetDef
    weights: dict[str, Any]
    layers: list[LayerReport]
    error: float
    """The root mean square of the outputs' error on the samples, over their standard deviation."""
    _interface: Interface
    _float_bytes: int

    @property
    def init_net(self) -> NetDef:
        """A net that fills the weights."""
        return init_net_for(self.weights, f"{self.predict_net.name}_init")

    def predictor(self) -> Predictor:
        """The model, ready to run."""
        return Predictor(self.weights, self.predict_net)

    def to_onnx(self, path: PathLike | None = None) -> Any:
        """The model as an `onnx.ModelProto`, which is also written to `path` if there is one."""
        inputs, free_axes, free_batch, header = self._interface
        model = export_onnx(
            self.weights,
            self.predict_net,
            inputs,
            constants=list(self.weights),
            free_batch=free_batch,
            free_axes=free_axes,
        )
        if header is not None:  # its callers feed even the inputs that it does not need
            declared = {x.name: x for x in (*header.graph.input, *model.graph.input)}
            model.graph.ClearField("input")
            model.graph.input.extend(declared.values())
            model.metadata_props.extend(header.metadata_props)
        if path is not None:
            with naming("write the model", path), atomic_write(path) as file:
                file.write(model.SerializeToString())
        return model

    def __repr__(self) -> str:
        table = Table(["layer", "type", ">weights", ">input", ">output", "computes in"])
        for name, kind, *errors, why in self.layers:
            cells = ("" if error is None else f"{error:.2%}" for error in errors)
            table.add(name, kind, *cells, f"floats: {why}" if why else "int8")
        count = sum(not layer.why_in_floats for layer in self.layers)
        now, before = (scaled(n, "B", 1024) for n in (size_of(self.weights), self._float_bytes))
        return text_of(
            "The error in the model's outputs from rounding only a layer's weights, its input or "
            "its output.\nAn empty cell is for a part that is never rounded by itself.",
            table,
            f"Layers in Int8: {count} of {len(self.layers)}. The weights take {now} instead of "
            f"{before}.\nOn the samples, the error of the outputs is {self.error:.2%} of their "
            "standard deviation.",
        )
