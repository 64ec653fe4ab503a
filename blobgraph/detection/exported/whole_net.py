"""All that `Detector` does between a scaled picture and its objects, as one net."""

from typing import Any

import numpy as np

from blobgraph import scope
from blobgraph.detection.config import Config
from blobgraph.detection.detector import Detector
from blobgraph.detection.exported.boxes import add_final_boxes
from blobgraph.detection.exported.convention import (
    BOXES,
    CLASSES,
    DATA,
    HEATMAPS,
    INFO,
    KEYPOINTS,
    MASKS,
    SCORES,
)
from blobgraph.detection.exported.translation import FLOAT, PREPARED_DATA, RPN_INFO, PortableNet
from blobgraph.detection.model.nets import build_model
from blobgraph.ops import Array
from blobgraph.proto import caffe2_pb2

_SCALE = "im_scale"


def whole_net(detector: Detector) -> tuple[caffe2_pb2.NetDef, dict[str, Array]]:
    """The net, and its parameters."""
    config, model = detector.config, build_model(detector.config)
    portable = PortableNet(detector.workspace)
    with scope.EmptyNameScope(), scope.EmptyDeviceScope():
        _add_preparation(portable, config)
        portable.append(model.net)
        add_final_boxes(portable, config)
        outputs = [SCORES, BOXES, CLASSES]
        for head, net in model.head_nets.items():
            _add_rois(portable, f"{head}_rois")
            portable.append(net)
        if config.model.mask_on:
            outputs += [MASKS]
        if config.model.keypoints_on:
            portable.net.HeatmapMaxKeypoint([HEATMAPS, BOXES], KEYPOINTS, should_output_softmax=1)
            outputs += [KEYPOINTS, HEATMAPS]
    ops = portable.net.Proto().op
    read = {name for op in ops for name in op.input}
    parameters = {name: array for name, array in portable.constants.items() if name in read}
    inputs = [DATA, INFO, *parameters]
    whole = caffe2_pb2.NetDef(
        name="detector", op=ops, external_input=inputs, external_output=outputs
    )
    return whole, parameters


def _add_preparation(portable: PortableNet, config: Config) -> None:
    """Subtract the means and pad, so that a caller needs to know neither."""
    net, step = portable.net, config.size_step
    means = portable.constant("pixel_means", np.reshape(config.pixel_means, (3, 1, 1)))
    centred = net.Sub([DATA, means], "data_centred" if step > 1 else PREPARED_DATA)
    if step > 1:
        _padded(portable, _padded(portable, centred, "data_tall", 2, step), PREPARED_DATA, 3, step)
    if config.has_rpn:
        _add_rpn_info(portable, config)


def _padded(portable: PortableNet, x: Any, name: str, axis: int, step: int) -> Any:
    """Caffe2 pads only by fixed amounts, so this adds the most, and cuts off the surplus."""
    net, by_axis = portable.net, [step if each == axis else 1 for each in range(4)]
    steps = portable.constant(f"{name}_steps", by_axis, np.int64)
    longer = net.PadImage(x, f"{name}_uncut", pads=[0, 0, by_axis[2] - 1, by_axis[3] - 1])
    counts = net.Div([net.Shape(longer, f"{name}_uncut_shape"), steps], f"{name}_counts")
    starts = portable.constant("origin", [0] * 4, np.int64)
    return net.Slice([longer, starts, net.Mul([counts, steps], f"{name}_shape")], name)


def _add_rpn_info(portable: PortableNet, config: Config) -> None:
    """The padded size, and the least side of a proposal, which Detectron measures otherwise."""
    net, extra = portable.net, max(config.test.rpn_min_size - 1, 0)
    sides = net.Cast(net.Shape(PREPARED_DATA, "sides_int64", axes=[2, 3]), "sides", to=FLOAT)
    scale = net.Slice(INFO, _SCALE, starts=[0, 2], ends=[-1, -1])
    beyond = net.Scale(scale, "rpn_min_reach", scale=float(extra))
    least = net.Add([beyond, portable.constant("one", [1])], "rpn_min_side")
    portable.joined([net.ExpandDims(sides, "sides_row", dims=[0]), least], RPN_INFO, axis=1)


def _add_rois(portable: PortableNet, name: str) -> None:
    """The final boxes, as a head's RoIs."""
    net = portable.net
    images = net.ConstantFill(SCORES, f"{name}_images", extra_shape=[1], value=0.0)
    portable.joined([images, net.Mul([BOXES, _SCALE], f"{name}_boxes")], name, axis=1)
