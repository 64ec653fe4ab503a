"""Linking steps into callables. Consecutive launches on one device become one call."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from blobgraph.backends.interface import (
    Device,
    Launch,
    Linker,
    Locate,
    Loops,
    QueuingDevice,
    Repetition,
    Runner,
    Storage,
)
from blobgraph.compiler.plain import call_plain, protect
from blobgraph.compiler.steps import HostCall, LoopEnd, LoopStart, Move, PlainCall, Step
from blobgraph.graph.spec import BOOL, Spec
from blobgraph.sizes import Sizes


class _Loop(NamedTuple):
    repetition: Repetition
    body: list["Step | _Loop"]


def compile_steps(
    steps: Sequence[Step], owner: Callable[[Storage], Storage], net_name: str
) -> Linker:
    """`owner` tells which storages share memory, so that copies between them are left out."""
    remaining = (_as_launch(step) for step in steps if not is_idle(step, owner))
    return _compile(_nested(remaining), net_name)


def _nested(steps: Iterator[Step]) -> list[Step | _Loop]:
    """The steps up to the end of the loop that they are in."""
    nested: list[Step | _Loop] = []
    for step in itertools.takewhile(lambda step: not isinstance(step, LoopEnd), steps):
        if not isinstance(step, LoopStart):
            nested.append(step)
        elif body := _nested(steps):
            nested.append(_Loop(step.repetition, body))
    return nested


def _compile(steps: Sequence[Step | _Loop], net_name: str) -> Linker:
    linkers: list[Linker] = []
    for device, group in itertools.groupby(steps, _launching_device):
        if device is not None:
            linkers.append(device.compile(*_launches_and_loops(group)))
            continue
        for step in group:
            if isinstance(step, PlainCall):
                linkers.append(partial(_link_plain_call, step, net_name))
            elif isinstance(step, HostCall):
                linkers.append(partial(_link_host_call, step, net_name))
            elif isinstance(step, Move):
                linkers.append(partial(_link_transfer, step))
            elif isinstance(step, _Loop):
                linkers.append(partial(_link_loop, step.repetition, _compile(step.body, net_name)))
    return linkers[0] if len(linkers) == 1 else partial(_link_sequence, linkers)


def _launches_and_loops(steps: Iterable[Any]) -> tuple[list[Launch], Loops]:
    launches: list[Any] = []
    loops = {}
    for step in steps:
        if isinstance(step, _Loop):
            loops[range(len(launches), len(launches) + len(step.body))] = step.repetition
            launches += step.body
        else:
            launches.append(step)
    return launches, loops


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


def _launching_device(step: Step | _Loop) -> Device | None:
    """For a loop, the device that can repeat it without the help of Python."""
    if not isinstance(step, _Loop):
        return step.device if isinstance(step, Launch) else None
    device, *others = {each.device if isinstance(each, Launch) else None for each in step.body}
    must_wait = isinstance(device, QueuingDevice) and step.repetition.condition
    return None if others or must_wait else device


def _link_loop(repetition: Repetition, body: Linker, locate: Locate, sizes: Sizes) -> Runner:
    loop = sizes(repetition)
    moves = any(window.stride for window in loop.windows.values())
    runner = cache(lambda number: body(loop.locator(locate, number), sizes))
    flag = loop.condition

    def run(times: int) -> None:
        for _ in range(times):
            for number in range(loop.rounds):
                runner(number * moves)(1)
                if flag and not flag.storage.device.download(flag.view(locate, Spec((1,), BOOL))):
                    break

    return run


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
    op, count = sizes(node.op), len(node.inputs)
    inputs, outputs, output_specs = protect(op, arrays[:count]), arrays[count:], specs[count:]

    def run(times: int) -> None:
        for _ in range(times):
            try:
                results = call_plain(op, inputs, output_specs)
            except Exception as error:
                raise node.blame(error, net_name, sizes)  # noqa: B904
            for output, result in zip(outputs, results):
                output[...] = result

    return run
