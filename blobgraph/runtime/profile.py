"""Timing a created net, as a whole and operator by operator."""

import itertools
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from numbers import Integral
from typing import NamedTuple

from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.runtime.eager import run_eagerly
from blobgraph.runtime.executor import CompiledNet
from blobgraph.runtime.plan import BoundPlan
from blobgraph.runtime.program import compile_steps


class Timing(NamedTuple):
    """One operator's median time, which includes any change of layout or device before it."""

    op: Operator
    kernel: str
    seconds: float = 0.0
    flops: int = 0


def _timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _time_segment(bound: BoundPlan) -> Iterator[Timing]:
    plan, seconds = bound.plan, defaultdict[object, float](float)
    runners = [
        (node, compile_steps(list(steps), plan.placement.host, plan.net_name)(bound.locate))
        for node, steps in itertools.groupby(plan.builder.steps, lambda step: step.node)
    ]

    def run_in_pieces(times: int) -> None:
        for node, runner in runners * times:
            seconds[node] += _timed(partial(runner, 1))

    bound.run_with(run_in_pieces)
    for node, kernel in plan.kernels.items():
        flops = node.op.flops(*(value.spec for value in node.inputs))
        yield Timing(node.op, kernel, seconds[node], flops)
    for node, host in plan.builder.absorbed.items():
        yield Timing(node.op, f"fused into {host.op.definition.type}" if host else "fused")


def _time_run(net: CompiledNet) -> Iterator[Timing]:
    index = 0
    while index < len(net.ops):
        op, bound = net.ops[index].op, net.plan_at(index)
        if bound is None:
            start = time.perf_counter()
            kernel = run_eagerly(op, net.workspace, net.name)
            yield Timing(op, kernel, time.perf_counter() - start)
        else:
            yield from _time_segment(bound)
        index += bound.plan.length if bound else 1


def profile(net: CompiledNet, runs: int) -> list[Timing]:
    """Run the net that often, and give a timing for each of its operators."""
    samples: dict[Operator, list[Timing]] = {op: [] for op, _ in net.ops}
    with net.lock:
        for timing in itertools.chain.from_iterable(_time_run(net) for _ in range(runs)):
            samples[timing.op].append(timing)
    return [
        timings[-1]._replace(seconds=statistics.median(t.seconds for t in timings))
        if timings
        else Timing(op, "not needed")
        for op, timings in samples.items()
    ]


def _row(label: str, seconds: float, flops: int, whole: float, kernel: str) -> str:
    speed = f"{flops / seconds / 1e9:8.1f}" if flops and seconds else " " * 8
    return f"{seconds * 1e3:10.3f} {seconds / whole:6.1%} {speed}  {label:44} {kernel}".rstrip()


def format_profile(timings: list[Timing]) -> str:
    """A table of the operators in order, and then of their types by time."""
    whole = sum(timing.seconds for timing in timings) or 1.0
    heading = f"{'ms':>10} {'share':>6} {'GFLOP/s':>8}  "
    lines, by_type = [f"{heading}{'operator':44} kernel"], defaultdict(list)
    for timing in timings:
        op_type = timing.op.definition.type
        label = " ".join([op_type, *timing.op.output_names[:1]])
        lines.append(_row(label, timing.seconds, timing.flops, whole, timing.kernel))
        by_type[op_type].append(timing)
    lines += ["", f"{heading}type"]
    totals = [
        (sum(t.seconds for t in group), sum(t.flops for t in group), f"{name} x{len(group)}")
        for name, group in by_type.items()
    ]
    lines += [_row(label, s, flops, whole, "") for s, flops, label in sorted(totals, reverse=True)]
    return "\n".join(lines)


def benchmark(
    net: CompiledNet, warmup_runs: int, main_runs: int, run_individual: bool
) -> list[float]:
    """Print and return the milliseconds of a run, and with `run_individual` of each operator."""
    for label, runs, least in (("warm-up", warmup_runs, 0), ("timed", main_runs, 1)):
        require(
            isinstance(runs, Integral) and runs >= least,
            f"The number of {label} runs must be a whole number, {least} or more, not {runs!r}.",
        )
    net.run(warmup_runs)
    seconds = _timed(partial(net.run, main_runs)) / main_runs
    timings = profile(net, main_runs) if run_individual else []
    if timings:
        print(format_profile(timings), end="\n\n")
    print(f'Net "{net.name}": {seconds * 1e3:.4g} ms a run, the mean of {main_runs}.')
    return [1e3 * each for each in (seconds, *(timing.seconds for timing in timings))]
