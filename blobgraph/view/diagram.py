"""What a drawing of a net shows: for each pass, labelled nodes and the edges between them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import NamedTuple

from blobgraph.errors import did_you_mean, require
from blobgraph.graph.operator import OPERATORS, Operator
from blobgraph.graph.scope import SEPARATOR
from blobgraph.graph.spec import Spec
from blobgraph.proto.caffe2_pb2 import OperatorDef
from blobgraph.view.folding import Box, Flow, fold, shared_scope
from blobgraph.view.labels import LONGEST, labels_for
from blobgraph.view.outline import Entry, Outline, Pass
from blobgraph.view.summary import shape_text
from blobgraph.view.tables import counted, printable, scaled, shortened

_LONGEST_DETAIL, _MOST_LINES, _MOST_INPUTS = 30, 24, 8


class Node(NamedTuple):
    name: str
    shape: str
    detail: str
    """The types of its operators. It is empty for an input."""
    tooltip: str
    is_folded: bool = False
    is_wrong: bool = False


class Panel(NamedTuple):
    part: Pass
    title: str
    nodes: list[Node]
    edges: list[tuple[int, int]]


def panels_of(
    outline: Outline, max_boxes: int | None, unfold: Sequence[str], only: Sequence[str]
) -> list[Panel]:
    require(
        max_boxes is None or (isinstance(max_boxes, Integral) and max_boxes > 0),
        f"max_boxes must be a positive whole number, or None, not {max_boxes!r}.",
    )
    forward = [entry for entry in outline.entries if entry.part is Pass.FORWARD]
    scope = shared_scope([_without_net(entry.name, outline) for entry in forward])

    def short(name: str) -> str:
        name = _without_net(name, outline)
        return name.lstrip("_").removeprefix(scope) if scope else name

    def starts_with(prefixes: Sequence[str]) -> Callable[[Entry], bool]:
        starts = tuple(prefix.removesuffix("*") for prefix in prefixes)
        return lambda e: any(n.startswith(starts) for n in (e.name, short(e.name).lstrip("_")))

    for prefix in (*unfold, *only):
        if not any(map(starts_with([prefix]), outline.entries)):
            hint = did_you_mean(prefix, {short(entry.name) for entry in forward})
            require(False, f'No operator of "{outline.name}" writes a blob "{prefix}...".{hint}')
    shown = list(filter(starts_with(only or [""]), outline.entries))
    specs = {printable(n): spec for e in forward for n, spec in zip(e.op.output, e.outputs)}
    panels = []
    for part in Pass:
        if not (flow := Flow([entry for entry in shown if entry.part is part])).entries:
            continue
        is_open = starts_with([""] if max_boxes is None else unfold)
        if part is Pass.UPDATE:  # it does the same to every parameter
            boxes = flow.boxes({e: e if max_boxes is None else e.op.type for e in flow.entries})
        else:
            boxes = fold(flow, lambda e: short(e.name), max_boxes or len(shown), is_open)
        index = {box: number for number, box in enumerate(boxes)}
        labels = labels_for([[short(entry.name) for entry in box.entries] for box in boxes])
        nodes = [_node(box, label, specs) for box, label in zip(boxes, labels)]
        edges = [(index[source], index[box]) for box in boxes for source in box.sources]
        for node, readers in _inputs(flow, boxes, outline, short) if part is Pass.FORWARD else ():
            edges += [(len(nodes), index[box]) for box in readers]
            nodes.append(node)
        title = part.value + f", in {scope}" * bool(scope and part is Pass.FORWARD)
        panels.append(Panel(part, shortened(title, LONGEST), _told_apart(nodes), edges))
    return panels


def _without_net(name: str, outline: Outline) -> str:
    """A name that was made up has the net's name in it, which looks like a scope but is none."""
    net = printable(outline.name) + SEPARATOR
    return name.removeprefix(net).replace(SEPARATOR + net, SEPARATOR)


def _told_apart(nodes: Sequence[Node]) -> list[Node]:
    """Of nodes that would look the same, as when a blob is written again, number the later ones."""
    distinct: dict[tuple[str, str], Node] = {}
    repeats = Counter[tuple[str, str]]()
    for node in nodes:
        name, look = node.name, (node.name, node.detail)
        while (name, node.detail) in distinct:
            repeats[look] += 1
            name = f"{node.name} ({repeats[look] + 1})"
        distinct[name, node.detail] = node._replace(name=name)
    return list(distinct.values())


def _node(box: Box, name: str, specs: Mapping[str, Spec | None]) -> Node:
    """`specs` are those of the forward pass. A gradient has the spec of its blob."""
    entries, last = box.entries, box.entries[-1]
    spec = specs.get(entries[0].name) if last.part is Pass.BACKWARD else [*last.outputs, None][0]
    shape, detail = shape_text(spec) if spec else "", _types(entries)
    if last.part is Pass.UPDATE and len(entries) > 1:
        name, shape, detail = printable(last.op.type), "", counted(len(entries), "operator")
    lines = [
        line for entry in entries[: _MOST_LINES + 1] for line in _describe(entry, len(entries))
    ]
    parameters, flops = sum(e.parameters for e in entries), sum(e.flops for e in entries)
    totals = [counted(parameters, "parameter")] * bool(parameters) + [scaled(flops, "FLOP")] * bool(
        flops
    )
    errors = [str(entry.error) for entry in entries if entry.error]
    tooltip = "\n".join([*_at_most(lines), *totals, *errors[:1]])
    return Node(name, shape, detail, tooltip, len(entries) > 1, bool(errors))


def _types(entries: Sequence[Entry]) -> str:
    """The operators' types: in order if that fits, else counted, else only the main one."""
    types = [printable(entry.op.type) for entry in entries]
    counts = Counter(types)
    main = max(entries, key=lambda e: (_counts_flops(e.op), counts[printable(e.op.type)])).op.type
    tallies = {name: f"{count} {name}".removeprefix("1 ") for name, count in counts.items()}
    rest = len(types) - counts[printable(main)]
    for wording in types if len(counts) > 1 else tallies.values(), tallies.values():
        if len(text := ", ".join(wording)) <= _LONGEST_DETAIL:
            return text
    return shortened(tallies[printable(main)], _LONGEST_DETAIL) + f", {rest} more" * bool(rest)


def _counts_flops(op: OperatorDef) -> bool:
    return OPERATORS.get(op.type, Operator).flops is not Operator.flops


def _describe(entry: Entry, among: int) -> list[str]:
    op = entry.op
    reads = [f"{printable(n)} {shape_text(spec)}" for n, spec in zip(op.input, entry.inputs)]
    writes = [f"{printable(n)} {shape_text(spec)}" for n, spec in zip(op.output, entry.outputs)]
    if among > 1:
        return [" ".join([printable(op.type), *writes[:1]])]
    return [printable(op.type), *(f"reads {r}" for r in reads), *(f"writes {w}" for w in writes)]


def _at_most(lines: list[str]) -> list[str]:
    return lines[:_MOST_LINES] + ["…"] * (len(lines) > _MOST_LINES)


def _inputs(
    flow: Flow, boxes: list[Box], outline: Outline, short: Callable[[str], str]
) -> list[tuple[Node, tuple[Box, ...]]]:
    """A node for each input, and its readers. Of many, those with the same readers share one."""
    readers: dict[str, dict[Box, None]] = defaultdict(dict)
    shapes = {}
    for box in boxes:
        for entry in box.entries:
            for name, spec in zip(entry.op.input, entry.inputs):
                if name in flow.inputs[entry] and name not in outline.parameters:
                    readers[printable(name)][box] = None
                    shapes[printable(name)] = shape_text(spec) if spec else ""
    groups = defaultdict(list)
    for name, its_readers in readers.items():
        kind = None if len(readers) > _MOST_INPUTS else name
        groups[kind, tuple(its_readers)].append(name)
    labels = labels_for([list(map(short, names)) for names in groups.values()])
    return [
        (
            Node(
                label,
                shapes[names[0]] if len(names) == 1 else counted(len(names), "input"),
                "",
                "\n".join(_at_most([f"{name} {shapes[name]}" for name in names])),
            ),
            its_readers,
        )
        for label, ((_, its_readers), names) in zip(labels, groups.items())
    ]
