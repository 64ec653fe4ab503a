"""Tables and paragraphs as text or HTML, and the formatting of numbers and names."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from blobgraph.graph.displays import Display

ALARM = "#e5484d"
# Colours are left to the page or are translucent, so that they suit light and dark themes alike.
# The classes keep MathJax from typesetting names that have dollar signs.
FRAME = (
    '<div class="tex2jax_ignore mathjax_ignore" '
    'style="font:13px/1.4 system-ui,sans-serif;margin-bottom:8px">{}</div>'
)


def printable(text: str | bytes) -> str:
    """The text, with escapes for what could steer a terminal or break an XML file."""
    text = text.decode(errors="backslashreplace") if isinstance(text, bytes) else text
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def markup(text: str) -> str:
    """The text as it must stand in HTML or SVG to stay text. Its line breaks are kept."""
    return html.escape("\n".join(map(printable, text.split("\n"))))


def shortened(text: str, most: int) -> str:
    head = (most - 1) // 2
    return text if len(text) <= most else f"{text[:head]}…{text[head + 1 - most :]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def scaled(amount: float, unit: str = "", base: int = 1000) -> str:
    """Such as "4.09 GFLOP" or "12 KiB"."""
    prefixes = ["", "k", "M", "G", "T"] if base == 1000 else ["", "Ki", "Mi", "Gi", "Ti"]
    while amount >= 999.5 and len(prefixes) > 1:
        amount, prefixes = amount / base, prefixes[1:]
    return f"{amount:.3g} {prefixes[0]}{unit}".strip()


class Row(NamedTuple):
    cells: Sequence[str]
    is_alarming: bool = False
    is_heading: bool = False


@dataclass
class Table:
    """A column whose name starts with ">" is aligned to the right."""

    columns: Sequence[str]
    rows: list[Row] = field(default_factory=list)

    def add(self, *cells: str, is_alarming: bool = False) -> None:
        self.rows.append(Row([printable(cell) for cell in cells], is_alarming))

    def add_heading(self, text: str) -> None:
        self.rows.append(Row([text], is_heading=True))

    def as_text(self) -> str:
        rows = [Row([name.lstrip(">") for name in self.columns]), *self.rows]
        widths = [
            max(map(len, cells)) for cells in zip(*(r.cells for r in rows if not r.is_heading))
        ]

        def line(row: Row) -> str:
            if row.is_heading:
                return f"-- {row.cells[0]} --"
            return "  ".join(
                cell.rjust(width) if name.startswith(">") else cell.ljust(width)
                for cell, width, name in zip(row.cells, widths, self.columns)
            ).rstrip()

        return "\n".join(map(line, rows))

    def as_html(self) -> str:
        def cells(tag: str, texts: Sequence[str], more: str = "") -> str:
            return "".join(
                f'<{tag} style="text-align:{"right" if name.startswith(">") else "left"};'
                f'padding:2px 10px;white-space:nowrap;max-width:none{more}">{markup(text)}</{tag}>'
                for name, text in zip(self.columns, texts)
            )

        def line(row: Row) -> str:
            if row.is_heading:
                return (
                    f'<tr><th colspan="{len(self.columns)}" style="text-align:left;'
                    f'padding:2px 10px;background:#8883">{markup(row.cells[0])}</th></tr>'
                )
            alarm = f";color:{ALARM};font-weight:600" * row.is_alarming
            return f'<tr style="border-top:1px solid #8883">{cells("td", row.cells, alarm)}</tr>'

        head = cells("th", [name.lstrip(">") for name in self.columns])
        return (
            '<div style="max-height:600px;overflow:auto;margin:4px 0">'
            '<table style="border-collapse:collapse;font:inherit;margin:0;table-layout:auto;'
            f'font-variant-numeric:tabular-nums"><thead><tr>{head}</tr></thead>'
            f"<tbody>{''.join(map(line, self.rows))}</tbody></table></div>"
        )


def text_of(*parts: Table | str) -> str:
    """Tables and paragraphs in turn."""
    return "\n\n".join(
        part.as_text() if isinstance(part, Table) else "\n".join(map(printable, part.split("\n")))
        for part in parts
    )


def html_of(*parts: Table | str) -> str:
    return FRAME.format(
        "".join(p.as_html() if isinstance(p, Table) else paragraph(p) for p in parts)
    )


def paragraph(text: str) -> str:
    return f'<div style="white-space:pre-wrap;margin:4px 0">{markup(text)}</div>'


def display_of(*parts: Table | str) -> Display:
    return Display(txt=lambda: text_of(*parts), html=lambda: html_of(*parts))
