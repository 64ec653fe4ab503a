"""Operators' timings as tables, and as a trace for Perfetto or chrome://tracing."""

import itertools
import json
from collections import defaultdict
from collections.abc import Sequence

from blobgraph.graph.displays import Display
from blobgraph.runtime.profile import Timing
from blobgraph.view.tables import Table, html_of, printable, text_of


def profile_table(net_name: str, timings: Sequence[Timing]) -> Display:
    """The operators in order, and then their types by time."""
    whole = sum(timing.seconds for timing in timings) or 1.0

    def figures(group: Sequence[Timing]) -> list[str]:
        seconds, flops = sum(t.seconds for t in group), sum(t.flops for t in group)
        speed = f"{flops / seconds / 1e9:.1f}" if flops and seconds else ""
        return [f"{seconds * 1e3:.3f}", f"{seconds / whole:.1%}", speed]

    columns = (">ms", ">share", ">GFLOP/s")
    operators, types = Table((*columns, "operator", "kernel")), Table((*columns, "type"))
    by_type = defaultdict(list)
    for timing in timings:
        operators.add(*figures([timing]), _label(timing), timing.kernel)
        by_type[timing.op.definition.type].append(timing)
    for name, group in sorted(by_type.items(), key=lambda item: -sum(t.seconds for t in item[1])):
        types.add(*figures(group), f"{name} x{len(group)}")
    return Display(
        txt=lambda: text_of(operators, types),
        html=lambda: html_of(operators, types),
        json=lambda: _chrome_trace(net_name, timings),
    )


def _label(timing: Timing) -> str:
    return " ".join(map(printable, [timing.op.definition.type, *timing.op.output_names[:1]]))


def _chrome_trace(net_name: str, timings: Sequence[Timing]) -> str:
    """One typical run: each operator's median time, end to end."""
    starts = itertools.accumulate((timing.seconds for timing in timings), initial=0.0)
    events = [
        {
            "name": _label(timing),
            "cat": timing.op.definition.type,
            "ph": "X",
            "ts": start * 1e6,
            "dur": timing.seconds * 1e6,
            "pid": 0,
            "tid": 0,
            "args": {
                "kernel": timing.kernel,
                "flops": timing.flops,
                "inputs": list(map(printable, timing.op.input_names)),
                "outputs": list(map(printable, timing.op.output_names)),
            },
        }
        for start, timing in zip(starts, timings)
    ]
    title = {"name": "process_name", "ph": "M", "pid": 0, "args": {"name": printable(net_name)}}
    return json.dumps({"traceEvents": [title, *events], "displayTimeUnit": "ms"})
