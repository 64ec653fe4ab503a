"""A diagram's panels as SVG, HTML and DOT."""

import itertools
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from blobgraph.view.diagram import Node, Panel
from blobgraph.view.dot import Graph
from blobgraph.view.layout import Place, Point, lay_out
from blobgraph.view.outline import Pass
from blobgraph.view.tables import ALARM, FRAME, markup, paragraph

_COLOURS = {Pass.FORWARD: "#3b82f6", Pass.BACKWARD: "#ea8a1a", Pass.UPDATE: "#22a06b"}
_GREY = "#8b929c"
_MARGIN, _TITLE, _PADDING, _ARROW = 14, 22, 9, 5
# In a monospaced font, the width of a text follows from its length.
_FONT = 'font-family="ui-monospace,Menlo,Consolas,DejaVu Sans Mono,monospace" font-size="11"'
_LETTER, _SMALLEST_ZOOM = 6.65, 0.65
_OWN_THEME = (
    "<style>.blobgraph{color:#1f2328}.blobgraph-ground{fill:#fff}"
    "@media(prefers-color-scheme:dark){.blobgraph{color:#e6edf3}.blobgraph-ground{fill:#0d1117}}"
    "</style>"
)


class _Figure(NamedTuple):
    width: float
    height: float
    shapes: str


def as_svg(panels: Sequence[Panel], caption: str) -> str:
    """A file of its own, with the panels side by side. It follows the viewer's colour scheme."""
    figures = list(map(_figure, panels))
    *lefts, right = itertools.accumulate(
        (f.width + _MARGIN for f in figures), initial=float(_MARGIN)
    )
    top = _MARGIN + _TITLE
    body = "".join(
        f'<g transform="translate({left:.0f},{top})">{figure.shapes}</g>'
        for left, figure in zip(lefts, figures)
    )
    ground = '<rect class="blobgraph-ground" width="100%" height="100%" fill="#fff"/>'
    whole = _Figure(
        max(right, _width(caption) + 2 * _MARGIN),
        top + max((figure.height for figure in figures), default=0) + _MARGIN,
        _OWN_THEME + ground + _text(_MARGIN, _MARGIN + 10, caption) + body,
    )
    return _document(whole, 'class="blobgraph"')


def as_html(panels: Sequence[Panel], caption: str, notes: Sequence[str]) -> str:
    """The panels take the page's colours, and move below each other where it is narrow."""
    figures = "".join(
        f'<div style="max-width:100%;overflow-x:auto">{_in_page(_figure(panel))}</div>'
        for panel in panels
    )
    row = (
        f'<div style="display:flex;flex-wrap:wrap;gap:10px;align-items:flex-start">{figures}</div>'
    )
    return FRAME.format("".join(map(paragraph, [caption, *notes])) + row)


def _in_page(figure: _Figure) -> str:
    """It shrinks to fit for as long as it can be read, and then scrolls."""
    least = f"min-width:{figure.width * _SMALLEST_ZOOM:.0f}px"
    return _document(figure, f'style="display:block;max-width:100%;height:auto;{least}"')


def as_dot(panels: Sequence[Panel], caption: str) -> str:
    clusters = list(map(_cluster, panels))
    return Graph("net", {"label": caption, "labelloc": "t"}, clusters=clusters).text()


def _cluster(panel: Panel) -> Graph[str]:
    part = panel.part.value
    cluster = Graph[str](part, {"label": panel.title, "color": _COLOURS[panel.part]})
    for index, node in enumerate(panel.nodes):
        cluster.nodes[f"{part}{index}"] = {
            "label": "\n".join(filter(None, [node.name, node.detail, node.shape])),
            "shape": "box3d" if node.is_folded else "box" if node.detail else "ellipse",
        }
    for source, target in panel.edges:
        cluster.add_edge(f"{part}{source}", f"{part}{target}")
    return cluster


def _document(figure: _Figure, attributes: str) -> str:
    width, height = round(figure.width), round(figure.height)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" {_FONT} {attributes}>{figure.shapes}</svg>'
    )


def _width(text: str) -> float:
    return _LETTER * sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _size(node: Node) -> Point:
    heading = _width(f"{node.name} {node.shape}".strip())
    return max(heading, _width(node.detail)) + 2 * _PADDING, 36 if node.detail else 22


def _figure(panel: Panel) -> _Figure:
    """The backward pass flows upwards, so that it mirrors the forward one."""
    is_upward = panel.part is Pass.BACKWARD
    edges = [(b, a) for a, b in panel.edges] if is_upward else panel.edges
    layout, colour = lay_out(list(map(_size, panel.nodes)), edges), _COLOURS[panel.part]
    inner = max(layout.width, _width(panel.title))
    width, height = inner + 2 * _MARGIN, layout.height + 2 * _MARGIN + _TITLE
    shapes = [_edge(route[::-1] if is_upward else route) for route in layout.routes]
    shapes += [_box(node, place, colour) for node, place in zip(panel.nodes, layout.places)]
    frame = (
        f'<rect x=".5" y=".5" width="{width - 1.5:.0f}" height="{height - 1.5:.0f}" rx="8" '
        f'fill="none" stroke="{colour}" stroke-opacity=".45" stroke-dasharray="4 3"/>'
        f'<g color="{colour}" font-weight="bold">{_text(_MARGIN, _MARGIN + 6, panel.title)}</g>'
    )
    shift = f"translate({(width - layout.width) / 2:.0f},{_MARGIN + _TITLE})"
    return _Figure(width, height, f'{frame}<g transform="{shift}">{"".join(shapes)}</g>')


def _edge(route: list[Point]) -> str:
    tip_x, tip_y = route[-1]
    base = tip_y - _ARROW if tip_y > route[0][1] else tip_y + _ARROW
    curves = "".join(
        f"C{x0:.0f} {(y0 + y1) / 2:.0f} {x1:.0f} {(y0 + y1) / 2:.0f} {x1:.0f} {y1:.0f}"
        for (x0, y0), (x1, y1) in itertools.pairwise([*route[:-1], (tip_x, base)])
    )
    return (
        f'<path d="M{route[0][0]:.0f} {route[0][1]:.0f}{curves}" fill="none" stroke="{_GREY}"/>'
        f'<path d="M{tip_x:.0f} {tip_y:.0f}l-3 {base - tip_y:.0f}h6z" fill="{_GREY}"/>'
    )


def _box(node: Node, place: Place, colour: str) -> str:
    colour = ALARM if node.is_wrong else colour if node.detail else _GREY
    left, top = round(place.x - place.width / 2), round(place.y - place.height / 2)
    outline = (
        f'<rect x="{left}" y="{top}" width="{place.width:.0f}" height="{place.height:.0f}" '
        f'rx="{5 if node.detail else 11}" fill="{colour}" stroke="{colour}" '
        + ('fill-opacity=".26" stroke-width="2.2"/>' if node.is_folded else 'fill-opacity=".1"/>')
    )
    heading = (
        f'<text x="{place.x:.0f}" y="{top + 15}" fill="currentColor">'
        f'<tspan font-weight="bold">{markup(node.name)}</tspan>'
        + f'<tspan fill-opacity=".7"> {markup(node.shape)}</tspan>' * bool(node.shape)
        + "</text>"
    )
    detail = _text(place.x, top + 29, node.detail) if node.detail else ""
    tooltip = f"<title>{markup(node.tooltip)}</title>"
    return f'<g text-anchor="middle">{tooltip}{outline}{heading}{detail}</g>'


def _text(x: float, y: float, text: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" fill="currentColor">{markup(text)}</text>'
