"""Results for the terminal."""

from collections.abc import Sequence

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table

from ppl_em.analysis.compare import Comparison
from ppl_em.analysis.em_fit import EMFit
from ppl_em.findings import Finding
from ppl_em.report.numbers import rounded

_PIPED_WIDTH = 200


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else _PIPED_WIDTH
    return console


def _show(fit: EMFit, table: pd.DataFrame, findings: Sequence[Finding]) -> None:
    console, text = _console(), rounded(table)
    shown = Table("", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    shown.columns[0].overflow = "fold"
    for column in text.columns:
        shown.add_column(column, justify="right", no_wrap=True)
    for label, row in text.iterrows():
        shown.add_row(str(label), *row)
    console.print(f"log likelihood {fit.loglik:.6f}, free parameters {fit.n_parameters}, BIC {fit.bic:.2f}")
    console.print(f"EM {fit.status} ({len(fit.search.ends)} starts, {fit.passes} passes)")
    console.print(shown)
    for finding in findings:
        console.print(finding.kind, style="bold yellow", end=": ")
        console.print(finding.message, end="\n\n", soft_wrap=True)


def show_fit(fit: EMFit) -> None:
    _show(fit, fit.table, fit.findings)
    if not fit.findings:
        print("No findings.")


def show_comparison(comparison: Comparison) -> None:
    _show(
        comparison.em, comparison.table.drop(columns=["em_lower", "em_upper", "gap", "se_ratio"]), comparison.findings
    )
    _console().print(comparison.verdict, style="bold", soft_wrap=True)
