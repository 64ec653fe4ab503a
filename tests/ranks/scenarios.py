"""What each rank does in the tests: `python -m tests.ranks.scenarios NAME [FOLDER]`."""

import os
import sys
import time
from unittest.mock import patch

import numpy as np
import pytest

from blobgraph import brew, core, optimizer, settings, utils, workspace
from blobgraph import data_parallel_model as dpm
from blobgraph.backends.distributed import mpi
from blobgraph.backends.distributed.peers import peers
from blobgraph.backends.selection import default_device
from blobgraph.errors import Error
from blobgraph.io.databases import write_records
from blobgraph.model_helper import ModelHelper
from blobgraph.proto.caffe2_pb2 import TensorProtos
from tests.support import assert_close, random, run_operator
from tests.train import test_replicas as nets

BATCH = 24


def everyones(value):
    return peers().link.gather("a test", value)


def assert_equal_on_all_ranks(array):
    assert len(set(everyones(array.tobytes()))) == 1


def operators():
    rank, size = dpm.world().rank, dpm.world().size
    for dtypes in ["f4", "f4"], ["f2", "f8"], ["i4", "i8"]:
        for shapes in [(2, 3), ()], [(0, 2), (5,)]:
            ones = [np.ones(shape, dtype) for shape, dtype in zip(shapes, dtypes)]
            own = [np.asarray(x * (rank + 1)) for x in ones]
            sums = run_operator("Allreduce", own, 2)
            lasts = run_operator("Broadcast", own, 2, root=size - 1)
            for x, total, last in zip(ones, sums, lasts):
                np.testing.assert_array_equal(total, x * sum(range(size + 1)), strict=True)
                np.testing.assert_array_equal(last, x * size, strict=True)
    joined = run_operator("Allgather", [np.full((rank, 2), rank)])
    assert joined.tolist() == [[r, r] for r in range(size) for _ in range(r)]
    assert dpm.world().mean([rank, 1]) == [(size - 1) / 2, 1]
    with pytest.raises(Error, match=f"ranks go from 0 to {size - 1}"):
        run_operator("Broadcast", [random(2)], root=size)


class SmallCalls:
    """A communicator of an MPI whose counts overflow early."""

    def __init__(self, world, most_bytes):
        self._world, self._most_bytes = world, most_bytes

    def __getattr__(self, name):
        def call(*arguments, **named):
            buffers = [each[0] if isinstance(each, list) else each for each in arguments]
            assert all(getattr(each, "nbytes", 0) <= self._most_bytes for each in buffers)
            return getattr(self._world, name)(*arguments, **named)

        return call


def long_messages_go_in_pieces():
    ranks, link, rng = dpm.world(), peers().link, np.random.default_rng(0)
    small = SmallCalls(link._world, 256)
    with patch.object(mpi, "MOST_BYTES", 256), patch.object(link, "_world", small):
        for count in 0, 63, 64, 65, *rng.integers(100, 500, 3):
            x = rng.integers(0, 99, (ranks.size, count)).astype(np.float32)
            own, uneven = x[ranks.rank], [row[: rank * count // 3] for rank, row in enumerate(x)]
            assert np.array_equal(run_operator("Allreduce", [own]), x.sum(0))
            assert np.array_equal(run_operator("Broadcast", [own], root=1), x[1])
            assert np.array_equal(
                run_operator("Allgather", [uneven[ranks.rank]]), np.hstack(uneven)
            )
            assert ranks.from_first(own.tolist) == x[0].tolist()


def sums_arrive_while_other_operators_run():
    def watch(inputs, outputs):
        (exchange,), deadline = peers().link._open, time.monotonic() + 60
        while not (exchange.memory == dpm.world().size).all():  # this makes no call of MPI's
            assert time.monotonic() < deadline
            time.sleep(0.01)

    workspace.FeedBlob("x", np.ones(1 << 20, np.float32))
    net = core.Net("overlap")
    net.StartAllreduce("x", "bucket")
    net.Python(watch)([], [])
    net.Allreduce(["bucket", "x"], "x")
    workspace.RunNetOnce(net)
    assert (workspace.FetchBlob("x") == dpm.world().size).all()


def feed(step, scopes, rank=0, size=1):
    rng = np.random.default_rng(step)
    ids, labels = (rng.integers(0, limit, BATCH, np.int32) for limit in (5, 3))
    for name, whole in {"x": random(BATCH, 4, seed=step), "ids": ids, "label": labels}.items():
        for scope, part in zip(scopes, np.split(np.split(whole, size)[rank], len(scopes))):
            workspace.FeedBlob(scope + name, part)


def clipped(model):
    return optimizer.build_sgd(model, 0.3, momentum=0.9, max_gradient_norm=0.05)


def check_against_one_model(forward, update, devices=None, **options):
    workspace.ResetWorkspace()
    ranks, model, plain = dpm.world(), ModelHelper(), ModelHelper()
    options = {"optimizer_builder_fun": update, "devices": devices, "cpu_device": True} | options
    dpm.Parallelize(model, lambda model: None, forward, **options)
    model.InitProto().device_option.random_seed = ranks.rank
    scopes = [f"{model._device_prefix}_{device}/" for device in model.GetDevices()]
    plain.AddGradientOperators(forward(plain, 1.0))
    update(plain)
    feed(0, scopes, ranks.rank, ranks.size)
    dpm.RunInitNet(model)
    first = {str(p): workspace.FetchBlob(scopes[0] + str(p)) for p in plain.GetAllParams()}
    for step in range(3):
        feed(step, scopes, ranks.rank, ranks.size)
        dpm.RunNet(model, 1)
    with workspace.WorkspaceGuard(str(plain.net)):
        workspace.RunNetOnce(plain.param_init_net)
        for name, value in first.items():
            workspace.FeedBlob(name, value)
        workspace.CreateNet(plain.net, input_blobs=["x", "ids", "label"])
        for step in range(3):
            feed(step, [""])
            workspace.RunNet(plain.net)
        wanted = {name: workspace.FetchBlob(name) for name in first}
    for name, value in first.items():
        for scope in scopes[:1] if options.get("shared_model") else scopes:
            result = workspace.FetchBlob(scope + name)
            assert not np.array_equal(result, value)
            assert_equal_on_all_ranks(result)
            if forward is not nets.normalized:
                assert_close(result, wanted[name], 1e-5)
    return model


def replicas():
    model = check_against_one_model(nets.dense, clipped)
    assert "Allreduce" in [op.type for op in model.Proto().op]
    assert "Broadcast" in [op.type for op in model.InitProto().op]
    workspace.FeedBlob("cpu_0/fc_b_momentum", np.full(4, dpm.world().rank + 1, np.float32))
    dpm.FinalizeAfterCheckpoint(model)
    assert (workspace.FetchBlob("cpu_0/fc_b_momentum") == 1).all()
    for devices in None, [0, 1]:
        check_against_one_model(nets.dense, nets.momentum, devices, optimize_gradient_memory=True)
        check_against_one_model(nets.one_gradient_for_two, nets.momentum, devices)
        check_against_one_model(nets.sparse, nets.adagrad, devices)
        check_against_one_model(nets.normalized, nets.momentum, devices)
    check_against_one_model(nets.dense, nets.sgd, [0, 1], shared_model=True)
    with pytest.raises(Error, match="across ranks"):
        check_against_one_model(nets.normalized, nets.sgd, combine_spatial_bn=True)


def buckets():
    """A convolutional net in many buckets, whose plan is free to reuse all memory."""
    ranks = dpm.world()
    x, labels = random(4, 16, 6, 6), np.arange(4, dtype=np.int32) % 3
    gradients = []
    for part, scale in (slice(None), 1.0), (slice(ranks.rank, None, ranks.size), 1 / ranks.size):
        workspace.ResetWorkspace()
        model, blob = ModelHelper(), "x"
        for number in range(3):
            blob = brew.conv(model, blob, f"conv{number}", 16, 16, 3, pad=1)
            blob = brew.relu(model, blob, blob)
        scores = brew.fc(model, blob, "scores", 16 * 6 * 6, 3)
        model.AddGradientOperators([model.SoftmaxWithLoss([scores, "y"], 2, scale=scale)[1]])
        if scale < 1:
            ranks.allreduce_gradients(model, bucket_bytes=5000)
        model.param_init_net.set_rand_seed(1)
        workspace.RunNetOnce(model.param_init_net)
        workspace.FeedBlob("x", x[part])
        workspace.FeedBlob("y", labels[part])
        workspace.CreateNet(model.net, keep=list(model.param_to_grad.values()))
        workspace.RunNet(model.net, 3)
        gradients.append(workspace.FetchBlobs(list(model.param_to_grad.values())))
    for want, got in zip(*gradients):
        assert_close(got, want, 1e-5)
    order = [op.type for op in model.Proto().op if op.type in ("StartAllreduce", "ConvGradient")]
    assert order[:6] == ["StartAllreduce", "ConvGradient"] * 3


def databases(folder):
    def record(number):
        parts = random(4), np.array(number % 3, np.int32), np.array(number, np.int32)
        return TensorProtos(protos=map(utils.NumpyArrayToCaffe2Tensor, parts)).SerializeToString()

    ranks, model, path = dpm.world(), ModelHelper(), f"{folder}/db"
    records = [(b"%02d" % number, record(number)) for number in range(20)]
    ranks.from_first(lambda: write_records("minidb", path, records))
    reader = model.CreateDB("reader", path, "minidb", num_shards=1, shard_id=0)
    dpm.Parallelize_CPU(
        model,
        lambda model: model.net.TensorProtosDBInput(reader, ["x", "label", "id"], batch_size=3),
        nets.dense,
        optimizer_builder_fun=nets.sgd,
    )
    dpm.RunInitNet(model)
    dpm.RunNet(model, 1)
    seen = np.concatenate(everyones(workspace.FetchBlob("cpu_0/id")))
    assert sorted(seen) == list(range(3 * ranks.size))


def agree(folder):
    size = dpm.world().size
    assert settings.thread_count() == max(len(settings.cores()) // size, 1)
    operators()
    long_messages_go_in_pieces()
    sums_arrive_while_other_operators_run()
    replicas()
    buckets()
    databases(folder)
    print("All agree.")


def on_gpus():
    import cupy.cuda.nccl

    assert workspace.has_gpu_support
    ranks, count = dpm.world(), cupy.cuda.runtime.getDeviceCount()
    assert default_device().index == ranks.rank % count
    check_against_one_model(nets.dense, nets.sgd, cpu_device=False)
    workspace.FeedBlob("x", np.full(3, ranks.rank + 1, np.float32))
    ranks.broadcast("x")
    assert (workspace.FetchBlob("x") == 1).all()
    if peers().nccl:
        the_host_waits_for_no_sum(cupy)
    assert not cupy.violations
    assert cupy.contexts == {ranks.rank % count}
    print("NCCL:", sorted(cupy.cuda.nccl.calls))


def summing_net():
    workspace.FeedBlob("x", np.full(3, dpm.world().rank - 0.5, np.float32))
    net = core.Net("summing")
    net.StartAllreduce(net.Relu("x", "a"), "bucket")
    net.Relu(net.Allreduce(["bucket", "a"], "sum"), "y")
    workspace.CreateNet(net)
    workspace.RunNet(net)
    return net


def the_host_waits_for_no_sum(cupy):
    net = summing_net()
    cupy.calls.clear()
    workspace.RunNet(net, 3)
    assert not cupy.calls["synchronize"] + cupy.calls["download"]
    assert workspace.FetchBlob("y").tolist() == [0.5] * 3


def nccl_fails(how):
    """The second rank's GPU waits for ever, and its host with it."""
    net, nccl = summing_net(), peers().nccl
    nccl._communicator.will_fail = dpm.world().rank == 1 and how == "network"
    workspace.RunNet(net)
    if dpm.world().rank == 1 and how == "fault":
        nccl._stream.fault, nccl.gpu.stream.native.is_stuck = 700, True
    workspace.FetchBlob("y")
    dpm.world().mean([1])
    print("Nobody noticed.")


def one_rank_lacks_a_gpu():
    os.environ["BLOBGRAPH_DEVICE"] = "cpu" if settings.job().local_rank else "cuda"
    dpm.world()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
