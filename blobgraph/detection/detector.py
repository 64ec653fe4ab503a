"""Detector: from an image to its objects."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from blobgraph.detection import geometry, masks
from blobgraph.detection.config import Config, load_config
from blobgraph.detection.data.datasets import assumed_categories
from blobgraph.detection.data.minibatch import as_batch, prepare
from blobgraph.detection.decoding import final_boxes, find_keypoints
from blobgraph.detection.detections import Detections
from blobgraph.detection.geometry import Blobs
from blobgraph.detection.model.layers import scoped
from blobgraph.detection.model.nets import build_model
from blobgraph.detection.model.weights import initialize, read_model_weights, select_all
from blobgraph.errors import require
from blobgraph.experiments import as_bgr, read_picture
from blobgraph.files import PathLike
from blobgraph.locks import fork_safe_lock
from blobgraph.ops import Array
from blobgraph.workspace import Workspace

_BOX_OUTPUTS = "rois", "cls_prob", "bbox_pred"
_HEAD_OUTPUTS = {"mask": "mask_fcn_probs", "keypoint": "kps_score"}


class Detector:
    """A trained model. Call it with an image's path, or with its pixels in BGR order.

    `weights` is a file or a mapping of arrays, by default TEST.WEIGHTS. With `keep_blobs`, every
    blob can be fetched from `workspace` after a call. Calls from several threads take turns.
    """

    def __init__(
        self,
        config: Config | PathLike,
        weights: PathLike | Mapping[str, Array] | None = None,
        keep_blobs: bool = False,
    ) -> None:
        config = config if isinstance(config, Config) else load_config(config)
        source = config.test.weights if weights is None else weights
        require(source != "", "There are no weights. Give them with --weights, or as TEST.WEIGHTS.")
        found = read_model_weights(source, config)
        if found.categories is None and (old := found.settings.get("MODEL.BBOX_REG_WEIGHTS")):
            config = replace(config, model=replace(config.model, bbox_reg_weights=old))
        self.config, self.workspace = config, Workspace()
        self.model = build_model(config, keep_blobs=keep_blobs)
        initialize(self.model, self.workspace, select_all(self.model, found))
        self.categories = found.categories or assumed_categories(config)
        """The categories of the classes 1, 2, ..."""
        self.knows_categories = found.categories is not None
        """False if the weights do not name them, so that they are assumed."""
        self._create_nets(keep_blobs)
        self._lock = fork_safe_lock()

    def _create_nets(self, keep_blobs: bool) -> None:
        model, fpn = self.model, self.config.fpn
        pyramid = [str(model.pyramid[level].blob) for level in fpn.roi_levels if model.head_nets]
        nets = [(model.net, ["data", "im_info"], [*map(scoped, _BOX_OUTPUTS), *pyramid])]
        for head, net in model.head_nets.items():
            name = f"{head}_rois"
            rois = [name] if model.is_padded else geometry.distributed_names(name, fpn)
            nets.append((net, rois, [scoped(_HEAD_OUTPUTS[head])]))
        for net, inputs, outputs in nets:
            fed, keep = list(map(scoped, inputs)), None if keep_blobs else outputs
            self.workspace.CreateNet(net, input_blobs=fed, keep=keep)

    def __call__(self, image: PathLike | Array) -> Detections:
        config, test = self.config, self.config.test
        picture = read_picture(image) if isinstance(image, str | os.PathLike) else as_bgr(image)
        scaled, scale = prepare(picture, test.scale, test.max_size, config)
        data, size = as_batch([scaled], config), picture.shape[:2]
        with self._lock:
            self._feed({"data": data, "im_info": np.array([[*data.shape[2:], scale]], np.float32)})
            self.workspace.RunNet(self.model.net)
            rows = list(map(self._fetch, _BOX_OUTPUTS))
            rois, probabilities, deltas = (x[rows[0][:, 0] >= 0] for x in rows)  # without padding
            boxes, scores, classes = final_boxes(
                rois[:, 1:] / scale, probabilities, deltas, size, config
            )
            outputs = {head: self._run_head(head, boxes * scale) for head in self.model.head_nets}
        return Detections(
            boxes,
            scores,
            classes,
            [self.categories[number - 1] for number in classes],
            self._masks(outputs["mask"], boxes, classes, size) if "mask" in outputs else None,
            self._keypoints(outputs["keypoint"], boxes) if "keypoint" in outputs else None,
        )

    def _feed(self, blobs: Blobs) -> None:
        for name, array in blobs.items():
            self.workspace.FeedBlob(scoped(name), array)

    def _fetch(self, name: str) -> Any:
        return self.workspace.FetchBlob(scoped(name))

    def _run_head(self, head: str, boxes: Array) -> Any:
        """Run a head on these boxes, using the pyramid that the main net left in the workspace."""
        name, rois = f"{head}_rois", geometry.as_rois(boxes)
        self._feed({name: rois})
        if not self.model.is_padded:
            self._feed(geometry.distribute(name, rois, self.config.fpn))
        self.workspace.RunNet(self.model.head_nets[head])
        return self._fetch(_HEAD_OUTPUTS[head])

    def _masks(self, squares: Array, boxes: Array, classes: Array, size: tuple[int, ...]) -> Array:
        pasted = np.zeros((len(boxes), *size), bool)
        own = squares[np.arange(len(boxes)), np.minimum(classes, self.config.mask_classes - 1)]
        for mask, square, box in zip(pasted, own, boxes):
            masks.paste(mask, square, box, self.config.mrcnn.thresh_binarize)
        return pasted

    def _keypoints(self, heatmaps: Array, boxes: Array) -> Array:
        head = self.config.krcnn
        found = [find_keypoints(*pair, head.inference_min_size) for pair in zip(heatmaps, boxes)]
        return np.array(found, np.float32).reshape(len(boxes), 4, head.num_keypoints)
