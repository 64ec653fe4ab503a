"""Summing gradients over ranks, in buckets that leave while the backward pass goes on."""

import math
from collections.abc import Iterator, Mapping, Sequence

from blobgraph.graph.reference import BlobReference, GradientSlice
from blobgraph.proto.caffe2_pb2 import NetDef, OperatorDef
from blobgraph.train.model import ModelHelper, require_gradients
from blobgraph.train.replicas.gradients import join_slices

BUCKET_BYTES = 16 << 20


def sum_gradients(model: ModelHelper, params: Sequence[BlobReference], bucket_bytes: int) -> None:
    """Dense gradients are summed in place. Sparse ones are joined, in new blobs."""
    require_gradients(model)
    sizes: dict[str, int] = {}
    for param in params:
        gradient = model.param_to_grad[param]
        if isinstance(gradient, GradientSlice):
            _join_slices(model, param, gradient)
        else:
            sizes[str(gradient)] = _bytes_of(model, param)
    _sum_dense(model, sizes, bucket_bytes)


def _join_slices(model: ModelHelper, param: BlobReference, gradient: GradientSlice) -> None:
    wholes = (BlobReference(f"{param}_grad_of_ranks_{field}") for field in GradientSlice._fields)
    own = join_slices(model.net, [gradient], param + "_grad_of_rank")  # a lone index gets an axis
    joined = GradientSlice(*map(model.net.Allgather, own, wholes))
    model.param_to_grad[param] = model.grad_map[param] = joined


def _bytes_of(model: ModelHelper, param: BlobReference) -> int:
    """An estimate of the gradient's size. It uses the declared shape, so all ranks agree on it."""
    info = model.get_param_info(param)
    return 4 * math.prod(info.shape) if info and info.shape else 4


def _sum_dense(model: ModelHelper, sizes: Mapping[str, int], bucket_bytes: int) -> None:
    ops = list(NetDef(op=model.Proto().op).op)
    last_write = {name: index for index, op in enumerate(ops) for name in op.output}
    in_order = sorted(sizes, key=lambda name: last_write.get(name, 0))
    starts, ends = [], []
    for names in _buckets(in_order, sizes, bucket_bytes):
        place = last_write.get(names[-1], 0)
        device = ops[place].device_option if ops[place].HasField("device_option") else None
        bucket = str(model.net.NextBlob("allreduce_bucket"))
        start = OperatorDef(
            type="StartAllreduce", input=names, output=[bucket], device_option=device
        )
        end = OperatorDef(
            type="Allreduce", input=[bucket, *names], output=names, device_option=device
        )
        starts.append((place, start))
        ends.append(end)
    for place, start in reversed(starts):
        ops.insert(place + 1, start)
    del model.Proto().op[:]
    model.net.extend_ops([*ops, *ends])


def _buckets(names: Sequence[str], sizes: Mapping[str, int], limit: int) -> Iterator[list[str]]:
    bucket: list[str] = []
    filled = 0
    for name in names:
        bucket.append(name)
        filled += sizes[name]
        if filled >= limit:
            yield bucket
            bucket, filled = [], 0
    if bucket:
        yield bucket
