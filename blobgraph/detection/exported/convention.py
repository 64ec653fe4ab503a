"""The blobs of an exported detector, and the note in which ours tell what those cannot."""

import json
from dataclasses import astuple, dataclass
from typing import Any

from blobgraph.detection.config import Config
from blobgraph.errors import Error
from blobgraph.experiments.coco import Category

DATA, INFO = "data", "im_info"
SCORES, BOXES, CLASSES = "score_nms", "bbox_nms", "class_nms"
MASKS, KEYPOINTS, HEATMAPS = "mask_fcn_probs", "keypoints_out", "kps_score"

NOTE = "blobgraph.detector"
"""The name of the net's argument, or of the ONNX model's metadata, that holds a `Note`."""


@dataclass(frozen=True)
class Note:
    categories: list[Category] | None
    """None if the weights did not name them."""
    settings: dict[str, Any]
    """Those that say what the net gives, and what is left to do before and after it."""

    @staticmethod
    def of(config: Config, categories: list[Category] | None) -> "Note":
        settings = {
            "MODEL.NUM_CLASSES": config.model.num_classes,
            "MODEL.RPN_ONLY": config.model.rpn_only,
            "MODEL.MASK_ON": config.model.mask_on,
            "MODEL.KEYPOINTS_ON": config.model.keypoints_on,
            "TEST.SCALE": config.test.scale,
            "TEST.MAX_SIZE": config.test.max_size,
            "MRCNN.THRESH_BINARIZE": config.mrcnn.thresh_binarize,
            "KRCNN.NUM_KEYPOINTS": config.krcnn.num_keypoints,
            "KRCNN.INFERENCE_MIN_SIZE": config.krcnn.inference_min_size,
        }
        return Note(categories, settings)

    @staticmethod
    def parse(text: str | bytes) -> "Note":
        try:
            fields = json.loads(text)
            rows = fields["categories"]
            categories = [Category(int(i), str(n), tuple(k)) for i, n, k in rows]
            return Note(categories or None, dict(fields["settings"]))
        except (ValueError, LookupError, TypeError, RecursionError):
            raise Error(f'Its note "{NOTE}" is damaged. Export the detector again.') from None

    def text(self) -> str:
        rows = [astuple(category) for category in self.categories or ()]
        return json.dumps({"categories": rows, "settings": self.settings})
