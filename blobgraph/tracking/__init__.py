"""SiamRPN++: training, tracking and evaluation, with pysot's experiment files and checkpoints."""

from blobgraph.tracking.boxes import Box
from blobgraph.tracking.evaluation import Evaluation, evaluate, run_benchmark, write_plots
from blobgraph.tracking.model import Model, initial_weights
from blobgraph.tracking.nets import TrackingNets
from blobgraph.tracking.preparation import LabelledFrame, coco_frames, prepare, video_frames
from blobgraph.tracking.regions import read_regions, write_regions
from blobgraph.tracking.samples import Samples
from blobgraph.tracking.settings import Settings
from blobgraph.tracking.tracker import Estimate, Tracker
from blobgraph.tracking.training import train
from blobgraph.tracking.videos import Video, find_videos, open_video

__all__ = [
    "Box",
    "Estimate",
    "Evaluation",
    "LabelledFrame",
    "Model",
    "Samples",
    "Settings",
    "Tracker",
    "TrackingNets",
    "Video",
    "coco_frames",
    "evaluate",
    "find_videos",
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
