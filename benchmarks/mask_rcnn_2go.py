"""Caffe2's published Int8 Mask R-CNN2Go, against real Caffe2, with the detections compared.

Caffe2's Int8 kernels use one thread in its wheel for Linux, however many it is given.
"""

import argparse
import json
import math
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.race import duration, race
from blobgraph.io import images

SHORT_SIDE, LONGEST_SIDE = 320, 640
TOLERANCE = 0.05  # one rounding in RoIAlign can change which boxes survive


def inputs_for(picture: np.ndarray) -> dict[str, np.ndarray]:
    scale = min(SHORT_SIDE / min(picture.shape[:2]), LONGEST_SIDE / max(picture.shape[:2]))
    height, width = (round(side * scale) for side in picture.shape[:2])
    pixels = images.resize(images.with_channels(picture, 3), height, width)
    data = np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)
    return {"data": data, "im_info": np.float32([[height, width, 1]])}


def save(folder: Path, model: Path, pictures: list[np.ndarray]) -> None:
    """Write the work for the contenders. One run of it takes all of the pictures in turn."""
    feeds = [inputs_for(picture) for picture in pictures]
    work = {
        "kind": "inference",
        "modules": dict.fromkeys(["ours", "caffe"], "predictor"),
        "init_net": str((model / "init.pb").resolve()),
        "feeds": [{name: f"{name}{at}" for name in feed} for at, feed in enumerate(feeds)],
        "outputs": ["score_nms"],
    }
    (folder / "work.json").write_text(json.dumps(work))
    (folder / "net.pb").write_bytes((model / "predict.pb").read_bytes())
    blobs = {f"{name}{at}": x for at, feed in enumerate(feeds) for name, x in feed.items()}
    np.savez(folder / "blobs.npz", **blobs)


def _total_score(scores: np.ndarray) -> np.ndarray:
    return np.array([1 + scores.sum()])  # never zero, since the difference is divided by it


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mask_rcnn_2go", description=__doc__)
    parser.add_argument("model", type=Path, help="a folder with init.pb and predict.pb")
    parser.add_argument("pictures", type=Path, nargs="+", help="photos, best of several shapes")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--turns", type=int, default=5, help="for each contender (default: 5)")
    parser.add_argument(
        "--caffe2", default=os.environ.get("CAFFE2_PYTHON"), help="a Python with real Caffe2"
    )
    options = parser.parse_args()
    pictures = [images.decode(path.read_bytes()) for path in options.pictures]
    works = {
        "one picture": pictures[:1],
        f"{len(pictures)} pictures in turn": pictures,
        "a blank picture": [np.full_like(pictures[0], 128)],
    }
    engines = [(sys.executable, "ours", "")]
    engines += [(options.caffe2, "caffe", "")] if options.caffe2 else []
    for title, chosen in works.items():
        with tempfile.TemporaryDirectory() as scratch:
            save(folder := Path(scratch), options.model, chosen)
            for threads in options.threads:
                ours, *peers = race(
                    engines, folder, threads, options.turns, _total_score, TOLERANCE, math.inf
                )
                line = f"{title}, {threads} thread(s): blobgraph {duration(ours.seconds)}"
                for peer in peers:
                    ratio = peer.seconds / ours.seconds
                    line += f"; {peer.name} {duration(peer.seconds)}, {ratio:.2f}x"
                print(line, flush=True)


if __name__ == "__main__":
    main()
