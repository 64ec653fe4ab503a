"""A frame of NanoTrack V3, here and in ONNX Runtime: python -m benchmarks.nanotrack FOLDER

FOLDER holds nanotrackv3.pth, nanotrack_backbone.onnx and nanotrack_head.onnx. Each side gets a
decoded frame and gives a box, by the same code for the crop and the choice. Only the nets differ.
ONNX Runtime runs the published files, and also our own search net.
"""

import argparse
import copy
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from blobgraph import tracking
from blobgraph.experiments import opencv
from blobgraph.io.onnx import export_onnx
from blobgraph.tracking.data.crops import as_input
from blobgraph.tracking.model.trained import Prediction

BOX = 300, 150, 60, 80


def session(model: onnx.ModelProto, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    providers = ["CPUExecutionProvider"]
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=providers)


class PublishedCopy:
    """Takes the place of a `tracking.Model`."""

    def __init__(self, model: tracking.Model, folder: Path, threads: int) -> None:
        self.settings, backbone = model.settings, onnx.load(folder / "nanotrack_backbone.onnx")
        self.backbone = session(backbone, threads)
        self.head = session(onnx.load(folder / "nanotrack_head.onnx"), threads)
        del backbone.graph.value_info[:]  # the file is for searches, and templates are smaller
        for info, side in (backbone.graph.input[0], 127), (backbone.graph.output[0], 8):
            for size in info.type.tensor_type.shape.dim[2:]:
                size.dim_value = side
        self.small_backbone = session(backbone, 1)

    def template(self, crop):
        return self.small_backbone.run(None, {"input": as_input([crop])})

    def search(self, template, crop):
        (features,) = self.backbone.run(None, {"input": as_input([crop])})
        return Prediction.of(self.head.run(None, {"input1": template[0], "input2": features}))


class ExportedCopy:
    """Our search net, which leaves all work on the template to the first frame."""

    def __init__(self, model: tracking.Model, folder: Path, threads: int) -> None:
        self.settings, self.template = model.settings, model.template
        self.nets = nets = tracking.TrackingNets(model.settings)
        shapes = dict(zip(nets.kernels, model.template(np.zeros((127, 127, 3), np.uint8))))
        shapes["search"] = 1, 3, 255, 255
        exported = export_onnx(
            model.parameters(), nets.search.net, shapes, outputs=nets.outputs, free_batch=False
        )
        self.session = session(exported, threads)

    def search(self, template, crop):
        inputs = dict(zip(self.nets.kernels, template), search=as_input([crop]))
        return Prediction.of(self.session.run(None, inputs))


def measure(options: argparse.Namespace) -> None:
    (threads,), cv2 = options.threads, opencv()
    cv2.setNumThreads(1)  # or its pool would compete with the engines'
    coarse = np.random.default_rng(0).integers(0, 256, (45, 80, 3), np.uint8)
    first = cv2.resize(coarse, (640, 360))
    frame, model = (
        np.roll(first, 5, axis=1),
        tracking.Model.load(options.folder / "nanotrackv3.pth"),
    )
    peers = (kind(model, options.folder, threads) for kind in (PublishedCopy, ExportedCopy))
    trackers = [tracking.Tracker(each) for each in (model, *peers)]
    for tracker in trackers:
        tracker.init(first, BOX)
    boxes = [copy.copy(tracker).track(frame).box for tracker in trackers]
    np.testing.assert_allclose(boxes[1:], [boxes[0]] * 2, atol=0.01)

    def milliseconds(tracker: tracking.Tracker) -> float:
        time.sleep(0.2)  # until the other engine's threads have stopped spinning
        times = []
        for _ in range(options.frames):
            start = time.perf_counter()
            copy.copy(tracker).track(frame)
            times.append(time.perf_counter() - start)
        return 1000 * statistics.median(times)

    rounds = [list(map(milliseconds, trackers)) for _ in range(options.rounds)]
    ours, *theirs = map(statistics.median, zip(*rounds))
    ratios = (f"{each / ours:.2f}" for each in theirs)
    print("|", " | ".join([str(threads), f"{ours:.2f}", *ratios]), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--frames", type=int, default=100, help="in each round")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--measure", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        measure(options)
        return
    print("| Threads | ms a frame | Times as fast as the published ONNX files | As our export |")
    print("|---|---|---|---|", flush=True)
    for threads in map(str, options.threads):
        command = ["-m", "benchmarks.nanotrack", *sys.argv[1:], "--measure", "--threads", threads]
        environment = os.environ | {"BLOBGRAPH_NUM_THREADS": threads, "BLOBGRAPH_DEVICE": "cpu"}
        subprocess.run([sys.executable, *command], env=environment, check=True)


if __name__ == "__main__":
    main()
