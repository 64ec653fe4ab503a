"""The expected operators are those that Caffe2's layers add, unless a test says otherwise."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blobgraph import brew, core, workspace
from blobgraph.cnn import CNNModelHelper
from blobgraph.errors import Error
from blobgraph.model_helper import ModelHelper
from blobgraph.modeling.initializers import Initializer
from blobgraph.modeling.parameter_info import ParameterTags
from blobgraph.proto.caffe2_pb2 import CUDA
from tests.support import assert_close, random
from tests.train.nets import listing, names

SCOPE = "order=NCHW use_cudnn=1 cudnn_exhaustive_search=0"
CUDNN = "order=NCHW cudnn_exhaustive_search=0"
ONES = "ConstantFill > y_s shape=4 value=1", "ConstantFill > y_b shape=4 value=0"

LAYERS = [
    (
        lambda m: brew.conv(m, "x", "y", 4, 6, 3, group=2, no_bias=True, pad=1),
        "Conv x y_w > y kernel=3 order=NCHW pad=1 exhaustive_search=0 group=2 [CUDNN]",
        "XavierFill > y_w shape=6,2,3,3",
    ),
    (
        lambda m: brew.group_conv(m, "x", "y", 4, 6, [3, 2], ("MSRAFill", {}), use_cudnn=False),
        "Conv x y_w y_b > y kernel_h=3 kernel_w=2 order=NCHW",
        "MSRAFill > y_w shape=6,4,3,2",
        "ConstantFill > y_b shape=6",
    ),
    (
        lambda m: brew.conv_nd(m, "x", "y", 4, 6, [3, 2, 1], no_bias=1),
        "Conv x y_w > y kernels=3,2,1 order=NCHW exhaustive_search=0 [CUDNN]",
        "XavierFill > y_w shape=6,4,3,2,1",
    ),
    (
        lambda m: brew.conv_transpose(m, "x", "y", 3, 4, 2, stride=2, order="NHWC"),
        "ConvTranspose x y_w y_b > y kernel=2 order=NHWC stride=2 exhaustive_search=0 [CUDNN]",
        "XavierFill > y_w shape=3,2,2,4",
        "ConstantFill > y_b shape=4",
    ),
    (
        lambda m: brew.fc(m, "x", "y", 3, 4, axis=2, enable_tensor_core=True, float16_compute=True),
        f"FC x y_w y_b > y {SCOPE} axis=2 float16_compute=1 [TENSORCORE]",
        "XavierFill > y_w shape=4,3",
        "ConstantFill > y_b shape=4",
    ),
    (
        lambda m: brew.elementwise_linear(m, "x", "y", 3),
        f"ElementwiseLinear x y_w y_b > y {SCOPE}",
        "ConstantFill > y_w shape=3 value=1",
        "ConstantFill > y_b shape=3 value=0",
    ),
    (
        lambda m: brew.prelu(m, "x", "y", 3),
        "PRelu x y_slope > y",
        "ConstantFill > y_slope shape=3 value=0.25",
    ),
    (
        lambda m: brew.spatial_bn(m, "x", "y", 4, is_test=False),
        f"SpatialBN x y_s y_b y_rm y_riv > y y_rm y_riv y_sm y_siv {SCOPE} is_test=0",
        *ONES,
        "ConstantFill > y_rm shape=4 value=0",
        "ConstantFill > y_riv shape=4 value=1",
    ),
    (
        lambda m: brew.spatial_gn(m, "x", "y", 4, group=2),
        "GroupNorm x y_s y_b > y y_mean y_std use_cudnn=1 cudnn_exhaustive_search=0 group=2",
        *ONES,
    ),
    (
        lambda m: brew.instance_norm(m, "x", "y", 4),
        f"InstanceNorm x y_s y_b > y y_sm y_siv {SCOPE}",
        *ONES,
    ),
    (
        lambda m: brew.layer_norm(m, "x", "y", [4, 2], initial_scale=2)[0],
        "LayerNorm x y_scale y_bias > y y_mean y_std axis=1 epsilon=0.0001 elementwise_affine=1",
        "ConstantFill > y_scale shape=4,2 value=2",
        "ConstantFill > y_bias shape=4,2 value=0",
    ),
    (lambda m: brew.lrn(m, "x", "y", size=3), f"LRN x > y _y_scale {CUDNN} size=3"),
    (
        lambda m: brew.lrn(m, "x", "y", size=3, device_option=core.DeviceOption(CUDA)),
        f"LRN x > y {CUDNN} size=3 [CUDNN]",
    ),
    (
        lambda m: brew.dropout(m, "x", "y", is_test=0),
        f"Dropout x > y _y_mask {CUDNN} is_test=0 [CUDNN]",
    ),
    (lambda m: brew.max_pool(m, "x", "y", kernel=2), f"MaxPool x > y {CUDNN} kernel=2 [CUDNN]"),
    (lambda m: brew.relu(m, "x", "y", use_cudnn=False), f"Relu x > y {CUDNN}"),
    (lambda m: brew.transpose(m, "x", "y"), f"Transpose x > y {CUDNN} [CUDNN]"),
    (lambda m: brew.concat(m, ["a", "b"], "y"), f"Concat a b > y _y_concat_dims {SCOPE}"),
    (lambda m: brew.sub(m, ["a", "b"], "y"), f"Sub a b > y {SCOPE}"),
    (lambda m: brew.mat_mul(m, ["a", "b"], "y"), f"MatMul a b > y {SCOPE}"),
    (lambda m: brew.batch_mat_mul(m, ["a", "b"], "y"), f"BatchMatMul a b > y {SCOPE}"),
    (lambda m: brew.reduce_sum(m, "x", "y", axes=[0]), f"ReduceSum x > y {SCOPE} axes=0"),
    (lambda m: brew.arg_min(m, "x", "y"), f"ArgMin x > y {SCOPE}"),
    (
        lambda m: brew.iter(m, "y"),
        f"Iter y > y {SCOPE}",
        f"ConstantFill > y shape=1 value=0 dtype=10 {SCOPE}",
    ),
    (
        lambda m: brew.db_input(m, ["y", "label"], 4, "some/db", "minidb")[0],
        "TensorProtosDBInput dbreader_some/db > y label batch_size=4",
        "CreateDB > dbreader_some/db db=some/db db_type=minidb",
    ),
]


@pytest.mark.parametrize("case", LAYERS, ids=lambda case: case[1].split()[0])
def test_layer_adds_what_caffe2_adds(case):
    add, operator, *fills = case
    model = ModelHelper()
    assert add(model) == "y"
    assert listing(model.net, hints=True) == [operator]
    assert listing(model.param_init_net, hints=True) == fills


@pytest.mark.parametrize("case", LAYERS, ids=lambda case: case[1].split()[0])
def test_a_test_model_fills_no_parameter(case):
    model = ModelHelper(init_params=False)
    case[0](model)
    filled = {name for op in model.InitProto().op for name in op.output}
    assert filled.isdisjoint(names(model.GetAllParams()))


@pytest.mark.parametrize(
    ("arguments", "operators"),
    [
        ({}, ["ImageInput reader > x_nhwc label is_test=1", "NHWC2NCHW x_nhwc > x"]),
        ({"order": "NHWC"}, ["ImageInput reader > x label is_test=1"]),
        (
            {"use_gpu_transform": True},
            ["ImageInput reader > x label is_test=1 use_gpu_transform=1"],
        ),
    ],
)
def test_image_input_gives_the_order_asked_for(arguments, operators):
    model = ModelHelper()
    blobs = brew.image_input(model, "reader", ["x", "label"], is_test=1, **arguments)
    assert blobs == ("x", "label")
    assert listing(model.net) == operators


@given(st.sampled_from(["prelu", "spatial_gn", "instance_norm"]), st.integers(1, 5))
def test_nhwc_gives_the_transposed_result_of_nchw(kind, width):
    """Caffe2's prelu and spatial_gn drop the order, and take the height for the channels."""
    x, results = random(2, 4, 4, width), []
    for order, image in ("NCHW", x), ("NHWC", x.transpose(0, 2, 3, 1)):
        model = ModelHelper(arg_scope={"order": order})
        getattr(brew, kind)(model, "x", "y", 4, **({"group": 2} if kind == "spatial_gn" else {}))
        workspace.FeedBlob("x", image)
        for param in model.params:
            workspace.FeedBlob(param, random(4))
        workspace.RunNetOnce(model.net)
        results.append(workspace.FetchBlob("y"))
    assert_close(results[1].transpose(0, 3, 1, 2), results[0])


def test_accuracy_heeds_top_k():
    model = ModelHelper()
    workspace.FeedBlob("scores", np.array([[3, 2, 1], [3, 2, 1]], np.float32))
    workspace.FeedBlob("label", np.array([1, 2], np.int32))
    accuracy = brew.accuracy(model, ["scores", "label"], "accuracy", top_k=2)
    workspace.RunNetOnce(model.net)
    assert workspace.FetchBlob(accuracy) == 0.5


def test_sizes_divided_in_the_manner_of_python_2():
    model = ModelHelper()
    brew.conv(model, "x", "y", 8 / 2, 12 / 2, 1, no_bias=True)
    assert listing(model.param_init_net) == ["XavierFill > y_w shape=6,4,1,1"]


@pytest.mark.parametrize(
    ("add", "complaint"),
    [
        (lambda m: brew.fc(m, "x", "y", 0, 3), r'"y_w" cannot have the shape \[3, 0\]'),
        (lambda m: brew.fc(m, "x", "y", 2.5, 3), "cannot have the shape"),
        (lambda m: brew.fc(m, "x", "y", 2, 3, weight_init="MSRAFill"), "A fill is"),
        (lambda m: brew.conv(m, "x", "y", 4, 6, 3, group=4), "group=4 must divide"),
        (lambda m: brew.conv(m, "x", "y", 4, 6, [1, 2, 3]), "conv_nd"),
        (lambda m: brew.dropout(m, "x", "y"), "is_test"),
        (lambda m: brew.relu(m.net, "x", "y"), "takes a ModelHelper first"),
    ],
)
def test_bad_arguments(add, complaint):
    with pytest.raises(Error, match=complaint):
        add(ModelHelper())


def test_the_call_beats_arg_scope_which_beats_the_model():
    model = ModelHelper(arg_scope={"order": "NHWC"})
    with brew.arg_scope([brew.max_pool], kernel=2, order="NCHW"):
        brew.max_pool(model, "x", "a")
        brew.max_pool(model, "x", "b", kernel=3)
        brew.average_pool(model, "x", "c")
    brew.max_pool(model, "x", "d")
    assert listing(model.net) == [
        "MaxPool x > a order=NCHW kernel=2",
        "MaxPool x > b order=NCHW kernel=3",
        "AveragePool x > c order=NHWC",
        "MaxPool x > d order=NHWC",
    ]


def test_a_registered_layer_gets_the_scopes_defaults():
    def echo_settings(model, order=None, depth=0):
        return order, depth

    assert not brew.has_helper(echo_settings)
    brew.Register(echo_settings)
    assert brew.has_helper("echo_settings") and brew.has_helper(brew.fc)
    with brew.arg_scope([brew.echo_settings], depth=2):
        assert brew.echo_settings(ModelHelper()) == ("NCHW", 2)
    with pytest.raises(AttributeError, match="already has"):
        brew.Register(echo_settings)
    with pytest.raises(AttributeError, match='Did you mean "spatial_bn"'):
        brew.spatial_bnn  # noqa: B018


def test_weight_decay_keeps_to_the_current_name_scope():
    model, outputs = ModelHelper(), []
    for side in "left", "right":
        with core.NameScope(side):
            outputs.append(brew.fc(model, "x", "y", 1, 1))
    model.AddGradientOperators(outputs)
    with core.NameScope("left"):
        brew.add_weight_decay(model, 0.1)
    assert [line for line in listing(model.net) if "WeightedSum" in line] == [
        "WeightedSum left/y_w_grad left/ONE left/y_w left/wd > left/y_w_grad"
    ]


class DetectorLike(CNNModelHelper):
    def __init__(self, **kwargs):
        self.classes = 3
        super().__init__(order="NCHW", cudnn_exhaustive_search=False, **kwargs)

    def AffineChannel(self, blob_in, blob_out, dim):
        params = [
            self.create_param(
                param_name=blob_out + suffix,
                initializer=Initializer("ConstantFill", value=value),
                tags=tag,
                shape=[dim],
            )
            for suffix, value, tag in [
                ("_s", 2.0, ParameterTags.WEIGHT),
                ("_b", 0.0, ParameterTags.BIAS),
            ]
        ]
        return self.net.AffineChannel([blob_in, *params], blob_out)

    def Conv(self, *args, **kwargs):
        return super().Conv(*args, pad=1, **kwargs)


def test_cnn_model_helper_as_a_base_class():
    model = DetectorLike(name="detector", ws_nbytes_limit=64)
    with core.NameScope("gpu_0"):
        blob = model.Conv("data", "conv", 1, 2, 3, weight_init=model.ConstantInit(1), no_bias=1)
        blob = model.Relu(model.AffineChannel(blob, "affine", 2), "relu")
        model.use_cudnn = False
        pooled = model.MaxPool(model.StopGradient(blob, blob), "pool", kernel=3)
    assert names(model.weights) == ["gpu_0/conv_w", "gpu_0/affine_s"]
    assert names(model.biases) == ["gpu_0/affine_b"]
    assert listing(model.net, hints=True)[0].endswith("ws_nbytes_limit=64 [CUDNN]")
    assert model.Proto().op[-1].engine == ""
    workspace.FeedBlob("gpu_0/data", np.ones((1, 1, 3, 3), np.float32))
    workspace.RunNetOnce(model.param_init_net)
    workspace.RunNetOnce(model.net)
    assert workspace.FetchBlob(pooled).ravel().tolist() == [18, 18]


def test_cnn_model_helper_refuses_an_unknown_order():
    with pytest.raises(Error, match="NHWC"):
        CNNModelHelper("lenet")
