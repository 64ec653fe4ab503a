"""Replicas must train as one plain model does on the joined batch."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blobgraph import brew, core, optimizer, settings, workspace
from blobgraph import data_parallel_model as dpm
from blobgraph.compat.legacy import muji
from blobgraph.errors import Error
from blobgraph.model_helper import ModelHelper
from blobgraph.modeling.initializers import Initializer, PseudoFP16Initializer
from blobgraph.proto.caffe2_pb2 import CPU
from tests.support import assert_close, random, run_operator
from tests.train.nets import listing, names

pytestmark = pytest.mark.filterwarnings("ignore:GPU . is unusable")

BATCH = 12
GAUSSIAN = Initializer("GaussianFill")


@pytest.fixture(autouse=True)
def missing_gpus_fall_back(request, monkeypatch):
    """These tests name more GPUs than a machine has, which `--device cuda` would refuse."""
    if request.config.getoption("--device") == "cuda":
        monkeypatch.setenv("BLOBGRAPH_DEVICE", "auto")


def classify(model, features, loss_scale):
    scores = brew.fc(model, features, "scores", 4, 3)
    return [model.SoftmaxWithLoss([scores, "label"], ["softmax", "loss"], scale=loss_scale)[1]]


def dense(model, loss_scale):
    return classify(model, brew.tanh(model, brew.fc(model, "x", "fc", 4, 4), "tanh"), loss_scale)


def sparse(model, loss_scale):
    """Two tables with one list of indices, and a gradient that is both dense and sparse."""
    rows = [
        model.Gather([model.create_param(t, [5, 4], GAUSSIAN), "ids"], t + "_rows") for t in "ab"
    ]
    return classify(model, model.Sum([*rows, brew.fc(model, "x", "fc", 4, 4)], "sum"), loss_scale)


def one_gradient_for_two(model, loss_scale):
    bias = model.Sum([model.create_param(name, [4], GAUSSIAN) for name in "ab"], "bias")
    return classify(model, model.Add(["x", bias], "shifted", broadcast=1), loss_scale)


def normalized(model, loss_scale):
    blob = model.ExpandDims("x", "image", dims=[2, 3])
    for name in "ab":
        blob = brew.conv(model, blob, f"conv_{name}", 4, 4, 1, no_bias=True)
        blob = brew.spatial_bn(model, blob, f"bn_{name}", 4, is_test=False)
        blob = brew.relu(model, blob, blob)
    return classify(model, blob, loss_scale)


def sgd(model):
    return optimizer.build_sgd(model, 0.3, policy="step", stepsize=2, gamma=0.5)


def momentum(model):
    brew.add_weight_decay(model, 0.1)
    return optimizer.build_sgd(model, 0.3, momentum=0.9)


def adagrad(model):
    """Repeated rows are summed first, or the result would depend on their order."""
    return optimizer.build_adagrad(model, 0.1, sparse_dedup_aggregator="sum")


def by_hand(model):
    brew.add_weight_decay(model, 0.1)
    rate = model.LearningRate(brew.iter(model, "ITER"), "LR", base_lr=0.3, policy="fixed")
    for param in model.GetParams():
        grad = model.param_to_grad[param]
        velocity = model.param_init_net.ConstantFill(param, param + "_momentum", value=0.0)
        model.MomentumSGDUpdate(
            [grad, velocity, rate, param], [grad, velocity, param], momentum=0.9
        )


def feed(step, scopes):
    rng = np.random.default_rng(step)
    batch = {
        "x": random(BATCH, 4, seed=step),
        "ids": rng.integers(0, 5, BATCH, np.int32),
        "label": rng.integers(0, 3, BATCH, np.int32),
    }
    for name, whole in batch.items():
        for scope, part in zip(scopes, np.split(whole, len(scopes))):
            workspace.FeedBlob(scope + name, part)


def parallel(forward, devices, **options):
    model = ModelHelper()
    dpm.Parallelize(model, lambda model: None, forward, devices=devices, **options)
    model.InitProto().device_option.random_seed = 1
    return model, [f"{model._device_prefix}_{device}/" for device in model._devices]


def check_against_one_model(forward, devices, **options):
    workspace.ResetWorkspace()
    model, scopes = parallel(forward, devices, **options)
    plain = ModelHelper()
    plain.AddGradientOperators(forward(plain, 1.0))
    (options.get("optimizer_builder_fun") or options["param_update_builder_fun"])(plain)
    feed(0, scopes)
    dpm.RunInitNet(model)
    first = {p: workspace.FetchBlob(scopes[0] + p) for p in names(plain.GetAllParams())}
    for step in range(3):
        feed(step, scopes)
        dpm.RunNet(model, 1)
    owners = scopes[:1] if options.get("shared_model") else scopes
    results = {p: [workspace.FetchBlob(scope + p) for scope in owners] for p in first}

    workspace.ResetWorkspace()
    workspace.RunNetOnce(plain.param_init_net)
    for param, value in first.items():
        workspace.FeedBlob(param, value)
    for step in range(3):
        feed(step, [""])
        workspace.RunNetOnce(plain.net)
    for param, (master, *others) in results.items():
        assert not np.array_equal(master, first[param])
        assert_close(master, workspace.FetchBlob(param), 1e-4)
        for other in others:  # a real GPU rounds unlike the CPU that stands in for the missing ones
            assert_close(other, master, 0 if settings.device() == "cpu" else 1e-5)


@given(
    st.sampled_from(
        [
            (dense, "optimizer_builder_fun", momentum),
            (dense, "param_update_builder_fun", by_hand),
            (dense, "param_update_builder_fun", momentum),
            (sparse, "optimizer_builder_fun", sgd),
            (sparse, "optimizer_builder_fun", adagrad),
            (dense, "optimizer_builder_fun", lambda model: optimizer.build_adam(model, 0.1)),
            (one_gradient_for_two, "optimizer_builder_fun", momentum),
        ]
    ),
    st.lists(st.integers(0, 5), min_size=1, max_size=4, unique=True),
    st.fixed_dictionaries(
        dict.fromkeys(
            ["cpu_device", "use_nccl", "shared_model", "optimize_gradient_memory"], st.booleans()
        )
    ),
)
def test_replicas_train_like_one_model(recipe, devices, options):
    forward, keyword, update = recipe
    check_against_one_model(forward, devices, **{keyword: update}, **options)


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("shared_model", [False, True])
def test_combined_batch_norm_sees_the_whole_batch(count, shared_model):
    options = {"combine_spatial_bn": True, "cpu_device": True, "shared_model": shared_model}
    check_against_one_model(normalized, range(count), optimizer_builder_fun=momentum, **options)


@pytest.mark.parametrize(
    ("options", "recorded"),
    [
        ({}, [1.8233, 0.4613, -0.3188, 1.3829, 0.6524]),
        ({"shared_model": True}, [1.8233, 0.4613, -0.3188, 1.3829, 0.6524]),
        ({"combine_spatial_bn": True}, [1.8277, 0.7791, -0.1185, 1.587, 0.4317]),
    ],
)
def test_batch_norm_in_replicas_gives_caffe2s_results(options, recorded):
    rng = np.random.RandomState(0)
    first, second = (("GivenTensorFill", {"values": rng.randn(n)}) for n in (6, 24))

    def forward(model, loss_scale):
        blob = brew.conv(model, "x", "conv", 2, 3, 1, first)
        blob = brew.spatial_bn(model, blob, "bn", 3, is_test=False)
        blob = brew.fc(model, blob, "fc", 12, 2, second)
        return [model.SoftmaxWithLoss([blob, "label"], ["softmax", "loss"], scale=loss_scale)[1]]

    def update(model):
        return optimizer.build_sgd(model, 0.1, momentum=0.9)

    model, scopes = parallel(
        forward, [0, 1], cpu_device=True, optimizer_builder_fun=update, **options
    )
    for scope in scopes:
        workspace.FeedBlob(scope + "x", rng.randn(3, 2, 2, 2).astype(np.float32))
        workspace.FeedBlob(scope + "label", rng.randint(0, 2, 3).astype(np.int32))
    dpm.RunInitNet(model)
    dpm.RunNet(model, 3)
    blobs = [f"cpu_0/{name}" for name in ("conv_w", "bn_s", "bn_rm", "bn_riv", "loss")]
    assert [x.flat[0] for x in workspace.FetchBlobs(blobs)] == pytest.approx(recorded, abs=2e-4)


@pytest.mark.parametrize("broadcast", [False, True])
def test_running_statistics_follow_the_master_if_asked(broadcast):
    options = {"optimizer_builder_fun": sgd, "broadcast_computed_params": broadcast}
    model, scopes = parallel(normalized, [0, 1], cpu_device=True, **options)
    feed(0, scopes)
    dpm.RunInitNet(model)
    dpm.RunNet(model, 1)
    assert np.array_equal(*workspace.FetchBlobs([s + "bn_a_rm" for s in scopes])) == broadcast


def test_sparse_gradients_leave_the_fed_indices_alone():
    model, scopes = parallel(sparse, [0, 1], cpu_device=True, optimizer_builder_fun=sgd)
    feed(0, scopes)
    dpm.RunInitNet(model)
    dpm.RunNet(model, 2)
    assert workspace.FetchBlob("cpu_1/ids").shape == (BATCH // 2,)


def test_gradients_are_exchanged_as_in_caffe2():
    model, _ = parallel(lambda m, s: classify(m, "x", s), [1, 2], optimizer_builder_fun=sgd)
    assert [line for line in listing(model.net) if line.startswith(("Sum", "Copy"))] == [
        "Sum gpu_1/scores_b_grad gpu_2/scores_b_grad > gpu_1/scores_b_grad",
        "Copy gpu_1/scores_b_grad > gpu_2/scores_b_grad",
        "Sum gpu_1/scores_w_grad gpu_2/scores_w_grad > gpu_1/scores_w_grad",
        "Copy gpu_1/scores_w_grad > gpu_2/scores_w_grad",
    ]
    assert [name[-7:] for name in dpm.GetLearningRateBlobNames(model)] == ["lr_gpu1", "lr_gpu2"]


def test_training_resumes_exactly_from_the_checkpoint_params():
    options = {"cpu_device": True, "optimizer_builder_fun": momentum}
    model, scopes = parallel(normalized, [0, 1], **options)
    kept = dpm.GetCheckpointParams(model)
    assert {"optimizer_iteration", "cpu_0/bn_a_rm", "cpu_0/scores_w_momentum"} <= kept
    assert not any(name.startswith("cpu_1") for name in names(kept))
    feed(0, scopes)
    dpm.RunInitNet(model)
    dpm.RunNet(model, 2)
    saved = {blob: workspace.FetchBlob(blob) for blob in kept}
    dpm.RunNet(model, 2)
    unbroken = workspace.FetchBlob("cpu_1/scores_w")

    workspace.ResetWorkspace()
    feed(0, scopes)
    dpm.RunInitNet(model)
    for blob, value in saved.items():
        workspace.FeedBlob(blob, value)
    dpm.FinalizeAfterCheckpoint(model)
    dpm.RunNet(model, 2)
    assert np.array_equal(workspace.FetchBlob("cpu_1/scores_w"), unbroken)


def test_only_the_named_blobs_are_copied_after_a_checkpoint():
    model, _ = parallel(dense, [0, 1], cpu_device=True, optimizer_builder_fun=sgd)
    workspace.RunNetOnce(model.param_init_net)
    for name in "cpu_0/fc_b", "cpu_0/scores_b":
        workspace.FeedBlob(name, np.ones_like(workspace.FetchBlob(name)))
    dpm.FinalizeAfterCheckpoint(model, ["cpu_0/fc_b"])
    assert workspace.FetchBlob("cpu_1/fc_b").all()
    assert not workspace.FetchBlob("cpu_1/scores_b").any()


def test_post_sync_sees_the_masters_values():
    def remember(model):
        model.param_init_net.Copy("fc_w", "first_w")

    options = {"optimizer_builder_fun": sgd, "post_sync_builder_fun": remember}
    model, _ = parallel(dense, [0, 1], cpu_device=True, **options)
    workspace.RunNetOnce(model.param_init_net)
    assert np.array_equal(*workspace.FetchBlobs(["cpu_1/first_w", "cpu_0/fc_w"]))


def test_half_precision_replicas_stay_equal():
    def forward(model, loss_scale):
        kinds = dict.fromkeys(["WeightInitializer", "BiasInitializer"], PseudoFP16Initializer)
        hidden = brew.fc(model, model.FloatToHalf("x", "x_half"), "fc", 4, 4, **kinds)
        return classify(model, model.HalfToFloat(hidden, "fc_single"), loss_scale)

    def update(model):
        return optimizer.build_multi_precision_sgd(model, 0.1, momentum=0.9)

    model, scopes = parallel(forward, [0, 1], cpu_device=True, optimizer_builder_fun=update)
    feed(0, scopes)
    dpm.RunInitNet(model)
    first = workspace.FetchBlob("cpu_0/fc_w")
    dpm.RunNet(model, 3)
    master, other = workspace.FetchBlobs(["cpu_0/fc_w", "cpu_1/fc_w"])
    assert master.dtype == np.float16 and not np.array_equal(master, first)
    assert np.array_equal(other, master)
    assert np.array_equal(other, workspace.FetchBlob("cpu_1/fc_w_fp32").astype(np.float16))


def test_a_model_without_an_update_only_predicts():
    model, _ = parallel(dense, [0, 1], cpu_device=True)
    assert not model.gradient_ops_added
    dpm.AddBlobSync(model, ["softmax"])
    assert listing(model.net)[-1] == "Copy cpu_0/softmax > cpu_1/softmax"
    net, params = dpm.ExtractPredictorNet(model, ["x"], ["scores"], core.DeviceOption(CPU))
    assert names(net.external_inputs) == ["x", *params]
    assert listing(net)[-1] == "FC cpu_0/tanh cpu_0/scores_w cpu_0/scores_b > scores order=NCHW"


def test_optimized_gradient_memory_needs_fewer_blobs():
    model, _ = parallel(normalized, [0, 1], cpu_device=True, optimizer_builder_fun=sgd)
    before = model.net.UsedBlobNames()
    dpm.OptimizeGradientMemory(model, {}, {"conv_b_grad"}, False)
    after = model.net.UsedBlobNames()
    assert len(after) < len(before)
    assert "cpu_1/conv_b_grad" in after and "cpu_1/conv_a_grad" in before - after


def uneven(model, loss_scale):
    model.create_param("w" + core.ScopedName("")[-2], [1], GAUSSIAN)


@pytest.mark.parametrize(
    ("forward", "devices", "options", "complaint"),
    [
        (dense, [0], {"rendezvous": {"num_shards": 2, "shard_id": 0}}, "several machines"),
        (dense, [0, 0], {}, "different device numbers"),
        (dense, [], {}, "different device numbers"),
        (dense, [0], {"optimizer_builder_fun": sgd, "param_update_builder_fun": sgd}, "not both"),
        (lambda model, scale: None, [0], {"optimizer_builder_fun": sgd}, "list of the losses"),
        (uneven, [0, 1], {}, "same parameters"),
    ],
)
def test_misuse_is_refused(forward, devices, options, complaint):
    with pytest.raises(Error, match=complaint):
        parallel(forward, devices, **options)


def test_a_plain_model_has_no_replicas():
    with pytest.raises(Error, match="has not been through Parallelize"):
        dpm.GetCheckpointParams(ModelHelper())


@given(st.integers(1, 8), st.sampled_from(["", "_reduced", "nccl"]))
def test_allreduce_gives_everyone_the_sum(count, affix):
    net, parts = core.Net("allreduce"), [random(2, 3, seed=seed) for seed in range(count)]
    blobs = [f"part{index}" for index in range(count)]
    for blob, part in zip(blobs, parts):
        workspace.FeedBlob(blob, part)
    if affix == "nccl":
        totals = blobs
        net.NCCLAllreduce(blobs, totals)
    else:
        totals = muji.Allreduce(net, blobs, affix)
        assert names(totals) == [b + affix for b in blobs]
    workspace.RunNetOnce(net)
    for total in workspace.FetchBlobs(totals):
        assert_close(total, np.sum(parts, axis=0, dtype=np.float64))


def test_collective_operators_refuse():
    with pytest.raises(Error, match="like the first"):
        run_operator("NCCLAllreduce", [random(2), random(1)], outputs=2)
    with pytest.raises(Error, match="as many outputs"):
        run_operator("NCCLAllreduce", [random(2), random(2)])
    with pytest.raises(Error, match="several machines"):
        run_operator("FileStoreHandlerCreate", [], path="store")


def test_a_model_that_only_predicts_is_transformed_too():
    seen = []
    dpm.Parallelize_CPU(
        ModelHelper("predicting"),
        lambda model: None,
        dense,
        net_transformer_fun=lambda model, *devices: seen.append(devices),
        devices=[0, 1, 2],
    )
    assert seen == [(3, "cpu", CPU)]


@pytest.mark.parametrize("kept", [[], ["tanh_grad"], ["cpu_0/tanh_grad"]])
def test_blobs_to_keep_share_no_memory(kept):
    model = ModelHelper("lean")
    dpm.Parallelize_CPU(
        model,
        lambda model: None,
        dense,
        optimizer_builder_fun=lambda model: optimizer.build_sgd(model, 0.1),
        devices=[0, 1],
        optimize_gradient_memory=True,
        blobs_to_keep=kept,
    )
    assert model.net.BlobIsDefined("cpu_1/tanh_grad") == bool(kept)
