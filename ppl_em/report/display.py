"""Results in a notebook, and under `print`."""

import textwrap
from collections.abc import Iterator, Sequence

import pandas as pd

from ppl_em.analysis.compare import Comparison
from ppl_em.analysis.em_fit import EMFit
from ppl_em.analysis.posterior import MAPFit
from ppl_em.findings import Finding
from ppl_em.likelihood.quantities import scalar_labels
from ppl_em.report.document import Block, Items, Table, Text, some_of
from ppl_em.report.escaping import one_line, shortened, width_of
from ppl_em.report.numbers import BRIEF, rounded
from ppl_em.report.page import fragment
from ppl_em.report.tables import by_mode

_LINE, _MOST_ROWS = 100, 40


def comparison_html(comparison: Comparison) -> str:
    return fragment(_comparison_blocks(comparison))


def comparison_text(comparison: Comparison) -> str:
    return as_text(_comparison_blocks(comparison))


def fit_html(fit: EMFit | MAPFit) -> str:
    return fragment(_fit_blocks(fit))


def fit_text(fit: EMFit | MAPFit) -> str:
    return as_text(_fit_blocks(fit))


def verdict_blocks(comparison: Comparison) -> list[Block]:
    return [Text(comparison.verdict, "caution" if comparison.findings else "good"), _findings(comparison.findings)]


def _findings(findings: Sequence[Finding]) -> Block:
    items = [(f"{finding.kind.replace('_', ' ').capitalize()}.", finding.message) for finding in findings]
    return Items(items) if items else Text("There are no findings.")


def _table(table: pd.DataFrame, home: str = "table") -> Table:
    return Table.of(
        rounded(table.head(_MOST_ROWS)),
        caption=some_of(_MOST_ROWS, len(table), f"rows, and `{home}` has them all").strip(),
    )


def _comparison_blocks(comparison: Comparison) -> list[Block]:
    return [*verdict_blocks(comparison), _table(comparison.table[BRIEF]), *by_mode(comparison)]


def _fit_blocks(fit: EMFit | MAPFit) -> list[Block]:
    if isinstance(fit, EMFit):
        summary = (
            f"EM: {fit.status}; log likelihood {fit.loglik:.6f}, free parameters {fit.n_parameters}, BIC {fit.bic:.2f}."
        )
        return [Text(summary), _table(fit.table), _findings(fit.findings)]
    columns = [
        pd.Series(array.values.ravel(), scalar_labels(str(name), [array[dim].to_index() for dim in array.dims]))
        for name, array in fit.estimates.items()
    ]
    return [
        Text(f"MAP: log posterior {fit.log_posterior:.6f}."),
        _table(pd.concat(columns).to_frame("map"), "estimates"),
    ]


def as_text(blocks: Sequence[Block]) -> str:
    return "\n\n".join(paragraph for block in blocks for paragraph in _paragraphs(block) if paragraph)


def _paragraphs(block: Block) -> Iterator[str]:
    yield block.title
    match block:
        case Text(text):
            yield textwrap.fill(one_line(text), _LINE)
        case Items(items):
            yield from (
                textwrap.fill(one_line(f"- {lead} {rest}"), _LINE, subsequent_indent="  ") for lead, rest in items
            )
        case Table(header, rows):
            cells = [[shortened(row[0], 60), *row[1:]] for row in (header, *rows)]
            widths = [max(map(width_of, column)) for column in zip(*cells, strict=True)]
            pads = [[" " * (width - width_of(cell)) for cell, width in zip(row, widths, strict=True)] for row in cells]
            yield "\n".join(
                "  ".join([row[0] + own[0], *map(str.__add__, own[1:], row[1:])])
                for row, own in zip(cells, pads, strict=True)
            )
            yield block.caption
