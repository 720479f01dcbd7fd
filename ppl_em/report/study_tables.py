"""A study's tables, rounded to the digits that their Monte Carlo errors support."""

import numpy as np
import pandas as pd

from ppl_em.report.numbers import written
from ppl_em.studies.study_result import Study

MEASURES = {"bias": "bias", "rmse": "RMSE", "coverage": "coverage", "width": "width"}
_SHARES = {"no_interval": "no interval", "unbounded": "unbounded", "failure_rate": "failed"}


def with_errors(table: pd.DataFrame, name: str, error: str = "", percent: bool = False) -> list[str]:
    """Each value, and in brackets two significant digits of its error."""
    cells = []
    for value, own in table[[name, error or f"{name}_mcse"]].to_numpy(float):
        size = own if own > 1e-9 * abs(value) else 0.1 * abs(value) if abs(value) > 0 else 10
        decimals = int(1 - np.floor(np.log10(size))) if np.isfinite(size) else 0
        shown = [f"{100 * x:.1f}" if percent and np.isfinite(x) else written(x, decimals) for x in (value, own)]
        cells.append(shown[0] if np.isnan(value + own) else f"{shown[0]}{'%' * percent} ({shown[1]})")
    return cells


def _labelled(cells: dict[str, object], index: pd.MultiIndex, first: str) -> pd.DataFrame:
    """One level as the rows' labels, and the others as the leading columns."""
    keys = index.to_frame(index=False).astype(str)
    return keys.assign(**cells).set_index(first)


def measures(study: Study) -> pd.DataFrame:
    """By quantity, size and method. Columns with nothing to show are left out."""
    table = study.table.iloc[np.argsort(pd.factorize(study.table.index.get_level_values("quantity"))[0], kind="stable")]
    shown = {name: label for name, label in MEASURES.items() if table[name].notna().any()}
    if (table["no_interval"] > 0).any():
        shown["coverage_if_given"] = "coverage if given"
    shown |= {name: label for name, label in _SHARES.items() if (table[name] > 0).any() or name == "failure_rate"}
    cells: dict[str, object] = {"truth": [f"{value:.4g}" for value in table["truth"].round(12)]}
    for name, label in shown.items():
        cells[label] = with_errors(table, name, percent=name in _SHARES or name.startswith("coverage"))
    if not table["identified"].all():
        cells["identified"] = np.where(table["identified"], "yes", "no")
    return _labelled(cells, table.index, "quantity")


def costs(study: Study) -> pd.DataFrame:
    """By size and method: passes, time in milliseconds, and the share of replications that failed for some quantity."""
    worst = study.table.sort_values("failure_rate", kind="stable").groupby(["size", "method"]).tail(1)
    names = [f"{name}{end}" for name in ("passes", "failure_rate") for end in ("", "_mcse")]
    milliseconds = 1000 * study.times.rename(columns=lambda name: name.replace("seconds", "time"))
    return milliseconds.join(worst.droplevel("quantity")[names])


def cost_cells(study: Study) -> pd.DataFrame:
    table = costs(study)
    cells: dict[str, object] = {"passes": with_errors(table, "passes"), "time, ms": with_errors(table, "time")}
    return _labelled(cells, table.index, "method")


def parity_cells(study: Study) -> pd.DataFrame:
    table = study.parity
    cells = {
        "verdict": table["verdict"].to_numpy(),
        "weakest quantity": table["quantity"].to_numpy(),
        "coverage gap": with_errors(table, "coverage_gap", percent=True),
        "width ratio": with_errors(table, "width_ratio"),
    }
    return _labelled(cells, table.index, "method")
