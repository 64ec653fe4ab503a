"""Operators as functions of arrays, through their tuned kernels."""

import threading
from functools import lru_cache
from typing import Any

from blobgraph.graph.spec import Array
from blobgraph.proto.arguments import make_argument
from blobgraph.proto.caffe2_pb2 import CPU, DeviceOption, NetDef
from blobgraph.runtime.executor import CompiledNet
from blobgraph.runtime.workspace import Workspace


def apply(
    op_type: str, inputs: dict[str, Array], device_option: DeviceOption | None, **arguments: Any
) -> Array:
    """The operator's one output. Any thread may call this. Without an option, it uses the CPU."""
    option = device_option or DeviceOption(device_type=CPU)
    described = op_type, tuple(inputs), tuple(arguments.items()), option.SerializeToString()
    workspace, net = _net_for(threading.get_ident(), *described)
    for name, array in inputs.items():
        workspace.FeedBlob(name, array, option)
    net.run()
    result: Array = workspace.FetchBlob("result")
    return result


@lru_cache(maxsize=64)
def _net_for(
    thread: int,
    op_type: str,
    inputs: tuple[str, ...],
    arguments: tuple[tuple[str, Any], ...],
    option: bytes,
) -> tuple[Workspace, CompiledNet]:
    """A net of one operator, cached so that it is compiled only once."""
    net = NetDef(name=op_type, device_option=DeviceOption.FromString(option))
    op = net.op.add(type=op_type, input=inputs, output=["result"])
    op.arg.extend(make_argument(name, value) for name, value in arguments)
    workspace = Workspace()
    return workspace, CompiledNet(net, workspace)
