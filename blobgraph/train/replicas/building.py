"""Building a model's replicas, and what keeps them equal, into its two nets."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from blobgraph.backends.selection import NumCudaDevices
from blobgraph.errors import require
from blobgraph.graph.reference import BlobNames, BlobReference, as_list, resolve
from blobgraph.graph.scope import CurrentDeviceScope, CurrentNameScope
from blobgraph.proto.caffe2_pb2 import CPU, CUDA, IDEEP
from blobgraph.train.model import ModelHelper
from blobgraph.train.replicas.gradients import differentiate_replicas, exchange_gradients
from blobgraph.train.replicas.group import Replica, broadcast, replicas_of, stripBlobName
from blobgraph.train.replicas.jobs import keep_ranks_equal, shard_databases, sum_over_ranks
from blobgraph.train.replicas.ranks import world
from blobgraph.train.replicas.rewrites import combine_batch_norms, share_parameters
from blobgraph.train.replicas.running import OptimizeGradientMemory, replicated_state, trained_state

Builder = Callable[[Any], object]
ForwardBuilder = Callable[[Any, float], BlobNames | None]


def Parallelize(
    model_helper_obj: ModelHelper,
    input_builder_fun: Builder,
    forward_pass_builder_fun: ForwardBuilder,
    param_update_builder_fun: Builder | None = None,
    optimizer_builder_fun: Builder | None = None,
    post_sync_builder_fun: Builder | None = None,
    pre_grad_net_transformer_fun: Builder | None = None,
    net_transformer_fun: Callable[[Any, int, str, int], object] | None = None,
    devices: Iterable[int] | None = None,
    rendezvous: Mapping[str, Any] | None = None,
    net_type: str = "dag",
    broadcast_computed_params: bool = True,
    optimize_gradient_memory: bool = False,
    dynamic_memory_management: bool = False,
    blobs_to_keep: BlobNames | None = None,
    use_nccl: bool = False,
    max_concurrent_distributed_ops: int = 16,
    cpu_device: bool = False,
    ideep: bool = False,
    num_threads_per_device: int = 4,
    shared_model: bool = False,
    combine_spatial_bn: bool = False,
    barrier_net_timeout_sec: float = 300,
) -> None:
    """Build a replica of the model for each device, in the scopes gpu_0, gpu_1, ... or cpu_0, ...

    In each replica's scopes it calls `input_builder_fun(model)`, and then
    `forward_pass_builder_fun(model, loss_scale)`, which returns the losses, each multiplied by
    `loss_scale`. The replicas' gradients are summed. The update comes from either
    `optimizer_builder_fun(model)`, called once, or `param_update_builder_fun(model)`, called in
    each replica; with neither, the model only predicts. `post_sync_builder_fun(model)` adds to the
    init net of each replica that trains, after the master's first values have been copied to it.

    `broadcast_computed_params` gives all replicas the master's running statistics in each step.
    `combine_spatial_bn` takes those statistics over the whole batch. With `shared_model`, there is
    one set of trained parameters. `optimize_gradient_memory` spares the `blobs_to_keep`.
    `dynamic_memory_management` and the limits on distributed operators change nothing; see `keep`
    in `workspace.CreateNet`.

    Under mpiexec, each rank builds these replicas, by default one. They start from the first
    rank's parameters, sum their gradients over all ranks, and read their own part of each database
    that the model opens; see docs/scaling.md.
    """
    model = model_helper_obj
    _check_use(model, rendezvous)
    require(
        not (param_update_builder_fun and optimizer_builder_fun),
        "Give either param_update_builder_fun or optimizer_builder_fun, not both.",
    )
    require(
        not combine_spatial_bn or world().size == 1,
        "combine_spatial_bn does not reach across ranks. Turn it off, or use a single process.",
    )
    replicas = _place(model, devices, cpu_device, ideep)
    model.Proto().type = net_type
    model.Proto().num_workers = num_threads_per_device * len(replicas)
    starts = _build_forward(model, replicas, input_builder_fun, forward_pass_builder_fun)
    if combine_spatial_bn and len(replicas) > 1:
        combine_batch_norms(model.net, replicas, starts)
    if shared_model:
        share_parameters(model, replicas)
    if pre_grad_net_transformer_fun:
        pre_grad_net_transformer_fun(model)
    if trains := bool(param_update_builder_fun or optimizer_builder_fun):
        require(
            all(model._losses_by_gpu.values()),
            "To train, forward_pass_builder_fun must return a list of the losses.",
        )
        differentiate_replicas(model, replicas, model._losses_by_gpu)
    if net_transformer_fun:
        net_transformer_fun(model, len(replicas), model._device_prefix, model._device_type)
    if not trains:
        return

    if broadcast_computed_params:
        keep_ranks_equal(model.net, replicas, model.GetComputedParams())
        broadcast(model.net, replicas, replicas[0].own_names(model.GetComputedParams()))
    owners = replicas[:1] if shared_model else replicas
    if len(owners) > 1:
        exchange_gradients(model, owners, use_nccl)
    sum_over_ranks(model, replicas)
    if optimizer_builder_fun:
        model._optimizer = optimizer_builder_fun(model)
    if param_update_builder_fun:
        _build_updates(model, owners, param_update_builder_fun)

    shard_databases(model)
    keep_ranks_equal(model.param_init_net, replicas, trained_state(model))
    broadcast(model.param_init_net, replicas, replicated_state(model))
    if post_sync_builder_fun:
        for replica in replicas:
            with replica.entered():
                post_sync_builder_fun(model)
    if optimize_gradient_memory:
        kept = [
            stripBlobName(b) if any(r.owns(b) for r in replicas) else b
            for b in as_list(blobs_to_keep)
        ]
        OptimizeGradientMemory(model, {}, kept, recycle_activations=False)


def Parallelize_GPU(*args: Any, **kwargs: Any) -> None:
    """`Parallelize` on GPUs. The replicas of those that this machine lacks run on the CPU."""
    require(not kwargs.setdefault("cpu_device", False), "For cpu_device=True, call Parallelize.")
    Parallelize(*args, **kwargs)


def Parallelize_CPU(*args: Any, **kwargs: Any) -> None:
    """`Parallelize` on the CPU."""
    require(kwargs.setdefault("cpu_device", True), "For cpu_device=False, call Parallelize.")
    Parallelize(*args, **kwargs)


def _check_use(model: ModelHelper, rendezvous: Mapping[str, Any] | None) -> None:
    require(
        not rendezvous or rendezvous.get("num_shards") == 1,
        "A rendezvous of several machines is not supported. Pass rendezvous=None, and start "
        "the program with mpiexec; see docs/scaling.md.",
    )
    require(not model._devices, f'Model "{model.name}" has already been through Parallelize.')
    device = CurrentDeviceScope()
    require(
        not CurrentNameScope() and (device is None or device.device_type == CPU),
        "Parallelize makes its own name and device scopes. Call it outside of any.",
    )


def _place(
    model: ModelHelper, devices: Iterable[int] | None, cpu_device: bool, ideep: bool
) -> list[Replica]:
    on_cpu = ("ideep", IDEEP) if ideep else ("cpu", CPU)
    model._device_prefix, model._device_type = on_cpu if cpu_device else ("gpu", CUDA)
    if devices is None and world().size > 1:
        devices = [0]
    if devices is None:
        devices = range((os.cpu_count() if cpu_device else NumCudaDevices()) or 1)
    numbers = [int(device) for device in devices]
    require(
        numbers and min(numbers) >= 0 and len(set(numbers)) == len(numbers),
        f"devices must list different device numbers, such as [0, 1], not {numbers}.",
    )
    model._devices = numbers
    return replicas_of(model)


def _build_forward(
    model: ModelHelper, replicas: Sequence[Replica], add_input: Builder, add_forward: ForwardBuilder
) -> list[int]:
    """Returns the position of each replica's first operator."""
    starts, loss_scale = [], 1 / (len(replicas) * world().size)
    for replica in replicas:
        starts.append(len(model.Proto().op))
        with replica.entered():
            add_input(model)
            losses = as_list(add_forward(model, loss_scale))
            # A net that only predicts may return anything.
            named = [loss for loss in losses if isinstance(loss, str | BlobReference)]
            references = [BlobReference(_defined(model, loss), model.net) for loss in named]
        model._losses_by_gpu[replica.device.device_id] = references
    master, *others = (set(replica.own_names(model.params)) for replica in replicas)
    uneven = sorted({name for names in others for name in names ^ master})
    require(not uneven, f"Every replica needs the same parameters, but only some have {uneven}.")
    return starts


def _defined(model: ModelHelper, loss: str | BlobReference) -> str:
    """The loss's full name. Programs give it with or without the replica's scope."""
    return resolve(loss) if model.net.BlobIsDefined(resolve(loss)) else str(loss)


def _build_updates(model: ModelHelper, replicas: Sequence[Replica], add_update: Builder) -> None:
    """Add each replica's updates. The master also updates parameters that belong to no replica."""
    for replica in replicas:
        own = [param for param in model.params if replica.owns(param)]
        if replica is replicas[0]:
            own += [p for p in model.params if not any(other.owns(p) for other in replicas)]
        with replica.entered(), model.optimizing_only(own):
            add_update(model)
