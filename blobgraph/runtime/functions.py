"""Operators as functions of arrays, through their tuned kernels."""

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
    net, workspace = NetDef(name=op_type, device_option=option), Workspace()
    op = net.op.add(type=op_type, input=inputs, output=["result"])
    op.arg.extend(make_argument(name, value) for name, value in arguments.items())
    for name, array in inputs.items():
        workspace.FeedBlob(name, array, option)
    CompiledNet(net, workspace).run()
    result: Array = workspace.FetchBlob("result")
    return result
