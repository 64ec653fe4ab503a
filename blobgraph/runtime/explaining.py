"""Following a net from segment to segment, as its next run would, without running anything."""

from collections.abc import Iterator
from typing import NamedTuple

from blobgraph.backends.cpu.device import HOST
from blobgraph.backends.interface import Device, Form
from blobgraph.compiler.explain import OperatorFacts, SegmentFacts, describe_copy, explain_segment
from blobgraph.compiler.lowering import eager_kernel_name
from blobgraph.errors import Error
from blobgraph.graph.dataflow import nested_nets
from blobgraph.graph.operator import Operator
from blobgraph.runtime.eager import WorkspaceOperator
from blobgraph.runtime.executor import CompiledNet

_OUTDATED = "The shapes from the last run do not fit the present inputs. Run the net again."


class Part(NamedTuple):
    """A segment, an eager operator, or the rest of a net whose shapes are not known yet."""

    title: str
    facts: SegmentFacts
    reason: str


class _UnknownForm(BaseException):
    """It is not an Exception, so that the trace does not report it as an operator's error."""


def explain(net: CompiledNet) -> Iterator[Part]:
    """An eager operator's outputs are assumed to have the forms that they had in the last run."""
    forms: dict[str, Form | None] = {}

    def known_form(name: str) -> Form | None:
        return forms[name] if name in forms else net.form_in_workspace(name)

    def form_of(name: str) -> Form:
        if form := known_form(name):
            return form
        advice = "Create the net and run it once." if has_assumed else "Feed it."
        raise _UnknownForm(f'The shape of "{name}" is not known. {advice}')

    start, has_assumed = 0, False
    while start < len(net.ops):
        try:
            trace = net.trace(start, form_of)
        except (_UnknownForm, Error) as obstacle:
            if isinstance(obstacle, Error) and not has_assumed:
                raise
            reason = _OUTDATED if isinstance(obstacle, Error) else str(obstacle)
            rest = [OperatorFacts(op, "", {}, [], []) for op, *_ in net.ops[start:]]
            yield Part("Not compiled yet", SegmentFacts(rest, [], {}), reason)
            return
        if trace.nodes:
            segment = net.compile(start, trace)
            forms |= segment.output_forms
            start += len(segment.nodes)
            yield Part("Segment", explain_segment(segment), _why_it_ends(net, start))
            continue
        op = net.ops[start].op
        outputs = net.last_eager_outputs.get(start, dict.fromkeys(op.output_names))
        facts = _eager_facts(op, list(map(known_form, op.input_names)), outputs)
        yield Part("By itself", SegmentFacts([facts], [], {}), f"It {_why_eager(op)}.")
        forms |= outputs
        start, has_assumed = start + 1, True


def _eager_facts(
    op: Operator, inputs: list[Form | None], outputs: dict[str, Form | None]
) -> OperatorFacts:
    written = {name: form for name, form in outputs.items() if form}
    legs: list[tuple[Form, Device, Device]] = [(form, form.device, HOST) for form in inputs if form]
    legs += [(form, HOST, form.device) for form in written.values()]
    notes = [describe_copy(form.spec.nbytes, *ends) for form, *ends in legs if ends != [HOST] * 2]
    kernel = "Python" if isinstance(op, WorkspaceOperator) else eager_kernel_name(op)
    return OperatorFacts(op, kernel, written, [], notes)


def _why_it_ends(net: CompiledNet, end: int) -> str:
    if end == len(net.ops):
        return "It ends with the net."
    op = net.ops[end].op
    return f"It ends before {op.definition.type}, which {_why_eager(op)}."


def _why_eager(op: Operator) -> str:
    if nested_nets(op.definition):
        return "runs nets of its own, which are not shown here"
    if isinstance(op, WorkspaceOperator):
        return "calls Python code that may read or write whole blobs"
    return "gives strings, an object, or an output whose shape depends on the data"
