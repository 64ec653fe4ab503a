"""Linking steps into callables. Consecutive launches on one device become one call."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from blobgraph.backends.interface import Device, Launch, Linker, Locate, Runner, Storage
from blobgraph.compiler.plain import call_plain, protect
from blobgraph.compiler.steps import HostCall, Move, PlainCall, Step
from blobgraph.graph.spec import Spec
from blobgraph.sizes import Sizes


def compile_steps(
    steps: Sequence[Step], owner: Callable[[Storage], Storage], net_name: str
) -> Linker:
    """`owner` tells which storages share memory, so that copies between them are left out."""
    linkers: list[Linker] = []
    remaining = [_as_launch(step) for step in steps if not is_idle(step, owner)]
    for device, group in itertools.groupby(remaining, _launching_device):
        if device is not None:
            linkers.append(device.compile([step for step in group if isinstance(step, Launch)]))
            continue
        for step in group:
            if isinstance(step, PlainCall):
                linkers.append(partial(_link_plain_call, step, net_name))
            elif isinstance(step, HostCall):
                linkers.append(partial(_link_host_call, step, net_name))
            elif isinstance(step, Move):
                linkers.append(partial(_link_transfer, step))
    return linkers[0] if len(linkers) == 1 else partial(_link_sequence, linkers)


def is_idle(step: Step, owner: Callable[[Storage], Storage]) -> bool:
    """Whether the step is a copy of no bytes, or of a buffer onto itself."""
    if not isinstance(step, Move):
        return False
    source, target = step.arguments
    coincide = owner(source.storage) is owner(target.storage) and source.offset == target.offset
    return coincide or step.nbytes == 0


def _as_launch(step: Step) -> Step:
    if isinstance(step, Move):
        source, target = step.arguments
        if (device := source.storage.device) is target.storage.device:
            return device.copy(source, target, step.nbytes)._replace(node=step.node)
    return step


def _launching_device(step: Step) -> Device | None:
    return step.device if isinstance(step, Launch) else None


def _link_sequence(linkers: Sequence[Linker], locate: Locate, sizes: Sizes) -> Runner:
    runners = [link(locate, sizes) for link in linkers]

    def run(times: int) -> None:
        for _ in range(times):
            for runner in runners:
                runner(1)

    return run


def _link_transfer(step: Move, locate: Locate, sizes: Sizes) -> Runner:
    step = sizes(step)
    spec = Spec((step.nbytes,), np.dtype(np.uint8))
    source, target = (buffer.view(locate, spec) for buffer in step.arguments)
    sender, receiver = (buffer.storage.device for buffer in step.arguments)
    return lambda _: receiver.upload(target, sender.download(source))


def _link_host_call(step: HostCall, net_name: str, locate: Locate, sizes: Sizes) -> Runner:
    step = sizes(step)
    (buffer,) = step.arguments
    array = buffer.view(locate, Spec((step.size,), buffer.dtype))

    def run(times: int) -> None:
        try:
            for _ in range(times):
                step.function(buffer.storage.device, array)
        except Exception as error:
            raise step.node.blame(error, net_name, sizes)  # noqa: B904

    return run


def _link_plain_call(step: PlainCall, net_name: str, locate: Locate, sizes: Sizes) -> Runner:
    buffers, node = sizes(step)
    specs = sizes([value.spec for value in (*node.inputs, *node.outputs)])
    arrays = [buffer.view(locate, spec) for buffer, spec in zip(buffers, specs)]
    count = len(node.inputs)
    inputs, outputs, output_specs = protect(node.op, arrays[:count]), arrays[count:], specs[count:]

    def run(times: int) -> None:
        for _ in range(times):
            try:
                results = call_plain(node.op, inputs, output_specs)
            except Exception as error:
                raise node.blame(error, net_name, sizes)  # noqa: B904
            for output, result in zip(outputs, results):
                output[...] = result

    return run
