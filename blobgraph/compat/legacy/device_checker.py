"""Checking that operators and nets give the same results on several devices."""

import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from blobgraph.graph.net import Net
from blobgraph.proto.caffe2_pb2 import DeviceOption, NetDef, OperatorDef
from blobgraph.proto.dtypes import is_float
from blobgraph.proto.reading import as_message
from blobgraph.runtime.workspace import Workspace

__all__ = ["DeviceChecker"]


def placed(net: NetDef, device_option: DeviceOption) -> NetDef:
    """A copy of the net with all its operators on this device."""
    copy = NetDef(name=net.name, op=net.op)
    for op in copy.op:
        op.device_option.MergeFrom(device_option)
        op.device_option.device_type = device_option.device_type
    return copy


class DeviceChecker:
    """Compares each device with the first, within `threshold`, and prints what differs.

    Blobs move to the device that reads them, so `input_device_options` are not needed.
    """

    def __init__(self, threshold: float, device_options: Sequence[DeviceOption]) -> None:
        self._threshold, self._device_options = threshold, device_options

    def CheckSimple(
        self,
        op: OperatorDef,
        inputs: Sequence[Any],
        outputs_to_check: Iterable[int],
        input_device_options: Mapping[str, DeviceOption] | None = None,
    ) -> bool:
        """Whether the outputs at these positions agree."""
        outputs = [op.output[index] for index in outputs_to_check]
        return self.CheckNet(NetDef(op=[op]), dict(zip(op.input, inputs)), outputs)

    def CheckNet(
        self,
        net: Net | NetDef,
        inputs: Mapping[Any, Any] | None = None,
        blobs_to_check: Iterable[str] | None = None,
        ignore: Collection[str] | None = None,
    ) -> bool:
        """Whether these blobs agree, by default all that the net writes."""
        proto = as_message(NetDef, net)
        if blobs_to_check is None:
            blobs_to_check = dict.fromkeys(name for op in proto.op for name in op.output)
        names, results = [name for name in blobs_to_check if name not in (ignore or ())], []
        for option in self._device_options:
            ws = Workspace()
            for name, value in (inputs or {}).items():
                ws.FeedBlob(name, value)
            ws.RunNetOnce(placed(proto, option))
            results.append(ws.FetchBlobs(names))
        complaints = [
            f'"{name}" is\n{got}\non device {index}, but on the first it is\n{wanted}\n'
            for index, result in enumerate(results[1:], 1)
            for name, got, wanted in zip(names, result, results[0])
            if not self._agree(np.asarray(got), np.asarray(wanted))
        ]
        sys.stdout.writelines(complaints)
        return not complaints

    def _agree(self, got: Any, wanted: Any) -> bool:
        if got.shape != wanted.shape or not is_float(wanted.dtype):
            return np.array_equal(got, wanted)
        return np.allclose(got, wanted, self._threshold, self._threshold, equal_nan=True)
