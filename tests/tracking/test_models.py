import math

import numpy as np
import pytest

from blobgraph import io, models, workspace
from blobgraph.model_helper import ModelHelper
from blobgraph.tracking import Model, Settings, initial_weights
from blobgraph.tracking.model.backbones import ResNet18
from blobgraph.tracking.model.checkpoints import read_backbone
from blobgraph.tracking.model.layers import SiameseLayers
from blobgraph.tracking.model.nets import TrackingNets, parameter_shapes
from blobgraph.tracking.model.published import PUBLISHED, published_settings, settings_of
from tests.support import assert_close, random
from tests.tracking.support import TINY, tiny


def picture(side, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (side, side, 3), np.uint8)


def test_the_default_model_has_pysots_parameters():
    nets = TrackingNets(Settings.load(None, {"RPN.KWARGS.weighted": True}))
    trained = [shape for name, shape in nets.shapes.items() if "running" not in name]
    assert sum(map(math.prod, trained)) == 53_950_624


def test_resnet34_with_a_neck_of_one_level():
    changes = {"BACKBONE.TYPE": "resnet34", "BACKBONE.KWARGS.used_layers": [4]}
    changes |= {"ADJUST.TYPE": "AdjustLayer", "RPN.TYPE": "DepthwiseRPN"}
    shapes = TrackingNets(Settings.load(None, changes)).shapes
    backbone = [s for n, s in shapes.items() if n.startswith("backbone.") and "running" not in n]
    wider_shortcuts, classifier = 8 * (64 * 128 + 128 * 256 + 256 * 512), 513_000
    assert sum(map(math.prod, backbone)) == 21_797_672 - classifier + wider_shortcuts
    assert shapes["neck.downsample.0.weight"] == (256, 512, 1, 1)


def correlate(x, filters, bias=0):
    windows = np.lib.stride_tricks.sliding_window_view(x, filters.shape[2:], (1, 2))
    return np.einsum("cijuv,mcuv->mij", windows, filters) + np.reshape(bias, (-1, 1, 1))


def test_the_up_channel_head():
    changes = {k: v for k, v in TINY.items() if "RPN" not in k} | {"RPN.TYPE": "UPChannelRPN"}
    settings = Settings.load(None, changes)
    weights, nets = initial_weights(settings), TrackingNets(settings)
    for name, array in weights.items():
        workspace.FeedBlob(name, array)
    for name, side in (("template", 127), ("search", 159)):
        workspace.FeedBlob(name, 50 * random(1, 3, side, side))
        workspace.RunNetOnce(getattr(nets, name).net)

    def conv(x, name):
        return correlate(x, weights[f"rpn_head.{name}.weight"], weights[f"rpn_head.{name}.bias"])

    z, x = (workspace.FetchBlob(f"backbone.layer5.1@{n}")[0] for n in ("template", "search"))
    cls, loc = (
        correlate(conv(x, f"search_{n}_conv"), conv(z, f"template_{n}_conv").reshape(-1, 16, 4, 4))
        for n in ("cls", "loc")
    )
    assert_close(workspace.FetchBlob(nets.outputs[0])[0], cls, 1e-4)
    assert_close(workspace.FetchBlob(nets.outputs[1])[0], conv(loc, "loc_adjust"), 1e-4)


def test_an_imagenet_resnet_gives_its_features_as_a_backbone(tmp_path):
    """Away from the edges, every second cell of layer3 is one of the classifier's."""
    classifier, bgr = ModelHelper("classifier"), picture(319).astype(np.float32)
    layers = models.Layers(classifier, is_test=True)
    want = models.resnet_features(layers, layers.images("rgb"), 18)[3]
    workspace.RunNetOnce(classifier.param_init_net)
    weights = {str(name): workspace.FetchBlob(name) for name in classifier.GetAllParams()}
    io.write_weights(weights, tmp_path / "resnet.safetensors")
    normalized = (bgr[..., ::-1] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    shifted = np.pad(normalized, [(9, 0), (9, 0), (0, 0)])  # 3 + 4 pixels lack padding, of 16
    workspace.FeedBlob("rgb", shifted.transpose(2, 0, 1)[None].astype(np.float32))

    backbone = ModelHelper("backbone")
    layers = SiameseLayers(backbone, "", lambda name: False)
    (got,) = ResNet18((3,)).add(layers.within("backbone"), layers.images("bgr"))
    taken, report = read_backbone(str(tmp_path / "resnet.safetensors"), parameter_shapes(backbone))
    assert not report.missing and all(name.startswith("layer4.") for name in report.unused)
    for name, array in (taken | {"bgr": bgr.transpose(2, 0, 1)[None]}).items():
        workspace.FeedBlob(name, array)
    for model, output in ((classifier, want), (backbone, got)):
        workspace.CreateNet(model.net, keep=[output.blob])
        workspace.RunNet(model.net)
    ours, theirs = workspace.FetchBlobs([got.blob, want.blob])
    assert_close(ours[..., 18:21:2, 18:21:2], theirs[..., 10:12, 10:12], 1e-3)


def test_prefixes_and_the_report(tmp_path):
    weights = initial_weights(tiny())
    wrapped = {f"module.{name}": array for name, array in weights.items()}
    wrapped["module.backbone.layer1.1.num_batches_tracked"] = np.array(7)
    assert Model(tiny(), wrapped).report == ([], [])
    with pytest.warns(UserWarning, match=r"0 missing keys; 1 unused key \(extra\)"):
        assert Model(tiny(), weights | {"extra": np.zeros(1)}).report == ([], ["extra"])

    shapes = TrackingNets(tiny({"BACKBONE.TYPE": "alexnetlegacy"})).shapes
    bare = {n.removeprefix("backbone.features."): np.ones(s, "f") for n, s in shapes.items()}
    io.write_weights(bare, tmp_path / "alexnet.safetensors")
    assert (
        "backbone.features.14.bias"
        in read_backbone(str(tmp_path / "alexnet.safetensors"), shapes)[0]
    )


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_models_are_told_by_their_shapes(name):
    shapes = TrackingNets(published_settings(name)).shapes
    assert (
        settings_of({f"module.{n}": np.broadcast_to(0, s) for n, s in shapes.items()}).meta_arc
        == name
    )


def test_other_weights_need_a_config():
    with pytest.raises(RuntimeError, match=r"do not say what model .* --config"):
        Model.load(initial_weights(tiny()))
    with pytest.raises(RuntimeError, match="not a tracker's"):
        Model.load({"fc.bias": np.zeros(3)})


def test_weights_that_do_not_fit_are_named():
    weights, name = initial_weights(tiny()), "rpn_head.cls.head.3.bias"
    for wrong, complaint in [
        ({k: v for k, v in weights.items() if k != name}, rf"1 missing key \({name}\)"),
        (weights | {name: np.zeros(3)}, rf'"{name}" has the shape \[3\], but .* \[10\]'),
        (weights | {name: np.full(10, np.nan)}, f'NaN or infinity in "{name}"'),
        (weights | {"rpn_head.cls_weight": np.ones(3)}, r"unused key \(rpn_head.cls_weight"),
        (weights | {"neck.downsample.downsample.0.weight": np.ones(3)}, r"unused key \(neck"),
        (weights | {"backbone.layer1.4.weight": np.ones(3)}, r"unused key \(backbone"),
        ({"fc.bias": np.zeros(3)}, "do not fit the config at all"),
    ]:
        with pytest.raises(RuntimeError, match=complaint):
            Model(tiny(), wrong)
