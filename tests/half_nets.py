"""Operators and nets in a half type against NumPy in float64, which each device's tests run."""

import ml_dtypes
import numpy as np

from benchmarks.storage_types import Work, fed, transformer
from blobgraph import brew, core, optimizer, utils
from blobgraph.model_helper import ModelHelper
from tests import indexed_cases
from tests.support import assert_close, random, without_tracing

CPU = core.DeviceOption(0)


def epsilon(half):
    return float(ml_dtypes.finfo(half).eps)


def check_indexed_operators(device, kind, half, family, seed):
    """Their results are rounded once, also where a row is updated several times."""
    for case in family(indexed_cases.Lookup(seed)):
        rounded = [x.astype(half) if x.dtype == np.float32 else x for x in case.inputs]
        ws, net = case._replace(inputs=rounded).created(device)
        (kernel,) = ws.created_net(net).segment_at(0).compiled.kernels.values()
        assert kernel.startswith(kind), case.op_type
        ws.RunNet(net)
        exact = case._replace(inputs=[x.astype(y.dtype) for x, y in zip(rounded, case.inputs)])
        for name, want in zip(case.outputs.split(), exact.expected(net), strict=True):
            got, want = ws.FetchBlob(name).astype(np.float64), np.asarray(want, np.float64)
            floor = 2e-5 * abs(want[np.isfinite(want)]).max(initial=1e-2)
            np.testing.assert_allclose(got, want, epsilon(half) / 2, floor, err_msg=case.op_type)


def convolutions(batch=4):
    """With smooth activations, so that rounding changes no gradient by a leap."""
    model = ModelHelper("convolutions")
    x = brew.tanh(model, brew.conv(model, "data", "c1", 3, 8, 3, pad=1), "t1")
    y = brew.spatial_bn(
        model, brew.conv(model, x, "c2", 8, 8, 3, pad=1, no_bias=1), "bn", 8, is_test=False
    )
    x = brew.average_pool(model, model.net.Sum([x, y], "sum"), "pooled", kernel=2, stride=2)
    brew.fc(model, x, "logits", 8 * 4 * 4, 10)
    _, loss = model.net.SoftmaxWithLoss(["logits", "labels"], ["softmax", "loss"])
    model.AddGradientOperators([loss])
    optimizer.build_sgd(model, 0.01, momentum=0.9)
    labels = np.arange(batch, dtype=np.int32)
    return Work(model, {"data": random(batch, 3, 8, 8), "labels": labels}, "loss")


def small_transformer():
    return transformer(2, trains=True, length=12, width=16)


def check_training(device, half, build, keeps_all):
    """One step gives float64's loss and momenta, and no part of it runs in NumPy."""
    with core.DeviceScope(device):
        work = build()
    net, ws = work.model.net, fed(work, half, device)
    with core.DeviceScope(CPU):
        twin = build()
    (seed,) = (op for op in twin.model.net.Proto().op if op.output == ["loss_autogen_grad"])
    seed.arg.append(utils.MakeArgument("dtype", core.DataType.DOUBLE))
    exact = fed(twin, np.float64)
    for name in (name for name in ws.Blobs() if "mutex" not in name):
        x = ws.FetchBlob(name)
        exact.FeedBlob(name, x.astype(np.float64) if x.dtype in (half, np.float32) else x)
    ws.CreateNet(net, keep=None if keeps_all else ["loss"])
    explanation = str(ws.ExplainNet(net))
    assert "in NumPy" not in explanation and "on the host" not in explanation
    ws.RunNet(net)
    with without_tracing():
        exact.RunNetOnce(twin.model.net)

    parameters = [str(name) for name in work.model.GetParams()]
    assert {ws.FetchBlob(name).dtype for name in ("loss", *parameters)} == {half}
    assert_close(
        ws.FetchBlob("loss").astype(np.float64), exact.FetchBlob("loss"), 4 * epsilon(half)
    )
    got, want = (
        np.concatenate([each.FetchBlob(f"{name}_momentum").ravel() for name in parameters])
        for each in (ws, exact)
    )
    assert got.dtype == np.float32
    assert np.linalg.norm(got - want) < 4 * epsilon(half) * np.linalg.norm(want)
    return explanation
