"""The two Python operators between the region proposal network and the heads."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from blobgraph.boxes import nms
from blobgraph.detection import geometry
from blobgraph.detection.config import Config
from blobgraph.detection.data.roi_targets import sample_rois, target_names
from blobgraph.detection.data.roidb import unpack
from blobgraph.ops import Array


def _best(scores: Array, count: int) -> Array:
    """The indices of the `count` highest scores, from the highest down. NaN is never among them."""
    floor = -np.inf
    if 0 < count < len(scores):
        floor = np.fmax(-np.partition(-scores, count - 1)[count - 1], floor)
    indices = np.flatnonzero(scores >= floor)
    return indices[np.argsort(-scores[indices], kind="stable")][: count if count > 0 else None]


class GenerateProposals:
    """One level's probabilities, deltas and `im_info` -> its RoIs and their probabilities."""

    def __init__(self, config: Config, level: int, is_training: bool) -> None:
        self._limits = config.train if is_training else config.test
        self._level, self._largest_delta = level, config.bbox_xform_clip
        self._cell = geometry.cell_anchors(config.fpn, level)

    def __call__(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        found = [self._propose(*image) for image in zip(*(tensor.data for tensor in inputs))]
        rois = [geometry.as_rois(boxes, image) for image, (boxes, _) in enumerate(found)]
        outputs[0].feed(np.concatenate(rois))
        outputs[1].feed(np.concatenate([scores for _, scores in found])[:, None])

    def _propose(self, probabilities: Array, deltas: Array, info: Array) -> tuple[Array, Array]:
        limits, (height, width, scale) = self._limits, info
        kinds, _, columns = probabilities.shape
        scores = probabilities.transpose(1, 2, 0).ravel()
        best = _best(scores, limits.rpn_pre_nms_top_n)
        anchors = geometry.anchors_at(self._cell, self._level, best, columns)
        moves = deltas.reshape(kinds, 4, -1)[best % kinds, :, best // kinds]
        with np.errstate(over="ignore", invalid="ignore"):  # the loss reports a model that diverges
            boxes = geometry.decode(anchors, moves, self._largest_delta)
        boxes = geometry.clip(boxes, height, width)
        sides = (boxes[:, 2:] - boxes[:, :2]) / scale + 1
        is_large = (sides >= max(limits.rpn_min_size, 1)).all(axis=1)
        boxes, scores = boxes[is_large], scores[best[is_large]]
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
        blobs = {"rois": rois[_best(scores.ravel(), limits.rpn_post_nms_top_n)]}
        if self._is_training:
            roidb, im_info = arrays[2 * count :]
            blobs = sample_rois(blobs["rois"], unpack(roidb), im_info[:, 2], config)
        for name in self._distributed:
            blobs |= geometry.distribute(name, blobs[name], config.fpn)
        for name, output in zip(self.outputs, outputs, strict=True):
            output.feed(blobs[name])
