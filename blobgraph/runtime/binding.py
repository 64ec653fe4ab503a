"""A compiled segment, bound to the tensors of a workspace's blobs."""

import time
from collections.abc import Callable, Mapping
from itertools import compress, islice
from operator import attrgetter, is_not
from typing import Any

import numpy as np

from blobgraph.backends.interface import (
    Device,
    Form,
    KernelRefused,
    Launch,
    Locate,
    Memory,
    Runner,
    Storage,
)
from blobgraph.compiler.memory import has_room
from blobgraph.compiler.plain import call_plain
from blobgraph.compiler.prepacking import Prepacker
from blobgraph.compiler.segment import CompiledSegment
from blobgraph.compiler.trace import Node, Value
from blobgraph.errors import Error
from blobgraph.graph.operator import Operator
from blobgraph.runtime.prepacked import PrepackedWeights
from blobgraph.runtime.tensor import Blob, Tensor, next_version
from blobgraph.sizes import Sizes

# Signals wait while native code runs, so a long run returns to Python about this often.
_SLICE_SECONDS = 0.05


_tensor_of = attrgetter("tensor")


class BoundSegment:
    """A compiled segment with addresses. It is valid while its blobs hold the same tensors."""

    def __init__(
        self,
        compiled: CompiledSegment,
        sizes: Sizes,
        inputs: Mapping[str, Tensor],
        blob: Callable[[str], Blob],
        arena: Callable[[Device, int], Memory],
    ) -> None:
        self.compiled, self.can_repeat = compiled, compiled.can_repeat
        self.length = len(compiled.nodes)
        plan = compiled.memory
        self._names = [*compiled.inputs, *compiled.dropped, *plan.results]
        self._blobs = [*map(blob, self._names)]
        dropped = [None] * len(compiled.dropped)
        self._storages = [*compiled.inputs.values(), *dropped, *plan.results.values()]
        self._tensors: dict[Any, Any] = {None: None}
        """By their storages. A dropped blob has neither."""
        self._prepacked: dict[Prepacker, PrepackedWeights] = {}
        self._slice = 1

        tensors = {storage: inputs[name] for name, storage in compiled.inputs.items()}
        self._variable_outputs: dict[Storage, tuple[Blob, Form, bool]] = {}
        read = {*self._blobs[: len(compiled.inputs)]}
        for name, storage in plan.results.items():
            result, form = blob(name), compiled.output_forms[name]
            if storage not in tensors and name in compiled.variable_outputs:
                self._variable_outputs[storage] = result, form, result in read
            elif storage not in tensors:
                tensors[storage] = result.tensor_for_result(form, result in read)
        self._capacities = plan.make_room(sizes)
        """Those of the offsets taken here. Another binding may have the plan packed anew."""
        arenas = {device: arena(device, n) for device, n in plan.arena_sizes.items()}
        self._memories = {s: arenas[s.device].shifted(at) for s, at in plan.offsets.items()}
        self._memories |= compiled.fixed_constants
        self._take(tensors, sizes)

    def resize(self, sizes: Sizes, inputs: Mapping[str, Tensor]) -> bool:
        """Take other tensors for some inputs. False if the arenas have no room for that."""
        if not has_room(self._capacities, sizes):
            return False
        storages = self.compiled.inputs  # without those of the operator that ended the segment
        self._take({storages[n]: tensor for n, tensor in inputs.items() if n in storages}, sizes)
        return True

    def _take(self, new: dict[Storage, Tensor], sizes: Sizes) -> None:
        """Bind these tensors, and all that depends on them or on the sizes."""
        compiled, tensors, memories = self.compiled, self._tensors, self._memories
        for storage, (blob, form, is_read) in self._variable_outputs.items():
            new[storage] = blob.tensor_for_result(sizes(form), is_read)
        for storage, tensor in new.items():
            tensors[storage], memories[storage] = tensor, tensor.memory
        memories |= compiled.variable_constants(sizes)
        for prepacker in compiled.prepackers:
            if prepacker.is_variable or not new.keys().isdisjoint(prepacker.sources):
                weights = self._prepacked[prepacker] = PrepackedWeights(prepacker, tensors, sizes)
                memories |= weights.memories
        self._expected = [*map(tensors.__getitem__, self._storages)]
        self._written = [*filter(None, self._expected[len(compiled.inputs) :])]
        self.sizes, self._is_installed = sizes, False
        owners = compiled.memory.owners
        memories.update(zip(owners, map(memories.__getitem__, owners.values())))
        self._runner = compiled.link(self.locate, sizes)

    @property
    def locate(self) -> Locate:
        return self._memories.__getitem__

    def changed_blobs(self) -> dict[str, Blob]:
        is_changed = map(is_not, map(_tensor_of, self._blobs), self._expected)
        return dict(compress(zip(self._names, self._blobs), is_changed))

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
        for weights in self._prepacked.values():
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
            pairs = zip(self._blobs, self._expected)
            for blob, result in islice(pairs, len(self.compiled.inputs), None):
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
            inputs = [self._peek(launch.device, value) for value in node.inputs]
            call_plain(self.sizes(node.op), inputs, None)
        except Exception as error:
            cause = error
        return node.blame(cause, self.compiled.net_name, self.sizes)

    def _peek(self, device: Device, value: Value) -> Any:
        found = self.compiled.builder.as_read_on(device, value)
        if found is None or found[0].storage not in self._memories:
            spec = self.sizes(value.spec)
            return np.resize(np.array(spec.known or 0, spec.dtype), spec.shape)
        buffer, form = self.sizes(found)
        return np.array(Tensor(form, self.locate(buffer.storage)).read(), order="C")
