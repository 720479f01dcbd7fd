"""The little SVG that is written directly: legends, and panels laid side by side."""

import re
from html import escape

from ppl_em.report.document import Picture
from ppl_em.report.escaping import shortened, width_of

FONT = "font-family=\"'DejaVu Sans', Verdana, sans-serif\""
_MARKS = {
    "line": '<path d="M0 7h20" stroke="{}" stroke-width="2.5"/>',
    "dashed": '<path d="M0 7h20" stroke="{}" stroke-width="2" stroke-dasharray="5 3"/>',
    "dotted": '<path d="M0 7h20" stroke="{}" stroke-width="2" stroke-dasharray="2 2"/>',
    "dot": '<circle cx="10" cy="7" r="4.5" fill="{}"/>',
    "ring": '<circle cx="10" cy="7" r="4" fill="none" stroke="{}" stroke-width="1.5"/>',
    "area": '<rect x="2" y="1" width="16" height="12" fill="{}"/>',
}


def document(width: float, height: float, body: str, zoom: float = 1) -> str:
    """On white, so that it can be read in a dark theme too."""
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{zoom * width:g}pt" height="{zoom * height:g}pt" '
        f'viewBox="0 0 {width:g} {height:g}"><rect width="100%" height="100%" fill="#fff"/>{body}</svg>'
    )


def size_of(svg: str) -> tuple[float, float]:
    """In points."""
    width, height = re.findall(r'viewBox="0 0 ([\d.]+) ([\d.]+)"', svg)[0]
    return float(width), float(height)


def mark(colour: str, kind: str) -> str:
    """20 wide and 14 high."""
    return _MARKS[kind].format(escape(colour))


def composed(picture: Picture) -> str:
    """The legend and all the panels as one image."""
    sizes = [size_of(panel) for panel in picture.panels]
    across = min(len(sizes), 2 if len(sizes) == 4 else 3)
    pitch = max(width for width, _ in sizes)
    parts, x, y = [], 8.0, 4.0
    for label, colour, kind in picture.legend:
        length = 28 + 5.4 * width_of(label := shortened(label, 38))
        if x > 8 and x + length > across * pitch:
            x, y = 8, y + 14
        parts.append(
            f'<g transform="translate({x:g} {y:g}) scale(.75)">{mark(colour, kind)}'
            f'<text x="25" y="11" font-size="12" {FONT}>{escape(label)}</text></g>'
        )
        x += length
    y += 16 if picture.legend else 0
    for first in range(0, len(sizes), across):
        for place, panel in enumerate(picture.panels[first : first + across]):
            inner = re.sub(r'(width|height)="([\d.]+)pt"', r'\1="\2"', panel, count=2)
            parts.append(f'<g transform="translate({place * pitch:g} {y:g})">{inner}</g>')
        y += max(height for _, height in sizes[first : first + across])
    return document(across * pitch, y, "\n".join(parts), zoom=1.3 if across < 3 else 1) + "\n"
