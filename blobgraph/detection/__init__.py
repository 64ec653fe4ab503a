"""FPN Faster, Mask and Keypoint R-CNN, with Detectron's configs, weights and blob names."""

from blobgraph.detection.config import Config, load_config
from blobgraph.detection.data.loader import RoIDataLoader
from blobgraph.detection.detections import Detections
from blobgraph.detection.detector import Detector
from blobgraph.detection.drawing import draw
from blobgraph.detection.evaluation.measuring import evaluate
from blobgraph.detection.model.nets import build_model
from blobgraph.detection.training import Trainer, train

__all__ = [
    "Config",
    "Detections",
    "Detector",
    "RoIDataLoader",
    "Trainer",
    "build_model",
    "draw",
    "evaluate",
    "load_config",
    "train",
]
