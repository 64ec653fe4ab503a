"""What nets, workspaces and profiles call to show themselves; see `graph/displays.py`."""

from collections.abc import Sequence

from blobgraph.graph.displays import Display, Shapes
from blobgraph.view.blobs import blob_table
from blobgraph.view.diagram import panels_of
from blobgraph.view.explanations import explanation
from blobgraph.view.outline import Outline, outline_of
from blobgraph.view.picture import as_dot, as_html, as_svg
from blobgraph.view.profiles import profile_table
from blobgraph.view.summary import summary_of

__all__ = ["blob_table", "drawing", "drawing_of", "explanation", "profile_table", "summary"]


def summary(source: object, shapes: Shapes | None) -> Display:
    return summary_of(outline_of(source, shapes))


def drawing(
    source: object,
    shapes: Shapes | None,
    max_boxes: int | None,
    unfold: Sequence[str],
    only: Sequence[str],
) -> Display:
    return drawing_of(outline_of(source, shapes), max_boxes, unfold, only)


def drawing_of(
    outline: Outline, max_boxes: int | None, unfold: Sequence[str], only: Sequence[str]
) -> Display:
    """A drawing, which shows as the summary in a terminal."""
    panels, caption = panels_of(outline, max_boxes, unfold, only), outline.totals()
    return Display(
        svg=lambda: as_svg(panels, caption),
        html=lambda: as_html(panels, caption, outline.notes()),
        dot=lambda: as_dot(panels, caption),
        txt=lambda: str(summary_of(outline)),
    )
