"""SiamRPN++ and NanoTrack: tracking, training and evaluation, with their own files and weights."""

from blobgraph.tracking.boxes import Box
from blobgraph.tracking.data.preparation import LabelledFrame, coco_frames, prepare, video_frames
from blobgraph.tracking.data.regions import read_regions, write_regions
from blobgraph.tracking.data.samples import Samples
from blobgraph.tracking.data.videos import Video, find_videos, open_video
from blobgraph.tracking.evaluation.benchmarks import (
    Evaluation,
    evaluate,
    run_benchmark,
    write_plots,
)
from blobgraph.tracking.exporting.files import export
from blobgraph.tracking.fine_tuning import fine_tuning_settings
from blobgraph.tracking.model.nets import TrackingNets
from blobgraph.tracking.model.trained import Model, initial_weights
from blobgraph.tracking.settings import Settings
from blobgraph.tracking.tracker import Estimate, MultiTracker, Tracker
from blobgraph.tracking.training import train

__all__ = [
    "Box",
    "Estimate",
    "Evaluation",
    "LabelledFrame",
    "Model",
    "MultiTracker",
    "Samples",
    "Settings",
    "Tracker",
    "TrackingNets",
    "Video",
    "coco_frames",
    "evaluate",
    "export",
    "find_videos",
    "fine_tuning_settings",
    "initial_weights",
    "open_video",
    "prepare",
    "read_regions",
    "run_benchmark",
    "train",
    "video_frames",
    "write_plots",
    "write_regions",
]
