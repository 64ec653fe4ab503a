"""Timing a created net, as a whole and operator by operator."""

import itertools
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from numbers import Integral
from typing import NamedTuple

from blobgraph.backends.cpu.device import HOST
from blobgraph.compiler.explain import copies_between_devices, describe_copy
from blobgraph.compiler.linking import compile_steps
from blobgraph.errors import require
from blobgraph.graph.displays import Display, views
from blobgraph.graph.operator import Operator
from blobgraph.runtime.binding import BoundSegment
from blobgraph.runtime.executor import CompiledNet


class Timing(NamedTuple):
    """One operator's median time, which includes any change of layout or device before it.

    `kernel` also tells of every copy between devices.
    """

    op: Operator
    kernel: str
    seconds: float = 0.0
    flops: int = 0


def _timed(work: Callable[[], object], net: CompiledNet) -> float:
    devices = {device for _, device, _ in net.ops}
    for device in devices:
        device.synchronize()
    start = time.perf_counter()
    work()
    for device in devices:
        device.synchronize()
    return time.perf_counter() - start


def _copies_for(net: CompiledNet, names: Iterable[str], to_host: bool) -> str:
    """Describe the copies between host and device that an eager operator makes of these blobs."""
    tensors = (net.workspace.blob(name, create=True).tensor for name in names)
    forms = [tensor.form for tensor in tensors if tensor and tensor.form.device is not HOST]
    ends = ((form, (form.device, HOST) if to_host else (HOST, form.device)) for form in forms)
    return "".join(f"; {describe_copy(form.spec.nbytes, *devices)}" for form, devices in ends)


def _time_segment(bound: BoundSegment, net: CompiledNet) -> Iterator[Timing]:
    compiled, seconds, copies = (
        bound.compiled,
        defaultdict[object, float](float),
        copies_between_devices(bound.compiled, bound.sizes),
    )
    runners = [
        (
            node,
            compile_steps(list(steps), compiled.memory.owner, compiled.net_name)(
                bound.locate, bound.sizes
            ),
        )
        for node, steps in itertools.groupby(
            bound.sizes(compiled.builder.steps), lambda step: step.node and step.node.whole
        )
    ]

    def run_in_pieces(times: int) -> None:
        for node, runner in runners * times:
            seconds[node] += _timed(partial(runner, 1), net)

    bound.run_with(run_in_pieces)
    flops = defaultdict[object, int](int)
    for node in compiled.nodes:
        flops[compiled.fused.get(node, node)] += node.op.flops(
            *bound.sizes([x.spec for x in node.inputs])
        )
    for node, kernel in compiled.kernels.items():
        yield Timing(node.op, "; ".join([kernel, *copies[node]]), seconds[node], flops[node])
    for node, anchor in compiled.fused.items():
        yield Timing(node.op, f"fused into {anchor.op.definition.type}" if anchor else "fused")


def _time_run(net: CompiledNet) -> Iterator[Timing]:
    index = 0
    while index < len(net.ops):
        op, bound = net.ops[index].op, net.segment_at(index)
        if bound is None:
            fetched = _copies_for(net, op.input_names, to_host=True)
            start = time.perf_counter()
            kernel = net.run_eagerly(index)
            seconds = time.perf_counter() - start
            stored = _copies_for(net, op.output_names, to_host=False)
            yield Timing(op, kernel + fetched + stored, seconds)
        else:
            yield from _time_segment(bound, net)
        index += bound.length if bound else 1


def profile(net: CompiledNet, runs: int) -> list[Timing]:
    """Run the net that often, and give a timing for each of its operators."""
    samples: dict[Operator, list[Timing]] = {op: [] for op, *_ in net.ops}
    with net.lock:
        for timing in itertools.chain.from_iterable(_time_run(net) for _ in range(runs)):
            samples[timing.op].append(timing)
    return [
        timings[-1]._replace(seconds=statistics.median(t.seconds for t in timings))
        if timings
        else Timing(op, "not needed")
        for op, timings in samples.items()
    ]


def _check_count(label: str, runs: int, least: int) -> None:
    require(
        isinstance(runs, Integral) and runs >= least,
        f"The number of {label} runs must be a whole number, {least} or more, not {runs!r}.",
    )


def profile_net(net: CompiledNet, runs: int) -> Display:
    _check_count("timed", runs, 1)
    net.run()
    return views().profile_table(net.name, profile(net, runs))


def benchmark(
    net: CompiledNet, warmup_runs: int, main_runs: int, run_individual: bool
) -> list[float]:
    """Print and return the milliseconds of a run, and with `run_individual` of each operator."""
    _check_count("warm-up", warmup_runs, 0)
    _check_count("timed", main_runs, 1)
    net.run(warmup_runs)
    seconds = _timed(partial(net.run, main_runs), net) / main_runs
    timings = profile(net, main_runs) if run_individual else []
    if timings:
        print(views().profile_table(net.name, timings), end="\n\n")
    print(f'Net "{net.name}": {seconds * 1e3:.4g} ms a run, the mean of {main_runs}.')
    return [1e3 * each for each in (seconds, *(timing.seconds for timing in timings))]
