"""R-CNN and RetinaNet detectors, with Detectron's configs, weights and blob names."""

from blobgraph.detection.config import Config, load_config
from blobgraph.detection.data.loader import RoIDataLoader
from blobgraph.detection.detections import Detections
from blobgraph.detection.detector import Detector
from blobgraph.detection.drawing import draw
from blobgraph.detection.evaluation.measuring import evaluate
from blobgraph.detection.exported.detector import ExportedDetector
from blobgraph.detection.exported.writing import export
from blobgraph.detection.loading.detectors import load_detector
from blobgraph.detection.model.nets import build_model
from blobgraph.detection.training import Trainer, train

__all__ = [
    "Config",
    "Detections",
    "Detector",
    "ExportedDetector",
    "RoIDataLoader",
    "Trainer",
    "build_model",
    "draw",
    "evaluate",
    "export",
    "load_config",
    "load_detector",
    "train",
]
