"""The two Python operators between the region proposal network and the heads."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from blobgraph.boxes import best_anchors, best_first, clip, decode, nms
from blobgraph.detection import geometry
from blobgraph.detection.config import Config
from blobgraph.detection.data.roi_targets import sample_rois, target_names
from blobgraph.detection.data.roidb import unpack
from blobgraph.ops import Array


class GenerateProposals:
    """One level's probabilities, deltas and `im_info` -> its RoIs and their probabilities.

    It follows Detectron, and differs from the operator of this name in the smallest size and in
    overlaps that equal the threshold. It also drops NaNs, so that the loss can report divergence.
    """

    def __init__(self, config: Config, level: int, is_training: bool) -> None:
        self._limits = config.train if is_training else config.test
        self._stride, self._largest_growth = 2**level, config.bbox_xform_clip
        self._cell = geometry.cell_anchors(config.fpn, level)

    def __call__(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        found = [self._propose(*image) for image in zip(*(tensor.data for tensor in inputs))]
        rois = [geometry.as_rois(boxes, image) for image, (boxes, _) in enumerate(found)]
        outputs[0].feed(np.concatenate(rois))
        outputs[1].feed(np.concatenate([scores for _, scores in found])[:, None])

    def _propose(self, probabilities: Array, deltas: Array, info: Array) -> tuple[Array, Array]:
        limits, (height, width, scale) = self._limits, info
        anchors, moves, scores = best_anchors(
            probabilities, deltas, self._cell, self._stride, limits.rpn_pre_nms_top_n
        )
        with np.errstate(over="ignore", invalid="ignore"):
            boxes = decode(anchors, moves, largest_growth=self._largest_growth)
        boxes = clip(boxes, (width, height))
        sides = (boxes[:, 2:] - boxes[:, :2]) / scale + 1
        is_large = (sides >= max(limits.rpn_min_size, 1)).all(axis=1)
        boxes, scores = boxes[is_large], scores[is_large]
        kept = nms(boxes, scores, limits.rpn_nms_thresh, limit=limits.rpn_post_nms_top_n)
        return boxes[kept], scores[kept]


class CollectAndDistributeFpnRpnProposals:
    """All levels' RoIs and probabilities -> the best RoIs, sorted into levels by their size.

    In training it also takes `roidb` and `im_info`, and gives a sample of RoIs with their targets.
    """

    def __init__(self, config: Config, is_training: bool) -> None:
        self._config, self._is_training = config, is_training
        levels = config.fpn.rpn_levels
        self.inputs = [f"rpn_{kind}_fpn{n}" for kind in ("rois", "roi_probs") for n in levels]
        self.inputs += ["roidb", "im_info"] * is_training
        self.outputs = target_names(config) if is_training else ["rois"]
        self._distributed = [name for name in self.outputs if name.endswith("rois")]
        for name in self._distributed:
            self.outputs += geometry.distributed_names(name, config.fpn)

    def __call__(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        config, count = self._config, len(self._config.fpn.rpn_levels)
        arrays = [tensor.data for tensor in inputs]
        rois, scores = np.concatenate(arrays[:count]), np.concatenate(arrays[count : 2 * count])
        limits = config.train if self._is_training else config.test
        blobs = {"rois": rois[best_first(scores.ravel(), limits.rpn_post_nms_top_n)]}
        if self._is_training:
            roidb, im_info = arrays[2 * count :]
            blobs = sample_rois(blobs["rois"], unpack(roidb), im_info[:, 2], config)
        for name in self._distributed:
            blobs |= geometry.distribute(name, blobs[name], config.fpn)
        for name, output in zip(self.outputs, outputs, strict=True):
            output.feed(blobs[name])
