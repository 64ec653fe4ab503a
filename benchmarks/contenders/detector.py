"""The main net of a `Detector`, with its proposals."""

from benchmarks.contenders.common import repeating
from blobgraph.detection import Detector, load_config


def load(work, variant):
    weights = {name: work.blobs[name] for name in work.parameters}
    detector = Detector(load_config(work.config, work.overrides), weights)
    workspace, inputs = detector.workspace, {n: work.blobs[n] for n in work.inputs}

    def step():
        for name, array in inputs.items():
            workspace.FeedBlob(name, array)
        workspace.RunNet(detector.model.net)
        is_real = workspace.FetchBlob("gpu_0/rois")[:, 0] >= 0
        return [rows[is_real] for rows in workspace.FetchBlobs(work.outputs)]

    return repeating(step)
