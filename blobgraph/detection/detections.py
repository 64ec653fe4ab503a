"""What a detector finds in one image."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from blobgraph.detection.config import Config
from blobgraph.detection.masks import run_lengths
from blobgraph.experiments.coco import Category
from blobgraph.files import PathLike
from blobgraph.ops import Array


@dataclass(frozen=True)
class Detections:
    """The objects, ordered by class. All coordinates are the image's own pixels."""

    boxes: Array
    """(n, 4): x1, y1, x2, y2, both corners inside the box."""
    scores: Array
    classes: Array
    """From 1; 0 would be the background."""
    categories: list[Category]
    """Each object's category, with its id and name."""
    masks: Array | None = None
    """(n, height, width) booleans, from a model with masks."""
    keypoints: Array | None = None
    """(n, 4, keypoints): the rows x, y, logit and probability, from a model with keypoints."""

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def names(self) -> list[str]:
        return [category.name for category in self.categories]

    def to_coco(self, image_id: int | str) -> list[dict[str, Any]]:
        """One record for each object, as in a COCO results file."""
        records = []
        for index, (x1, y1, x2, y2) in enumerate(self.boxes.tolist()):
            record: dict[str, Any] = {
                "image_id": image_id,
                "category_id": self.categories[index].id,
                "bbox": [x1, y1, x2 - x1 + 1, y2 - y1 + 1],
                "score": float(self.scores[index]),
            }
            if self.masks is not None:
                record["segmentation"] = run_lengths(self.masks[index])
            if self.keypoints is not None:
                points = self.keypoints[index, :2].T
                record["keypoints"] = np.c_[points, np.ones(len(points))].ravel().tolist()
            records.append(record)
        return records


class AnyDetector(Protocol):
    """What evaluation needs of a detector; see `Detector`."""

    config: Config
    categories: list[Category]
    knows_categories: bool

    def __call__(self, image: PathLike | Array) -> Detections: ...
