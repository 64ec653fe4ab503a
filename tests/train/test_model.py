import numpy as np
import pytest

from blobgraph import brew, core, optimizer, workspace
from blobgraph.errors import Error
from blobgraph.model_helper import ExtractPredictorNet, ModelHelper
from blobgraph.modeling import initializers
from blobgraph.modeling.parameter_info import ParameterInfo
from blobgraph.modeling.parameter_sharing import ParameterSharing
from blobgraph.proto.caffe2_pb2 import CUDA
from tests.support import assert_close, random
from tests.train.nets import listing, names

ZEROS = initializers.Initializer("ConstantFill")


def test_parameters_are_listed_by_kind_and_scope():
    model = ModelHelper()
    brew.fc(model, "x", "fc", 2, 2)
    with core.NameScope("a"):
        brew.spatial_bn(model, "x", "bn", 2, is_test=False)
        assert names(model.GetParams()) == ["a/bn_s", "a/bn_b"]
    assert names(model.GetAllParams("a")) == ["a/bn_s", "a/bn_b", "a/bn_rm", "a/bn_riv"]
    assert names(model.weights) == ["fc_w", "a/bn_s"]
    assert names(model.biases) == ["fc_b", "a/bn_b"]


def test_a_parameter_listed_twice_is_refused():
    model = ModelHelper()
    y = brew.fc(model, "x", "y", 2, 2)
    model.Validate()
    model.params.append("y_w")
    with pytest.raises(Error, match=r"\['y_w'\] more than once"):
        model.AddGradientOperators([y])


def test_a_shared_parameter_must_keep_its_shape():
    model = ModelHelper()
    brew.fc(model, "x", "y", 2, 2)
    with pytest.raises(Error, match="already exists with the shape"):
        brew.fc(model, "x", "y", 3, 2)


@pytest.mark.parametrize(
    ("outer", "inner", "expected"),
    [
        ("a", "p", "a/p/w"),
        ("a", "t/u", "a/p/w"),
        ("b", "q", "a/p/w"),
        ("b", "r", "a/w"),
        ("b", "q/z", "a/p/z/w"),
        ("c", "q", "p/w"),
        ("c", "r", "w"),
        ("bb", "qq", "bb/qq/w"),
    ],
)
def test_nested_sharing_names_parameters_as_caffe2_does(outer, inner, expected):
    with (
        ParameterSharing({"b": "a", "c": ""}),
        core.NameScope(outer),
        ParameterSharing({"q": "p", "r": "", "t/u": "p"}),
        core.NameScope(inner),
    ):
        assert ModelHelper().create_param("w", [1], ZEROS) == expected
    assert ModelHelper().create_param("b/w", [1], ZEROS) == "b/w"


def test_sharing_in_a_circle_is_refused():
    circle = ParameterSharing({"a": "b", "b": "a"})
    with circle, core.NameScope("a"), pytest.raises(Error, match="back into itself"):
        ModelHelper().create_param("w", [1], ZEROS)


def test_a_siamese_net_updates_its_shared_weight_once():
    model, codes = ModelHelper(), []
    with ParameterSharing({"right": "left"}):
        for side, x in ("left", 1), ("right", 2):
            workspace.FeedBlob(f"{side}/x", np.full((1, 1), x, np.float32))
            with core.NameScope(side):
                codes.append(brew.fc(model, "x", "y", 1, 1, ("ConstantFill", {"value": 1.0})))
    model.AddGradientOperators([model.Sum(codes, "loss")])
    optimizer.build_sgd(model, 0.1)
    workspace.RunNetOnce(model.param_init_net)
    workspace.RunNetOnce(model.net)
    assert names(model.params) == ["left/y_w", "left/y_b"]
    assert workspace.FetchBlob("left/y_w") == pytest.approx(1 - 0.1 * (1 + 2))


def test_half_precision_initializers():
    model = ModelHelper()
    kinds = initializers.PseudoFP16Initializer, initializers.ReversePseudoFP16Initializer
    with core.NameScope("s"):
        brew.fc(model, "x", "y", 3, 2, None, None, *kinds)
    assert listing(model.param_init_net) == [
        "XavierFill > s/y_w_fp32 shape=2,3",
        "FloatToHalf s/y_w_fp32 > s/y_w",
        "ConstantFill > s/y_b shape=2",
        "FloatToHalf s/y_b > s/y_b_fp16",
    ]
    assert [model.get_param_info(param).blob_copy for param in model.params] == [
        {core.DataType.FLOAT: "s/y_w_fp32"},
        {core.DataType.FLOAT16: "s/y_b_fp16"},
    ]


def test_an_initializer_of_the_users():
    class Identity(initializers.Initializer):
        def create_param(self, param_name, init_net, shape):
            blob = init_net.GivenTensorFill([], param_name, shape=shape, values=np.eye(*shape))
            return ParameterInfo(param_id=None, param=blob, shape=shape)

    model = ModelHelper()
    brew.fc(model, "x", "y", 2, 2, WeightInitializer=Identity)
    workspace.RunNetOnce(model.param_init_net)
    assert workspace.FetchBlob("y_w").tolist() == [[1, 0], [0, 1]]


def test_the_complete_net_splits_into_its_parts_again():
    model = ModelHelper()
    model.AddGradientOperators([brew.fc(model, "x", "y", 2, 2)])
    before = listing(model.param_init_net), listing(model.net)
    complete = model.GetCompleteNet()
    assert listing(complete) == before[0] + before[1]
    assert names(complete.external_inputs) == ["x"]
    model.ConstructInitTrainNetfromNet(complete)
    assert (listing(model.param_init_net), listing(model.net)) == before


def classifier(is_test=True):
    model = ModelHelper()
    model.Cast("bytes", "data", to=core.DataType.FLOAT)
    model.StopGradient("data", "data")
    brew.fc(model, "data", "hidden", 3, 4)
    model.LabelCrossEntropy([brew.softmax(model, "hidden", "early"), "label"], "early_loss")
    brew.dropout(model, "hidden", "dropped", is_test=is_test)
    brew.softmax(model, brew.fc(model, "dropped", "scores", 4, 2), "softmax")
    model.AveragedLoss(model.LabelCrossEntropy(["softmax", "label"], "errors"), "loss")
    return model


def test_an_extracted_predictor_gives_the_models_result():
    model = classifier()
    before = str(model.Proto())
    renames = {"data": "image", "softmax": "odds"}
    net, params = ExtractPredictorNet(
        model.Proto(), ["data"], ["softmax"], None, renames, ["label"]
    )
    assert str(model.Proto()) == before
    assert params == ["hidden_w", "hidden_b", "scores_w", "scores_b"]
    assert names(net.external_inputs) == ["image", *params]
    assert names(net.external_outputs) == ["odds"]
    workspace.RunNetOnce(model.param_init_net)
    workspace.FeedBlob("image", random(5, 3))
    workspace.RunNetOnce(net)
    w1, b1, w2, b2 = workspace.FetchBlobs(params)
    odds = np.exp((random(5, 3) @ w1.T + b1) @ w2.T + b2)
    assert_close(workspace.FetchBlob("odds"), odds / odds.sum(axis=1, keepdims=True))


def test_extraction_moves_only_the_copy_to_a_device():
    model = classifier()
    net, _ = ExtractPredictorNet(model.Proto(), ["data"], ["scores"], core.DeviceOption(CUDA, 2))
    assert {op.device_option.device_id for op in net.Proto().op} == {2}
    assert not any(op.HasField("device_option") for op in model.Proto().op)


@pytest.mark.parametrize(
    ("is_test", "inputs", "outputs", "complaint"),
    [
        (False, ["data"], ["softmax"], 'Dropout that makes "dropped" is set up for training'),
        (True, ["date"], ["softmax"], 'Did you mean "data"'),
        (True, ["data"], ["softmux"], 'Did you mean "softmax"'),
        (True, ["data"], ["loss"], 'Add "label" to input_blobs'),
    ],
)
def test_extraction_refuses(is_test, inputs, outputs, complaint):
    with pytest.raises(Error, match=complaint):
        ExtractPredictorNet(classifier(is_test).Proto(), inputs, outputs, disabled_inputs=["label"])


def test_the_nets_type_survives_joining_and_splitting():
    source, target = ModelHelper("source"), ModelHelper("target")
    brew.relu(source, "x", "y")
    source.Proto().type = "async_scheduling"
    target.ConstructInitTrainNetfromNet(source.GetCompleteNet())
    assert target.Proto().type == "async_scheduling"
