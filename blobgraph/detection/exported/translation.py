"""A model's nets, rewritten with operators that real Caffe2 runs on a CPU."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from blobgraph import core, utils
from blobgraph.detection.model.layers import scoped, unscoped
from blobgraph.ops import Array
from blobgraph.workspace import Workspace

PREPARED_DATA, RPN_INFO = "data_padded", "rpn_im_info"
"""The blobs that take the places of the model's `data` and `im_info`."""

_RENAMED = {"data": PREPARED_DATA, "im_info": RPN_INFO}

FLOAT, INT64 = core.DataType.FLOAT, core.DataType.INT64

Arguments = dict[str, Any]


def just_below(threshold: float) -> float:
    """Detectron suppresses a box from this overlap on, but Caffe2 only above it."""
    return float(np.nextafter(np.float32(threshold), np.float32(0)))


class PortableNet:
    """A net without name scopes or devices, and the arrays that it reads."""

    def __init__(self, workspace: Workspace) -> None:
        self.net, self._workspace = core.Net("detector"), workspace
        self.constants: dict[str, Array] = {}

    def constant(self, name: str, values: ArrayLike, dtype: DTypeLike = np.float32) -> str:
        self.constants[name] = np.asarray(values, dtype)
        return name

    def joined(self, parts: list[Any], name: str, axis: int) -> Any:
        return self.net.Concat(parts, [name, f"_concat_{name}"], axis=axis)[0]

    def reshaped(self, blob: Any, name: str, *shape: int) -> Any:
        return self.net.Reshape(blob, [name, f"_{name}_old_shape"], shape=shape)[0]

    def append(self, source: core.Net) -> None:
        """Add one of the model's nets, with its parameters as the workspace has them."""
        rules: dict[str, Callable[[list[str], list[str], Arguments], object]] = {
            "AffineChannel": self._fold_into_convolution,
            "DistributeFpnProposals": self._distribute,
            "GeneratePaddedProposals": self._propose,
            "RoIPoolF": self._pool,
            "StopGradient": self._rename,
            "UnpadRois": self._rename,
            "UpsampleNearest": self._upsample,
        }
        for op in source.Proto().op:
            inputs, outputs = ([_name(blob) for blob in blobs] for blobs in (op.input, op.output))
            for name in inputs:
                if name not in self.constants and not self.net.BlobIsDefined(name):
                    self.constant(name, self._workspace.FetchBlob(scoped(name)))
            if op.type in rules:
                rules[op.type](inputs, outputs, utils.ArgsToDict(op.arg))
            else:
                self.net.Proto().op.add(type=op.type, input=inputs, output=outputs, arg=op.arg)

    def _distribute(self, inputs: list[str], outputs: list[str], rule: Arguments) -> None:
        whole = {name: int(value) for name, value in rule.items()}  # Caffe2 reads no float here
        self.net.DistributeFpnProposals(inputs, outputs, **whole)

    def _fold_into_convolution(self, inputs: list[str], outputs: list[str], _: Arguments) -> None:
        """That is faster too, but the reason is that Caffe2's operator crashes on no RoIs."""
        conv, (_x, scale, bias) = self.net.Proto().op[-1], inputs
        filters = self.constants[conv.input[1]] * self.constants[scale][:, None, None, None]
        conv.input[1:] = self.constant(f"{conv.input[1]}_scaled", filters), bias
        conv.output[:] = outputs

    def _propose(self, inputs: list[str], outputs: list[str], given: Arguments) -> None:
        anchors = np.reshape(given["anchors"], (-1, 4))
        self.net.GenerateProposals(
            [*inputs, self.constant(f"{outputs[0]}_anchors", anchors)],
            outputs,
            spatial_scale=1 / given["stride"],
            pre_nms_topN=given["pre_nms_topN"],
            post_nms_topN=given["post_nms_topN"],
            nms_thresh=just_below(given["nms_thresh"]),
            min_size=1.0,  # times the last number of RPN_INFO
        )

    def _pool(self, inputs: list[str], outputs: list[str], grid: Arguments) -> None:
        self.net.RoIPool(inputs, outputs[:1], is_test=1, **grid)

    def _rename(self, inputs: list[str], outputs: list[str], _: Arguments) -> None:
        for old, new in zip(inputs, outputs):
            if old != new:
                self.net.Alias(old, new)

    def _upsample(self, inputs: list[str], outputs: list[str], given: Arguments) -> None:
        factor = float(given["scale"])
        self.net.ResizeNearest(inputs, outputs, height_scale=factor, width_scale=factor)


def _name(blob: str) -> str:
    """Caffe2's proposals have no padding, and so their names do not say so."""
    return _RENAMED.get(unscoped(blob), unscoped(blob).replace("_padded", ""))
