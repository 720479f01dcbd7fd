"""Intervals around an EM estimate."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from scipy.special import ndtri

from ppl_em.algebra.program import Program
from ppl_em.analysis.datasets import labelled
from ppl_em.errors import EstimateWarning, ModelError
from ppl_em.findings import listed
from ppl_em.likelihood.relabel import relabelled, switched
from ppl_em.likelihood.symmetry import permitted
from ppl_em.progress import tracked
from ppl_em.uncertainty.bootstrap import FEWEST_CASES, Replicates, has_cases
from ppl_em.uncertainty.contour import contour_end
from ppl_em.uncertainty.profile import Profile

if TYPE_CHECKING:
    from ppl_em.analysis.em_fit import EMFit

# A bootstrap warns when more than this share of its replicates failed or could be labelled either way.
TROUBLED_FROM = 0.05
MOST_REDRAWN = 5000


def wanted_names(var_names: str | Sequence[str] | None, known: list[str]) -> list[str]:
    names = known if var_names is None else [var_names] if isinstance(var_names, str) else list(var_names)
    if not names or not set(names) <= set(known):
        raise ValueError(f"`var_names` must be among {listed(known, 20)}, not {var_names!r}.")
    return names


def _dataset(fit: EMFit, bounds: np.ndarray, **attributes: Any) -> xr.Dataset:
    dataset = labelled(fit.reading.quantities.summarised, bounds, {"bound": ["lower", "upper"]})
    return dataset.transpose(..., "bound").assign_attrs(attributes)


def wald_bounds(fit: EMFit, prob: float) -> np.ndarray:
    bounds = fit.information.wald(fit.reading.quantities.summarised.program, ndtri((1 + prob) / 2))
    return np.where(np.isnan(fit.summarised(fit.errors.standard)), np.nan, bounds)


def wald(fit: EMFit, prob: float) -> xr.Dataset:
    return _dataset(fit, wald_bounds(fit, prob), method="wald", prob=prob)


def profile(fit: EMFit, prob: float, names: Sequence[str]) -> xr.Dataset:
    """Quantities that are not named are left at their estimates."""
    quantities, deviate = fit.reading.quantities.summarised, ndtri((1 + prob) / 2)
    errors, reach = fit.summarised(fit.errors.standard), fit.information.reach(quantities.program)
    bounds, height = np.tile(quantities.program(fit.values), (2, 1)), fit.search.best.objective
    places = quantities.split(np.arange(len(errors)))
    wanted = np.concatenate([np.ravel(places[name]) for name in names])
    # Elements that are one expression, as in a symmetric matrix, are profiled once.
    _, first, copies = np.unique(quantities.expressions.nodes, return_index=True, return_inverse=True)
    varying = np.unique(first[copies][wanted[reach[wanted] > 0]])
    for index in tracked(varying, "Profiles", len(varying)):
        quantity, ends = quantities.expressions[index], [np.nan, np.nan]
        if np.isfinite(errors[index]):
            program = Program(quantity[None])
            ends = [contour_end(fit.information, height, program, own) for own in (-deviate, deviate)]
        if np.isnan(ends).any():
            scale = reach[index] if np.isnan(errors[index]) else errors[index]
            curve = Profile(fit.search.engine, fit.values, height, quantity, scale)
            ends = [
                curve.bound(own) if np.isnan(end) else end for own, end in zip((-deviate, deviate), ends, strict=True)
            ]
        bounds[:, index] = ends
    return _dataset(fit, bounds[:, first[copies]], method="profile", prob=prob)


def bootstrap(
    fit: EMFit, prob: float, kind: str | None, count: int, starts: int, jobs: int | None, seed: Any
) -> xr.Dataset:
    from ppl_em.analysis import workers

    workers.check_jobs(jobs)
    kind, quantities = kind or ("case" if has_cases(fit.problem) else "parametric"), fit.reading.quantities.summarised
    if kind == "case" and not has_cases(fit.problem):
        raise ModelError(f'A case bootstrap needs {FEWEST_CASES} or more independent units. Use `kind="parametric"`.')
    frequencies, simulate = fit.reading.frequencies, None
    if kind == "parametric":
        if frequencies is not None and ((frequencies % 1).any() or frequencies.max() > MOST_REDRAWN):
            raise ModelError(
                f'A parametric bootstrap needs whole `weights` of at most {MOST_REDRAWN}. Use `kind="case"`.'
            )
        simulate = partial(fit.reading.simulated, with_prior=fit.objective == "posterior", weighted=True)
    work = Replicates(fit.search.engine, fit.values, simulate, starts, np.random.default_rng(seed).spawn(count))
    tasks = [(work, index) for index in range(count)]
    found = dict(tracked(workers.results(tasks, jobs, fit.source), "Bootstrap", count))
    rows = np.reshape([found[index] for index in range(count)], (count, len(fit.values)))
    kept = rows[np.isfinite(rows).all(axis=1)]
    if len(kept) < 2:
        raise ModelError(f'{count - len(kept)} of {count} bootstrap replicates failed. Use `method="profile"`.')
    spread = np.ptp(np.quantile(kept, [0.16, 0.84], axis=0), axis=0) / 2
    swaps = permitted(fit.swaps, fit.problem, fit.values)
    kept, close_calls = relabelled(kept, swaps, fit.values, spread, fit.reading.space.circular)
    failed, ambiguous = count - len(kept), round(close_calls * len(kept))
    if starts > 1 and fit.identifiability.identified:
        unaligned = switched(fit.screening, fit.values, fit.reading.space.clipped(kept))
        kept, failed = kept[~unaligned], failed + int(unaligned.sum())
    if failed + ambiguous > TROUBLED_FROM * count:
        warnings.warn(
            f"Of {count} bootstrap replicates, {failed} failed and are left out, and {ambiguous} could as well be "
            "labelled another way, so the intervals may be too narrow.",
            EstimateWarning,
            stacklevel=3,
        )
    bounds = np.quantile(quantities.program.each(kept), [(1 - prob) / 2, (1 + prob) / 2], axis=0)
    # Where the start decides the answer, replicates that all share one start say nothing.
    bounds[:, np.isin(quantities.labels, fit.identifiability.undetermined)] = np.nan
    return _dataset(
        fit, bounds, method="bootstrap", prob=prob, kind=kind, replicates=count, failed=failed, ambiguous=ambiguous
    )
