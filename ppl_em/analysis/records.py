"""Results as JSON."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np
import xarray as xr

from ppl_em.analysis.compare import Comparison
from ppl_em.analysis.em_fit import EMFit


def _plain(values: Any) -> Any:
    """Nested lists, with null for what JSON has no number for."""
    return np.where(np.isfinite(values), values, np.array(None)).tolist()


def _labels(labels: xr.DataArray) -> list[Any]:
    """Dates stay dates, which NumPy would turn into numbers."""
    return [None if isinstance(label, float) and not np.isfinite(label) else label for label in labels.to_index()]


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
        "coords": {str(dim): _labels(labels) for dim, labels in fit.estimates.coords.items()},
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
