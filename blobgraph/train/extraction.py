"""Cutting the part that predicts out of a model's net."""

from collections.abc import Iterable, Mapping

from blobgraph.errors import Error, did_you_mean, require
from blobgraph.graph.dataflow import all_operators, rename_blobs
from blobgraph.graph.net import Net
from blobgraph.graph.reference import BlobName, BlobNames, blob_name, distinct_names
from blobgraph.proto.caffe2_pb2 import DeviceOption, NetDef, OperatorDef


def ExtractPredictorNet(
    net_proto: NetDef | Net,
    input_blobs: BlobNames,
    output_blobs: BlobNames,
    device: DeviceOption | None = None,
    renames: Mapping[BlobName, BlobName] | None = None,
    disabled_inputs: BlobNames | None = None,
) -> tuple[Net, list[str]]:
    """The part of a test net from these inputs to these outputs, and the parameters that it reads.

    Operators that depend on `disabled_inputs`, such as labels, are left out. The new net runs on
    `device`, if given, and calls its blobs as `renames` says.
    """
    source = net_proto.Proto() if isinstance(net_proto, Net) else net_proto
    inputs, outputs, disabled = map(distinct_names, (input_blobs, output_blobs, disabled_inputs))
    available = {*source.external_input, *inputs} - set(disabled)
    ops = _computable(_between(source, inputs, outputs), available, outputs)
    for op in ops:
        require(
            not any(arg.name == "is_test" and not arg.i for arg in op.arg),
            f'The {op.type} that makes "{op.output[0]}" is set up for training (is_test=0). '
            "Extract the predictor from a test model.",
        )
    read = dict.fromkeys(name for op in ops for name in op.input if name in available)
    parameters = [name for name in read if name not in inputs]

    proto = NetDef(name=f"{source.name}_predict", op=ops)
    proto.external_input.extend([*inputs, *parameters])
    proto.external_output.extend(outputs)
    if source.HasField("device_option"):
        proto.device_option.CopyFrom(source.device_option)
    new_names = {blob_name(old): blob_name(new) for old, new in (renames or {}).items()}
    rename_blobs(proto, lambda name: new_names.get(name, name))
    if device is not None:
        for op in all_operators(proto):
            op.device_option.device_type = device.device_type
            op.device_option.device_id = device.device_id
    return Net(proto, inplace=True), [new_names.get(name, name) for name in parameters]


def _between(net: NetDef, inputs: list[str], outputs: list[str]) -> list[OperatorDef]:
    """From the first operator that reads an input to the last that writes an output."""
    readers = [
        index
        for index, op in enumerate(net.op)
        if set(op.input) & set(inputs) and not _is_stop_in_place(op)
    ]
    if not readers:
        hint = did_you_mean(inputs[0], (n for op in net.op for n in op.input)) if inputs else ""
        raise Error(f'No operator of net "{net.name}" reads any of the inputs {inputs}.{hint}')
    last_writer = {name: index for index, op in enumerate(net.op) for name in op.output}
    for name in outputs:
        if name not in last_writer and name not in inputs:
            hint = did_you_mean(name, last_writer)
            raise Error(f'No operator of net "{net.name}" writes the output "{name}".{hint}')
    return list(net.op[readers[0] : max((last_writer.get(n, 0) for n in outputs), default=0) + 1])


def _is_stop_in_place(op: OperatorDef) -> bool:
    return op.type == "StopGradient" and list(op.input) == list(op.output)


def _computable(
    ops: Iterable[OperatorDef], available: set[str], outputs: list[str]
) -> list[OperatorDef]:
    """The operators whose inputs all exist by their turn. They must make all the outputs."""
    known, kept = set(available), []
    lacks: dict[str, str] = {}
    for op in ops:
        if missing := next((name for name in op.input if name not in known), None):
            lacks |= dict.fromkeys(op.output, lacks.get(missing, missing))
            known.difference_update(op.output)
        else:
            known.update(op.output)
            kept.append(op)
    for name in outputs:
        require(
            name in known,
            f'The output "{name}" does not follow from the inputs. '
            f'Add "{lacks.get(name, name)}" to input_blobs.',
        )
    return kept
