"""Optimizers on a quadratic loss, against their formulas in float64."""

import numpy as np
import pytest

from blobgraph import brew, core, model_helper, optimizer, workspace
from blobgraph.errors import Error
from blobgraph.modeling import initializers
from tests.support import assert_close, random

START, STEPS, RATE = random(4, 3), 4, 0.1


def quadratic(ids=None):
    """A model whose gradient for w, or for its rows at `ids`, is w itself."""
    model = model_helper.ModelHelper("quadratic")
    x = w = model.param_init_net.Const(START, "w")
    model.AddParameter(w, "WEIGHT")
    if ids is not None:
        x = model.Gather([w, model.param_init_net.Const(np.int32(ids), "ids")], "rows")
    model.AddGradientOperators([model.Scale(model.SumElements(model.Sqr(x)), "loss", scale=0.5)])
    return model


def trained(model, steps=STEPS, name="w"):
    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net)
    workspace.RunNet(model.net, steps)
    return workspace.FetchBlob(name)


def follow(rule):
    """Apply a rule from the gradient, two moments and the step's number to a step and moments."""
    w, first, second = START.astype(np.float64), 0, 0
    for t in range(1, STEPS + 1):
        step, first, second = rule(w, first, second, t)
        w = w - step
    return w


def heavy_ball(g, v, _, t):
    v = 0.9 * v + RATE * g
    return v, v, 0


def nesterov(g, v, _, t):
    v = 0.9 * v + RATE * g
    return 0.9 * v + RATE * g, v, 0


def adagrad(g, _, h, t):
    h = h + g**2
    return RATE * g / (h**0.5 + 1e-4), 0, h


def row_wise_adagrad(g, _, h, t):
    h = h + (g**2).mean(axis=1, keepdims=True)
    return RATE * g / (h**0.5 + 1e-4), 0, h


def adadelta(g, d, h, t):
    h = 0.95 * h + 0.05 * g**2
    step = g * ((d + 1e-4) / (h + 1e-4)) ** 0.5
    return RATE * step, 0.95 * d + 0.05 * step**2, h


def adam(g, m, v, t, square=np.square):
    m, v, t = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * square(g), t + 1  # Caffe2 starts at step 2
    return RATE * m / (1 - 0.9**t) / (v / (1 - 0.999**t)) ** 0.5, m, v


def row_wise_adam(*state):
    return adam(*state, square=lambda g: (g**2).mean(axis=1, keepdims=True))


def rms_prop(g, _, h, t):
    h = 0.9 * h + 0.1 * g**2
    return RATE * g / (h + 1e-5) ** 0.5, 0, h


def scaled(factor):
    return lambda g, first, second, t: (RATE * g * factor(g, t), 0, 0)


ALL_ROWS = [2, 0, 3, 1]
EITHER_WAY = [
    ("sgd", {}, scaled(lambda g, t: 1)),
    ("sgd", {"policy": "exp", "gamma": 0.5}, scaled(lambda g, t: 0.5**t)),
    ("sgd", {"max_gradient_norm": 0.5}, scaled(lambda g, t: 0.5 / np.linalg.norm(g))),
    ("sgd", {"max_gradient_norm": 99}, scaled(lambda g, t: 1)),
    ("sgd", {"momentum": 0.9}, nesterov),
    ("sgd", {"momentum": 0.9, "nesterov": False}, heavy_ball),
    ("multi_precision_sgd", {"momentum": 0.9}, nesterov),
    ("adagrad", {}, adagrad),
    ("adadelta", {}, adadelta),
    ("adam", {}, adam),
]


@pytest.mark.parametrize(
    ("ids", "name", "options", "rule"),
    [(ids, *case) for case in EITHER_WAY for ids in (None, ALL_ROWS)]
    + [
        (None, "sgd", {"weight_decay": 0.5}, scaled(lambda g, t: 1.5)),
        (ALL_ROWS, "sgd", {"weight_decay": 0.5}, scaled(lambda g, t: 1.5)),
        (None, "sgd", {"lars": 3}, scaled(lambda g, t: 0.25)),
        (None, "fp16_sgd", {"weight_decay": 0.5}, scaled(lambda g, t: 1.5)),
        (None, "rms_prop", {}, rms_prop),
        (None, "adagrad", {"rowWise": True}, adagrad),
        (ALL_ROWS, "adagrad", {"rowWise": True}, row_wise_adagrad),
        (ALL_ROWS, "adam", {"rowWise": True}, row_wise_adam),
        (ALL_ROWS * 2, "sgd", {"sparse_dedup_aggregator": "sum"}, scaled(lambda g, t: 2)),
        ([ALL_ROWS] * 2, "adam", {"sparse_dedup_aggregator": "mean"}, adam),
    ],
)
def test_optimizers_follow_their_formulas(ids, name, options, rule):
    model = quadratic(ids)
    getattr(optimizer, f"build_{name}")(model, RATE, **options)
    assert_close(trained(model), follow(rule))


def test_rows_that_are_not_looked_up_stay():
    model = quadratic([1, 3])
    optimizer.build_adam(model, RATE)
    assert (trained(model) == START).all(axis=1).tolist() == [True, False, True, False]


def test_weight_decay_is_added_only_once():
    model = quadratic()
    optimizer.add_weight_decay(model, 0.5)
    optimizer.build_sgd(model, RATE, weight_decay=0.5)
    assert_close(trained(model, 1), START * 0.85)


def test_adagrad_does_not_decay_biases():
    model = model_helper.ModelHelper("biased")
    model.AddGradientOperators([brew.fc(model, "x", "y", 2, 2)])
    optimizer.build_adagrad(model, RATE, weight_decay=0.5)
    decayed = [op.input[0] for op in model.Proto().op for a in op.arg if a.name == "weight_decay"]
    assert decayed == ["y_w"]


@pytest.mark.parametrize("clipping", [None, 99])
def test_an_injected_factor_scales_the_rate(clipping):
    model = quadratic()
    optimizer.build_sgd(model, RATE, clipping, allow_lr_injection=True)
    assert_close(trained(model, 1), START * 0.9)
    optimizer.set_lr_injection(5)
    workspace.RunNet(model.net)
    assert optimizer.get_lr_injection() == 5
    assert_close(workspace.FetchBlob("w"), START * 0.9 * 0.5)


def test_an_optimizer_object_takes_a_scale_and_a_multiplier():
    model, sgd = quadratic(), optimizer.SgdOptimizer(RATE)
    sgd.scale_learning_rate(2)
    sgd.add_lr_multiplier(model.param_init_net.Const([3.0]))
    sgd(model.net, model.param_init_net, "w", model.param_to_grad["w"])
    assert_close(trained(model, 1), START * 0.4)


def test_a_parameter_can_have_an_optimizer_of_its_own():
    model = quadratic()
    model.get_param_info("w").optimizer = optimizer.AdagradOptimizer(RATE)
    optimizer.build_sgd(model, 0)
    assert_close(trained(model), follow(adagrad))


def test_an_optimizer_written_for_caffe2_works():
    class SignDescent(optimizer.Optimizer):
        def _run(self, net, param_init_net, param_info):
            lr, _ = self.build_lr(net, param_init_net, base_learning_rate=RATE)
            step = net.Mul([net.Sign(param_info.grad), lr], broadcast=1)
            net.Add([param_info.blob, step], param_info.blob)

    model = quadratic()
    SignDescent()(model.net, model.param_init_net, "w", model.param_to_grad["w"])
    assert_close(trained(model, 1), START - RATE * np.sign(START))


@pytest.mark.parametrize(
    ("name", "options", "local", "shared"),
    [
        ("sgd", {}, "", "ONE_0_0"),
        ("sgd", {"momentum": 0.9}, "w_momentum", "ONE_0_0"),
        ("adagrad", {}, "w_squared_sum", ""),
        ("adadelta", {}, "w_squared_moment w_squared_moment_update", ""),
        ("adam", {}, "w_first_moment w_second_moment", "optimizer_iteration"),
        ("rms_prop", {}, "w_mean_squares w_momentum", ""),
    ],
)
def test_blobs_have_the_names_that_caffe2_gives(name, options, local, shared):
    optimizer.reset_optimizer_instance_count()
    model = quadratic()
    built = getattr(optimizer, f"build_{name}")(model, RATE, **options)
    assert built.get_auxiliary_parameters() == (local.split(), shared.split())
    assert abs(trained(model, name=f"{type(built).__name__}_0_lr_cpu")) == pytest.approx(RATE)


@pytest.mark.parametrize("momentum", [0, 0.5])
@pytest.mark.parametrize("kind", ["PseudoFP16Initializer", "ReversePseudoFP16Initializer"])
def test_steps_too_small_for_float16_add_up_in_float32(kind, momentum):
    model = model_helper.ModelHelper("halves")
    w = model.create_param("w", [1], getattr(initializers, kind)("ConstantFill", value=1.0))
    model.AddGradientOperators([model.Copy(w, "loss")])
    optimizer.build_multi_precision_sgd(model, 1e-4, momentum=momentum)
    half = trained(model, 1000, "w" if kind.startswith("Pseudo") else "w_fp16")
    assert half.dtype == np.float16
    assert half == pytest.approx(1 - 0.1 / (1 - momentum), abs=1e-3)


def test_fp16_sgd_updates_the_half_itself():
    model = model_helper.ModelHelper("halves")
    w = model.create_param("w", [1], initializers.PseudoFP16Initializer("ConstantFill", value=1.0))
    model.AddGradientOperators([model.Copy(w, "loss")])
    optimizer.build_fp16_sgd(model, 0.25, momentum=0.5, nesterov=False, weight_decay=0)
    assert trained(model, 2).tolist() == [1 - 0.25 - 0.375]


def test_parameters_that_share_a_gradient_get_the_same_step():
    model = model_helper.ModelHelper("shared")
    for name in "ab":
        model.AddParameter(model.param_init_net.Const(START, name))
    model.AddGradientOperators([model.Sum(["a", "b"], "loss")])
    optimizer.build_sgd(model, RATE, momentum=0.9, nesterov=False)
    assert_close(trained(model, 1, "a"), START - RATE)
    assert_close(workspace.FetchBlob("b"), START - RATE)


def test_updates_follow_their_parameters_to_a_device():
    optimizer.reset_optimizer_instance_count()
    with core.DeviceScope(core.DeviceOption(workspace.GpuDeviceType, 1)):
        model = quadratic()
    optimizer.build_adam(model, RATE)
    update = model.Proto().op[-1]
    assert update.device_option.device_id == 1
    assert "AdamOptimizer_0_lr_gpu1" in update.input


@pytest.mark.parametrize(
    ("name", "options", "complaint"),
    [
        ("rms_prop", {}, "cannot use the sparse gradient"),
        ("adagrad", {"decay": 0.9}, "decay must be 1"),
        ("adagrad", {"ema_options": {"ema_alpha": 0.9}}, "does not support ema_options"),
        ("sgd", {"sparse_dedup_aggregator": "max"}, '"sum" or "mean"'),
        ("sgd", {"max_gradient_norm": 0}, "must be positive"),
        ("sgd", {"momentun": 0.9}, 'Did you mean "momentum"'),
        ("sgd", {"weight_decai": 0.1}, 'Did you mean "weight_decay"'),
        ("sgd", {"stepsize": 9, "gamma": 0.5}, 'policy="fixed".*"stepsize"'),
        ("sgd", {"policy": "exp", "gama": 0.5}, 'needs the argument "gamma"'),
        ("adam", {"betas": (0.5, 0.9)}, '"beta1" or "beta2"'),
        ("adam", {"momentum": 0.9}, 'no argument "momentum"'),
        ("adadelta", {"eps": 0.1}, 'Did you mean "epsilon"'),
        ("adam", {"parameters": ["v"]}, 'no parameter "v"'),
        ("adagrad", {"parameters": []}, "nothing to update"),
    ],
)
def test_what_cannot_work_is_refused(name, options, complaint):
    with pytest.raises(Error, match=complaint):
        getattr(optimizer, f"build_{name}")(quadratic([0]), RATE, **options)


def test_injection_must_be_allowed_first():
    with pytest.raises(Error, match="allow_lr_injection=True"):
        optimizer.set_lr_injection(2)


def test_an_optimizer_object_refuses_what_only_builders_do():
    with pytest.raises(Error, match=r"weight_decay.*build_sgd"):
        optimizer.SgdOptimizer(RATE, weight_decay=0.1)


def test_a_model_without_parameters_is_refused_until_it_has_some():
    model = model_helper.ModelHelper("empty")
    model.AddGradientOperators([model.Copy(model.param_init_net.Const(START, "w"), "loss")])
    with pytest.raises(Error, match="nothing to update"):
        optimizer.build_sgd(model, RATE, max_gradient_norm=1)
    model.AddParameter("w")
    optimizer.build_sgd(model, RATE, weight_decay=0.5)
    assert_close(trained(model, 1), START - RATE * (1 + 0.5 * START))


def pair():
    """A model whose weights a and b share one gradient of ones."""
    model = model_helper.ModelHelper("pair")
    for name in "ab":
        model.AddParameter(model.param_init_net.Const(START, name), "WEIGHT")
    model.AddGradientOperators([model.Sum(["a", "b"], "loss")])
    return model


@pytest.mark.parametrize("limit", [None, 1.5])
@pytest.mark.parametrize("ids", [None, [3, 0, 3]])
def test_adamw(ids, limit):
    lookups = 1 if ids is None else np.bincount(ids)[:, None]

    def adamw(w, first, second, t):
        g = lookups * w
        g = g * min(1, limit / np.linalg.norm(g)) if limit else g
        first, second = 0.5 * first + 0.5 * g, 0.75 * second + 0.25 * g**2
        step = first / (1 - 0.5**t) / (np.sqrt(second / (1 - 0.75**t)) + 0.1)
        return RATE * (step + 0.3 * w), first, second

    model, settings = quadratic(ids), {"beta1": 0.5, "beta2": 0.75, "epsilon": 0.1}
    optimizer.build_adamw(model, RATE, limit, weight_decay=0.3, **settings)
    assert_close(trained(model), follow(adamw))


@pytest.mark.parametrize("decay_vectors", [False, True])
def test_adamw_decays_vectors_only_when_asked(decay_vectors):
    model = model_helper.ModelHelper("vector")
    model.AddParameter(model.param_init_net.Const(START[0], "w"), "WEIGHT")
    model.AddGradientOperators([model.Scale("w", "loss", scale=0.0)])
    optimizer.build_adamw(model, RATE, weight_decay=0.5, decay_vectors=decay_vectors)
    assert_close(trained(model, 1), START[0] * (1 - 0.5 * RATE * decay_vectors))


def test_adamw_refuses_what_it_cannot_heed():
    with pytest.raises(Error, match="takes no sparse_dedup_aggregator"):
        optimizer.build_adamw(quadratic([0]), RATE, sparse_dedup_aggregator="mean")
    with pytest.raises(Error, match="length of the warm-up"):
        optimizer.build_adamw(quadratic(), RATE, policy="warmupCosine", num_iter=5, max_iter=5)
    optimizer.add_weight_decay(model := quadratic(), 0.1)
    with pytest.raises(Error, match='add_weight_decay already decays "w"'):
        optimizer.build_adamw(model, RATE)


@pytest.mark.parametrize("name", [name for name in optimizer.__all__ if name.startswith("build_")])
def test_only_the_given_parameters_are_updated(name):
    model = pair()
    rate = {"alpha" if "ftrl" in name else "base_learning_rate": RATE}
    getattr(optimizer, name)(model, **rate, parameters=["b"])
    assert (trained(model, name="a") == START).all()
    assert (workspace.FetchBlob("b") != START).all()


def test_optimizers_of_different_parameters_keep_their_own_settings():
    model, settings = pair(), {"a": (0.5, 1.0), "b": (0.25, 2.0)}
    for name, (decay, limit) in settings.items():
        how = {"weight_decay": decay, "max_gradient_norm": limit, "nesterov": False}
        optimizer.build_sgd(model, RATE, parameters=[name], momentum=0.9, **how)
    trained(model, 1, "a")
    for name, (decay, limit) in settings.items():
        gradient = 1 + decay * START
        step = RATE * gradient * limit / np.linalg.norm(gradient)
        assert_close(workspace.FetchBlob(name), START - step)


UPDATES = [
    lambda model: optimizer.build_rms_prop(model, RATE),
    lambda model: optimizer.build_adam(model, RATE, max_gradient_norm=1),
    lambda m: optimizer.SgdOptimizer()(m.net, m.param_init_net, "w", m.param_to_grad["w"]),
]


@pytest.mark.parametrize("first", [*UPDATES, lambda m: m.Sub(["w", m.param_to_grad["w"]], "w")])
@pytest.mark.parametrize("second", [*UPDATES, lambda model: optimizer.add_weight_decay(model, 1)])
def test_nothing_may_follow_a_parameters_update(first, second):
    model = quadratic()
    first(model)
    before = str(model.Proto()), str(model.InitProto())
    with pytest.raises(Error, match="already has an optimizer"):
        second(model)
    assert (str(model.Proto()), str(model.InitProto())) == before


def test_shrinking_a_parameter_is_no_update():
    model = quadratic()
    model.Scale("w", "w", scale=0.5)
    optimizer.build_sgd(model, RATE)
    assert_close(trained(model, 1), START * (0.5 - RATE))


def test_two_different_weight_decays_are_refused():
    model = quadratic()
    optimizer.add_weight_decay(model, 0.5)
    with pytest.raises(Error, match=r"0\.1 disagrees with the 0\.5"):
        optimizer.build_sgd(model, RATE, weight_decay=0.1)


def test_a_row_decays_each_time_that_it_is_looked_up():
    model = quadratic([[3, 1], [3, 3]])
    optimizer.build_sgd(model, RATE, weight_decay=0.5)
    assert_close(trained(model, 1), START * (1 - RATE * 1.5 * np.c_[[0, 1, 0, 3]]))


@pytest.mark.parametrize(
    ("ids", "options", "rule"),
    [(None, {}, adagrad), (ALL_ROWS, {}, adagrad), (ALL_ROWS, {"rowWise": True}, row_wise_adagrad)],
)
def test_adagrads_moment_may_start_as_integers(ids, options, rule):
    model = quadratic(ids)
    (moment,) = optimizer.build_adagrad(model, RATE, **options).get_auxiliary_parameters().local
    model.param_init_net.ConstantFill(moment, moment, value=0, dtype=core.DataType.INT64)
    assert_close(trained(model), follow(rule))
    assert workspace.FetchBlob(moment).dtype == np.float32
