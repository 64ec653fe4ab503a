"""Detector: from an image to its objects."""

import os
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from blobgraph.detection import masks
from blobgraph.detection.candidates import find_candidates
from blobgraph.detection.config import Config, load_config
from blobgraph.detection.data.datasets import assumed_categories
from blobgraph.detection.data.mirroring import order_for
from blobgraph.detection.data.proposal_files import as_boxes, tidy
from blobgraph.detection.decoding import find_all_keypoints
from blobgraph.detection.detections import Detections
from blobgraph.detection.model.inference import Nets
from blobgraph.detection.model.nets import build_model
from blobgraph.detection.model.weights import initialize, read_model_weights, select_all
from blobgraph.detection.suppression import Candidates, final_boxes
from blobgraph.detection.views import merge_heatmaps, merge_masks, views
from blobgraph.errors import require
from blobgraph.experiments import as_bgr, read_picture
from blobgraph.experiments.coco import Category
from blobgraph.files import PathLike
from blobgraph.locks import fork_safe_lock
from blobgraph.ops import Array
from blobgraph.workspace import Workspace

_PROPOSAL = Category(1, "object")


class Detector:
    """A trained model. Call it with an image's path, or with its pixels in BGR order.

    `weights` is a file or a mapping of arrays, by default TEST.WEIGHTS. With `keep_blobs`, every
    blob can be fetched from `workspace` after a call. Calls from several threads take turns.

    A model without an RPN must also be called with `proposals`, which are rows (x1, y1, x2, y2).
    An RPN alone finds proposals, best first, whose category is "object".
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
        if config.model.rpn_only:
            self.categories, self.knows_categories = [_PROPOSAL], True
        self._mirrored_keypoints = self._keypoint_orders()
        self._nets = Nets(self.model, self.workspace, keep_blobs)
        self._lock = fork_safe_lock()

    def _keypoint_orders(self) -> Array:
        """For each category, the keypoint that each becomes in a mirror, if a view needs that."""
        config, test = self.config, self.config.test
        flips = config.model.keypoints_on and any(v.is_flipped for v in views(test, test.kps_aug))
        categories = self.categories if flips else []
        return np.array([order_for(category, categories, config) for category in categories])

    def __call__(self, image: PathLike | Array, proposals: ArrayLike | None = None) -> Detections:
        picture = read_picture(image) if isinstance(image, str | os.PathLike) else as_bgr(image)
        given, has = self._usable(proposals, picture), self.config.model
        with self._lock:
            found = find_candidates(self._nets, picture, given)
            found = found if has.rpn_only else final_boxes(found, self.config.test)
            pasted = self._masks(picture, found) if has.mask_on else None
            keypoints = self._keypoints(picture, found) if has.keypoints_on else None
        categories = [self.categories[number - 1] for number in found.classes]
        return Detections(*found, categories, pasted, keypoints)

    def _usable(self, proposals: ArrayLike | None, picture: Array) -> Array | None:
        if not self.config.takes_proposals:
            require(proposals is None, "This model takes no proposals. Only one without RPN does.")
            return None
        require(
            proposals is not None,
            "This model has no RPN, and needs proposals: give them to `detect eval` with "
            "--proposals, or in Python as detector(image, proposals).",
        )
        boxes = tidy(as_boxes(proposals, "The proposals"), *picture.shape[1::-1])
        return boxes[: max(self.config.test.proposal_limit, 0) or None]

    def _masks(self, picture: Array, found: Candidates) -> Array:
        test, (boxes, _, classes) = self.config.test, found
        squares = [
            masks.of_own_class(self._nets.run_head("mask", picture, view, boxes), classes)
            for view in views(test, test.mask_aug)
        ]
        merged, threshold = merge_masks(squares, test), self.config.mrcnn.thresh_binarize
        return masks.paste_all(merged, boxes, classes, picture.shape[:2], threshold)

    def _keypoints(self, picture: Array, found: Candidates) -> Array:
        test, (boxes, _, classes), heatmaps = self.config.test, found, []
        for view in views(test, test.kps_aug):
            maps = self._nets.run_head("keypoint", picture, view, boxes)
            if view.is_flipped:
                maps = maps[np.arange(len(maps))[:, None], self._mirrored_keypoints[classes - 1]]
            heatmaps.append(maps)
        merged = merge_heatmaps(heatmaps, boxes, test)
        return find_all_keypoints(merged, boxes, self.config.krcnn.inference_min_size)
