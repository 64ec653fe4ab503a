"""A segment, compiled for its inputs' forms; and that plan bound to a workspace's memory."""

import time
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np

from blobgraph.errors import Error
from blobgraph.graph.operator import Operator
from blobgraph.graph.spec import Spec
from blobgraph.runtime.builder import Builder
from blobgraph.runtime.derived import Derived, Recipe
from blobgraph.runtime.device import Device, KernelRefused, Region, Runner
from blobgraph.runtime.eager import call_plain
from blobgraph.runtime.kernels import lower
from blobgraph.runtime.passes import optimize
from blobgraph.runtime.placement import Placement
from blobgraph.runtime.program import compile_steps
from blobgraph.runtime.steps import Buffer, Launch, Storage, storages_of
from blobgraph.runtime.tensor import Blob, Form, Tensor, allocate, next_version
from blobgraph.runtime.trace import Node, Trace, Value

# Signals wait while native code runs, so a long run returns to Python about this often.
_SLICE_SECONDS = 0.05

_tensor_of = attrgetter("tensor")


class Plan:
    """It holds no blob's memory, so several can be kept for a net that sees several shapes."""

    def __init__(self, trace: Trace, dropped: Iterable[str], net_name: str) -> None:
        self.net_name, self.length, self.dropped = net_name, len(trace.nodes), list(dropped)
        self.fingerprints = trace.fingerprints()
        positions = {node: at for at, node in enumerate(trace.nodes)}
        for name in self.dropped:
            del trace.outputs[name]
        optimize(trace)
        self.builder = builder = Builder(trace)
        self.kernels = {n: self._lower(n) for n in trace.nodes if n not in builder.absorbed}
        self.fused_positions = {
            at
            for node, host in builder.absorbed.items()
            if host in positions and node in positions
            for at in range(positions[host] + 1, positions[node] + 1)
        }
        """Those operators before which the segment cannot be cut without undoing a fusion."""
        self.input_forms = {value.name: form for value, form in trace.inputs.items()}
        self.inputs = {value.name: builder.original(value)[0].storage for value in trace.inputs}
        outputs = {name: builder.original(value) for name, value in trace.outputs.items()}
        self.output_forms = {name: form for name, (_, form) in outputs.items()}

        used = {storage: None for step in builder.steps for storage in storages_of(step)}
        self.recipes = [Recipe(derivation, used) for derivation in builder.derivations]
        self.placement = Placement(
            builder.steps,
            self.inputs,
            {name: buffer.storage for name, (buffer, _) in outputs.items()},
            frozenset(storage for recipe in self.recipes for storage in recipe.results),
        )
        byte = np.dtype(np.uint8)
        for result, home in self.placement.write_backs:
            builder.copy(Buffer(result, byte), Buffer(home, byte), home.nbytes)
        self.constants = {s: _upload(s.device, s.constant) for s in used if s.constant is not None}
        self.link = compile_steps(builder.steps, self.placement.host, net_name)

    def _lower(self, node: Node[Operator]) -> str:
        try:
            return lower(self.builder, node)
        except Error as error:
            raise node.blame(error, self.net_name) from None

    @cached_property
    def can_repeat(self) -> bool:
        """Whether it leaves its inputs in the form in which it found them."""
        forms = self.input_forms
        return all(self.output_forms.get(name, form) == form for name, form in forms.items())


def _upload(device: Device, contents: Any) -> Region:
    region = allocate(device, contents.nbytes, "a table")
    device.upload(region.view(Spec.of(contents)), contents)
    return region


class BoundPlan:
    """A plan with addresses. It is valid for as long as its blobs hold the same tensors."""

    def __init__(
        self,
        plan: Plan,
        inputs: Mapping[str, Tensor],
        blob: Callable[[str], Blob],
        arena: Callable[[Device, int], Region],
    ) -> None:
        self.plan, self.can_repeat = plan, plan.can_repeat
        tensors = {storage: inputs[name] for name, storage in plan.inputs.items()}
        self._expected: list[Tensor | None] = list(tensors.values())
        self._results: dict[Blob, Tensor | None] = dict.fromkeys(map(blob, plan.dropped))
        for name, home in plan.placement.homes.items():
            result = blob(name)
            if home not in tensors:
                tensors[home] = _tensor_for(result, plan.output_forms[name])
            self._results[result] = tensors[home]
        self._blobs = [*map(blob, plan.inputs), *self._results]
        self._expected += self._results.values()
        self._written = [tensor for tensor in self._results.values() if tensor]
        self._is_installed = False
        self._slice = 1

        self._derived = [Derived(recipe, tensors) for recipe in plan.recipes]
        arenas = {device: arena(device, n) for device, n in plan.placement.arena_sizes.items()}
        self._regions = {
            s: arenas[s.device].shifted(at) for s, at in plan.placement.offsets.items()
        }
        self._regions |= {storage: tensor.region for storage, tensor in tensors.items()}
        self._regions |= plan.constants
        for derived in self._derived:
            self._regions |= derived.regions
        self._runner = plan.link(self.locate)

    def locate(self, storage: Storage) -> Region:
        return self._regions[self.plan.placement.host(storage)]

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
        """Run the plan's steps through this runner, and do all that goes before and after."""
        for derived in self._derived:
            derived.refresh()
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
                blob.tensor, blob.dropped_by = result, None if result else self.plan.net_name
            self._is_installed = True

    def _mark_written(self) -> None:
        version = next_version()
        for tensor in self._written:
            tensor.version = version

    def _explain(self, launch: Launch) -> Error:
        """Kernels only say no. The plain implementation, given the same inputs, says why."""
        cause: Exception = Error("Its kernel met a value that it cannot use.")
        node = launch.node
        assert node is not None
        try:
            call_plain(node.op, [self._peek(launch.device, value) for value in node.inputs], None)
        except Exception as error:
            cause = error
        return node.blame(cause, self.plan.net_name)

    def _peek(self, device: Device, value: Value) -> Any:
        buffer, form = self.plan.builder.as_read_on(device, value)
        if self.plan.placement.host(buffer.storage) not in self._regions:
            return np.zeros(value.shape, value.spec.dtype)
        return np.array(Tensor(form, self.locate(buffer.storage)).read(), order="C")


def _tensor_for(blob: Blob, form: Form) -> Tensor:
    tensor = blob.tensor
    return tensor if tensor and tensor.form == form else Tensor.empty(form, blob.name)
