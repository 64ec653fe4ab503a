"""Each family takes a training step, and then finds objects."""

import functools

import numpy as np
import pytest

from blobgraph.detection import Detector, Trainer, build_model, train
from blobgraph.detection.model.weights import PRESERVED, Weights, select_all, select_for_training
from blobgraph.errors import Error
from blobgraph.experiments import Position
from blobgraph.io import read_weights, write_pickle
from tests.detection.loops import some_boxes
from tests.detection.support import (
    C4,
    FAST,
    GROUP_NORM,
    HEIGHT,
    RETINANET,
    RPN_ONLY,
    WIDTH,
    tiny_config,
)
from tests.support import assert_close, slow

# Each with some of the parameters that must learn.
FAMILIES = {
    "retinanet": (RETINANET, "fpn_7_w retnet_cls_conv_n0_fpn3_w retnet_bbox_pred_fpn3_b"),
    "gn": (GROUP_NORM, "fpn_res2_1_sum_gn_s head_conv1_gn_b _mask_fcn4_gn_s"),
    "c4": (C4, "conv_rpn_w res5_0_branch1_w conv5_mask_w bbox_pred_w"),
    "rpn": (RPN_ONLY, "conv_rpn_fpn2_w rpn_bbox_pred_fpn2_b"),
    "fast": (FAST, "fc6_w bbox_pred_w conv5_mask_w conv_fcn1_w"),
    "c4 rpn": (C4 | RPN_ONLY, "conv_rpn_w rpn_bbox_pred_w"),
    "c4 fast": (C4 | FAST, "res5_1_branch2b_w mask_fcn_logits_w"),
}
QUICK = list(FAMILIES)[:5]
PROPOSALS = some_boxes(0, 6, 30)
FLIP = {"ENABLED": True, "H_FLIP": True}


@pytest.fixture(scope="module")
def proposals(tmp_path_factory):
    """The second image, which is trained on, has none."""
    path = tmp_path_factory.mktemp("proposals") / "proposals.pkl"
    boxes = [PROPOSALS, [], *(PROPOSALS[n:] for n in range(3))]
    write_pickle({"ids": list(range(5)), "boxes": boxes}, path)
    return path


def config_of(family, labels, proposals, **changes):
    files = [proposals] if "fast" in family else []
    return tiny_config(labels, TRAIN__PROPOSAL_FILES=files, **FAMILIES[family][0] | changes)


@pytest.fixture(scope="module")
def run(labels, proposals):
    """A family's losses, its state after one step, and what it then finds."""

    @functools.cache
    def run(family, keep_blobs):
        config = config_of(family, labels, proposals)
        trainer = Trainer(config, keep_blobs)
        trainer.begin(Position(), None)
        losses = trainer.compute(Position())
        trainer.close()
        state, given = trainer.state(), PROPOSALS if config.takes_proposals else None
        found = Detector(config, state, keep_blobs)(labels.with_name("0.png"), given)
        momenta = {name: x for name, x in state.items() if name.endswith("_momentum")}
        return config, losses, momenta, found

    return run


@pytest.mark.parametrize(
    "family", [name if name in QUICK else pytest.param(name, marks=slow) for name in FAMILIES]
)
def test_a_step_and_a_picture(run, family):
    config, losses, momenta, found = run(family, False)
    assert 0 < losses["loss"] < np.inf
    for name in FAMILIES[family][1].split():
        assert momenta[f"{name}_momentum"].any(), name
    assert len(found) > 0
    assert ((found.boxes >= 0) & (found.boxes < (WIDTH, HEIGHT) * 2)).all()
    assert (found.masks is not None) == config.model.mask_on
    assert set(found.names) <= ({"object"} if config.model.rpn_only else {"block", "slab"})


@slow
@pytest.mark.parametrize("family", FAMILIES)
def test_keeping_the_blobs_changes_nothing(run, family):
    (_, losses, momenta, found), (_, *exact) = run(family, False), run(family, True)
    assert losses == pytest.approx(exact[0], rel=2e-4)
    for name, velocity in momenta.items():
        assert_close(velocity, exact[1][name], 2e-3)
    assert_close(found.boxes, exact[2].boxes, 1e-3)
    assert_close(found.scores, exact[2].scores, 1e-3)


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        (RETINANET | {"MODEL.MASK_ON": True}, "MASK_ON must be False with RetinaNet"),
        (RETINANET | {"RETINANET.SOFTMAX": True}, "SOFTMAX True is not implemented"),
        (RETINANET | {"FPN.EXTRA_CONV_LEVELS": False}, "RPN_MAX_LEVEL must be from 3 to 6"),
        (C4 | RETINANET, "RetinaNet needs a MODEL.CONV_BODY with an FPN"),
        (C4 | {"MRCNN.ROI_XFORM_SAMPLING_RATIO": 1}, "the same ROI_XFORM settings"),
        (C4 | {"FAST_RCNN.ROI_XFORM_RESOLUTION": 10, "MODEL.MASK_ON": False}, "must be 7 or 14"),
        (GROUP_NORM | {"FPN.DIM": 9}, "NUM_GROUPS 2 does not divide a layer of 9"),
        (RPN_ONLY | {"TEST.BBOX_AUG.ENABLED": True}, "BBOX_AUG.ENABLED must be False"),
        (RPN_ONLY | {"TEST.BBOX_VOTE.ENABLED": True}, "BBOX_VOTE.ENABLED must be False"),
        (RPN_ONLY | {"TEST.SOFT_NMS.ENABLED": True}, "SOFT_NMS.ENABLED must be False"),
        (RETINANET | {"TEST.SCORE_THRESH": 0.5}, "Set RETINANET.INFERENCE_TH"),
        (RETINANET | {"TEST.MASK_AUG": FLIP}, "False without MODEL.MASK_ON"),
        (C4 | {"TEST.KPS_AUG": FLIP}, "False without MODEL.KEYPOINTS_ON"),
        ({"TEST.BBOX_AUG": {"ENABLED": True, "SCALE_H_FLIP": True}}, "has no views"),
        ({"TEST.BBOX_AUG": FLIP | {"COORD_HEUR": "AVG"}}, "both be UNION"),
        ({"TEST.BBOX_AUG": FLIP | {"SCORE_HEUR": "ID", "COORD_HEUR": "AVG"}}, "precomputed"),
        ({"TEST.MASK_AUG": FLIP | {"SCALE_SIZE_DEP": True}}, "only keypoints"),
        ({"TEST.KPS_AUG": {"ENABLED": True, "SCALES": (0,)}}, "TEST.KPS_AUG.SCALES"),
    ],
)
def test_settings_that_do_not_go_together_are_refused(changes, complaint):
    with pytest.raises(Error, match=complaint):
        build_model(tiny_config(**changes))


def test_groups_may_be_given_by_their_width():
    widths = {"GROUP_NORM.NUM_GROUPS": -1, "GROUP_NORM.DIM_PER_GP": 4}
    ops = build_model(tiny_config(**GROUP_NORM | widths)).net.Proto().op
    groups = {op.output[0]: a.i for op in ops for a in op.arg if a.name == "group"}
    assert (groups["gpu_0/conv1_gn"], groups["gpu_0/head_conv1_gn"]) == (16, 2)


def weights_for(changes):
    model = build_model(tiny_config(**changes), is_training=True)
    shapes = {str(name)[6:]: model.get_param_info(name).shape for name in model.GetAllParams("")}
    return Weights("here", {n: np.broadcast_to(np.float32(0), s) for n, s in shapes.items()})


def test_spare_layers_are_refused_only_if_they_make_a_stack_deeper():
    rpn = build_model(tiny_config(**C4 | RPN_ONLY))
    assert "res5_0_branch1_w" not in select_all(rpn, weights_for(C4))
    with pytest.raises(Error, match=r"deeper.*conv_n1"):
        deeper = weights_for(RETINANET | {"RETINANET.NUM_CONVS": 2})
        select_all(build_model(tiny_config(**RETINANET)), deeper)


@pytest.mark.parametrize(
    ("deep", "shallow"),
    [
        (RETINANET | {"RETINANET.NUM_CONVS": 2}, RETINANET),
        (GROUP_NORM | {"FAST_RCNN.NUM_STACKED_CONVS": 2}, GROUP_NORM),
        ({}, {"MRCNN.ROI_MASK_HEAD": "mask_rcnn_heads.mask_rcnn_fcn_head_v1up"}),
    ],
)
def test_a_model_that_started_from_a_deeper_head_opens_again(deep, shallow):
    model = build_model(tiny_config(**shallow), is_training=True)
    started = select_for_training(model, weights_for(deep))
    saved = {name.removeprefix(PRESERVED): array for name, array in started.items()}
    assert select_all(model, Weights("here", saved)).keys() == weights_for(shallow).blobs.keys()


@slow
@pytest.mark.parametrize("family", QUICK)
def test_resuming_gives_the_same_bits(family, labels, proposals, tmp_path):
    config = config_of(family, labels, proposals, TRAIN__SNAPSHOT_ITERS=2)
    unbroken = read_weights(final := train(config, tmp_path))
    for path in final, final.with_suffix(".safetensors"):
        path.unlink()
    np.testing.assert_equal(read_weights(train(config, tmp_path)), unbroken)
    assert "Resuming from" in (tmp_path / "train.log").read_text()
