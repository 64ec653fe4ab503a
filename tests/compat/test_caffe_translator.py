from pathlib import Path

import numpy as np
import pytest
from google.protobuf import text_format

from blobgraph import workspace
from blobgraph.compat.legacy.caffe_translator import TranslateModel
from blobgraph.errors import Error
from blobgraph.proto.caffe_net_pb2 import NetParameter
from tests.support import assert_close, run_python

NET = Path(__file__).with_name("deploy.prototxt")
SHAPES = {
    "conv": [(4, 3, 3, 2), (4,)],
    "bn": [(4,), (4,), (1,)],
    "scale": [(4,), (4,)],
    "wide": [(4, 2, 3, 3)],
    "prelu": [(4,)],
    "up": [(8, 2, 2, 2), (2,)],
    "fc": [(3, 288), (3,)],
}
# From the Caffe importer of OpenCV 4.10, for the same weights and images.
EXPECTED = [[-2.4872427, -6.006192, -1.0039692], [-2.272081, -6.6651444, -0.46117556]]


def test_a_net_of_every_layer_computes_what_it_does_elsewhere(tmp_path):
    weights, rng = NetParameter(), np.random.RandomState(0)
    for name, shapes in SHAPES.items():
        layer = weights.layer.add(name=name)
        for shape in shapes:
            values = rng.uniform(0.5 if name == "bn" else -1, 1, shape)
            layer.blobs.add(shape={"dim": shape}, data=values.ravel())
    (tmp_path / "w.caffemodel").write_bytes(weights.SerializeToString())
    (tmp_path / "net.prototxt").write_text(NET.read_text(), "utf-8-sig", newline="\r\n")
    module = "caffe2.python.caffe_translator"
    run_python("-m", "blobgraph", "run", "-m", module, "net.prototxt", "w.caffemodel", cwd=tmp_path)
    nets = [(tmp_path / f"{name}_net.pb").read_bytes() for name in ("init", "predict")]
    (scores,) = workspace.Predictor(*nets).run([rng.randn(2, 3, 12, 11).astype(np.float32)])
    assert_close(scores, np.array(EXPECTED))


@pytest.mark.parametrize(
    ("layer", "complaint"),
    [
        ('type: "Crop"', 'type "Crop" is not supported'),
        ('type: "Convolution"', "has 0 blobs"),
        ('type: "Pooling" top: "mask"', "2 tops"),
        ('type: "Convolution" bottom: "other"', "2 bottoms"),
        ('type: "LRN" lrn_param { norm_region: WITHIN_CHANNEL }', "across channels"),
        ('type: "Pooling" pooling_param { pool: AVE kernel_size: 2 stride: 2 pad: 1 }', "add up"),
    ],
)
def test_what_cannot_be_translated_is_refused_by_name(layer, complaint):
    net = text_format.Parse(f'layer {{ name: "odd" bottom: "x" top: "y" {layer} }}', NetParameter())
    with pytest.raises(Error, match=f'Layer "odd": .*{complaint}'):
        TranslateModel(net, NetParameter(), is_test=True)


def test_the_stage_that_a_net_names_chooses_its_layers():
    layers = (
        f'layer {{ type: "{kind}" bottom: "x" top: "y" include {{ stage: "{kind}" }} }}'
        for kind in ("ReLU", "Sigmoid")
    )
    net = text_format.Parse('state { stage: "Sigmoid" }' + "".join(layers), NetParameter())
    assert [op.type for op in TranslateModel(net, NetParameter(), True)[0].op] == ["Sigmoid"]


def test_weights_for_another_width_are_refused():
    net = NetParameter()
    layer = net.layer.add(name="conv", type="Convolution", bottom=["x"], top=["y"])
    layer.convolution_param.num_output = 7
    layer.blobs.add(shape={"dim": [2, 1, 1, 1]}, data=[1, 2])
    with pytest.raises(Error, match="num_output is 7, but its weights have 2"):
        TranslateModel(net, net, is_test=True)
