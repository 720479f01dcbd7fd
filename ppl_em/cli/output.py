"""Results for the terminal, and as JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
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


def _plain(values: Any) -> Any:
    """Nested lists, with null for what JSON has no number for."""
    return np.where(np.isfinite(values), values, np.array(None)).tolist()


def _by_name(dataset: xr.Dataset) -> dict[str, Any]:
    return {str(name): _plain(array.values) for name, array in dataset.items()}


def fit_record(fit: EMFit) -> dict[str, Any]:
    return {
        "loglik": fit.loglik,
        "converged": fit.converged,
        "n_parameters": fit.n_parameters,
        "bic": fit.bic,
        "passes": fit.passes,
        "estimates": _by_name(fit.estimates),
        "standard_errors": _by_name(fit.standard_errors),
        "dims": {name: array.dims for name, array in fit.estimates.items()},
        "coords": {dim: labels.values.tolist() for dim, labels in fit.estimates.coords.items()},
        "findings": [asdict(finding) for finding in fit.findings],
    }


def comparison_record(comparison: Comparison) -> dict[str, Any]:
    table = comparison.table
    return fit_record(comparison.em) | {
        "findings": [asdict(finding) for finding in comparison.findings],
        "verdict": comparison.verdict,
        "table": {
            label: dict(zip(table.columns, _plain(row.to_numpy()), strict=True)) for label, row in table.iterrows()
        },
    }


def as_json(record: dict[str, Any]) -> str:
    return json.dumps(record, allow_nan=False, default=str)
