"""What the compiler made of a net, as tables."""

from collections.abc import Iterator, Mapping, Sequence

from blobgraph.backends.interface import Form, Layout
from blobgraph.compiler.explain import OperatorFacts, SegmentFacts
from blobgraph.graph.displays import Display
from blobgraph.graph.operator import Operator
from blobgraph.runtime.explaining import Part
from blobgraph.view.tables import Table, counted, display_of, scaled

Numbers = Mapping[Operator | None, int]


def explanation(net_name: str, parts: Sequence[Part]) -> Display:
    """Operators are numbered as in the net, from 0."""
    operators = [facts for part in parts for facts in part.facts.operators]
    numbers: Numbers = {facts.op: number for number, facts in enumerate(operators)}
    pieces: list[Table | str] = [f'Net "{net_name}" has {counted(len(operators), "operator")}.']
    for title, facts, reason in parts:
        first, last = (numbers[each.op] for each in (facts.operators[0], facts.operators[-1]))
        span = f"operator {first}" if first == last else f"operators {first} to {last}"
        pieces += f"{title}: {span}. {reason}", _operator_table(facts.operators, numbers)
        pieces += _memory_plan(facts, numbers)
    return display_of(*pieces)


def _operator_table(operators: Sequence[OperatorFacts], numbers: Numbers) -> Table:
    table = Table((">#", "operator", "writes", "kernel", "steps and notes"))
    for facts in operators:
        kernel = f"fused into {numbers[facts.fused_into]}" if facts.fused_into else facts.kernel
        writes = [_output(name, form) for name, form in facts.outputs.items()]
        details = [*_without_repeats(facts.steps), *facts.notes]
        lead = [str(numbers[facts.op]), facts.op.definition.type, kernel]
        for row in range(max(len(writes), len(details), 1)):
            number, name, kernel = lead if row == 0 else ("", "", "")
            written, detail = ("".join(cells[row : row + 1]) for cells in (writes, details))
            table.add(number, name, written, kernel, detail)
    return table


def _output(name: str, form: Form) -> str:
    return f"{name} {form.spec}" + " channels last" * (form.layout is Layout.CHANNELS_LAST)


def _without_repeats(steps: Sequence[str]) -> Iterator[str]:
    for step in dict.fromkeys(steps):
        yield step + f" x{steps.count(step)}" * (steps.count(step) > 1)


def _memory_plan(facts: SegmentFacts, numbers: Numbers) -> list[Table | str]:
    if not facts.storages:
        return []
    table = Table(("memory for", ">first used by", ">size", "lies in"))
    for blob, writer, nbytes, place in facts.storages:
        table.add(blob or "(scratch)", str(numbers.get(writer, "")), _size(nbytes), place)
    arenas = [f"{_size(size)} on the {device.kind}" for device, size in facts.arena_sizes.items()]
    return [table, f"The arena takes {' and '.join(arenas) or 'no memory'}."]


def _size(nbytes: int) -> str:
    return scaled(nbytes, "B", 1024)
