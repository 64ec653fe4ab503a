"""A compiled segment, bound to the tensors of a workspace's blobs."""

import time
from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any

import numpy as np

from blobgraph.backends.interface import (
    Device,
    Form,
    KernelRefused,
    Launch,
    Memory,
    Runner,
    Storage,
)
from blobgraph.compiler.plain import call_plain
from blobgraph.compiler.segment import CompiledSegment
from blobgraph.compiler.trace import Node, Value
from blobgraph.errors import Error
from blobgraph.graph.operator import Operator
from blobgraph.runtime.prepacked import PrepackedWeights
from blobgraph.runtime.tensor import Blob, Tensor, next_version

# Signals wait while native code runs, so a long run returns to Python about this often.
_SLICE_SECONDS = 0.05


_tensor_of = attrgetter("tensor")


class BoundSegment:
    """A compiled segment with addresses. It is valid while its blobs hold the same tensors."""

    def __init__(
        self,
        compiled: CompiledSegment,
        inputs: Mapping[str, Tensor],
        blob: Callable[[str], Blob],
        arena: Callable[[Device, int], Memory],
    ) -> None:
        self.compiled, self.can_repeat = compiled, compiled.can_repeat
        self.length = len(compiled.nodes)
        tensors = {storage: inputs[name] for name, storage in compiled.inputs.items()}
        self._expected: list[Tensor | None] = list(tensors.values())
        self._results: dict[Blob, Tensor | None] = dict.fromkeys(map(blob, compiled.dropped))
        for name, storage in compiled.memory.results.items():
            result = blob(name)
            if storage not in tensors:
                tensors[storage] = _tensor_for(result, compiled.output_forms[name])
            self._results[result] = tensors[storage]
        self._blobs = [*map(blob, compiled.inputs), *self._results]
        self._expected += self._results.values()
        self._written = [tensor for tensor in self._results.values() if tensor]
        self._is_installed = False
        self._slice = 1

        self._prepacked = [
            PrepackedWeights(prepacker, tensors) for prepacker in compiled.prepackers
        ]
        arenas = {device: arena(device, n) for device, n in compiled.memory.arena_sizes.items()}
        self._memories = {
            s: arenas[s.device].shifted(at) for s, at in compiled.memory.offsets.items()
        }
        self._memories |= {storage: tensor.memory for storage, tensor in tensors.items()}
        self._memories |= compiled.constants
        for weights in self._prepacked:
            self._memories |= weights.memories
        self._runner = compiled.link(self.locate)

    def locate(self, storage: Storage) -> Memory:
        return self._memories[self.compiled.memory.owner(storage)]

    def is_current(self) -> bool:
        return list(map(_tensor_of, self._blobs)) == self._expected

    def run(self, times: int) -> None:
        while times > self._slice:
            count, start = self._slice, time.perf_counter()
            self.run_with(self._runner, count)
            times -= count
            fitting = count * _SLICE_SECONDS / max(time.perf_counter() - start, 1e-9)
            self._slice = max(1, min(int(fitting), 64 * count))
        self.run_with(self._runner, times)

    def run_with(self, runner: Runner, times: int = 1) -> None:
        """Refresh the prepacked weights, call the runner, and store the results in their blobs."""
        for weights in self._prepacked:
            weights.refresh()
        try:
            runner(times)
            self._mark_written()
        except BaseException as error:  # not `finally`, in which Ctrl-C could skip the marking
            self._mark_written()
            if isinstance(error, KernelRefused):
                raise self._explain(error.launch) from None
            raise
        if not self._is_installed:  # only now, so that a failed run leaves no garbage to fetch
            for blob, result in self._results.items():
                blob.tensor, blob.dropped_by = result, None if result else self.compiled.net_name
            self._is_installed = True

    def _mark_written(self) -> None:
        version = next_version()
        for tensor in self._written:
            tensor.version = version

    def _explain(self, launch: Launch) -> Error:
        """A kernel that refuses gives no reason, so the plain `run` supplies the message."""
        cause: Exception = Error("Its kernel met a value that it cannot use.")
        node: Node[Operator] = launch.node
        try:
            call_plain(node.op, [self._peek(launch.device, value) for value in node.inputs], None)
        except Exception as error:
            cause = error
        return node.blame(cause, self.compiled.net_name)

    def _peek(self, device: Device, value: Value) -> Any:
        found = self.compiled.builder.as_read_on(device, value)
        if found is None or self.compiled.memory.owner(found[0].storage) not in self._memories:
            return np.resize(np.array(value.spec.known or 0, value.spec.dtype), value.shape)
        buffer, form = found
        return np.array(Tensor(form, self.locate(buffer.storage)).read(), order="C")


def _tensor_for(blob: Blob, form: Form) -> Tensor:
    tensor = blob.tensor
    return tensor if tensor and tensor.form == form else Tensor.empty(form, blob.name)
