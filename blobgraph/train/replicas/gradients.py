"""Giving each replica the gradient of the whole batch."""

from collections.abc import Mapping, Sequence

from blobgraph.errors import require
from blobgraph.graph.definitions import SLICES
from blobgraph.graph.net import Net
from blobgraph.graph.reference import BlobName, BlobReference, GradientSlice
from blobgraph.graph.scope import DeviceScope
from blobgraph.train.model import ModelHelper
from blobgraph.train.replicas.group import Replica, allreduce


def differentiate_replicas(
    model: ModelHelper, replicas: Sequence[Replica], losses: Mapping[int, Sequence[BlobReference]]
) -> None:
    """One backward pass for all replicas, whose `losses` are listed by device."""
    seeds: dict[BlobName, BlobName] = {}
    for replica in replicas:
        for loss in losses[replica.device.device_id]:
            seeds[loss] = model.net.ConstantFill(
                loss, loss + "_grad", value=1.0, device_option=replica.device
            )
    model.AddGradientOperators(seeds)


def exchange_gradients(model: ModelHelper, replicas: Sequence[Replica], use_nccl: bool) -> None:
    """Sum each parameter's gradients, in the order in which the backward pass finishes them."""
    names = dict.fromkeys(name for r in replicas for name in r.own_names(model.param_to_grad))
    dense: dict[tuple[BlobReference, ...], list[str]] = {}
    for name in reversed(names):
        parts = [g for r in replicas if (g := model.param_to_grad.get(r.blob(name))) is not None]
        slices = [part for part in parts if isinstance(part, GradientSlice)]
        blobs = tuple(part for part in parts if isinstance(part, BlobReference))
        require(
            not (slices and blobs),
            f'The gradient of "{name}" is sparse in some replicas and dense in others.',
        )
        if slices:
            _assign(model, replicas, name, _join_slices(model, replicas, name, slices))
        else:
            dense.setdefault(blobs, []).append(name)
    # Sums are made in place. So they wait until the slices, which may be the same blobs, are
    # joined; and parameters that were passed one gradient get one sum.
    for blobs, sharers in dense.items():
        totals = _sum(model, replicas, sharers[0], blobs, use_nccl)
        for name in sharers:
            _assign(model, replicas, name, totals)


def _sum(
    model: ModelHelper,
    replicas: Sequence[Replica],
    name: str,
    parts: Sequence[BlobReference],
    use_nccl: bool,
) -> Sequence[BlobReference]:
    devices = [replica.device for replica in replicas]
    if len(parts) != len(replicas) or not all(map(Replica.owns, replicas, parts)):
        totals = [replica.blob(f"{name}_grad_total") for replica in replicas]
        return allreduce(model.net, parts, totals, devices)
    if use_nccl:
        model.net.NCCLAllreduce(parts, parts, device_option=devices[0])
        return parts
    return allreduce(model.net, parts, parts, devices)


def _join_slices(
    model: ModelHelper, replicas: Sequence[Replica], name: str, slices: Sequence[GradientSlice]
) -> list[GradientSlice]:
    """Concatenate the sparse gradients into new blobs, since the indices are usually fed ones."""
    master, *others = replicas
    with DeviceScope(master.device):
        first = join_slices(model.net, slices, master.blob(f"{name}_grad_all"))
    copies = [
        [
            model.net.Copy(blob, r.blob(f"{name}_grad_all_{field}"), device_option=r.device)
            for r in others
        ]
        for field, blob in first._asdict().items()
    ]
    return [first, *map(GradientSlice, *copies)]


def join_slices(net: Net, slices: Sequence[GradientSlice], stem: BlobReference) -> GradientSlice:
    """One sparse gradient with the rows of all, whose indices have at least one axis."""
    joined = []
    for field, parts in zip(GradientSlice._fields, zip(*slices)):
        outputs = stem + f"_{field}", stem + f"_{field}_sizes"
        whole, _ = net.Concat(
            parts, outputs, axis=0, engine=SLICES, control_input=slices[0].indices
        )
        joined.append(whole)
    return GradientSlice(*joined)


def _assign(
    model: ModelHelper,
    replicas: Sequence[Replica],
    name: str,
    gradients: Sequence[BlobReference | GradientSlice],
) -> None:
    for replica, gradient in zip(replicas, gradients):
        param = BlobReference(replica.blob(name), model.net)
        model.param_to_grad[param] = model.grad_map[param] = gradient
