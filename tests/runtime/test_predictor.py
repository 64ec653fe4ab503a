from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from blobgraph import brew, core, model_helper, workspace


def linear(weight):
    model = model_helper.ModelHelper(name="linear")
    score = brew.fc(model, "pixels", "score", 3, 1, weight_init=("ConstantFill", {"value": weight}))
    model.net.AddExternalOutput(score)
    return model.param_init_net.Proto().SerializeToString(), model.net.Proto().SerializeToString()


def test_each_predictor_owns_its_blobs():
    workspace.FeedBlob("score_w", np.float32([9]))
    first, second = (workspace.Predictor(*linear(weight)) for weight in (2.0, 5.0))
    x = np.ones((1, 3), np.float32)
    assert (first.run([x]), second.run({"pixels": x})) == ([6], [15])
    assert workspace.Blobs() == ["score_w"] and workspace.FetchBlob("score_w") == 9


def test_threads_share_a_predictor():
    predictor = workspace.Predictor(*linear(2.0))

    def client(k):
        x = np.full((500 + k // 2, 3), k, np.float32)
        return all((predictor.run([x])[0] == 6 * k).all() for _ in range(100))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(client, range(4)))


def test_constants_are_folded_until_one_of_their_inputs_is_fed():
    init, net = core.Net("init"), core.Net("predict")
    for name in ("x", "w"):
        init.ConstantFill([], name, shape=[1], value=3.0)
    net.AddExternalInput("x", "w")
    net.AddExternalOutput(net.Mul([net.Sqr("x"), net.Sqr("w", "squared")], "y"), "squared")
    predictor = workspace.Predictor(init, net)
    assert [predictor.run([np.float32([x])]) for x in (1, 2)] == [[9, 9], [36, 9]]
    assert [len(setup.lanes.net.ops) for setup in predictor._setups.values()] == [2]
    assert predictor.run({"x": np.float32([2]), "w": np.float32([1])}) == [4, 1]


def test_wrong_inputs_are_named():
    predictor, x = workspace.Predictor(*linear(1.0)), np.ones((1, 3), np.float32)
    for inputs, message in [
        ({"pixel": x}, 'Did you mean "pixels"'),
        ([], "pixels"),
        (x, "list of arrays"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            predictor.run(inputs)
    with pytest.raises(RuntimeError, match="no binary NetDef"):
        workspace.Predictor(b"<html>", linear(1.0)[1])


def test_a_list_skips_parameters_and_inputs_that_nothing_reads():
    net = core.Net("deploy")
    net.AddExternalInput("w", "x", "label")
    net.Sub(["x", "w"], "y")
    predictor = workspace.Predictor({"w": np.float32([1])}, net)
    assert predictor.run([np.float32([5])]) == [4]
    assert predictor.run([np.float32([7]), np.int32([0])]) == [6]


@pytest.mark.parametrize("count", [1, 4])
def test_a_list_of_the_wrong_length_is_told_the_inputs(count):
    net = core.Net("deploy")
    net.Sum(["w", "left", "right"], "y")
    with pytest.raises(RuntimeError, match=rf"takes \['left', 'right'\], but .* holds {count}"):
        workspace.Predictor({"w": np.float32([1])}, net).run([np.float32([1])] * count)
