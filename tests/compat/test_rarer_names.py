import itertools

import numpy as np
import pytest
from hypothesis import given, settings

from blobgraph import core, workspace
from blobgraph.autograd.reverse import STAND_INS
from blobgraph.compat.legacy import control, schema
from blobgraph.compat.legacy import hypothesis_test_util as hu
from blobgraph.compat.legacy.device_checker import DeviceChecker
from blobgraph.errors import BlobgraphWarning, Error
from blobgraph.memonger import verify_graph_equality
from blobgraph.predictor.predictor_exporter import PredictorExportMeta, get_meta_net_def
from tests.support import assert_close, random, run_python


def doubling(slope):
    def scaled(factor):
        return lambda inputs, outputs: outputs[0].feed(factor * inputs[-1].data)

    return core.CreatePythonOperator(scaled(2), "x", "y", scaled(slope))


class TestOperatorChecks(hu.HypothesisTestCase):
    @given(x=hu.tensor(max_dim=2), **hu.gcs_cpu_only)
    @settings(max_examples=3)
    def test_a_right_operator_passes(self, x, gc, dc):
        op, slopes = doubling(2), lambda dy, outputs, inputs: [2 * dy]
        self.assertReferenceChecks(gc, op, [x], lambda x: [2 * x], grad_reference=slopes)
        self.assertGradientChecks(gc, op, [x], 0, [0])
        self.assertDeviceChecks(dc * 2, op, [x], [0])
        self.assertValidationChecks(gc, op, [x], lambda x, y: assert_close(y, 2 * x))

    def test_a_wrong_one_fails(self):
        given = (hu.cpu_do, doubling(3), [random(3)])
        with pytest.raises(AssertionError, match="estimate"):
            self.assertGradientChecks(*given, 0, [0])
        with pytest.raises(AssertionError, match="Not equal"):
            self.assertReferenceChecks(*given, lambda x: [x])
        with pytest.raises(AssertionError, match="gradient of x"):
            self.assertReferenceChecks(
                *given, lambda x: [2 * x], grad_reference=lambda dy, *_: [dy]
            )
        with pytest.raises(AssertionError, match="not raised"):
            self.assertRunOpRaises(*given)
        op = core.CreateOperator("UniformFill", [], "y", shape=[9])
        assert not DeviceChecker(0.01, [hu.cpu_do] * 2).CheckSimple(op, [], [0])

    @given(hu.sparse_lengths_tensor(allow_empty=True), hu.segmented_tensor(allow_empty=True))
    def test_drawn_segments_fit_their_rows(self, bags, segments):
        (table, indices, lengths), (rows, ids) = bags, segments
        assert lengths.sum() == len(table[indices])
        assert len(ids) == len(rows)
        assert set(np.diff(ids, prepend=0)) <= {0, 1}


def test_python_func_type_wraps_the_function():
    def on_arrays(f):
        return lambda inputs, outputs: outputs[0].feed(f(inputs[0].data))

    net = core.Net("wrapped")
    net.Python(np.negative, python_func_type=on_arrays)(net.Const([1.0]), "y")
    workspace.RunNetOnce(net)
    assert workspace.FetchBlob("y") == -1


def test_each_operator_gets_its_own_function_from_a_builder():
    def counter(start):
        counts = itertools.count(start)
        return lambda inputs, outputs: outputs[0].feed(np.array(next(counts)))

    net = core.Net("counters")
    add = net.Python((counter, [], {"start": 5}))
    outputs = [add([], "a"), add([], "b")]
    workspace.CreateNet(net)
    workspace.RunNet(net, 3)
    assert workspace.FetchBlobs(outputs) == [7, 7]


def test_immediate_mode_runs_operators_as_they_are_added(request):
    request.addfinalizer(workspace.StopImmediate)
    workspace.StartImmediate()
    workspace.FeedImmediate("x", np.float32([-1, 2]))
    net = core.Net("net")
    assert workspace.FetchImmediate(net.Relu("x", "y")).tolist() == [0, 2]
    with pytest.raises(Error, match="absent"):
        net.Relu("absent", "z")
    workspace.StopImmediate()
    net.Relu("absent", "z")
    assert (len(net.Proto().op), workspace.Blobs()) == (2, [])


def test_rerouting_changes_only_the_given_readers():
    net = core.Net("net")
    outputs = [net.Copy(net.Const(3.0, "x"), "a"), net.Copy("x", "b")]
    net.reroute_tensor("x", core.CreateOperator("Negative", "x", "minus"), net.Proto().op[2:])
    workspace.RunNetOnce(net)
    assert workspace.FetchBlobs(outputs) == [3, -3]


def test_a_registered_gradient_replaces_an_operators_own(request):
    request.addfinalizer(STAND_INS.clear)

    @core.GradientRegistry.RegisterGradient("Floor")
    def straight_through(op, g_output):
        return core.CreateOperator("Mul", [g_output[0], op.input[0]], "slope"), ["slope"]

    net, x = core.Net("rounding"), 3 * random(5)
    y = net.Floor(net.Const(x, "x"), "y")
    loss = net.SumElements(net.Add([y, "x"]))
    net.Negative("x", "x")  # the rule must still get the value that Floor read
    gradients = net.AddGradientOperators([loss])
    workspace.RunNetOnce(net)
    assert_close(workspace.FetchBlob(gradients["x"]), x + 1)


def test_a_backward_pass_that_needs_a_saved_blob_is_refused():
    ops = [core.CreateOperator("Tanh", "x", "y"), core.CreateOperator("Negative", "y", "y")]
    assert core.GradientRegistry.GetGradientForOp(ops[0], ["dy"])[1] == ["x_grad"]
    with pytest.raises(Error, match="overwrites a blob"):
        core.GradientRegistry.GetBackwardPass(ops, ["y"])


@pytest.mark.parametrize("value", [random(2, 3), np.array([b"a", b""], object), b"text"])
def test_blobs_survive_serializing(value):
    workspace.FeedBlob("x", value)
    workspace.DeserializeBlob("y", workspace.SerializeBlob("x"))
    np.testing.assert_array_equal(workspace.C.fetch_blob("y"), value, strict=True)
    with pytest.raises(Error, match='"y"'):
        workspace.DeserializeBlob("y", b"\xff")


def test_a_branch_that_changes_its_condition_does_not_bring_on_the_other():
    workspace.FeedBlob("go", np.array(True))
    workspace.FeedBlob("else", np.array(False))
    step = control.If("if", "go", control.BoolNet(("go", False)), control.BoolNet(("else", True)))
    assert workspace.RunPlanInBackground(step).is_succeeded()
    assert not workspace.FetchBlob("go")
    assert not workspace.FetchBlob("else")


def test_records_refuse_what_does_not_fit():
    net, layout = core.Net("net"), schema.Struct(("a", np.int32), ("b", schema.List(np.float32)))
    with pytest.raises(Error, match="3 blobs, not 1"):
        schema.FeedRecord(net.set_input_record(layout), [np.zeros(1)])
    with pytest.raises(Error, match="another input record"):
        net.set_input_record(layout)
    with pytest.raises(KeyError, match="b:lengths"):
        layout["b:length"]


def test_nets_are_equal_up_to_their_names():
    def net(hidden, second):
        result = core.Net("net")
        result.Sub([result.Relu("x", hidden), result.Tanh("x", "t")][::second], "y")
        return result.Proto()

    assert verify_graph_equality(net("a", 1), net("b", 1))
    assert not verify_graph_equality(net("a", 1), net("a", -1))


def test_only_a_checkpoint_is_saved_without_its_misspelt_output():
    net = core.Net("train")
    loss = net.SumElements(net.Relu("w", "y"), "loss")
    workspace.FeedBlob("w", random(2))
    with pytest.raises(Error, match='no blob "los"'):
        get_meta_net_def(PredictorExportMeta(net, ["w"], [], ["los"]))
    net.AddGradientOperators([loss])
    with pytest.warns(BlobgraphWarning, match='no blob "los"'):
        nets = get_meta_net_def(PredictorExportMeta(net, ["w"], [], ["los", "y"]))
    assert '"los"' not in str(nets)


def test_run_takes_a_module(tmp_path):
    (tmp_path / "tool.py").write_text("import sys, caffe2.python.core\nprint(sys.argv[1:])\n1 / 0")
    done = run_python(
        "-m", "blobgraph", "run", "-m", "tool", "-m", "--x", cwd=tmp_path, check=False
    )
    assert (done.returncode, done.stdout) == (1, "['-m', '--x']\n")
    assert "tool.py" in done.stderr
    assert "runpy" not in done.stderr
