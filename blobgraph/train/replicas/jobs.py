"""What Parallelize adds when there are several ranks. Each takes part through its master."""

from collections.abc import Iterable, Sequence

from blobgraph.graph.net import Net
from blobgraph.graph.reference import (
    BlobName,
    BlobReference,
    GradientSlice,
    distinct_names,
)
from blobgraph.proto.arguments import set_argument
from blobgraph.train.model import ModelHelper
from blobgraph.train.replicas.buckets import BUCKET_BYTES, sum_gradients
from blobgraph.train.replicas.group import Replica, stripBlobName
from blobgraph.train.replicas.ranks import world


def _of_master(replicas: Sequence[Replica], blobs: Iterable[BlobName]) -> list[BlobReference]:
    """The blobs that belong to the master or to no replica."""
    names = distinct_names(blobs)
    return [BlobReference(name) for name in names if not any(r.owns(name) for r in replicas[1:])]


def keep_ranks_equal(net: Net, replicas: Sequence[Replica], blobs: Iterable[BlobName]) -> None:
    """Give every rank's master the first rank's values of these blobs."""
    own = _of_master(replicas, blobs)
    if own and world().size > 1:
        net.Broadcast(own, own, device_option=replicas[0].device)


def sum_over_ranks(model: ModelHelper, replicas: Sequence[Replica]) -> None:
    """Sum the master's gradients over all ranks, and copy the totals to the other replicas.

    The replicas of one rank must already have summed theirs.
    """
    if world().size == 1:
        return
    own = _of_master(replicas, model.param_to_grad)
    sum_gradients(model, own, BUCKET_BYTES)
    for param in filter(replicas[0].owns, own):
        total = model.param_to_grad[param]
        for replica in replicas[1:]:
            if (twin := replica.blob(stripBlobName(param))) in model.param_to_grad:
                gradient = _copied(model.net, total, replica)
                model.param_to_grad[twin] = model.grad_map[twin] = gradient


def _copied(
    net: Net, gradient: BlobReference | GradientSlice, replica: Replica
) -> BlobReference | GradientSlice:
    def copy(blob: BlobReference) -> BlobReference:
        own = replica.blob(stripBlobName(blob))
        net.Copy(blob, own, device_option=replica.device)
        return own

    if isinstance(gradient, GradientSlice):
        return GradientSlice(*map(copy, gradient))
    return copy(gradient)


def shard_databases(model: ModelHelper) -> None:
    """Give each rank its own records of the databases that the program has not sharded itself."""
    ranks = world()
    for op in model.InitProto().op if ranks.size > 1 else ():
        if op.type == "CreateDB" and not any(a.name == "num_shards" and a.i > 1 for a in op.arg):
            set_argument(op, "num_shards", ranks.size)
            set_argument(op, "shard_id", ranks.rank)
