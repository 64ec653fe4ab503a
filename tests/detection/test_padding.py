"""The padded nets, which run unless blobs are kept, against those with Detectron's blobs."""

import numpy as np
import pytest

from blobgraph import core
from blobgraph.detection import Detector, Trainer, build_model, load_config
from blobgraph.detection.data.minibatch import Minibatches
from blobgraph.detection.data.roidb import build_roidb
from blobgraph.experiments import Position
from blobgraph.experiments.coco import read_coco
from blobgraph.workspace import Workspace
from tests.detection.support import tiny_config
from tests.support import ROOT, assert_close


def test_padding_changes_no_loss_and_no_update(labels):
    config, results = tiny_config(labels, TRAIN__BATCH_SIZE_PER_IM=128), []
    for keep_blobs in (False, True):
        trainer = Trainer(config, keep_blobs)
        trainer.begin(Position(), None)
        losses = trainer.compute(Position())
        trainer.close()
        results.append(losses | {n: x for n, x in trainer.state().items() if "momentum" in n})
    assert 0 < len(trainer.workspace.FetchBlob("gpu_0/rois")) < 200
    padded, exact = results
    assert padded.keys() == exact.keys()
    for name in exact:
        assert_close(np.asarray(padded[name]), exact[name], 2e-4)


def test_padding_changes_no_detection(labels, trained):
    config, weights = tiny_config(TEST__DETECTIONS_PER_IM=0), trained / "model_final.pkl"
    detectors = [Detector(config, weights, keep_blobs) for keep_blobs in (False, True)]
    padded, exact = (detector(labels.with_name("0.png")) for detector in detectors)
    rows = [len(detector.workspace.FetchBlob("gpu_0/rois")) for detector in detectors]
    assert rows[0] > rows[1] and len(exact) > 0
    for name in "boxes", "scores", "classes", "keypoints":
        assert_close(getattr(padded, name), getattr(exact, name), 1e-3)
    assert (padded.masks != exact.masks).mean() < 1e-3


@pytest.mark.parametrize("is_training", [False, True])
def test_a_faster_rcnn_with_the_published_counts_is_one_native_segment(labels, is_training):
    changes = {"MODEL.NUM_CLASSES": 3, "MODEL.CONV_BODY": "FPN.add_fpn_ResNet18_conv5_body"}
    changes |= {"FPN.DIM": 8, "TRAIN.SCALES": 128}
    config = load_config(ROOT / "examples/faster_rcnn_R-50-FPN.yaml", changes)
    model, ws, net = build_model(config, is_training, keep_blobs=False), Workspace(), core.Net("n")
    ws.RunNetOnce(model.param_init_net)
    minibatch = Minibatches(build_roidb([read_coco(labels)], config), config)([0, 1])
    for name, array in minibatch.items():
        ws.FeedBlob(f"gpu_0/{name}", array)
    net.Proto().op.extend(op for op in model.net.Proto().op if op.type != "DequeueBlobs")
    ws.CreateNet(net)
    explanation = str(ws.ExplainNet(net))
    assert explanation.count("Segment:") == 1 and "It ends with the net." in explanation
    assert "NumPy" not in explanation
