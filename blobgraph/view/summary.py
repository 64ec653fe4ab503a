"""A net as a table of its operators."""

from collections.abc import Sequence

from blobgraph.graph.displays import Display
from blobgraph.graph.spec import FLOAT32, Spec
from blobgraph.view.outline import Outline, Pass
from blobgraph.view.tables import Table, display_of, printable, shortened


def summary_of(outline: Outline) -> Display:
    table = Table((">#", "operator", "outputs", "shape", ">parameters", ">FLOPs", "inputs"))
    has_passes = any(entry.part is not Pass.FORWARD for entry in outline.entries)
    for part in Pass:
        numbered = [(i, entry) for i, entry in enumerate(outline.entries) if entry.part is part]
        if numbered and has_passes:
            table.add_heading(part.value)
        for index, entry in numbered:
            shape = (
                "(error)" if entry.error else shape_text(entry.outputs[0]) if entry.outputs else ""
            )
            amounts = (f"{n:,}" if n else "" for n in (entry.parameters, entry.flops))
            cells = (
                entry.op.type,
                _listed(entry.op.output),
                shape,
                *amounts,
                _listed(entry.op.input),
            )
            table.add(str(index), *cells, is_alarming=bool(entry.error))
    return display_of(table, outline.totals(), *outline.notes())


def shape_text(spec: Spec | None) -> str:
    """With the dtype, unless that is float32."""
    return "?" if spec is None else str(list(spec.shape)) if spec.dtype == FLOAT32 else str(spec)


def _listed(names: Sequence[str], room: int = 36) -> str:
    """The first few names that fit, and the number of the others."""
    shown = [shortened(printable(name), 2 * room) for name in names[:3]]
    while len(shown) > 1 and len(", ".join(shown)) > room:
        shown.pop()
    return ", ".join(shown) + f" +{len(names) - len(shown)}" * (len(names) > len(shown))
