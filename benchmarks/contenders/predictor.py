"""A stored model in the Predictor of blobgraph or of real Caffe2, whichever this Python has."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks.contenders.common import repeating

if find_spec("caffe2"):
    from caffe2.python import workspace
else:
    from blobgraph import workspace


def load(work, variant):
    """The output is the net's first, joined over all of the feeds."""
    workspace.GlobalInit(["caffe2", f"--caffe2_omp_num_threads={work.threads}"])
    predictor = workspace.Predictor(Path(work.init_net).read_bytes(), work.net)
    feeds = [{blob: work.blobs[kept] for blob, kept in feed.items()} for feed in work.feeds]
    return repeating(lambda: [np.concatenate([predictor.run(feed)[0] for feed in feeds])])
