"""A report as plain data, from which both the page and the Markdown are written.

All text is plain: each writer escapes it. `page.report_files(document)` gives the files for `write_folder`.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Text:
    """`style` is "plain", "note", "code", or for a verdict "good" or "caution"."""

    text: str
    style: str = "plain"
    title: str = ""


@dataclass(frozen=True)
class Items:
    """A list of pairs: a few leading words, and the rest."""

    items: Sequence[Sequence[str]]
    title: str = ""


@dataclass(frozen=True)
class Equations:
    """Each line is a left side, a relation, a right side and a remark."""

    lines: Sequence[Sequence[str]]
    title: str = ""


@dataclass(frozen=True)
class Table:
    """Each row starts with its label. Rows past `shown` are folded away."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""
    caption: str = ""
    shown: int = 40

    @classmethod
    def of(cls, frame: pd.DataFrame, title: str = "", caption: str = "", shown: int = 40) -> "Table":
        """From a frame whose cells are already written as they should be read."""
        rows = [list(map(str, row)) for row in frame.itertuples(name=None)]
        return cls([str(frame.index.name or ""), *map(str, frame.columns)], rows, title, caption, shown)


@dataclass(frozen=True)
class Picture:
    """Small panels that reflow, under one legend.

    Attributes
    ----------
    panels
        Each an SVG document, as `drawing.finished` gives.
    legend
        For each entry its label, colour and mark: "line", "dashed", "dotted", "dot", "ring" or "area".
    """

    title: str
    caption: str
    panels: Sequence[str]
    legend: Sequence[Sequence[str]] = ()


type Block = Text | Items | Equations | Table | Picture
_BLOCKS = {kind.__name__: kind for kind in (Text, Items, Equations, Table, Picture)}


@dataclass(frozen=True)
class Document:
    """`sections` maps each heading to its blocks."""

    title: str
    sections: dict[str, list[Block]] = field(default_factory=dict)

    def as_record(self) -> dict[str, Any]:
        sections = {
            heading: [{"block": type(block).__name__, **asdict(block)} for block in blocks]
            for heading, blocks in self.sections.items()
        }
        return {"title": self.title, "sections": sections}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Document":
        def block(fields: dict[str, Any]) -> Block:
            return _BLOCKS[fields["block"]](**{name: value for name, value in fields.items() if name != "block"})

        return cls(record["title"], {heading: list(map(block, own)) for heading, own in record["sections"].items()})

    def with_text(self, title: str, text: str) -> "Document":
        """With other text in the block of this title."""
        sections = {
            heading: [replace(b, text=text) if isinstance(b, Text) and b.title == title else b for b in blocks]
            for heading, blocks in self.sections.items()
        }
        return replace(self, sections=sections)


def some_of(shown: int, total: int, what: str) -> str:
    """A sentence for a caption, if anything was left out."""
    return f" Shown are {shown:,} of the {total:,} {what}." if shown < total else ""


def attempted(what: str, make: Callable[..., Iterable[Block]], *arguments: Any) -> list[Block]:
    """The blocks, or as many as were made and a note: a figure that fails must not cost the results."""
    blocks: list[Block] = []
    try:
        for block in make(*arguments):
            blocks.append(block)
    except Exception as error:
        # The error's own words may hold paths of this machine.
        blocks.append(Text(f"{what} could not be shown for this model ({type(error).__name__}).", "note"))
    return blocks
