"""A document as one HTML page that opens offline, or as a fragment for a notebook."""

import base64
from collections.abc import Sequence
from functools import cache
from typing import Any

import jinja2

from ppl_em.report import svg
from ppl_em.report.document import Block, Document
from ppl_em.report.escaping import printable
from ppl_em.report.markdown import markdown_files


def report_files(document: Document) -> dict[str, str]:
    """`report.html`, and `report.md` with its figures."""
    page = _templates().get_template("report.html").render(document=document)
    return {"report.html": printable(page), **markdown_files(document)}


def fragment(blocks: Sequence[Block]) -> str:
    """The same blocks with no page around them, in the colours of whatever holds them."""
    macros: Any = _templates().get_template("blocks.html").module
    return printable(str(macros.fragment(blocks)))


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("ppl_em.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {
        "kind": lambda block: type(block).__name__,
        "mark": svg.mark,
        "size_of": svg.size_of,
        "embedded": lambda panel: f"data:image/svg+xml;base64,{base64.b64encode(panel.encode()).decode()}",
    }
    return templates
