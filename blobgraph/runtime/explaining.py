"""Following a net from segment to segment, as its next run would, without running anything."""

from collections.abc import Iterator
from typing import NamedTuple

from blobgraph.backends.cpu.device import HOST
from blobgraph.backends.interface import Device, Form
from blobgraph.compiler.explain import OperatorFacts, SegmentFacts, describe_copy, explain_segment
from blobgraph.compiler.lowering import eager_kernel_name
from blobgraph.graph.operator import Operator
from blobgraph.runtime.eager import WorkspaceOperator
from blobgraph.runtime.executor import CompiledNet


class Part(NamedTuple):
    """A segment, an eager operator, or the rest of a net whose shapes are not known yet."""

    title: str
    facts: SegmentFacts
    reason: str


class _UnknownForm(BaseException):
    """It is not an Exception, so that the trace does not report it as an operator's error."""


def explain(net: CompiledNet) -> Iterator[Part]:
    """An eager operator's outputs are assumed to have the forms that their blobs have now."""
    forms: dict[str, Form] = {}

    def form_of(name: str) -> Form:
        if form := forms.get(name) or _present_form(net, name):
            return form
        raise _UnknownForm(name)

    start = 0
    while start < len(net.ops):
        try:
            trace = net.trace(start, form_of)
        except _UnknownForm as unknown:
            rest = [OperatorFacts(op, "", {}, [], []) for op, _ in net.ops[start:]]
            reason = f'The shape of "{unknown}" is not known. Feed it, or run the net once.'
            yield Part("Not compiled yet", SegmentFacts(rest, [], {}), reason)
            return
        if trace.nodes:
            segment = net.compile(start, trace)
            forms |= segment.output_forms
            start += len(segment.nodes)
            yield Part("Segment", explain_segment(segment), _why_it_ends(net, start))
            continue
        op = net.ops[start].op
        inputs = [forms.get(name) or _present_form(net, name) for name in op.input_names]
        for name in op.output_names:
            forms.pop(name, None)
        yield Part("By itself", _eager_facts(net, op, inputs), f"It {_why_eager(op)}.")
        start += 1


def _present_form(net: CompiledNet, name: str) -> Form | None:
    tensor = net.workspace.blob(name).tensor if net.workspace.HasBlob(name) else None
    return tensor.form if tensor else None


def _eager_facts(net: CompiledNet, op: Operator, inputs: list[Form | None]) -> SegmentFacts:
    outputs = {name: form for name in op.output_names if (form := _present_form(net, name))}
    legs: list[tuple[Form, Device, Device]] = [(form, form.device, HOST) for form in inputs if form]
    legs += [(form, HOST, form.device) for form in outputs.values()]
    notes = [describe_copy(form.spec.nbytes, *ends) for form, *ends in legs if ends != [HOST] * 2]
    return SegmentFacts([OperatorFacts(op, eager_kernel_name(op), outputs, [], notes)], [], {})


def _why_it_ends(net: CompiledNet, end: int) -> str:
    if end == len(net.ops):
        return "It ends with the net."
    if net.is_cut_before(end):
        return "It ends where shapes that repeat meet shapes that change from run to run."
    op = net.ops[end].op
    return f"It ends before {op.definition.type}, which {_why_eager(op)}."


def _why_eager(op: Operator) -> str:
    if isinstance(op, WorkspaceOperator):
        return "works on the workspace itself"
    return "gives results that are no numbers, or whose shapes are not known before it runs"
