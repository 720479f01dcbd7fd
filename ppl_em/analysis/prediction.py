"""Class probabilities, the most likely class and the log density of some rows, at an estimate and over draws."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ppl_em import columns
from ppl_em.analysis.precedent import Precedent
from ppl_em.analysis.row_checks import check_new_cells
from ppl_em.errors import DataError, DataWarning, ModelError
from ppl_em.likelihood.latents.chain import Chain
from ppl_em.likelihood.latents.part import Latent
from ppl_em.likelihood.problem import Problem
from ppl_em.progress import tracked
from ppl_em.reader.reading import Reading
from ppl_em.tables.rows import ROW, named, row_numbers


def by_row(precedent: Precedent, rows: pd.DataFrame, draws: np.ndarray | None) -> pd.DataFrame:
    """A line for each row, in their order. Rows of one unit share its line, and a row that is left out is empty."""
    if rows.empty:
        raise DataError("There are no rows to predict.")
    # An empty row is nothing, except in a series, where it is a gap.
    filled = np.flatnonzero(rows.notna().any(axis=1).to_numpy() | (precedent.is_chain and precedent.key is None))
    numbered = rows.set_axis(pd.Index(row_numbers(rows), name=ROW))
    lines = _lines(precedent, precedent.conformed(numbered.iloc[filled]), draws)
    return lines.set_axis(filled).reindex(range(len(rows))).set_axis(rows.index)


def _lines(precedent: Precedent, rows: pd.DataFrame, draws: np.ndarray | None) -> pd.DataFrame:
    check_new_cells(precedent, rows)
    codes = precedent.codes(rows)
    order = np.argsort(codes, kind="stable")
    extension = precedent.extended(rows.iloc[order])
    table = by_unit(extension.reading, extension.problem, precedent.values, draws)
    is_long = precedent.key is not None and not precedent.is_chain
    if len(table) != (codes.max() + 1 if is_long else len(rows)) and (lost := _left_out(precedent, rows)).any():
        order, message = order[~lost[order]], "The model leaves out rows with no value for a covariate"
        warnings.warn(f"{message}: {named(rows.index[lost])}.", DataWarning, stacklevel=4)
    unit = np.full(len(rows), -1)
    unit[order] = pd.factorize(codes[order])[0] if is_long else np.arange(len(order))
    if unit.max() + 1 != len(table):
        raise ModelError(
            f"The model makes {len(table)} units of these {len(rows)} rows, so they cannot be matched. If its function "
            "picks some of the rows, pick them beforehand."
        )
    lines = table.reindex(unit)
    if (impossible := (unit >= 0) & ~(lines["log_density"].to_numpy() > -np.inf)).any():
        for name in rows.columns:
            columns.refuse(rows[name], impossible & rows[name].isna().to_numpy(), "a value")
        raise DataError(f"The estimate makes some of the data impossible: {named(rows.index[impossible])}.")
    return lines


def _left_out(precedent: Precedent, rows: pd.DataFrame) -> np.ndarray:
    """The rows with a gap in some column that the model function will not do without."""
    lost, whole = np.zeros(len(rows), bool), precedent.source.table.dropna()[:1]
    for name in rows.columns[rows.isna().any()] if len(whole) else ():
        probe = whole.copy()
        probe[name] = probe[name].mask([True])
        if precedent.extended(pd.concat([whole, probe])).problem.size < 2:
            lost |= rows[name].isna().to_numpy()
    return lost


def by_unit(reading: Reading, problem: Problem, values: np.ndarray, draws: np.ndarray | None) -> pd.DataFrame:
    if len({len(part.for_users(np.empty(part.units))) for part in problem.parts}) > 1:
        raise ModelError("The model's observations have different units, so they do not make one table. Read `latent`.")
    density, shares = _scored(problem, values)
    best = [
        part.most_likely_path(at) if isinstance(part, Chain) else own.argmax(axis=1)
        for part, at, own in zip(problem.parts, problem.coefficients(values), shares, strict=True)
    ]
    table = _columns(reading, problem, density, shares, best)
    if draws is not None:
        density, shares = np.full(len(density), -np.inf), [np.zeros_like(own) for own in shares]
        for at in tracked(draws, "Averaging over the posterior", len(draws)):
            own_density, own_shares = _scored(problem, at)
            density = np.logaddexp(density, own_density - np.log(len(draws)))
            shares = [total + own / len(draws) for total, own in zip(shares, own_shares, strict=True)]
        averaged = _columns(reading, problem, density, shares, [own.argmax(axis=1) for own in shares])
        table = table.join(averaged.add_prefix("posterior_"))
    return table


def _scored(problem: Problem, values: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """Each unit's log density, and its responsibilities in each part."""
    densities, shares = [], []
    for part, at in zip(problem.parts, problem.coefficients(values), strict=True):
        density, own = part.posterior(at)
        densities.append(part.for_users(density + part.constants()))
        shares.append(part.for_users(own))
    return np.sum(densities, axis=0), shares


def _columns(
    reading: Reading, problem: Problem, density: np.ndarray, shares: Sequence[np.ndarray], best: Sequence[np.ndarray]
) -> pd.DataFrame:
    slots = [
        (latent, index, own, states)
        for part, own, states in zip(problem.parts, shares, best, strict=True)
        for latent in part.latents
        for index in np.ndindex(latent.by_state.shape[1:])
    ]
    table: dict[str, Any] = {}
    for latent, index, own, states in slots:
        prefix = "_".join([latent.name, *map(str, index), ""]) if len(slots) > 1 else ""
        values, codes = np.unique(latent.by_state[(slice(None), *index)], return_inverse=True)
        labels = _labels(reading, latent, values)
        table[f"{prefix}most_likely"] = pd.array(np.take(labels, codes[states]))
        table |= {f"{prefix}probability_{label}": own @ (codes == k) for k, label in enumerate(labels)}
    return pd.DataFrame(table | {"log_density": density})


def _labels(reading: Reading, latent: Latent, values: np.ndarray) -> Sequence[Any]:
    """The coords along which the latent's own probabilities lie, if they have any."""
    variables, model = reading.variables, reading.variables.model
    inputs = [i for z in variables.latents if z.name == latent.name for i in z.sites[0].distribution.owner.inputs]
    for parent in sorted(variables.parents(inputs) & set(variables.parameters), key=str):
        labels = model.coords.get((model.named_vars_to_dims.get(parent.name) or [None])[-1]) or ()
        if parent.owner.op.name == "dirichlet" and len(labels) == len(values):
            return labels
    return values.tolist()
