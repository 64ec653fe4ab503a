"""Changes to the forward passes, after which replicas share statistics or parameters."""

from collections.abc import Sequence

from blobgraph.errors import require
from blobgraph.graph.dataflow import rename_blobs
from blobgraph.graph.net import Net
from blobgraph.graph.reference import BlobReference
from blobgraph.proto.caffe2_pb2 import NetDef, OperatorDef
from blobgraph.train.model import ModelHelper
from blobgraph.train.replicas.group import Replica


def combine_batch_norms(net: Net, replicas: Sequence[Replica], starts: Sequence[int]) -> None:
    """Normalize over the whole batch. The replicas' operators begin at `starts`."""
    ops = list(NetDef(op=net.Proto().op).op)
    passes = [_cut_at_batch_norms(ops[a:b]) for a, b in zip(starts, [*starts[1:], len(ops)])]
    require(
        len(set(map(len, passes))) == 1,
        "combine_spatial_bn needs the same SpatialBN operators in every replica.",
    )
    del net.Proto().op[starts[0] :]
    *stages, rests = zip(*passes)
    for stretches in stages:
        net.extend_ops(op for stretch in stretches for op in stretch[:-1])
        _normalize_together(net, replicas, [stretch[-1] for stretch in stretches])
    net.extend_ops(op for rest in rests for op in rest)


def _cut_at_batch_norms(ops: Sequence[OperatorDef]) -> list[list[OperatorDef]]:
    """Stretches that each end in a SpatialBN that trains, and then the rest."""
    stretches: list[list[OperatorDef]] = [[]]
    for op in ops:
        stretches[-1].append(op)
        if op.type == "SpatialBN" and not any(a.name == "is_test" and a.i for a in op.arg):
            stretches.append([])
    return stretches


def _normalize_together(net: Net, replicas: Sequence[Replica], ops: Sequence[OperatorDef]) -> None:
    """The master's operator does the work of all, on their joined inputs."""
    whole, device = ops[0], replicas[0].device
    parts = [BlobReference(op.input[0]) for op in ops]
    results = [BlobReference(op.output[0]) for op in ops]
    joined, sizes, normalized = (results[0] + end for end in ("_whole_in", "_sizes", "_whole"))
    net.Concat(parts, [joined, sizes], axis=0, device_option=device)
    whole.input[0], whole.output[0] = str(joined), str(normalized)
    net.extend_ops([whole])
    net.Split([normalized, sizes], results, axis=0, device_option=device)
    for replica, op in zip(replicas[1:], ops[1:]):
        for statistic, copy in zip(whole.output[1:], op.output[1:]):
            net.Copy(BlobReference(statistic), BlobReference(copy), device_option=replica.device)


def share_parameters(model: ModelHelper, replicas: Sequence[Replica]) -> None:
    """Let all replicas read the master's trained parameters, and drop their own."""
    master, *others = replicas
    shared = {
        str(replica.blob(name)): str(master.blob(name))
        for name in master.own_names(model.params)
        for replica in others
    }
    net, init_net = model.Proto(), model.InitProto()
    for index, op in reversed(list(enumerate(init_net.op))):
        if op.output and shared.keys() >= set(op.output):
            del init_net.op[index]
    for proto in net, init_net:
        rename_blobs(proto, lambda name: shared.get(name, name))
        proto.external_input[:] = dict.fromkeys(proto.external_input)
    for listed in model.params, model.weights, model.biases:
        listed[:] = [param for param in listed if param not in shared]
