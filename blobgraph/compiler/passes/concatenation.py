"""Letting the parts of a concatenation be written straight into its result."""

from blobgraph.compiler.trace import Home, Trace


def find_homes(trace: Trace) -> None:
    """A part that is not kept needs no memory of its own. It can lie in only one concatenation."""
    taken = {*trace.inputs, *trace.outputs.values()}
    for group in trace.groups.values():
        results = (
            item
            for n in group.nodes
            if n.formula and not n.is_folded
            for item in n.formula.results.items()
        )
        for whole, joined in results:
            start = 0
            for part in joined.operands if joined.kind == "concatenate" else ():
                if (
                    part.kind == "input"
                    and part.detail not in taken
                    and not part.detail.is_read_only
                ):
                    taken.add(part.detail)
                    trace.homes[part.detail] = Home(whole, joined.detail, start, group.device)
                start += part.shape[joined.detail]
