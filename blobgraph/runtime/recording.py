"""Gradients of branches and loops.

The operators that a branch or loop ran are recorded as a straight-line net, in which every value
has its own name. The gradient is that net's ordinary backward pass. All rounds of a native loop are
one operator in it, so their number does not change the net.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from blobgraph.autograd import differentiate
from blobgraph.backends.selection import default_device
from blobgraph.graph.spec import Array
from blobgraph.proto.caffe2_pb2 import NetDef
from blobgraph.runtime.executor import CompiledNet
from blobgraph.runtime.tensor import Blob
from blobgraph.runtime.workspace import Workspace

_PASSES_KEPT = 8


class Record:
    """The operators that one run of a branch or loop executed, and copies of all their values."""

    def __init__(self, name: str) -> None:
        self.net = NetDef(name=name)
        self.values: dict[str, Any] = {}
        self.inputs: list[str | None] = []
        self.outputs: list[str | None] = []
        """The recorded names of the branch's or loop's own blobs. None stands for an empty blob."""
        self._latest: dict[Blob, str] = {}

    def value_in(self, blob: Blob) -> str | None:
        """The recorded name of the blob's present value."""
        if blob not in self._latest and blob.tensor is not None:
            self.net.external_input.append(self.capture(blob))
        return self._latest.get(blob)

    def capture(self, blob: Blob) -> str:
        """Copy the blob's new value, and return its recorded name."""
        value = blob.tensor and blob.tensor.read()
        copy = value.copy() if isinstance(value, np.ndarray) else value
        self._latest[blob] = self.hold(copy, blob.name)
        return self._latest[blob]

    def hold(self, value: object, label: str = "") -> str:
        self.values[name := f"{label}@{len(self.values)}"] = value
        return name

    def run(self, single: CompiledNet, workspace: Workspace) -> None:
        """Run a net of one operator, and add that to the record."""
        op = single.ops[0].op
        inputs = [self.value_in(workspace.blob(n, create=True)) or n for n in op.input_names]
        single.run()
        outputs = [self.capture(workspace.blob(n, create=True)) for n in op.output_names]
        self.net.op.append(op.renamed(inputs, outputs))


class BackwardPasses:
    """Differentiates records, and keeps the compiled passes of the latest paths taken."""

    def __init__(self) -> None:
        self._passes: dict[tuple[bytes, tuple[str, ...]], _Pass] = {}

    def input_gradients(
        self, record: Record, output_gradients: Mapping[int, Array], inputs: Sequence[int]
    ) -> list[Array]:
        """The gradients of the inputs at these positions, given those of some outputs."""
        seeds = {
            name: dy for index, dy in output_gradients.items() if (name := record.outputs[index])
        }
        key = record.net.SerializeToString(), tuple(seeds)
        backward = self._passes.pop(key) if key in self._passes else _Pass(record.net, key[1])
        self._passes[key] = backward
        if len(self._passes) > _PASSES_KEPT:
            del self._passes[next(iter(self._passes))]
        backward.run(record.values | {_seed_for(name): dy for name, dy in seeds.items()})
        names = [record.inputs[index] for index in inputs]
        return [
            backward.gradient_of(name, record.values[name]) if name else np.zeros(0, np.float32)
            for name in names
        ]


def _seed_for(name: str) -> str:
    return f"{name}_seed"


class _Pass:
    def __init__(self, forward: NetDef, seeded: Sequence[str]) -> None:
        net = NetDef()
        net.CopyFrom(forward)
        self._gradients = differentiate(net, {name: _seed_for(name) for name in seeded})
        del net.op[: len(forward.op)]
        self._workspace = Workspace()
        self._compiled = CompiledNet(net, self._workspace)
        # A gradient may also be a seed or a forward value that no operator touches.
        self._needed = set(self._compiled.readers)
        for gradient in self._gradients.values():
            self._needed.update([gradient] if isinstance(gradient, str) else gradient)

    def run(self, values: Mapping[str, Any]) -> None:
        for name in self._needed.intersection(values):
            self._workspace.blob(name, create=True).store(values[name], None, default_device())
        self._compiled.run()

    def gradient_of(self, name: str, value: Array) -> Any:
        gradient = self._gradients.get(name)
        if isinstance(gradient, str):
            return self._workspace.FetchBlob(gradient)
        dense = np.zeros_like(value)
        if gradient is not None:
            np.add.at(dense, *self._workspace.FetchBlobs(gradient))
        return dense
