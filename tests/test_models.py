import numpy as np
import pytest
from safetensors.numpy import save_file

from blobgraph import models, workspace
from blobgraph.model_helper import ModelHelper
from tests.support import ROOT, SHARED, assert_close, needs_shared, random, run_python


def built(depth, **options):
    model = ModelHelper("classifier")
    if depth:
        return model, models.resnet(model, "data", depth, is_test=True, **options)
    return model, models.mobilenet_v2(model, "data", is_test=True, **options)


@pytest.mark.parametrize(
    ("depth", "published"),
    [
        (18, 11_689_512),
        (34, 21_797_672),
        (50, 25_557_032),
        (101, 44_549_160),
        (152, 60_192_808),
        (None, 3_504_872),
    ],
)
def test_the_number_of_parameters(depth, published):
    model, _ = built(depth)
    assert sum(np.prod(model.get_param_info(p).shape) for p in model.params) == published


def test_groups_make_resnext_50_32x4d():
    layers = models.Layers(model := ModelHelper("resnext"), is_test=True)
    bottleneck = models.Bottleneck(groups=32, width_per_group=4)
    features = models.resnet_features(layers, layers.images("data"), bottleneck=bottleneck)[-1]
    layers.classifier(features, "fc", 1000)
    assert sum(np.prod(model.get_param_info(p).shape) for p in model.params) == 25_028_904


@pytest.mark.parametrize("depth", [18, None])
def test_weights_load_from_a_folder_and_must_fit(tmp_path, depth):
    model, logits = built(depth, classes=5)
    workspace.RunNetOnce(model.param_init_net)
    weights = {str(name): workspace.FetchBlob(name) for name in model.GetAllParams()}
    save_file(weights, tmp_path / "model.safetensors")
    workspace.FeedBlob("data", random(2, 3, 40, 40))
    workspace.RunNetOnce(model.net)
    (loaded,) = models.load_classifier(tmp_path).run([random(2, 3, 40, 40)])
    assert_close(loaded, workspace.FetchBlob(logits))

    del weights["bn1.running_var"]
    save_file(weights, tmp_path / "partial.safetensors")
    with pytest.raises(RuntimeError, match=r'partial.safetensors.*"bn1.running_var"'):
        models.load_classifier(tmp_path / "partial.safetensors")
    with pytest.raises(RuntimeError, match="neither a file"):
        models.load_classifier(tmp_path / "absent")


def in_transformers(name):
    """What that library calls a ResNet's parameter."""
    *place, layer, parameter = name.replace("downsample.", "downsample").split(".")
    if layer == "fc":
        return f"classifier.1.{parameter}"
    kind = "convolution" if layer.startswith(("conv", "downsample0")) else "normalization"
    if not place:
        return f"resnet.embedder.embedder.{kind}.{parameter}"
    unit = "shortcut" if layer.startswith("down") else f"layer.{int(layer[-1]) - 1}"
    stage = int(place[0][-1]) - 1
    return f"resnet.encoder.stages.{stage}.layers.{place[1]}.{unit}.{kind}.{parameter}"


def test_a_resnet_of_transformers_loads_unless_it_is_a_variant(tmp_path):
    model, logits = built(18, classes=5)
    workspace.RunNetOnce(model.param_init_net)
    weights = {in_transformers(str(p)): workspace.FetchBlob(p) for p in model.GetAllParams()}
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(RuntimeError, match=r"settings in .*config\.json"):
        models.load_classifier(tmp_path)
    (tmp_path / "config.json").write_text('{"hidden_act": "silu"}')
    with pytest.raises(RuntimeError, match="Only hidden_act='relu'"):
        models.load_classifier(tmp_path)
    (tmp_path / "config.json").write_text('{"hidden_act": "relu"}')
    workspace.FeedBlob("data", x := random(2, 3, 40, 40))
    workspace.RunNetOnce(model.net)
    (loaded,) = models.load_classifier(tmp_path / "model.safetensors").run([x])
    assert_close(loaded, workspace.FetchBlob(logits))


@needs_shared
def test_classify_names_the_photos():
    try:
        models.locate("timm/resnet50.a1_in1k", "model.safetensors")
    except RuntimeError as error:
        pytest.skip(f"needs the pretrained weights: {error}")
    classes = {"goldfish": 1, "golden_retriever": 207, "zebra": 340, "school_bus": 779}
    photos = [SHARED / f"data/photos/{name}.jpg" for name in classes]
    lines = run_python(ROOT / "examples/classify.py", *photos).stdout.splitlines()
    for line, (name, number) in zip(lines, classes.items(), strict=True):
        assert f": {name.replace('_', ' ')}" in line and f"(class {number}," in line
