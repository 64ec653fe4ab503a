"""SiamRPN++: training, tracking and evaluation, with pysot's experiment files and checkpoints."""

from blobgraph.tracking.boxes import Box
from blobgraph.tracking.model import Model, initial_weights
from blobgraph.tracking.preparation import LabelledFrame, coco_frames, prepare, video_frames
from blobgraph.tracking.samples import Samples
from blobgraph.tracking.settings import Settings
from blobgraph.tracking.tracker import Estimate, Tracker
from blobgraph.tracking.training import train
from blobgraph.tracking.videos import Video, find_videos, open_video

__all__ = [
    "Box",
    "Estimate",
    "LabelledFrame",
    "Model",
    "Samples",
    "Settings",
    "Tracker",
    "Video",
    "coco_frames",
    "find_videos",
    "initial_weights",
    "open_video",
    "prepare",
    "train",
    "video_frames",
]
