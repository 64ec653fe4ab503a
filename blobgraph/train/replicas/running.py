"""What a trainer does with a model once it has replicas."""

from collections.abc import Iterable, Mapping
from typing import Any

from blobgraph.compiler.rounding import Precision
from blobgraph.errors import require
from blobgraph.graph.net import Net
from blobgraph.graph.reference import BlobName, BlobNames, BlobReference, as_list, blob_name
from blobgraph.proto.caffe2_pb2 import DeviceOption
from blobgraph.runtime.current import current
from blobgraph.train import extraction
from blobgraph.train.memory import share_grad_blobs
from blobgraph.train.model import ModelHelper
from blobgraph.train.replicas.group import broadcast, replicas_of, stripBlobName
from blobgraph.train.replicas.jobs import keep_ranks_equal
from blobgraph.train.replicas.ranks import world


def CreateNet(
    model: ModelHelper, overwrite: bool = False, precision: Precision = "float32"
) -> None:
    current().CreateNet(model.net, overwrite, precision=precision)


def RunInitNet(model: ModelHelper, precision: Precision = "float32") -> None:
    """Give all replicas the same first parameters, and create the net."""
    current().RunNetOnce(model.param_init_net)
    if model.gradient_ops_added:
        made = set(_initialized(model))
        fed = [p for p in model.GetAllParams("") if str(p) not in made and current().HasBlob(p)]
        world().broadcast(fed)
    CreateNet(model, precision=precision)


def RunNet(model: ModelHelper, num_iterations: int) -> None:
    current().RunNet(model.net, num_iterations)


def _initialized(model: ModelHelper) -> list[str]:
    """The tensors that the init net makes, as opposed to readers, queues and mutexes."""
    ops = model.InitProto().op
    return [name for op in ops if not op.type.startswith("Create") for name in op.output]


def _in_all_replicas(model: ModelHelper, blobs: list[Any]) -> list[str]:
    master, *others = (replica.own_names(blobs) for replica in replicas_of(model))
    everywhere = set(master).intersection(*others)
    return [name for name in master if name in everywhere]


def replicated_state(model: ModelHelper) -> list[str]:
    """The names of what the init net makes for each replica: parameters, momenta, counters."""
    return _in_all_replicas(model, _initialized(model))


def trained_state(model: ModelHelper) -> list[str]:
    """What the init net makes, less the inputs and constants, which may differ among ranks."""
    changing = {name for op in model.Proto().op for name in op.output}
    changing.update(map(str, model.GetAllParams("")))
    return [name for name in dict.fromkeys(_initialized(model)) if name in changing]


def GetCheckpointParams(model: ModelHelper) -> set[BlobReference]:
    """What training resumes from: the master's state, and the state that belongs to no replica."""
    master, *others = replicas_of(model)
    written = {name for op in model.Proto().op for name in op.output}
    state = [name for name in _initialized(model) if master.owns(name) or name in written]
    return {
        BlobReference(blob)
        for blob in [*state, *map(str, model.GetAllParams(""))]
        if not any(replica.owns(blob) for replica in others)
    }


def FinalizeAfterCheckpoint(
    model: ModelHelper, blobs: BlobNames | None = None, cpu_mode: bool = False
) -> None:
    """Copy what was loaded into the master, or only these blobs of it, to the other replicas.

    Of several ranks, only the first needs to have loaded it, but all must call this.
    """
    replicas = replicas_of(model)
    state = sorted({*trained_state(model), *map(str, model.GetAllParams(""))})
    names = _in_all_replicas(model, [*_initialized(model), *model.GetAllParams("")])
    if blobs is not None:
        given = map(blob_name, as_list(blobs))
        wanted = {stripBlobName(b) if any(r.owns(b) for r in replicas) else b for b in given}
        names = [name for name in names if name in wanted]
        state = [name for name in state if not wanted.isdisjoint((name, stripBlobName(name)))]
    net = Net(f"{model.name}_checkpoint_sync")
    keep_ranks_equal(net, replicas, state)
    broadcast(net, replicas, names)
    current().RunNetOnce(net)


def AddBlobSync(model: ModelHelper, blobs: BlobNames, net: Net | None = None) -> None:
    """Let each run copy the master's blobs of these names, without the scope, to the others."""
    replicas, names = replicas_of(model), list(map(blob_name, as_list(blobs)))
    scoped = [name for name in names if any(replica.owns(name) for replica in replicas)]
    require(not scoped, f"Name the blobs without their replica's scope, unlike {scoped}.")
    keep_ranks_equal(net or model.net, replicas, [replicas[0].blob(name) for name in names])
    broadcast(net or model.net, replicas, names)


def GetLearningRateBlobNames(model: ModelHelper) -> list[str]:
    """The blobs that hold the learning rate, the master's first."""
    return [op.output[0] for op in model.Proto().op if op.type == "LearningRate"]


def OptimizeGradientMemory(
    model: ModelHelper,
    input_shapes: Mapping[Any, Any],
    excluded_blobs: Iterable[BlobName],
    recycle_activations: bool,
) -> None:
    """Let each replica's intermediate gradients, and activations if so told, share blobs.

    `excluded_blobs` are named without the replica's scope. The shapes are not needed.
    """
    excluded = list(map(blob_name, excluded_blobs))
    for replica in replicas_of(model):
        model.net._net = share_grad_blobs(
            model.net,
            model._losses_by_gpu[replica.device.device_id],
            set(model.param_to_grad.values()),
            replica.scope,
            dont_share_blobs={str(replica.blob(name)) for name in excluded},
            share_activations=recycle_activations,
        )


def ExtractPredictorNet(
    model: ModelHelper, inputs: BlobNames, outputs: BlobNames, device: DeviceOption | None
) -> tuple[Net, list[str]]:
    """`model_helper.ExtractPredictorNet` of the master. Its inputs and outputs lose the scope."""
    master = replicas_of(model)[0]
    ends = [{master.blob(n): n for n in map(blob_name, as_list(x))} for x in (inputs, outputs)]
    renames: dict[BlobName, BlobName] = {k: v for end in ends for k, v in end.items()}
    return extraction.ExtractPredictorNet(model.net, ends[0], ends[1], device, renames)
