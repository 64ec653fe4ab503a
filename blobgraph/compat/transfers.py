"""The devices that a net's blobs lie on, and explicit copies between them.

The engine moves blobs by itself. These copies are for nets that other runtimes will load.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from blobgraph.graph.definitions import device_option_of
from blobgraph.graph.net import Net
from blobgraph.graph.scope import IsGPUDeviceType
from blobgraph.proto.caffe2_pb2 import DeviceOption, NetDef, OperatorDef
from blobgraph.proto.reading import as_message

# Operators whose inputs, or outputs, lie on the host whatever their device option says.
_READS_HOST = {"CopyCPUToGPU", "CopyFromCPUInput"}
_WRITES_HOST = {"CopyGPUToCPU", "EnsureCPUOutput"}


def _place(option: DeviceOption) -> str:
    return f"gpu_{option.device_id}" if IsGPUDeviceType(option.device_type) else "cpu"


def device_option_equal(
    opt1: DeviceOption | None,
    opt2: DeviceOption | None,
    ignore_node_name: bool = True,
    ignore_random_seed: bool = True,
) -> bool:
    """Whether two options name the same device."""
    if opt1 is None or opt2 is None:
        return opt1 is opt2
    return (
        (opt1.device_type, _place(opt1)) == (opt2.device_type, _place(opt2))
        and (ignore_node_name or opt1.node_name == opt2.node_name)
        and (ignore_random_seed or opt1.random_seed == opt2.random_seed)
    )


def _sides(op: OperatorDef, option: DeviceOption) -> tuple[DeviceOption, DeviceOption]:
    return (
        DeviceOption() if op.type in _READS_HOST else option,
        DeviceOption() if op.type in _WRITES_HOST else option,
    )


def InferOpBlobDevices(op: OperatorDef) -> tuple[list[DeviceOption], list[DeviceOption]]:
    """The device of each input, and of each output."""
    reading, writing = _sides(op, op.device_option)
    return [reading] * len(op.input), [writing] * len(op.output)


def InferOpBlobDevicesAsDict(
    op: OperatorDef,
) -> tuple[dict[str, DeviceOption], dict[str, DeviceOption]]:
    """`InferOpBlobDevices`, by the blobs' names."""
    reading, writing = _sides(op, op.device_option)
    return dict.fromkeys(op.input, reading), dict.fromkeys(op.output, writing)


def InferBlobDevices(net: Net | NetDef) -> dict[str, DeviceOption]:
    """The device of each blob that the net writes."""
    proto = as_message(NetDef, net)
    return {
        name: _sides(op, device_option_of(op, proto))[1] for op in proto.op for name in op.output
    }


def _transfer(name: str, copy: str, source: DeviceOption, target: DeviceOption) -> OperatorDef:
    if _place(target) == "cpu":
        return OperatorDef(type="CopyGPUToCPU", input=[name], output=[copy], device_option=source)
    op_type = "CopyCPUToGPU" if _place(source) == "cpu" else "Copy"
    return OperatorDef(type=op_type, input=[name], output=[copy], device_option=target)


def InjectCrossDeviceCopies(
    net: Net, blob_to_device: Mapping[Any, DeviceOption] | None = None
) -> tuple[Net, dict[str, DeviceOption]]:
    """A copy of the net in which no operator reads from another device, and each blob's device.

    Inputs that `blob_to_device` does not place count as lying on the net's own device.
    """
    source = as_message(NetDef, net)
    result = net.Clone(f"{source.name}_cross_device", op_id_mask=[])
    devices = {str(name): option for name, option in (blob_to_device or {}).items()}
    copies: dict[str, dict[str, str]] = {}  # of each blob's present value, by place
    for original in source.op:
        op = OperatorDef()
        op.CopyFrom(original)
        reading, writing = _sides(op, device_option_of(op, source))
        place = _place(reading)
        for index, name in enumerate(original.input):
            home = devices.setdefault(name, source.device_option)
            if _place(home) == place:
                continue
            if place not in copies.setdefault(name, {}):
                copy = copies[name][place] = f"{name}_{place}"
                devices[copy] = reading
                result.extend_ops([_transfer(name, copy, home, reading)])
            op.input[index] = copies[name][place]
        for name in op.output:
            devices[name] = writing
            copies.pop(name, None)
        result.extend_ops([op])
    return result, devices


def InjectDeviceCopiesAmongNets(
    nets: Iterable[Net], blob_to_device_init: Mapping[Any, DeviceOption] | None = None
) -> tuple[list[Net], dict[str, DeviceOption]]:
    """`InjectCrossDeviceCopies` for nets that run one after another."""
    results = []
    devices = {str(name): option for name, option in (blob_to_device_init or {}).items()}
    for net in nets:
        result, devices = InjectCrossDeviceCopies(net, devices)
        results.append(result)
    return results, devices


def InjectDeviceCopiesAmongNetsWithoutB2D(
    nets: Iterable[Net], blob_to_device_init: Mapping[Any, DeviceOption] | None = None
) -> list[Net]:
    """Like `InjectDeviceCopiesAmongNets`, but it returns only the nets."""
    return InjectDeviceCopiesAmongNets(nets, blob_to_device_init)[0]
