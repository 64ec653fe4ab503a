"""Updates, schedules and random numbers, and whole steps of optimizers."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from blobgraph import core, model_helper, optimizer
from blobgraph.backends.interface import Launch
from blobgraph.errors import Error
from blobgraph.experiments.order import seeding_operators
from blobgraph.ops.optim.schedules import POLICIES
from blobgraph.proto import caffe2_pb2
from blobgraph.workspace import Workspace
from tests.cuda import nvrtc
from tests.cuda.layouts import check, kernels_launched
from tests.cuda.support import CPU, GPU, operator_on_gpu, placements, plain_results
from tests.cuda.test_nets import LeNet
from tests.support import assert_close, random

pytestmark = pytest.mark.usefixtures("cupy")

RATE = np.float32([-0.1])


@pytest.mark.parametrize("shape", [(1,), (2, 3, 13, 15)])
def test_updates(shape):
    p, g, m, v = (random(*shape, seed=seed) for seed in range(4))
    check("MomentumSGD", [g, m, RATE], 2, momentum=0.9, nesterov=1)
    check("FP32MomentumSGDUpdate", [g, m, RATE, p], 3, momentum=0.9, weight_decay=0.1)
    check("RmsProp", [g, v**2, m, RATE], ["x0", "x1", "x2"], momentum=0.5)
    check("Adagrad", [p, v**2, g.ravel(), RATE], ["x0", "x1"])
    check("Adagrad", [p, v**2, g, RATE], 4, decay=0.9, weight_decay=0.1)
    for done in (0, 7, 10**10):
        check("Adam", [p, m, v**2, g, RATE, np.int64([done])], 4)
    check("Adam", [p, m, v**2, g, RATE, np.int64([0])], ["x0", "x1", "x2"], beta1=0.0)


def test_adam_refuses_a_negative_iteration():
    ws, net = operator_on_gpu("Adam", [*[RATE] * 5, np.int64([-1])], 3)
    with pytest.raises(Error, match="iteration -1 is negative"):
        ws.RunNet(net)


WARMUP = {"constant_warmup_num_iter": 3, "linear_warmup_num_iter": 5}
SCHEDULES = {
    "fixed": {},
    "step": {"gamma": 0.5, "stepsize": 7},
    "exp": {"gamma": 0.9},
    "inv": {"gamma": 0.1, "power": 0.75},
    "poly": {"max_iter": 20, "power": 1.5},
    "warmupCosine": {"num_iter": 5, "max_iter": 20, "start_multiplier": 0.2, "end_multiplier": 0.1},
    "alter": {"active_period": 3, "inactive_period": 2, "active_first": 0},
    "hill": {"num_iter": 5, "gamma": 0.5, "power": 1.0, "end_multiplier": 0.2},
    "slope": {"num_iter_1": 4, "num_iter_2": 9, "multiplier_1": 0.2, "multiplier_2": 3.0},
    "gate": {"num_iter": 6, "multiplier_1": 0.2},
    "linearWarmup": {"num_iter": 6, "start_multiplier": 0.25},
    "constantWarmup": {"num_iter": 6},
    "pieceWarmup": {"n1": 3, "n2": 8, "m1": 0.1, "m2": 0.2},
    "cyclical": {"stepsize": 4, "max_lr": 0.5, "decay": 0.9},
    "cosine": {"period": 4, "t_mult": 2.0},
    "constantThenLinearWarmup": WARMUP,
    "compositeCyclical": {**WARMUP, "cyclical_step_size": 3, "cyclical_max_lr": 0.4},
    "compositeCosine": {**WARMUP, "cosine_period": 6},
    "composite": {
        "sub_policy_num_iters": [4, 6, 5],
        "sub_policy_0_policy": "alter",
        "sub_policy_0_active_period": 1,
        "sub_policy_0_inactive_period": 2,
        "sub_policy_1_policy": "fixed",
        "sub_policy_1_lr_scale": 0.5,
        "sub_policy_2_policy": "exp",
        "sub_policy_2_gamma": 0.9,
    },
}


@pytest.mark.parametrize("policy", POLICIES)
def test_every_policy(policy):
    arguments = {"base_lr": -0.1, "policy": policy, **SCHEDULES[policy]}
    ws, net = operator_on_gpu("LearningRate", [np.int64([0])], **arguments)
    assert placements(ws, net) == [("LearningRate", "cuda")]
    for iteration in np.arange(30).reshape(-1, 1):
        ws.FeedBlob("x0", iteration)
        ws.RunNet(net)
        assert_close(ws.FetchBlob("y0"), plain_results(net, [iteration])[0])


def trained(device, build, parameters=80, **options):
    ws, model = Workspace(), model_helper.ModelHelper("many")
    with core.DeviceScope(device):
        for i in range(parameters):
            size = 9000 if i == 5 else 1 + i
            blob = model.param_init_net.GivenTensorFill(
                [], f"w{i}", shape=[size], values=random(size)
            )
            model.AddParameter(blob, "WEIGHT")
        squares = [model.net.SumSqrElements(w, f"{w}_square") for w in model.params]
        model.AddGradientOperators([model.net.Sum(squares, "loss")])
        build(model, 0.01, policy="step", stepsize=2, gamma=0.5, **options)
    ws.RunNetOnce(model.param_init_net)
    ws.CreateNet(model.net, keep=["loss"])
    ws.RunNet(model.net, 3)
    return ws, model


@pytest.mark.parametrize(
    ("build", "options", "most"),
    [
        (optimizer.build_sgd, {}, 14),
        (optimizer.build_sgd, {"momentum": 0.9, "weight_decay": 0.1}, 17),
        (optimizer.build_sgd, {"momentum": 0.9, "max_gradient_norm": 1.0}, 32),
        (optimizer.build_adam, {}, 20),
    ],
)
def test_an_update_of_eighty_parameters_is_a_few_launches_on_the_gpu_alone(build, options, most):
    (ws, model), (expected, _) = (trained(device, build, **options) for device in (GPU, CPU))
    assert len(kernels_launched(ws, model.net)) <= most
    assert ws.FetchBlob("optimizer_iteration").tolist() == [3]
    for name in model.params:
        assert_close(ws.FetchBlob(name), expected.FetchBlob(name))


@nvrtc.needed
def test_the_launches_that_adams_updates_share_stay_in_registers():
    ws, model = trained(GPU, optimizer.build_adam, parameters=3)
    steps = ws.created_net(model.net).segment_at(0).compiled.builder.steps
    sources = {step.kernel.source for step in steps if isinstance(step, Launch)}
    (update,) = (s for s in sources if "power" in s.label and "#define JOBS 1\n" not in s.text)
    nvrtc.compile_cleanly(update)


def test_adam_checks_the_counter_once_and_before_the_gradients():
    ws, model = trained(GPU, optimizer.build_adam, parameters=3)
    launches = kernels_launched(ws, model.net)
    (check,) = (at for at, name in enumerate(launches) if "check" in name)
    assert launches[check - 1] == "stepped_rate"
    assert any("sum" in name for name in launches[check:])


def test_the_cpu_is_obeyed_for_all_but_single_numbers():
    ws, net = Workspace(), core.Net("mixed")
    ws.FeedBlob("x", random(2))
    net.SumElements(net.Relu("x", "y", device_option=CPU), "total", device_option=GPU)
    net.Scale("total", "half", scale=0.5, device_option=CPU)
    ws.CreateNet(net)
    assert [where for _, where in placements(ws, net)] == ["cpu", "cuda", "cpu"]


def test_the_rate_is_known_before_the_backward_pass_but_after_the_labels_are_checked():
    lenet = LeNet(GPU)
    order = [op_type for op_type, _ in placements(lenet.ws, lenet.net)]
    at = order.index("SoftmaxWithLossGradient")
    assert order[at + 1 : at + 4] == ["AtomicIter", "LearningRate", "FCGradient"]


def test_threads_share_the_counter_on_the_gpu():
    ws, model = trained(GPU, optimizer.build_sgd, parameters=2)
    nets = [model.net.Clone(f"worker{i}") for i in range(3)]
    for net in nets:
        ws.CreateNet(net)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda net: ws.RunNet(net, 20), nets))
    assert ws.FetchBlob("optimizer_iteration").tolist() == [63]


def drawn(op_type, inputs=(), outputs=1, seed=None, runs=3, **arguments):
    """The first output of several runs, of which the later ones replay a graph."""
    ws, net, results = Workspace(), core.Net("random"), []
    for index, array in enumerate(inputs):
        ws.FeedBlob(f"x{index}", array, GPU)
    device = core.DeviceOption(caffe2_pb2.CUDA, random_seed=seed)
    blobs = [f"x{i}" for i in range(len(inputs))], [f"y{i}" for i in range(outputs)]
    getattr(net, op_type)(*blobs, device_option=device, **arguments)
    ws.CreateNet(net)
    assert placements(ws, net) == [(op_type, "cuda")]
    for _ in range(runs):
        ws.RunNet(net)
        results.append(ws.FetchBlobs(blobs[1]))
    return [np.stack(output) for output in zip(*results)]


@pytest.mark.parametrize(
    ("op_type", "arguments", "mean", "deviation", "kurtosis"),
    [
        ("GaussianFill", {"mean": 2.0, "std": 0.5}, 2, 0.5, 3),
        ("MSRAFill", {}, 0, (2 / (11 * 33)) ** 0.5, 3),
        ("XavierFill", {}, 0, (19 * 33) ** -0.5, 1.8),
        ("UniformFill", {"min": -1.0, "max": 5.0}, 2, 3**0.5, 1.8),
        ("UniformIntFill", {"min": -1, "max": 1}, 0, (2 / 3) ** 0.5, 1.5),
        ("UniformIntFill", {"min": -(2**31), "max": 2**31 - 1}, 0, 2**32 / 12**0.5, 1.8),
    ],
)
def test_random_fills(op_type, arguments, mean, deviation, kurtosis):
    (runs,) = drawn(op_type, seed=1, shape=[11, 19, 33], **arguments)
    scores = (runs.reshape(3, -1).astype(float) - mean) / deviation
    moments = [(scores**power).mean() for power in (1, 2, 4)]
    assert moments == pytest.approx([0, 1, kurtosis], rel=0.05, abs=0.03)
    shifted = [np.roll(scores[0], distance) for distance in (1, 2, 4)]
    assert np.abs(np.corrcoef([*scores, *shifted]) - np.eye(6)).max() < 0.05


def test_a_seed_repeats_the_numbers_and_no_seed_does_not():
    first, again, other, *unseeded = (
        drawn("GaussianFill", seed=seed, shape=[9])[0].tobytes() for seed in (1, 1, 2, None, None)
    )
    assert first == again
    assert len({first, other, *unseeded}) == 4


def test_random_numbers_go_on_through_a_change_of_shape():
    def firsts(*sizes):
        ws, net = operator_on_gpu("GaussianFill", [random(4)], random_seed=3)
        for size in sizes:
            ws.FeedBlob("x0", random(size), GPU)
            ws.RunNet(net)
            yield ws.FetchBlob("y0")[0]

    changing = list(firsts(4, 5, 4, 5))
    assert len(set(changing)) == 4
    assert changing == list(firsts(4, 4, 4, 4))


def test_seeded_steps_draw_the_same_wherever_training_was_resumed():
    def masks(*steps):
        ws, net = operator_on_gpu("Dropout", [random(99)], 2, is_test=0)
        for step in steps:
            with seeding_operators(7, step):
                for _ in range(2):
                    ws.RunNet(net)
                    yield ws.FetchBlob("y1").tobytes()

    whole = list(masks(0, 1, 2))
    assert len(set(whole)) == 6
    assert list(masks(2)) == whole[4:]


def test_dropout():
    x = random(3, 1001)
    ys, masks = drawn("Dropout", [x], 2, seed=1, ratio=0.25, is_test=0)
    assert_close(ys, x * masks / 0.75)
    assert masks.mean() == pytest.approx(0.75, abs=0.02)
    assert (masks[1] & masks[2]).mean() == pytest.approx(0.75**2, abs=0.03)
    assert_close(drawn("Dropout", [x], seed=1, ratio=0.25, is_test=0)[0], ys)
    check("DropoutGrad", [x, masks[0]], ["x0"], ratio=0.25)
    check("DropoutGrad", [x], is_test=1)
    check("Dropout", [x], 2, is_test=1)
