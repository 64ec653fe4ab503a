import numpy as np
import pytest

from blobgraph import models, workspace
from blobgraph.detection import Detector, build_model, load_config
from blobgraph.detection.model.imagenet import convert_resnet
from blobgraph.detection.model.weights import Weights, initialize, select_for_training
from blobgraph.errors import BlobgraphWarning, Error
from blobgraph.io import read_weights, write_weights
from blobgraph.model_helper import ModelHelper
from tests.detection.support import RECIPE, tiny_config
from tests.support import assert_close, random


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("MODEL.TYPE", "retinanet"),
        ("MODEL.CONV_BODY", "ResNet.add_ResNet50_conv4_body"),
        ("MODEL.RPN_ONLY", "True"),
        ("MODEL.NUM_CLASSES", "1"),
        ("GROUP_NORM.DIM_PER_GP", "4"),
        ("FPN.MULTILEVEL_ROIS", "False"),
        ("FPN.RPN_MAX_LEVEL", "7"),
        ("RETINANET.RETINANET_ON", "True"),
        ("TRAIN.PROPOSAL_FILES", "('proposals.pkl',)"),
        ("FAST_RCNN.ROI_BOX_HEAD", "ResNet.add_ResNet_roi_conv5_head"),
        ("TEST.BBOX_VOTE.SCORING_METHOD", "MEDIAN"),
        ("TEST.KPS_AUG.HFLIP", "True"),
        ("TEST.NUM_TEST_IMAGES", "10"),
        ("TRAIN.DROPOUT", "0.5"),
        ("MODEL.DILATION", "2"),
        ("TRAIN.SCALES", "()"),
        ("TRAIN.SCALE", "500"),
        ("MRCNN.RESOLUTION", "14"),
        ("RESNETS.NUM_GROUPS", "32"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(key, value):
    with pytest.raises(Error, match=key):
        load_config(RECIPE, [key, value])


def test_keys_behind_a_switch_that_is_off_are_free():
    unused = {
        "TEST.BBOX_VOTE.VOTE_TH": 0.9,
        "TEST.BBOX_AUG": {"SCALES": (400, 500), "COORD_HEUR": "AVG", "AREA_TH_LO": 9},
        "TEST.MASK_AUG": {"HEUR": "LOGIT_AVG", "ASPECT_RATIOS": (0.5,)},
        "TEST.KPS_AUG": {"H_FLIP": True, "AREA_TH": 9},
        "RETINANET.NUM_CONVS": 2,
    }
    assert load_config(RECIPE, unused).test.bbox_aug.scales == (400, 500)


def test_keys_that_detectron_has_retired_give_a_warning():
    with pytest.warns(BlobgraphWarning, match="RPN.ON"):
        load_config(RECIPE, ["RPN.ON", "True"])


@pytest.fixture(scope="module")
def blobs(trained):
    return read_weights(trained / "model_final.pkl")


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"MODEL__NUM_CLASSES": 5}, '"cls_score_w" has the shape.*NUM_CLASSES'),
        ({"MODEL__CONV_BODY": "FPN.add_fpn_ResNet34_conv5_body"}, 'lack "res2_2_branch2a_w"'),
        ({"MRCNN__ROI_MASK_HEAD": "mask_rcnn_heads.mask_rcnn_fcn_head_v1up"}, "deeper.*fcn3"),
        ({"FPN__RPN_ANCHOR_START_SIZE": 32}, "trained with FPN.RPN_ANCHOR_START_SIZE 16"),
    ],
)
def test_weights_for_another_model_are_refused(blobs, changes, complaint):
    with pytest.raises(Error, match=complaint):
        Detector(tiny_config(**changes), blobs)


def test_only_https_is_fetched():
    with pytest.raises(Error, match="Only https"):
        Detector(tiny_config(), "nowhere://weights/R-50.pkl")


def test_files_from_before_the_box_weights_use_ones(blobs, tmp_path):
    plain = {name: array for name, array in blobs.items() if name != "__facts__"}
    write_weights(plain, tmp_path / "old.pkl", {"cfg": "MODEL: {}"})
    detector = Detector(tiny_config(), tmp_path / "old.pkl")
    assert detector.config.model.bbox_reg_weights == (1, 1, 1, 1)
    assert [category.id for category in detector.categories] == [1, 2]


def test_fine_tuning_renews_the_layers_of_other_classes_and_keeps_the_unused(blobs):
    model = build_model(tiny_config(MODEL__NUM_CLASSES=5, MODEL__MASK_ON=False), is_training=True)
    selected = select_for_training(model, Weights("here", blobs))
    assert {"fc7_w", "fc7_w_momentum", "__preserve__/conv5_mask_w"} <= selected.keys()
    assert not {"cls_score_w", "bbox_pred_b_momentum"} & selected.keys()


@pytest.mark.parametrize("depth", [18, 50])
def test_a_converted_resnet_computes_the_same(depth):
    classifier = ModelHelper("classifier")
    layers = models.Layers(classifier, is_test=True)
    features = models.resnet_features(layers, layers.images("data"), depth)[-1]
    weights = {}
    for name in map(str, classifier.GetAllParams()):
        shape, rng = (
            classifier.get_param_info(name).shape,
            np.random.default_rng(list(name.encode())),
        )
        spread = rng.random(shape, np.float32) - np.float32(0.5)
        weights[name] = (
            spread / np.float32(spread[0].size ** 0.5 / 3) if spread.ndim > 1 else spread
        )
        weights[name] += spread.ndim == 1 and name.endswith(("weight", "var"))
        workspace.FeedBlob(name, weights[name])
    means, deviations = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    rgb = 128 + 40 * random(1, 3, 64, 32)
    workspace.FeedBlob("data", (rgb / 255 - means) / deviations)
    workspace.RunNetOnce(classifier.net)

    body = f"FPN.add_fpn_ResNet{depth}_conv5_body"
    if depth == 50:
        with pytest.raises(Error, match="STRIDE_1X1 False"):
            convert_resnet(weights, tiny_config(MODEL__CONV_BODY=body))
    config = tiny_config(MODEL__CONV_BODY=body, RESNETS__STRIDE_1X1=False)
    model, ws = build_model(config), workspace.Workspace()
    initialize(model, ws, convert_resnet(weights, config))
    ws.FeedBlob("gpu_0/data", rgb[:, ::-1] - np.float32(config.pixel_means)[:, None, None])
    ws.FeedBlob("gpu_0/im_info", np.float32([[64, 32, 1]]))
    ws.RunNetOnce(model.net)
    got = ws.FetchBlob(f"gpu_0/res5_{1 if depth == 18 else 2}_sum")
    assert_close(got, workspace.FetchBlob(features.blob), 5e-3)  # the padding's colour differs


def test_the_names_of_transformers_convert_like_timms():
    units = {
        ("conv1", "bn1"): "embedder.embedder",
        ("layer2.1.conv2", "layer2.1.bn2"): "encoder.stages.1.layers.1.layer.1",
        ("layer3.0.downsample.0", "layer3.0.downsample.1"): "encoder.stages.2.layers.0.shortcut",
    }
    timms, theirs = {}, {"classifier.1.bias": random(9)}
    for seed, ((conv, norm), unit) in enumerate(units.items()):
        filters = random(4, 3, 7, 7, seed=seed)
        timms[f"{conv}.weight"] = theirs[f"resnet.{unit}.convolution.weight"] = filters
        keys = "weight", "bias", "running_mean", "running_var"
        for key, values in zip(keys, random(4, 4, seed=seed) ** 2):
            timms[f"{norm}.{key}"] = theirs[f"resnet.{unit}.normalization.{key}"] = values
    converted = convert_resnet(theirs, tiny_config())
    assert {"res3_1_branch2b_w", "res4_0_branch1_bn_s"} <= converted.keys()
    np.testing.assert_equal(converted, convert_resnet(timms, tiny_config()))
