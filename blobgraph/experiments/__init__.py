"""What the tracker and the detector share: a training loop that resumes exactly, and its parts."""

from blobgraph.experiments.loop import System, TrainingOptions, train
from blobgraph.experiments.order import Position, Shuffled, generator
from blobgraph.experiments.prefetch import Prefetcher
from blobgraph.experiments.snapshots import Snapshot, newest_snapshot, read_snapshot
from blobgraph.train.replicas.ranks import Ranks, world

__all__ = [
    "Position",
    "Prefetcher",
    "Ranks",
    "Shuffled",
    "Snapshot",
    "System",
    "TrainingOptions",
    "generator",
    "newest_snapshot",
    "read_snapshot",
    "train",
    "world",
]
