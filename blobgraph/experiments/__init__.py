"""What the tracker and the detector share: a training loop that resumes exactly, and its parts."""

from blobgraph.experiments.coco import read_coco
from blobgraph.experiments.loop import System, TrainingOptions, train
from blobgraph.experiments.movies import (
    MOVIE_SUFFIXES,
    USUAL_FRAME_RATE,
    Movie,
    camera_index,
    until_stopped,
    writing_movie,
)
from blobgraph.experiments.order import Position, Shuffled, generator
from blobgraph.experiments.pictures import (
    PICTURE_SUFFIXES,
    as_bgr,
    check_picture,
    name_for_opencv,
    opencv,
    read_labelled_picture,
    read_picture,
    write_picture,
)
from blobgraph.experiments.prefetch import Prefetcher
from blobgraph.experiments.resuming import ResumeRules, data_digest
from blobgraph.experiments.settings import (
    Overrides,
    Section,
    fixed,
    from_mapping,
    load_settings,
    other_sections,
    settings_text,
    with_overrides,
)
from blobgraph.experiments.snapshots import (
    Snapshot,
    newest_snapshot,
    read_snapshot,
    recorded_settings,
)
from blobgraph.train.replicas.ranks import Ranks, world

__all__ = [
    "MOVIE_SUFFIXES",
    "PICTURE_SUFFIXES",
    "USUAL_FRAME_RATE",
    "Movie",
    "Overrides",
    "Position",
    "Prefetcher",
    "Ranks",
    "ResumeRules",
    "Section",
    "Shuffled",
    "Snapshot",
    "System",
    "TrainingOptions",
    "as_bgr",
    "camera_index",
    "check_picture",
    "data_digest",
    "fixed",
    "from_mapping",
    "generator",
    "load_settings",
    "name_for_opencv",
    "newest_snapshot",
    "opencv",
    "other_sections",
    "read_coco",
    "read_labelled_picture",
    "read_picture",
    "read_snapshot",
    "recorded_settings",
    "settings_text",
    "train",
    "until_stopped",
    "with_overrides",
    "world",
    "write_picture",
    "writing_movie",
]
