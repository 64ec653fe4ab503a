"""Time Faster R-CNN R-50-FPN on one image, beside real Caffe2 and PyTorch.

Caffe2 runs the same net with its own C++ proposal operators. PyTorch runs only the dense layers.
Both get the affine layers folded into the convolutions beforehand.
"""

import argparse
import json
import math
import os
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.race import ROOT, duration, engines_for, race
from benchmarks.works import _listing
from blobgraph import core, settings, workspace
from blobgraph.detection import Detector, build_model, load_config
from blobgraph.detection.geometry import distributed_names, grids

CONFIG = ROOT / "examples/faster_rcnn_R-50-FPN.yaml"
INPUTS, OUTPUTS = ["gpu_0/data", "gpu_0/im_info"], ["gpu_0/cls_prob", "gpu_0/bbox_pred"]
ROI_OPERATORS = "Proposals", "RoIAlign", "Concat", "BatchPermutation"
TOLERANCE = 0.01


def _random_weights(config) -> dict[str, np.ndarray]:
    model = build_model(config)
    workspace.RunNetOnce(model.param_init_net)
    weights = {str(name): workspace.FetchBlob(name) for name in model.GetAllParams()}
    weights["gpu_0/res_conv1_bn_s"] /= 4
    weights["gpu_0/rpn_bbox_pred_fpn2_w"] /= 20  # or boxes would shrink to less than a pixel
    return weights


def _for_caffe2(detector: Detector, blobs: dict[str, np.ndarray]) -> core.Net:
    """The net with Caffe2's own operators. What those need is added to `blobs`."""
    net, config = core.Net("peer"), detector.config
    ops = net.Proto().op
    for op in detector.model.net.Proto().op:
        inputs, outputs = list(op.input), list(op.output)
        if op.type == "AffineChannel":
            conv, scale, bias = ops[-1], *inputs[1:]
            folded = f"{conv.input[1]}_folded"
            blobs[folded] = blobs[conv.input[1]] * blobs[scale][:, None, None, None]
            conv.input[1:], conv.output[:] = [folded, bias], outputs
        elif op.type == "UpsampleNearest":
            net.ResizeNearest(inputs, outputs, height_scale=2.0, width_scale=2.0)
        elif op.type == "GeneratePaddedProposals":
            level = int(outputs[0][-1])
            blobs[f"anchors{level}"] = next(g.anchors for g in grids(config) if g.level == level)
            net.GenerateProposals(
                [*inputs, f"anchors{level}"],
                outputs,
                spatial_scale=1 / 2**level,
                pre_nms_topN=config.test.rpn_pre_nms_top_n,
                post_nms_topN=config.test.rpn_post_nms_top_n,
                nms_thresh=config.test.rpn_nms_thresh,
                min_size=0.0,
            )
        elif op.type == "CollectRpnProposals":
            outputs = [f"gpu_0/{name}" for name in ("rois", *distributed_names("rois", config))]
            count = config.test.rpn_post_nms_top_n
            net.CollectAndDistributeFpnRpnProposals(inputs, outputs, rpn_post_nms_topN=count)
        elif op.type not in ("StopGradient", "UnpadRois", "DistributeFpnProposals"):
            ops.append(op)
    return net


def save(folder: Path, scale: int) -> dict:
    """Write the work for the contenders, and return its description."""
    overrides = ["TEST.SCALE", scale, "RESNETS.STRIDE_1X1", True]
    config = load_config(CONFIG, overrides)
    weights = _random_weights(config)
    detector = Detector(config, weights, keep_blobs=True)
    coarse = np.random.default_rng(0).integers(0, 192, (15, 20, 3))
    noise = np.random.default_rng(1).integers(0, 64, (480, 640, 3))
    detector(np.kron(coarse, np.ones((32, 32, 1))) + noise)
    blobs = weights | {n: detector.workspace.FetchBlob(n) for n in (*INPUTS, "gpu_0/roi_feat")}
    net = _for_caffe2(detector, blobs)
    work = {
        "kind": "inference",
        "modules": {"ours": "detector", "pytorch": "pytorch_detector"},
        "config": str(CONFIG),
        "overrides": overrides,
        "parameters": list(weights),
        "forward": [op for op in _listing(net) if not op["type"].endswith(ROI_OPERATORS)],
        "inputs": INPUTS,
        "outputs": OUTPUTS,
        "mutexes": [],
    }
    (folder / "net.pb").write_bytes(net.Proto().SerializeToString())
    (folder / "work.json").write_text(json.dumps(work))
    np.savez(folder / "blobs.npz", **blobs)
    workspace.ResetWorkspace()
    height, width = blobs["gpu_0/data"].shape[2:]
    print(f"{height} x {width} pixels, {len(blobs['gpu_0/roi_feat'])} RoIs")
    return work


def _mean_over_rois(output: np.ndarray) -> np.ndarray:
    """Rows cannot be compared, since proposals with nearly equal scores may change places."""
    return np.abs(output).mean(axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.detection", description=__doc__)
    parser.add_argument("--scale", type=int, default=800, help="the short side (default: 800)")
    parser.add_argument("--threads", type=int, nargs="+", default=[settings.thread_count()])
    parser.add_argument("--turns", type=int, default=3, help="for each contender (default: 3)")
    parser.add_argument(
        "--caffe2", default=os.environ.get("CAFFE2_PYTHON"), help="a Python with real Caffe2"
    )
    options = parser.parse_args()
    os.environ["BLOBGRAPH_DEVICE"] = "cpu"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        engines = [
            (python, engine, variant)
            for python, engine, variant in engines_for(save(folder, options.scale), options.caffe2)
            if engine not in ("ort", "vino") and variant not in ("contiguous", "compiled")
        ]
        for threads in options.threads:
            ours, *peers = race(
                engines, folder, threads, options.turns, _mean_over_rois, TOLERANCE, cutoff=math.inf
            )
            print(f"{threads} thread(s): blobgraph {duration(ours.seconds)}")
            for peer in peers:
                print(f"  {peer.name} {duration(peer.seconds)}, {peer.seconds / ours.seconds:.2f}x")


if __name__ == "__main__":
    main()
