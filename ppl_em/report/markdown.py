"""A document as Markdown, with its figures as files beside it."""

import re
from collections.abc import Iterator, Sequence

from ppl_em.report import svg
from ppl_em.report.document import Block, Document, Equations, Items, Picture, Table, Text
from ppl_em.report.escaping import for_markdown, printable

FIGURES = "report_figures"


def markdown_files(document: Document) -> dict[str, str]:
    figures: dict[str, str] = {}
    pieces = [f"# {for_markdown(document.title)}"]
    for heading, blocks in document.sections.items():
        pieces += [f"## {for_markdown(heading)}"] if blocks else []
        pieces += [piece for block in blocks for piece in _pieces(block, figures) if piece]
    return {"report.md": "\n\n".join(pieces) + "\n", **figures}


def _pieces(block: Block, figures: dict[str, str]) -> Iterator[str]:
    yield block.title and f"### {for_markdown(block.title)}"
    match block:
        case Text(text, "code"):
            yield _fenced(text)
        case Text(text, style):
            yield f"> **{for_markdown(text)}**" if style in ("good", "caution") else for_markdown(text)
        case Items(items):
            yield "\n".join(f"- **{for_markdown(lead)}** {for_markdown(rest)}" for lead, rest in items)
        case Equations(lines):
            yield _fenced("\n".join(f"{a} {sign} {b}" + (remark and f"    # {remark}") for a, sign, b, remark in lines))
        case Table(header, rows):
            yield _table(header, rows[: block.shown]) if block.shown else ""
            if rest := rows[block.shown :]:
                count = f"{len(rest)} {'more ' if block.shown else ''}rows"
                yield f"<details><summary>{count}</summary>\n\n{_table(header, rest)}\n\n</details>"
            yield for_markdown(block.caption)
        case Picture(title, caption):
            stem = "_".join(re.findall("[a-z0-9]+", title.lower().replace("'", "")))[:60] or "figure"
            name = f"{FIGURES}/{stem}.svg"
            name = f"{FIGURES}/{stem}_{len(figures) + 1}.svg" if name in figures else name
            figures[name] = svg.composed(block)
            yield f"![{for_markdown(re.sub(r'[][]', ' ', title))}]({name})"
            yield for_markdown(caption)


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{printable(text)}\n{fence}"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    first, *rest = (f"| {' | '.join(map(for_markdown, row))} |" for row in (header, *rows))
    return "\n".join([first, "|:--|" + "--:|" * (len(header) - 1), *rest])
