"""What all the figures share: colours, settings, and panels that are legible on a phone.

Within `drawing()`, draw on `panel(...)` and put `finished(axes)` among a `Picture`'s panels.
"""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from ppl_em.report.escaping import folded, shortened, width_of

POSTERIOR, EM, MAP, DATA = "#2a6f97", "#d1495b", "#222222", "#aab4c2"
# Okabe and Ito's colours, which colour-blind readers can tell apart, and two more.
STATES = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#6a3d9a", "#8c6d31")
_WIDTH, _CHARACTER = 3.4, 0.07
_SETTINGS: Any = {
    # Users' labels are text, not mathematics, and the browser draws them with whatever fonts their script needs.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "ppl_em",
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 8.5,
    "axes.titlesize": 9.5,
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 6),
    "axes.formatter.offset_threshold": 3,
}


@contextmanager
def drawing() -> Iterator[None]:
    """The same look whatever style the user has set."""
    defaults: Any = {name: value for name, value in mpl.rcParamsDefault.items() if not name.startswith("backend")}
    with mpl.rc_context(defaults | _SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def panel(title: object = "", across: object = "", up: object = "", height: float = 2.2) -> Any:
    """The axes of a figure of their own, with its title and the labels of the two axes. `height` is in inches."""
    axes = Figure((_WIDTH, height)).add_axes((0, 0, 1, 1))
    axes.figure.suptitle(shortened(title, 40), y=1 - 0.06 / height, fontsize=9.5)
    axes.set(xlabel=shortened(across, 40), ylabel=shortened(up, int(11 * height)))
    # An offset above the axis would run into the title.
    axes.ticklabel_format(axis="y", useOffset=False, scilimits=(-5, 10))
    axes.locator_params(nbins=5, steps=[1, 2, 5, 10], min_n_ticks=3)
    return axes


def rows_panel(
    labels: Sequence[object], title: object = "", across: object = "", pitch: float = 0.22, widest: int = 22
) -> Any:
    """A panel with a row for each label, from the top down at 0, 1, 2 and so on."""
    texts = [folded(label, widest) for label in labels]
    pitch = max(pitch, 0.31) if any("\n" in text for text in texts) else pitch
    axes = panel(title, across, height=0.4 + 0.2 * bool(title) + 0.2 * bool(across) + pitch * max(len(labels), 2))
    axes.set_yticks(range(len(labels)), texts, linespacing=1.0)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    return axes


def colour_of(state: Any) -> Any:
    return np.array(STATES)[np.asarray(state) % len(STATES)]


def evenly(count: int, most: int) -> np.ndarray:
    """At most so many of the positions below `count`, from all along them."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def in_panels(rows: int, most: int = 12) -> list[np.ndarray]:
    """Row numbers, shared evenly among as few panels as will hold them."""
    return np.array_split(np.arange(rows), -(-rows // most))


def finished(axes: Any, margin: float = 0.0, below: float = 0.0) -> str:
    """The panel as SVG, with at least `margin` inches on the left, and `below` more inches for slanted labels.

    The margins are worked out from the labels, since a layout engine would draw the panel twice.
    """
    figure, height = axes.figure, axes.figure.get_figheight()
    ticks = axes.yaxis.get_major_formatter().format_ticks(axes.get_yticks())
    widest = max((width_of(line) for tick in ticks for line in tick.splitlines()), default=0)
    # An axis learns its offset when its ticks are written.
    axes.xaxis.get_major_formatter().format_ticks(axes.get_xticks())
    left = max(margin, 0.22 + _CHARACTER * widest + 0.2 * bool(axes.get_ylabel()))
    bottom = below + 0.3 + 0.18 * bool(axes.get_xlabel() or axes.xaxis.get_major_formatter().get_offset())
    top = 0.1 + 0.18 * bool(figure.get_suptitle() or axes.yaxis.get_major_formatter().get_offset())
    axes.set_position((left / _WIDTH, bottom / height, 1 - (left + 0.22) / _WIDTH, 1 - (bottom + top) / height))
    buffer = io.StringIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    svg = buffer.getvalue()
    # A hundredth of a point is precise enough, and halves the size.
    svg = re.sub(
        r' [dxy]="[^"]*"', lambda path: re.sub(r"(\.\d\d)\d+| (?=\n)", r"\1", path[0]), svg[svg.index("<svg") :]
    )
    return re.sub(r"\n\s*", " ", svg)
