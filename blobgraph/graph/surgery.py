"""Copying, cutting and joining NetDefs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from blobgraph.errors import Error, did_you_mean, require
from blobgraph.graph import dataflow
from blobgraph.graph.origins import find_origin, record_origin
from blobgraph.graph.reference import BlobName, blob_name
from blobgraph.proto.caffe2_pb2 import DeviceOption, NetDef, OperatorDef

RemapFunctions: TypeAlias = Mapping[str, Callable[[OperatorDef, str, dict[str, str]], object]]
"""By operator type, what to call on each copy, with the new net's prefix and the renaming."""


def clone(
    net: NetDef,
    name: str,
    blob_remap: Mapping[Any, BlobName] | None = None,
    op_id_mask: Iterable[int] | None = None,
    remap_funcs: RemapFunctions | None = None,
) -> NetDef:
    """A copy that has only the operators at these positions, and these blobs renamed."""
    copy = NetDef()
    copy.CopyFrom(net)
    copy.name = name
    originals: Sequence[OperatorDef] = net.op
    if op_id_mask is not None:
        positions, count = list(op_id_mask), len(net.op)
        require(
            all(-count <= position < count for position in positions),
            f'op_id_mask is out of range: net "{net.name}" has {count} operators.',
        )
        originals = [net.op[position] for position in positions]
        del copy.op[:]
        copy.op.extend(originals)
    renaming = {blob_name(old): blob_name(new) for old, new in (blob_remap or {}).items()}
    if renaming:
        dataflow.rename_blobs(copy, lambda blob: renaming.get(blob, blob))
    for original, op in zip(originals, copy.op):
        if remap_funcs and op.type in remap_funcs:
            remap_funcs[op.type](op, f"{name}/" if name else "", renaming)
        if renaming and (origin := find_origin(original, net.name)):
            record_origin(op, name, origin)
    return copy


def redeclare(net: NetDef) -> None:
    """Make the external inputs what the net needs, and the outputs what it leaves unread."""
    written = {name for op in net.op for name in op.output}
    declared = [name for name in net.external_output if name in written]
    net.external_input[:] = dataflow.read_before_written(net.op)
    net.external_output[:] = list(dict.fromkeys([*declared, *dataflow.left_unread(net.op)]))


def clone_part(
    net: NetDef,
    name: str,
    inputs: Mapping[Any, BlobName] | Iterable[Any],
    outputs: Iterable[BlobName],
    remap_funcs: RemapFunctions | None = None,
) -> NetDef:
    """The operators between the inputs and the outputs. What they compute moves behind `name/`."""
    entries = inputs.items() if isinstance(inputs, Mapping) else inputs
    pairs = [entry if isinstance(entry, tuple) else (entry, entry) for entry in entries]
    given = {blob_name(old): blob_name(new) for old, new in pairs}
    wanted = [blob_name(blob) for blob in outputs]
    ssa, versions = dataflow.get_ssa(net)
    for blob in wanted:
        if blob not in versions and blob not in given and blob not in net.external_input:
            raise Error(f'Net "{net.name}" has no blob "{blob}".{did_you_mean(blob, versions)}')
    positions = dataflow.get_op_ids_in_path(ssa, versions, given, wanted)
    for blob, _ in (written for position in positions for written in ssa[position][1]):
        require(
            blob not in given,
            f'The part of net "{net.name}" that computes {wanted} also writes "{blob}", which '
            "therefore cannot be one of its inputs.",
        )
    from_outside = dataflow.get_undefined_blobs(ssa)
    prefix = f"{name}/" if name else ""
    renaming = {blob: prefix + blob for blob in versions if blob not in from_outside} | given
    part = clone(net, name, renaming, positions, remap_funcs)
    needed = dataflow.read_before_written(part.op)
    part.external_input[:] = list(dict.fromkeys([*given.values(), *needed]))
    part.external_output[:] = [renaming.get(blob, blob) for blob in wanted]
    return part


def reroute(net: NetDef, blob: str, producer: OperatorDef, readers: list[OperatorDef]) -> None:
    """Insert the producer ahead of those readers that read the blob, and give them its output."""
    positions = [at for at, op in enumerate(net.op) if blob in op.input and op in readers]
    require(positions, f'None of the given operators of net "{net.name}" reads "{blob}".')
    for op in (net.op[at] for at in positions):
        op.input[:] = [producer.output[0] if name == blob else name for name in op.input]
    net.op.insert(positions[0], producer)
    needed = dataflow.read_before_written(net.op)
    net.external_input.extend([name for name in needed if name not in net.external_input])


def append(net: NetDef, other: NetDef, device_option: DeviceOption | None = None) -> None:
    """Add copies of the other net's operators, and its external inputs and outputs."""
    defined = {*net.external_input, *(name for op in net.op for name in op.output)}
    net.external_input.extend([n for n in dict.fromkeys(other.external_input) if n not in defined])
    declared = set(net.external_output)
    net.external_output.extend([name for name in other.external_output if name not in declared])
    for original in list(other.op):
        op = net.op.add()
        op.CopyFrom(original)
        if device_option is not None:
            op.device_option.CopyFrom(device_option)
