"""The model as boxes and arrows, in three columns so that it fits a phone: parameters, latents, data."""

from collections import defaultdict
from html import escape
from typing import NamedTuple

from ppl_em.reader.equations import Statement
from ppl_em.report import svg
from ppl_em.report.document import Picture, some_of
from ppl_em.report.escaping import shortened, width_of

_WIDTH, _HEIGHT, _ACROSS, _DOWN, _MARGIN = 74, 26, 96, 34, 10
_MERGED_FROM, _MOST_BOXES = 4, 40
_COLUMNS = {"parameter": 0, "latent": 1, "derived": 1, "potential": 1, "observed": 2}
_FILLS = {
    "parameter": "#d7e8f3",
    "latent": "#fde7b8",
    "observed": "#c5ccd6",
    "derived": "#dcf0e5",
    "potential": "#f5dbe8",
}


class _Box(NamedTuple):
    role: str
    label: str
    detail: str
    uses: set[str]


def shape_text(shape: tuple[int, ...]) -> str:
    return " × ".join(f"{length:,}" for length in shape)


def _boxes(statements: list[Statement]) -> dict[str, _Box]:
    """Many variables that play the same part, as a survey's items do, share a box."""
    roles = {statement.name: statement.role for statement in statements}
    users = defaultdict(set)
    for statement in statements:
        for name in statement.uses:
            users[name].add(statement.role)
    alike = defaultdict(list)
    for own in statements:
        latents = frozenset(name for name in own.uses if roles[name] == "latent")
        family = own.definition.partition("(")[0]
        alike[own.role, family, latents, frozenset(users[own.name])].append(own)
    sets = [
        members
        for group in alike.values()
        for members in ([group] if len(group) >= _MERGED_FROM else [[own] for own in group])
    ]
    home = {own.name: members[0].name for members in sets for own in members}
    return {
        members[0].name: _Box(
            members[0].role,
            members[0].name,
            f"and {len(members) - 1} more" if len(members) > 1 else shape_text(members[0].shape),
            {home[name] for own in members for name in own.uses} - {members[0].name},
        )
        for members in sets
    }


def _places(boxes: dict[str, _Box]) -> dict[str, tuple[int, float]]:
    """Columns and rows. The middle column keeps clear of the arrows that cross it."""

    def feeds(name: str, role: str) -> bool:
        return any(name in box.uses and box.role == role for box in boxes.values())

    of_role = {role: [name for name, box in boxes.items() if box.role == role] for role in _COLUMNS}
    parameters = sorted(of_role["parameter"], key=lambda name: (not feeds(name, "latent"), not feeds(name, "observed")))
    first = max(len(of_role["latent"]) - sum(feeds(name, "latent") for name in parameters), 0)
    crossing = [name for name in parameters if feeds(name, "observed")]
    places: dict[str, tuple[int, float]] = {name: (0, first + row) for row, name in enumerate(parameters)}
    places |= {name: (1, row) for row, name in enumerate(of_role["latent"])}
    rows = [places[name][1] for name in crossing]
    top = max(sum(rows) / len(rows) - (len(of_role["observed"]) - 1) / 2, len(of_role["latent"])) if rows else 0
    places |= {name: (2, top + row) for row, name in enumerate(of_role["observed"])}
    below = max([len(of_role["latent"]) - 1, *rows, *([top + len(of_role["observed"]) - 1] if rows else [])]) + 1
    return places | {name: (1, below + row) for row, name in enumerate(of_role["derived"] + of_role["potential"])}


def _arrow(start: tuple[float, float], end: tuple[float, float]) -> str:
    (x, y), (to_x, to_y) = start, end
    y, to_y = y + _HEIGHT / 2, to_y + _HEIGHT / 2
    if to_x > x:
        # An arrow turns in the gap just before its box, so that it runs through no other.
        path = f"M{x + _WIDTH} {y}H{to_x - _ACROSS + _WIDTH}C{to_x - 8} {y} {to_x - 20} {to_y} {to_x - 4} {to_y}"
    else:
        side = max(x, to_x) + _WIDTH + 16
        path = f"M{x + _WIDTH} {y}C{side} {y} {side} {to_y} {to_x + _WIDTH + 4} {to_y}"
    return f'<path d="{path}" fill="none" stroke="#5b6673" stroke-width=".8" marker-end="url(#head)"/>'


def diagram(statements: list[Statement]) -> Picture:
    every = _boxes(statements)
    kept = sorted(
        every, key=lambda name: ["latent", "observed", "parameter", "derived", "potential"].index(every[name].role)
    )
    boxes = {name: box for name, box in every.items() if name in kept[:_MOST_BOXES]}
    corners = {name: (4 + _ACROSS * column, _MARGIN + _DOWN * row) for name, (column, row) in _places(boxes).items()}
    parts = [
        '<marker id="head" viewBox="0 0 6 6" refX="2" refY="3" markerWidth="6" markerHeight="6" orient="auto">'
        '<path d="M0 0L6 3L0 6z" fill="#5b6673"/></marker>'
    ]
    parts += [
        _arrow(corners[used], corners[name])
        for name, box in boxes.items()
        for used in sorted(box.uses)
        if used in boxes
    ]
    for name, box in boxes.items():
        (x, y), label = corners[name], shortened(box.label, 17)
        parts.append(
            f'<rect x="{x}" y="{y}" width="{_WIDTH}" height="{_HEIGHT}" rx="6" fill="{_FILLS[box.role]}"/>'
            f'<g text-anchor="middle" {svg.FONT}><text x="{x + _WIDTH / 2}" y="{y + (12 if box.detail else 16)}" '
            f'font-size="{min(9.5, 122 / max(width_of(label), 1)):.1f}">{escape(label)}</text>'
            f'<text x="{x + _WIDTH / 2}" y="{y + 22}" font-size="7.5" fill="#4b5560">{box.detail}</text></g>'
        )
    height = max(y for _, y in corners.values()) + _HEIGHT + _MARGIN
    legend = [(role, fill, "area") for role, fill in _FILLS.items() if any(box.role == role for box in boxes.values())]
    caption = "An arrow runs from a variable to those that depend on it. Under a name is its shape."
    caption += some_of(len(boxes), len(every), "boxes")
    return Picture("Diagram", caption, [svg.document(2 * _ACROSS + _WIDTH + 20, height, "".join(parts))], legend)
