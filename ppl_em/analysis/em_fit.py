"""The result of EM. Whatever needs more passes over the data is computed when first asked for."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, wraps
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ppl_em.analysis import intervals
from ppl_em.analysis.computing import computing
from ppl_em.analysis.datasets import labelled
from ppl_em.analysis.em_findings import em_findings, unidentified
from ppl_em.analysis.explain import explanation
from ppl_em.analysis.latent import latent_expectations, most_likely_states
from ppl_em.analysis.source import Source
from ppl_em.em.climb import Climb, Status
from ppl_em.em.search import MAX_PASSES, SAME, Search
from ppl_em.em.starts import Starts
from ppl_em.errors import EstimateWarning, ModelError
from ppl_em.findings import Finding
from ppl_em.likelihood.relabel import aligned
from ppl_em.likelihood.symmetry import (
    Swap,
    favoured_swaps,
    find_swaps,
    is_relabelling,
    permitted,
    sorting_swaps,
    swapped,
)
from ppl_em.reader.reading import Reading
from ppl_em.uncertainty.goodness import GoodnessOfFit, goodness_of_fit
from ppl_em.uncertainty.identifiability import Identifiability, structural
from ppl_em.uncertainty.information import Errors, Information
from ppl_em.uncertainty.nudge import along_ridge

# Checking identifiability takes two small passes for each parameter, so large problems have a quicker check.
CHECKED_AT_ONCE = 100
WEAK_FROM = 0.99


def _lazy[T](compute: Callable[[Any], T]) -> cached_property[T]:
    @wraps(compute)
    def within_settings(self: Any) -> T:
        with computing():
            return compute(self)

    return cached_property(within_settings)


class EMFit:
    """
    Attributes
    ----------
    loglik
        The marginal log density of the observed variables at the estimate, with all its constants.
    objective
        "likelihood" or "posterior".
    n_parameters, n_units
        The free parameters, and the units with their frequencies.
    converged, status
        Whether the estimated distance to the optimum is negligible and, in words, how the winning start ended.
    passes
        The passes over the data, or over the sample that screened them, of all the starts together.
    source
        The model function, options and table, if the fit was given those.
    """

    def __init__(self, reading: Reading, search: Search, starts: Starts, ordered: bool) -> None:
        self.reading, self.search, self._starts, self._ordered = reading, search, starts, ordered
        self._seeds = starts.rng.integers(2**62, size=2)
        self.problem, self.screening = search.engine.problem, starts.engine.problem
        self.objective = "likelihood" if self.problem.prior is None else "posterior"
        self.loglik = float(search.best.point.expectation.loglik)
        self.n_parameters, self.n_units = reading.space.n_free, self.problem.sample_size
        self.passes = search.passes
        self.source: Source | None = None

    @property
    def is_small(self) -> bool:
        """Whether the curvature costs so little that it is looked at unasked."""
        return self.screening is self.problem and self.n_parameters <= CHECKED_AT_ONCE

    @property
    def status(self) -> str:
        """A large model's curvature is looked at once its errors are asked for."""
        looked_at = self.search.best.status == Status.CONVERGED and (self.is_small or "information" in vars(self))
        return self._status_seen if looked_at else str(self.search.best.status)

    @_lazy
    def _status_seen(self) -> str:
        if self.information.is_saddle:
            return "stopped on a saddle"
        return str(Status.STALLED if self.information.is_on_slope else Status.CONVERGED)

    @property
    def converged(self) -> bool:
        return self.status == Status.CONVERGED

    @property
    def bic(self) -> float:
        return float(self.n_parameters * np.log(self.n_units) - 2 * self.loglik)

    def _check_in_memory(self, what: str) -> None:
        if not self.problem.in_memory:
            raise ModelError(
                f"{what} needs all the data in memory. On partitions there are `ppl_em.predict`, and Wald's and "
                "profile intervals."
            )

    def generic_points(self, count: int) -> list[np.ndarray]:
        """Random values in the range of the data. They depend on the seed alone, not on what was asked before."""
        self._starts.rng = np.random.default_rng(self._seeds[0])
        _ = self._starts.base
        self._starts.rng = np.random.default_rng(self._seeds[0])
        return [
            self._starts.jittered(self._starts.draw(2 * n, climbed=False), 0.5, everything=count > 1)
            for n in range(count)
        ]

    @_lazy
    def _generic(self) -> np.ndarray:
        return self.generic_points(1)[0]

    def jittered(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Valid values a little way from these."""
        self._starts.rng = rng
        return self._starts.jittered(values, 0.1)

    def labelled_like(self, values: np.ndarray) -> "EMFit":
        """This optimum under the labels that some values near it have, where the likelihood allows that."""
        if not self.identifiability.identified:
            return self
        climb = Climb(self.search.engine, values)
        climb.run(MAX_PASSES)
        same_height = climb.status == Status.CONVERGED and abs(climb.objective - self.search.best.objective) < 1e-6
        if not same_height or np.allclose(climb.values, self.values, rtol=1e-4, atol=1e-6):
            return self
        search = replace(self.search, best=climb, passes=self.passes + climb.passes)
        return EMFit(self.reading, search, self._starts, ordered=False)

    @_lazy
    def swaps(self) -> list[Swap]:
        """The label symmetries of the likelihood."""
        has_labels = any(part.latents for part in self.problem.parts)
        return find_swaps(self.reading.problem, self._generic) if has_labels else []

    @_lazy
    def _sorting(self) -> list[Swap]:
        """Swaps to the labelling that the prior favours and, among those that it likes as well, to ascending order."""
        if not (self._ordered and self.swaps):
            return []
        posterior, values = self.reading.posterior, self.search.best.values
        favoured = favoured_swaps([swap for swap in self.swaps if swap not in self.exact_swaps], posterior, values)
        return favoured + sorting_swaps(self.exact_swaps, self.screening, swapped(favoured, posterior, values))

    @_lazy
    def exact_swaps(self) -> list[Swap]:
        return permitted(self.swaps, self.reading.posterior, self._generic) if self.swaps else []

    def in_order(self, values: np.ndarray) -> np.ndarray:
        """Values from the winning start, relabelled so that the states are in the same order for every seed."""
        return swapped(self._sorting, self.problem, values)

    @_lazy
    def values(self) -> np.ndarray:
        """The estimate as one flat vector."""
        return self.in_order(self.search.best.values)

    @_lazy
    def estimates(self) -> xr.Dataset:
        """The parameters and the derived quantities."""
        if self.converged and not self.is_small:
            start, rng = self.in_order(self.search.best.path[0]), np.random.default_rng(self._seeds[1])
            if len(loose := along_ridge(self.search.engine, self._starts.engine, self.values, start, rng)):
                warnings.warn(unidentified(self.reading.quantities.labels_of(loose)), EstimateWarning, stacklevel=4)
        return labelled(self.reading.quantities, self.reading.quantities.program(self.values))

    @_lazy
    def trace(self) -> xr.Dataset:
        """The winning start's path along `step`, with its `objective` as a coordinate. Step 0 is the start."""
        quantities, best = self.reading.quantities.summarised, self.search.best
        path = labelled(
            quantities, quantities.program.each(self.in_order(np.array(best.path))), {"step": range(len(best.path))}
        )
        step = "step_" if "step" in path.data_vars else "step"
        return path.assign_coords({"objective_" if "objective" in path else "objective": (step, best.heights)})

    @_lazy
    def latent(self) -> xr.Dataset:
        """For each latent, its state probabilities along the last axis or, for a split, its expected counts."""
        self._check_in_memory("`latent`")
        return latent_expectations(self.reading, self.values)

    @_lazy
    def most_likely(self) -> xr.Dataset:
        """For each latent choice its most likely states, and for each chain its Viterbi path."""
        self._check_in_memory("`most_likely`")
        return most_likely_states(self.reading, self.values)

    @_lazy
    def information(self) -> Information:
        return Information(self.problem, self.values, self.problem.expect(self.values).context)

    @_lazy
    def _structure(self) -> tuple[int, np.ndarray]:
        program, rng = self.reading.quantities.program, np.random.default_rng(self._seeds[1])
        # On small data the errors come first, since they are wanted anyway and often settle the question.
        is_small = self.screening is self.problem
        if is_small and self.converged and self.objective == "likelihood" and self.information.is_regular:
            return self.n_parameters, np.zeros((0, *program.shape), bool)
        return structural(
            self.reading.problem, self.generic_points(3), lambda at: self.reading.simulated(at, rng), program, rng
        )

    @_lazy
    def unbounded(self) -> bool:
        """Whether the prior makes the objective rise without limit at a bound."""
        space, values = self.reading.space, self.search.best.values
        pull = np.abs(self.search.best.point.expectation.gradient) * np.minimum(
            values - space.lower, space.upper - values
        )
        at_edge = np.minimum(values - space.lower, space.upper - values) < 1e-12
        return self.objective == "posterior" and bool((pull[at_edge] > 1e-3).any())

    @_lazy
    def _scale(self) -> np.ndarray:
        """A rough size for each value's uncertainty."""
        return np.maximum(self.information.reach(self.reading.space.identity), 1e-150)

    def aligned(self, rows: np.ndarray, swaps: list[Swap]) -> np.ndarray:
        """Rows of values, each under the labels that bring it nearest the estimate."""
        space = self.reading.space
        return space.clipped(aligned(rows, swaps, self.values, self._scale, space.circular)[0])

    @_lazy
    def mirrors(self) -> list[np.ndarray]:
        """Other optima that are exactly as good, and are neither on a ridge nor the same under other labels."""
        tied = (
            [end.values for end in self.search.optima[0]]
            if self.search.optima and self.screening is self.problem
            else []
        )
        if (
            not self.converged
            or len(tied) < 2
            or abs(self.search.optima[0][0].objective - self.search.best.objective) > SAME
        ):
            return []
        kept = [self.values]
        for values in self.aligned(np.array(tied), self.swaps):
            if not any(
                np.abs((values - k) / self._scale).max() < 1 or is_relabelling(self.problem, values, k) for k in kept
            ):
                kept.append(values)
        return (
            kept[1:]
            if len(kept) > 1
            and self.identifiability.identified
            and not self.errors.flat.any()
            and not self.errors.irregular.any()
            else []
        )

    def summarised(self, flat: np.ndarray) -> np.ndarray:
        """Leave out the derived quantities that are too large to list."""
        quantities = self.reading.quantities
        pieces = quantities.split(flat)
        return np.concatenate([np.ravel(pieces[name]) for name in quantities.summarised.shapes])

    def labels_where(self, mask: np.ndarray) -> tuple[str, ...]:
        labels = self.reading.quantities.summarised.labels
        return tuple(labels[index] for index in np.flatnonzero(self.summarised(mask)))

    @_lazy
    def identifiability(self) -> Identifiability:
        rank, ridges = self._structure
        undetermined = ridges.any(axis=0)
        return Identifiability(
            rank,
            self.n_parameters,
            self.labels_where(undetermined),
            self.labels_where(~undetermined),
            tuple(map(self.labels_where, ridges)),
        )

    @_lazy
    def errors(self) -> Errors:
        """Flat standard errors, with the reasons that some are NaN."""
        errors, undetermined = self.information.errors(self.reading.quantities.program), self._structure[1].any(axis=0)
        unusable = undetermined | self.information.is_saddle | (not self.converged)
        return replace(
            errors,
            standard=np.where(unusable, np.nan, errors.standard),
            flat=errors.flat & ~undetermined,
            missing_information=np.where(unusable, np.nan, errors.missing_information),
        )

    @_lazy
    def standard_errors(self) -> xr.Dataset:
        """From the observed information. Where one is NaN, `findings` says why."""
        return labelled(self.reading.quantities, self.errors.standard)

    @_lazy
    def missing_information(self) -> xr.Dataset:
        """The share of each quantity's information that the latent hides. EM is slow where it is near one."""
        return labelled(self.reading.quantities, self.errors.missing_information)

    @_lazy
    def weakly_identified(self) -> tuple[str, ...]:
        """The quantities that these data do determine, but with nearly all the information hidden by the latent."""
        return self.labels_where(self.errors.missing_information > WEAK_FROM)

    @_lazy
    def goodness_of_fit(self) -> GoodnessOfFit | None:
        """None unless the data are a table of counts, in memory."""
        if not self.problem.in_memory:
            return None
        return goodness_of_fit(self.reading.problem, self.values, lambda: self.identifiability.rank)

    @_lazy
    def findings(self) -> list[Finding]:
        return em_findings(self)

    @_lazy
    def table(self) -> pd.DataFrame:
        """A row for each scalar, with the columns `em` and `em_se`."""
        quantities = self.reading.quantities.summarised
        return pd.DataFrame(
            {"em": quantities.program(self.values), "em_se": self.summarised(self.errors.standard)}, quantities.labels
        )

    def intervals(
        self,
        method: str = "wald",
        prob: float = 0.95,
        *,
        var_names: str | Sequence[str] | None = None,
        kind: str | None = None,
        replicates: int = 500,
        starts: int = 1,
        jobs: int | None = None,
        seed: Any = 0,
    ) -> xr.Dataset:
        """Intervals along a last dim `bound`.

        Parameters
        ----------
        method
            "wald" stays inside the support, and is NaN where the standard error is. "profile" also serves estimates
            on a boundary. "bootstrap" gives percentiles, and counts its `failed` and `ambiguous` replicates in the
            attributes.
        var_names
            The parameters and derived quantities that are wanted; all by default. Profiles take time for each.
        kind, replicates, starts, jobs, seed
            For the bootstrap: "case" or "parametric" (by default "case", if the data are independent units), the
            number of replicates, the starts for each (the estimate, then random ones), and the number of processes,
            on which the result does not depend.
        """
        if (
            method not in ("wald", "profile", "bootstrap")
            or kind not in (None, "case", "parametric")
            or not 0 < prob < 1
        ):
            raise ValueError(
                '`method` must be "wald", "profile" or "bootstrap", `kind` "case" or "parametric", '
                "and `prob` between 0 and 1."
            )
        names = intervals.wanted_names(var_names, list(self.reading.quantities.summarised.shapes))
        if not self.converged:
            raise ModelError(f"There are no intervals, because EM did not converge: {self.status}.")
        with computing():
            if method == "bootstrap":
                self._check_in_memory("The bootstrap")
                return intervals.bootstrap(self, prob, kind, replicates, starts, jobs, seed)[names]
            return (intervals.wald(self, prob) if method == "wald" else intervals.profile(self, prob, names))[names]

    def explain(self) -> str:
        """What was derived: each latent and its unit, each parameter's update, and the label symmetries."""
        with computing():
            return explanation(self.reading, self.search.engine.m_step, self.swaps, self.exact_swaps)

    def __str__(self) -> str:
        from ppl_em.report.display import fit_text

        return fit_text(self)

    def _repr_html_(self) -> str:
        from ppl_em.report.display import fit_html

        return fit_html(self)

    def __repr__(self) -> str:
        return (
            f"<EMFit: log likelihood {self.loglik:.6f}, {self.n_parameters} parameters, {self.status} after "
            f"{self.passes} passes>"
        )
