"""The operators for each type of the first Caffe's layers.

Layers are read by their fields' names, so they may be messages of Caffe's own schema or of ours.
"""

from collections.abc import Callable, Iterable, Sequence
from math import inf
from typing import Any

import numpy as np

from blobgraph.errors import Error, did_you_mean, require
from blobgraph.graph.definitions import CreateOperator
from blobgraph.graph.spec import Array
from blobgraph.ops.nn.windows import CAFFE_POOLING
from blobgraph.proto.caffe2_pb2 import OperatorDef
from blobgraph.proto.caffe_net_pb2 import Eltwise, Pooling


class Translation:
    """The operators and the parameters so far. Each method in capitals adds a layer of its type."""

    def __init__(self, is_test: bool) -> None:
        self.ops: list[OperatorDef] = []
        self.params: dict[str, Array] = {}
        self._is_test = is_test
        self._rows: set[str] = set()  # blobs that are known to have only a vector for each sample

    def add(self, layer: Any, weights: Sequence[Array]) -> None:
        known = [name for name in vars(Translation) if name[0].isupper()]
        require(
            layer.type in known,
            f'Its type "{layer.type}" is not supported.{did_you_mean(layer.type, known)}',
        )
        require(layer.top, "It has no top.")
        if layer.type not in ("Input", "Data"):
            most = {"Concat": inf, "Eltwise": inf, "Scale": 2}.get(layer.type, 1)
            require(len(layer.top) == 1, f"It has {len(layer.top)} tops; only one is supported.")
            require(
                1 <= len(layer.bottom) <= most,
                f"It has {len(layer.bottom)} bottoms, which is not supported for {layer.type}.",
            )
        self._layer, self._weights, self._top = layer, weights, str(layer.top[0])
        self._rows.difference_update(set(layer.top) - set(layer.bottom))
        translate: Callable[[], None] = getattr(self, layer.type)
        translate()

    def _op(
        self,
        op_type: str,
        *params: str,
        inputs: Iterable[str] = (),
        also: str = "",
        **arguments: Any,
    ) -> None:
        """Add an operator from the inputs, by default the layer's bottoms, to the layer's top."""
        outputs = [self._top, *[f"_{self._top}_{also}"] * bool(also)]
        reads = [*(inputs or self._layer.bottom), *params]
        self.ops.append(CreateOperator(op_type, reads, outputs, **arguments))

    def _step(self, op_type: str, inputs: Iterable[str], suffix: str, **arguments: Any) -> str:
        """Add an operator whose result is only on the way to the top."""
        self.ops.append(CreateOperator(op_type, list(inputs), self._top + suffix, **arguments))
        return self._top + suffix

    def _weight(self, index: int) -> Array:
        if index >= len(self._weights):
            raise Error(
                f"The model has {len(self._weights)} blobs under its name, which is too few."
            )
        return self._weights[index]

    def _param(self, suffix: str, value: Array) -> str:
        name = self._top + suffix
        while name in self.params:  # layers that work in place share their top
            name += "_"
        self.params[name] = value.astype(np.float32)
        return name

    def Input(self) -> None:
        """Its tops are to be fed."""

    Data = Input

    def _convolution(self, op_type: str) -> None:
        given = self._layer.convolution_param
        require(given.axis == 1, "Its axis must be 1.")
        shape, count = self._weight(0).shape, given.num_output
        require(len(shape) > 2, f"Its weights have the shape {list(shape)}, which has no window.")
        found = shape[0] if op_type == "Conv" else shape[1] * given.group
        require(count in (0, found), f"Its num_output is {count}, but its weights have {found}.")
        params = [self._param("_w", self._weight(0))]
        params += [self._param("_b", self._weight(1).ravel())] if given.bias_term else []
        window = _window(given, self._weight(0).ndim - 2)
        if set(given.dilation) - {1}:
            window["dilations"] = _per_axis(given.dilation, len(window["kernels"]))
        self._op(op_type, *params, group=given.group, **window)

    def Convolution(self) -> None:
        self._convolution("Conv")

    def Deconvolution(self) -> None:
        self._convolution("ConvTranspose")

    def Pooling(self) -> None:
        given = self._layer.pooling_param
        require(given.pool != Pooling.STOCHASTIC, "Stochastic pooling is not supported.")
        op_type = "MaxPool" if given.pool == Pooling.MAX else "AveragePool"
        if given.global_pooling:
            self._rows.add(self._top)
            self._op(op_type, global_pooling=True)
            return
        window, inputs = _window(given, 2), []
        if given.pool == Pooling.AVE and any(window["pads"]):
            # Caffe counts the padding towards a mean, but not what a window overhangs beyond it.
            require(
                all(s + p <= k for k, s, p in zip(*window.values())),
                "A mean's stride and pad must not add up to more than its kernel.",
            )
            inputs = [
                self._step("PadImage", self._layer.bottom, "_padded", pads=window.pop("pads"))
            ]
        rounds_up = getattr(given, "round_mode", Pooling.CEIL) == Pooling.CEIL
        self._op(op_type, inputs=inputs, legacy_pad=CAFFE_POOLING * rounds_up, **window)

    def InnerProduct(self) -> None:
        given, w = self._layer.inner_product_param, self._weight(0)
        count = given.num_output
        require(count and w.size % count == 0, f"Its weights do not have {count} outputs.")
        w = w.reshape(-1, count).T if given.transpose else w.reshape(count, -1)
        b = self._weight(1).ravel() if given.bias_term else np.zeros(count)
        self._rows.update([self._top] * (given.axis == 1))
        self._op("FC", self._param("_w", w), self._param("_b", b), axis=given.axis)

    def BatchNorm(self) -> None:
        given, total = self._layer.batch_norm_param, self._weight(2).item()
        require(
            given.use_global_stats if given.HasField("use_global_stats") else self._is_test,
            "It is translated only with its stored statistics. Pass is_test=True.",
        )
        mean, variance = (self._weight(i).ravel() * (total and 1 / total) for i in (0, 1))
        values = np.ones_like(mean), np.zeros_like(mean), mean, variance
        params = map(self._param, ("_scale", "_bias", "_mean", "_var"), values)
        self._op("SpatialBN", *params, is_test=True, epsilon=given.eps)

    def Scale(self) -> None:
        given, inputs = self._layer.scale_param, list(self._layer.bottom)
        along = {"axis": given.axis, "broadcast": True}
        if len(inputs) == 1:
            inputs.append(self._param("scale_w", self._weight(0)))
        if given.bias_term:
            bias = self._param("scale_b", self._weight(2 - len(self._layer.bottom)))
            self._op("Add", bias, inputs=[self._step("Mul", inputs, "_internal", **along)], **along)
        else:
            self._op("Mul", inputs=inputs, **along)

    def LRN(self) -> None:
        given = self._layer.lrn_param
        require(given.norm_region == 0, "Only normalization across channels is supported.")
        settings = {"size": given.local_size, "alpha": given.alpha, "beta": given.beta}
        self._op("LRN", also="scale", bias=given.k, **settings)

    def ReLU(self) -> None:
        slope = self._layer.relu_param.negative_slope
        self._op("LeakyRelu" if slope else "Relu", alpha=slope or None)

    def PReLU(self) -> None:
        self._op("PRelu", self._param("_Slope", self._weight(0).ravel()))

    def Sigmoid(self) -> None:
        self._op("Sigmoid")

    def TanH(self) -> None:
        self._op("Tanh")

    def Dropout(self) -> None:
        ratio = self._layer.dropout_param.dropout_ratio
        self._op("Dropout", also="mask", ratio=ratio, is_test=self._is_test)

    def Softmax(self) -> None:
        x, axes = list(self._layer.bottom), [self._layer.softmax_param.axis]
        if axes == [1] and self._rows.issuperset(x):
            self._op("Softmax")
            return
        # Caffe normalizes along one axis, and the operator Softmax along all from that one on.
        largest = self._step("ReduceMax", x, "_largest", axes=axes)
        powers = self._step("Exp", [self._step("Sub", [*x, largest], "_shifted")], "_powers")
        self._op("Div", inputs=[powers, self._step("ReduceSum", [powers], "_total", axes=axes)])

    def Eltwise(self) -> None:
        given, terms = self._layer.eltwise_param, list(self._layer.bottom)
        if given.operation == Eltwise.PROD:
            while len(terms) > 2:
                terms[:2] = [self._step("Mul", terms[:2], f"_product_{len(terms)}")]
            self._op("Mul", inputs=terms)
            return
        require(len(given.coeff) in (0, len(terms)), "It needs a coeff for each bottom, or none.")
        for index, factor in enumerate(given.coeff):
            terms[index] = self._step("Scale", [terms[index]], f"_term_{index}", scale=factor)
        self._op("Sum" if given.operation == Eltwise.SUM else "Max", inputs=terms)

    def Concat(self) -> None:
        given = self._layer.concat_param
        axis = given.concat_dim if given.HasField("concat_dim") else given.axis
        self._op("Concat", also="dims", axis=axis)

    def Reshape(self) -> None:
        given = self._layer.reshape_param
        require((given.axis, given.num_axes) == (0, -1), "It must give the whole shape.")
        self._rows.discard(self._top)
        self._op("Reshape", also="dims", shape=list(given.shape.dim))

    def Flatten(self) -> None:
        given = self._layer.flatten_param
        require(given.axis >= 0 and given.end_axis == -1, "It must flatten up to the last axis.")
        self._op("Reshape", also="dims", shape=[*[0] * given.axis, -1])


def _per_axis(given: int | Sequence[int], rank: int) -> list[int]:
    values = [given] if isinstance(given, int) else list(given)
    return values * rank if len(values) == 1 else values


def _window(given: Any, rank: int) -> dict[str, Any]:
    """The operator's `kernels`, `strides` and `pads`, in this order."""
    window = {}
    for stem, field, default in (
        ("kernel", "kernel_size", 0),
        ("stride", "stride", 1),
        ("pad", "pad", 0),
    ):
        sides = [getattr(given, f"{stem}_{side}") for side in "hw"]
        values = sides if any(sides) else _per_axis(getattr(given, field) or default, rank)
        window[f"{stem}s"] = values * (2 if stem == "pad" else 1)
    return window
