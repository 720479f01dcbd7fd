"""The methods that a study compares, each applied to one simulated data set."""

import inspect
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppl_em.analysis import intervals
from ppl_em.analysis.em_fit import EMFit
from ppl_em.analysis.fit import run_em
from ppl_em.analysis.posterior import Groundwork
from ppl_em.errors import ModelError, NoEstimate
from ppl_em.likelihood.symmetry import Swap
from ppl_em.reader.reading import Reading
from ppl_em.studies.alignment import Aligner, relabelled_summaries
from ppl_em.studies.replicates import cause_of
from ppl_em.studies.values import laid_out, parameter_values

EM_INTERVALS = ("wald", "profile", "bootstrap")
METHODS = ("em", "plain_em", *EM_INTERVALS, "map", "posterior")


class BadReturn(ModelError):
    """A user's method returned something that cannot be scored. That is a mistake, and not a failed fit."""


@dataclass(frozen=True)
class Settings:
    """What the methods take, as in `fit_em`, `EMFit.intervals` and `sample_posterior`."""

    prob: float
    starts: int | None
    draws: int
    chains: int
    bootstrap: int


class Result(NamedTuple):
    """Flat quantities under the truth's labels. `caution` is "", "troubled", "mislabelled" or "unaligned"."""

    estimate: np.ndarray
    bounds: np.ndarray | None = None
    passes: float = np.nan
    caution: str = ""


class Trial:
    """One data set. Methods that start from the same fit share it, and each is charged with its time."""

    def __init__(
        self,
        reading: Reading,
        truth: np.ndarray,
        swaps: list[Swap],
        settings: Settings,
        generator: Callable[[str], np.random.Generator],
        table: Callable[[], pd.DataFrame],
    ) -> None:
        self._reading, self._swaps, self._settings, self._generator = reading, swaps, settings, generator
        self._make_table, self._aligner = table, Aligner(reading.problem, truth, swaps)
        self._quantities = reading.quantities.summarised
        self._shared: dict[str, tuple[Any, float]] = {}
        self._borrowed = 0.0

    def record(self, name: str, function: Callable[..., Any] | None) -> dict[str, Any]:
        """A method's result as plain data. Whatever stops it is the `failure` of this replication alone."""
        self._borrowed, begun = 0.0, time.perf_counter()
        try:
            result = self._built_in(name) if function is None else self._own(name, function)
        except BadReturn:
            raise
        except Exception as error:
            return {"failure": cause_of(error), "seconds": time.perf_counter() - begun + self._borrowed}
        return {
            "estimate": result.estimate.tolist(),
            "bounds": None if result.bounds is None else result.bounds.tolist(),
            "passes": result.passes,
            "caution": result.caution,
            "seconds": time.perf_counter() - begun + self._borrowed,
        }

    def _once[T](self, stage: str, work: Callable[[], T]) -> T:
        if stage in self._shared:
            self._borrowed += self._shared[stage][1]
        else:
            begun = time.perf_counter()
            try:
                outcome: T | Exception = work()
            except Exception as error:
                outcome = error
            self._shared[stage] = outcome, time.perf_counter() - begun
        if isinstance(done := self._shared[stage][0], Exception):
            raise done
        return done

    def _built_in(self, name: str) -> Result:
        if name in ("map", "posterior"):
            groundwork = self._once("groundwork", self._groundwork)
            return self._map(groundwork) if name == "map" else self._posterior(groundwork)
        fit, result = self._em(False) if name == "plain_em" else self._once("em", self._em)
        return result._replace(bounds=self._bounds(fit, name)) if name in EM_INTERVALS else result

    def _em(self, accelerate: bool = True) -> tuple[EMFit, Result]:
        """From its own starts, as users get it. The truth has a say only in the labels, afterwards."""
        fit = run_em(self._reading, "likelihood", self._generator("em"), [], self._settings.starts, accelerate)
        (values,), mislabelled = self._aligner.aligned(fit.search.best.values[None])
        # Set before anything is derived from it, so that errors and intervals are under the same labels.
        fit.values = values
        _check_converged(fit)
        return fit, Result(self._quantities.program(values), None, fit.passes, "mislabelled" * mislabelled)

    def _bounds(self, fit: EMFit, name: str) -> np.ndarray:
        prob = self._settings.prob
        if name == "wald":
            return intervals.wald_bounds(fit, prob)
        try:
            dataset = fit.intervals(name, prob, replicates=self._settings.bootstrap, jobs=1, seed=self._generator(name))
        except ModelError:
            return np.full((2, len(self._quantities.labels)), np.nan)
        return np.concatenate([dataset[own].values.reshape(-1, 2) for own in self._quantities.shapes]).T

    def _groundwork(self) -> Groundwork:
        groundwork = Groundwork(self._reading, self._generator("groundwork"))
        _ = groundwork.optima
        return groundwork

    def _map(self, groundwork: Groundwork) -> Result:
        """The optimum that `fit_map` starts from, less the check by PyMC's optimiser, which would compile each time."""
        if not groundwork.penalised.unbounded:
            _check_converged(groundwork.penalised)
        (values,), mislabelled = self._aligner.aligned(groundwork.optima[0][None])
        return Result(self._quantities.program(values), None, _passes(groundwork), "mislabelled" * mislabelled)

    def _posterior(self, groundwork: Groundwork) -> Result:
        posterior, tail = (
            groundwork.posterior(self._settings.draws, self._settings.chains),
            (1 - self._settings.prob) / 2,
        )
        values, mislabelled = self._aligner.aligned(posterior.values.reshape(-1, posterior.values.shape[-1]))
        draws = self._quantities.program.each(values)
        passes = _passes(groundwork) + int(posterior.tree["sample_stats"]["n_steps"].sum())
        caution = "mislabelled" if mislabelled else "troubled" * posterior.convergence.troubled
        return Result(draws.mean(axis=0), np.quantile(draws, [tail, 1 - tail], axis=0), passes, caution)

    @cached_property
    def _table(self) -> pd.DataFrame:
        return self._make_table()

    def _own(self, name: str, function: Callable[..., Any]) -> Result:
        seeded = {"rng": self._generator(name)} if "rng" in inspect.signature(function).parameters else {}
        summaries = self._summaries(name, function(self._table.copy(), **seeded))
        if np.isnan(summaries[0]).all():
            raise NoEstimate("It gave no estimate.")
        problem, caution = self._reading.problem, "unaligned" * bool(self._swaps)
        if np.isfinite(values := parameter_values(problem.space, summaries[0])).all():
            swaps, mislabelled = self._aligner.swaps_for(problem.space.clipped(values)[None])
            summaries = np.where(np.isnan(summaries[0]), self._quantities.program(values), summaries[0]), *summaries[1:]  # type: ignore[assignment]
            summaries = relabelled_summaries(np.array(summaries), swaps, problem, self._quantities)
            caution = "mislabelled" * mislabelled
        return Result(summaries[0], None if np.isnan(summaries[1:]).all() else summaries[1:], np.nan, caution)

    def _summaries(self, name: str, returned: Any) -> np.ndarray:
        """Rows of estimates, lower bounds and upper bounds."""
        parts: Any = (returned, {}, {}) if isinstance(returned, Mapping) else returned
        if not isinstance(parts, tuple) or len(parts) != 3 or not all(isinstance(part, Mapping) for part in parts):
            raise BadReturn(
                f"The method `{name}` must return a dict of estimates by name, or three such dicts: the estimates, "
                f"the lower bounds and the upper bounds. It returned {type(returned).__name__}."
            )
        try:
            return np.array([laid_out(self._reading.quantities, part, f"The result of `{name}`") for part in parts])
        except ModelError as error:
            raise BadReturn(str(error)) from error


def _check_converged(fit: EMFit) -> None:
    if not fit.converged:
        raise NoEstimate(f"EM did not converge: {fit.status}.")


def _passes(groundwork: Groundwork) -> int:
    return sum(fit.passes for fit in (groundwork.likelihood, groundwork.penalised) if isinstance(fit, EMFit))
