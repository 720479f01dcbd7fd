"""What all the figures share: colours, settings, and embedding."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib as mpl

POSTERIOR, EM, MAP, DATA = "#2a6f97", "#d1495b", "#222222", "#8d99ae"
_SETTINGS: Any = {
    # Users' labels are text, not mathematics, and the browser draws them with whatever fonts their script needs.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "ppl_em",
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "interactive": False,
}


class Picture(NamedTuple):
    title: str
    caption: str
    source: str
    width: int


@contextmanager
def drawing() -> Iterator[None]:
    with mpl.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def picture(figure: Any, title: str, caption: str) -> Picture:
    """Embed a figure, and close it."""
    import matplotlib.pyplot as plt

    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", dpi=130, metadata={"Date": None, "Creator": None})
    plt.close(figure)
    source = f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
    return Picture(title, caption, source, round(figure.get_figwidth() * 100))


def shortened(label: str, most: int = 36) -> str:
    return label if len(label) <= most else f"{label[: most // 2]}…{label[-(most // 2) + 1 :]}"
