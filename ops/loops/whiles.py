"""Running a While as a native loop, if its rounds are alike and need no workspace."""

import time
from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np

from blobgraph.backends.selection import device_for
from blobgraph.errors import Error
from blobgraph.graph.dataflow import read_before_written
from blobgraph.graph.definitions import device_option_of, instantiate
from blobgraph.graph.spec import Array, Spec
from blobgraph.ops.loops.rounds import Rounds
from blobgraph.proto.arguments import make_argument
from blobgraph.proto.caffe2_pb2 import NetDef, OperatorDef
from blobgraph.runtime.eager import WorkspaceOperator
from blobgraph.runtime.executor import CompiledNet
from blobgraph.runtime.recording import Record
from blobgraph.runtime.tensor import Blob
from blobgraph.runtime.workspace import Workspace

_LIMIT, _DONE = "<limit>", "<done>"
_FIRST_LIMIT = 4  # rounds in one native call
_SHORT_CALL = 0.025  # seconds; the limit doubles below this, and signals wait for the call's end
_MOST_BYTES = 1 << 28  # that the rounds of one call write
_SPECS_KEPT = 64


def _most_rounds(op: Rounds, specs: tuple[Spec, ...]) -> int:
    """For one native call. It is 0 if the rounds are not alike."""
    try:
        within = op.step_specs(specs)
    except Error:  # a real fault is met again when the round runs by itself
        return 0
    if any(spec.dtype.hasobject for spec in specs):
        return 0
    if any(spec.quantization for spec in within.values()):  # a scan hands on no scales
        return 0
    return max(1, _MOST_BYTES // sum(within[name].nbytes for name in op.saved))


class NativeLoop:
    """`results` are the blobs that outlast the loop. A round ends by writing the `condition`."""

    def __init__(self, one_round: NetDef, results: Sequence[str], condition: str) -> None:
        self._reads, self._results = read_before_written(one_round.op), results
        arguments = {"body": one_round, "results": results, "condition": condition}
        self._definition = OperatorDef(
            type="Rounds",
            input=[_LIMIT, *self._reads],
            output=[*results, _DONE],
            arg=[make_argument(*argument) for argument in arguments.items()],
            device_option=one_round.device_option,
        )
        self._op = Rounds(self._definition)
        self._stacks = [f"<stack {at}>" for at in range(len(self._op.saved))]
        self._most_rounds = lru_cache(_SPECS_KEPT)(partial(_most_rounds, self._op))
        self._blobs: list[Blob] = []
        self._limit = self._most = _FIRST_LIMIT

    @classmethod
    def of(cls, one_round: NetDef, results: Sequence[str], condition: str) -> "NativeLoop | None":
        """None if an operator needs another device, or the blobs themselves, as Print does."""
        device = device_for(one_round.device_option)
        for index, definition in enumerate(one_round.op):
            op = instantiate(one_round, index)
            is_elsewhere = device_for(device_option_of(definition, one_round)) is not device
            uses_blobs = op.updates or not op.output_names or isinstance(op, WorkspaceOperator)
            if is_elsewhere or uses_blobs:
                return None
        try:
            return cls(one_round, results, condition) if condition in results else None
        except Error:  # an operator insists on writing the blob that it reads
            return None

    def can_run(self, workspace: Workspace) -> bool:
        """Whether the rounds from here on have the same shapes."""
        tensors = [tensor for name in self._reads if (tensor := workspace.tensor_in(name))]
        specs = tuple(tensor.form.spec for tensor in tensors)
        self._most = self._most_rounds(specs) if len(specs) == len(self._reads) else 0
        return self._most > 0

    def run(self, workspace: Workspace, record: Record | None) -> None:
        """Run the remaining rounds, if there is one and `can_run` has agreed."""
        names = [*self._reads, *self._results]
        blobs = [workspace.blob(name, create=True) for name in names]
        if blobs != self._blobs:
            self._blobs, self._inner, self._nets = blobs, Workspace(), dict[bool, CompiledNet]()
            for name, blob in zip(names, blobs):
                self._inner.share(name, blob)
        reads, results = blobs[: len(self._reads)], blobs[len(self._reads) :]
        if record is None:
            self._run_calls([])
            return
        inputs = [_LIMIT, *(record.value_in(blob) or blob.name for blob in reads)]
        stacks = self._run_calls(self._stacks)
        outputs = [*map(record.capture, results), *map(record.hold, [None, *stacks])]
        record.net.op.append(self._op.renamed(inputs, outputs))

    def _run_calls(self, stacks: list[str]) -> list[Array]:
        """Returns the contents of these stacks, for all rounds."""
        inner, parts = self._inner, list[list[Array]]()
        if bool(stacks) not in self._nets:
            net = NetDef(op=[self._definition])
            net.op[0].output.extend(stacks)
            self._nets[bool(stacks)] = CompiledNet(net, inner)
        while True:
            self._limit = min(self._limit, self._most)
            inner.blob(_LIMIT, create=True).store(np.empty(self._limit, np.uint8), None)
            start = time.perf_counter()
            self._nets[bool(stacks)].run()
            done = int(inner.blob(_DONE).read())
            parts.append([np.array(inner.blob(name).read()[:done]) for name in stacks])
            if not inner.blob(self._op.condition).read():
                return parts[0] if len(parts) == 1 else list(map(np.concatenate, zip(*parts)))
            if time.perf_counter() - start < _SHORT_CALL:
                self._limit *= 2
