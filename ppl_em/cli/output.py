"""Results for standard output."""

import sys
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ppl_em.analysis.compare import Comparison
from ppl_em.analysis.em_fit import EMFit
from ppl_em.cli.terminal import printable
from ppl_em.findings import Finding
from ppl_em.report.numbers import rounded

_PIPED_WIDTH = 200


class _Console(Console):
    def __init__(self) -> None:
        is_terminal = sys.stdout.isatty()
        super().__init__(force_terminal=is_terminal, width=None if is_terminal else _PIPED_WIDTH)

    def on_broken_pipe(self) -> None:
        # rich would exit with the status that we keep for unusable input.
        raise BrokenPipeError


def show_text(text: str, style: str = "", end: str = "\n") -> None:
    _Console().print(Text(printable(text), style), end=end, soft_wrap=True)


def show_table(cells: pd.DataFrame) -> None:
    """A table whose cells are already rounded, with its index as the rows' labels."""
    shown = Table("", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    shown.columns[0].overflow = "fold"
    for column in cells.columns:
        shown.add_column(Text(printable(column)), justify="right", no_wrap=True)
    for row in cells.itertuples():
        shown.add_row(*(Text(printable(cell)) for cell in row))
    _Console().print(shown)


def show_findings(findings: Sequence[Finding]) -> None:
    for finding in findings:
        show_text(finding.kind, "bold yellow", end=": ")
        show_text(finding.message, end="\n\n")


def _show_estimates(fit: EMFit, table: pd.DataFrame) -> None:
    show_text(f"log likelihood {fit.loglik:.6f}, free parameters {fit.n_parameters}, BIC {fit.bic:.2f}")
    show_text(f"EM {fit.status} ({len(fit.search.ends)} starts, {fit.passes} passes)")
    show_table(rounded(table))


def show_fit(fit: EMFit, explain: bool) -> None:
    if explain:
        show_text(fit.explain(), end="\n\n")
    _show_estimates(fit, fit.table)
    show_findings(fit.findings)
    if not fit.findings:
        show_text("No findings.")


def show_comparison(comparison: Comparison, report: Path) -> None:
    _show_estimates(comparison.em, comparison.table.drop(columns=["em_lower", "em_upper", "gap", "se_ratio"]))
    show_findings(comparison.findings)
    show_text(comparison.verdict, "bold")
    show_text(f"\nReport: {report}")
