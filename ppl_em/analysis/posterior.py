"""The MAP and the posterior, both started from EM."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ppl_em.analysis.computing import computing
from ppl_em.analysis.datasets import as_index, labelled
from ppl_em.analysis.em_fit import EMFit
from ppl_em.analysis.fit import SEED, check_count, run_em
from ppl_em.analysis.loo import log_likelihood_group
from ppl_em.bayes.convergence import Convergence, diagnose
from ppl_em.bayes.density import Density
from ppl_em.bayes.map_estimate import pymc_map
from ppl_em.bayes.modes import find_modes
from ppl_em.bayes.sampling import Run, mixed_by_mass, sample_modes
from ppl_em.errors import EstimateWarning, NoEstimate
from ppl_em.findings import Finding, listed
from ppl_em.likelihood.problem import Problem
from ppl_em.likelihood.relabel import switched
from ppl_em.likelihood.symmetry import Swap, favoured_swaps, is_relabelling, swapped
from ppl_em.reader.reading import Reading, read

_OPTIMA_CARRIED = 5
# Labels are ambiguous when more than this share of the draws could as well be labelled another way.
AMBIGUOUS_FROM = 0.1
# ...or when more than this share of those looked at still have other labels.
SWITCHED_FROM, _LOOKED_AT = 0.03, 100
NO_MODE = Finding(
    "boundary",
    "The posterior density is unbounded at the edge of the support, so it has no mode, and the MAP given is the best "
    "point on that edge. The posterior itself is sound. For a mode, use priors that do not rise without limit there.",
)


@dataclass(frozen=True)
class MAPFit:
    """The mode of the posterior in the parameters as written, with no Jacobian, as found by `pm.find_MAP`."""

    estimates: xr.Dataset
    log_posterior: float
    values: np.ndarray

    def __str__(self) -> str:
        from ppl_em.report.display import fit_text

        return fit_text(self)

    def _repr_html_(self) -> str:
        from ppl_em.report.display import fit_html

        return fit_html(self)


@dataclass(frozen=True)
class Posterior:
    """`draws` is (chains, draws, quantities)."""

    tree: xr.DataTree
    values: np.ndarray
    draws: np.ndarray
    convergence: Convergence
    findings: list[Finding]
    modes: pd.DataFrame


class Groundwork:
    """The EM fits that the Bayesian methods start from. `likelihood` is the error, if that fit failed."""

    def __init__(self, reading: Reading, seed: Any) -> None:
        self.reading = reading
        first = np.random.default_rng(seed)
        self._rng, self._map_rng, self._nuts_rng = first.spawn(3)
        self.likelihood: EMFit | NoEstimate
        try:
            self.likelihood = run_em(reading, "likelihood", first, [])
        except NoEstimate as error:
            self.likelihood = error

    @cached_property
    def penalised(self) -> EMFit:
        """EM with the priors, from the likelihood's optima and from starts of its own."""
        fit, given = self.likelihood, []
        if isinstance(fit, EMFit):
            optima = [fit.values, *(run.values for run in fit.search.finalists[1:_OPTIMA_CARRIED])]
            given = [self._favoured(values, fit.swaps) for values in optima]
        return run_em(self.reading, "posterior", self._rng, given)

    def _favoured(self, values: np.ndarray, swaps: list[Swap]) -> np.ndarray:
        """The labelling of these values that the prior likes best."""
        posterior = self.reading.posterior
        return swapped(favoured_swaps(swaps, posterior, values), posterior, values)

    @cached_property
    def optima(self) -> list[np.ndarray]:
        """The posterior's optima, best first and labelled as EM's is, less any that repeats one under other labels."""
        fit, kept = self.penalised, [self.penalised.values, *self.penalised.mirrors[:_OPTIMA_CARRIED]]
        for run in fit.search.finalists[1:]:
            if len(kept) < _OPTIMA_CARRIED and not any(
                is_relabelling(fit.screening, run.values, other) for other in kept
            ):
                kept.append(self._favoured(run.values, fit.swaps))
        if not isinstance(em := self.likelihood, EMFit) or not em.exact_swaps or not em.identifiability.identified:
            return kept
        return list(em.aligned(np.array(kept), em.exact_swaps))

    def map(self) -> MAPFit:
        optimum = self.optima[0]
        if self.penalised.unbounded:
            # With no mode to find, PyMC's optimiser would run on until its arithmetic failed.
            values, log_posterior = optimum, self.penalised.search.best.objective
        else:
            # One start is moved away, so that PyMC's optimiser has to find the optimum for itself.
            moved = self.penalised.jittered(optimum, self._map_rng)
            values, log_posterior = pymc_map(self.reading, [moved, optimum])
        quantities = self.reading.quantities
        return MAPFit(labelled(quantities, quantities.program(values)), log_posterior, values)

    def posterior(self, draws: int, chains: int) -> Posterior:
        reading, rng, quantities = self.reading, self._nuts_rng, self.reading.quantities.summarised
        fit = self.likelihood if isinstance(self.likelihood, EMFit) else self.penalised
        density = Density(reading.posterior, reading.unconstrained)
        modes = find_modes(reading, density, self.optima, self.penalised.generic_points(1)[0])
        runs = sample_modes(density, modes, fit.swaps if fit.identifiability.identified else [], draws, chains, rng)
        values, statistics = mixed_by_mass(runs, rng)
        own = [quantities.program.each(run.chains.values) for run in runs]
        flat = own[0] if len(runs) == 1 else quantities.program.each(values)
        checks = [diagnose(each, run.chains.statistics["diverging"]) for each, run in zip(own, runs, strict=True)]
        worst = Convergence(
            np.max([c.r_hat for c in checks], axis=0),
            np.min([c.ess_bulk for c in checks], axis=0),
            int(statistics["diverging"].sum()),
            chains,
            draws,
        )
        leading = {"chain": range(chains), "draw": range(draws)}
        tree = xr.DataTree.from_dict(
            {
                "posterior": labelled(quantities, flat, leading),
                "sample_stats": xr.Dataset(
                    {name: (tuple(leading), each) for name, each in statistics.items()}, leading
                ),
                "observed_data": _observed_data(reading),
            }
        )
        if (log_likelihood := log_likelihood_group(reading, values)) is not None:
            tree["log_likelihood"] = log_likelihood
        findings = list(_sampling_findings(runs, own, worst, quantities.labels))
        if fit.identifiability.identified and not any(finding.kind == "ambiguous_labels" for finding in findings):
            findings += _switching(fit.screening, modes[0].values, runs[0].chains.values)
        tree["posterior"].attrs |= {
            "max_r_hat": np.nanmax(worst.r_hat),
            "min_ess_bulk": np.nanmin(worst.ess_bulk),
            "divergences": worst.divergences,
            "findings": "\n".join(map(str, findings)),
        }
        by_mode = [summary(each, quantities.labels).assign(mass=run.mass) for each, run in zip(own, runs, strict=True)]
        modes_table = pd.concat(dict(enumerate(by_mode)), names=["mode", "quantity"])
        return Posterior(tree, values, flat, worst, findings, modes_table)


def summary(draws: np.ndarray, labels: list[str]) -> pd.DataFrame:
    """Of (chains, draws, quantities), with a 95% interval of equal tails."""
    flat = draws.reshape(-1, draws.shape[-1])
    lower, upper = np.quantile(flat, [0.025, 0.975], axis=0)
    return pd.DataFrame(
        {"mean": flat.mean(axis=0), "sd": flat.std(axis=0, ddof=1), "lower": lower, "upper": upper}, labels
    )


def _observed_data(reading: Reading) -> xr.Dataset:
    variables, arrays = reading.variables, {}
    incomplete = {joined.name: masked.astype(float).filled(np.nan) for joined, masked in variables.incomplete.items()}
    for name, values in ({site.name: site.values for site in variables.observations} | incomplete).items():
        axes = reading.quantities.labelling.axes(name, values.shape)
        arrays[name] = xr.DataArray(values, {dim: as_index(labels) for dim, labels in axes.items()}, tuple(axes))
    return xr.Dataset(arrays)


def _sampling_findings(
    runs: list[Run], draws: list[np.ndarray], checks: Convergence, labels: list[str]
) -> Iterator[Finding]:
    if checks.troubled:
        unmixed = tuple(labels[index] for index in np.flatnonzero(checks.unmixed))
        signs = [f"{checks.divergences} draws diverged"] if checks.diverged else []
        if unmixed:
            signs.append(
                f"the chains mixed poorly in {listed(unmixed, 4)} (R-hat up to {np.nanmax(checks.r_hat):.3f}, where "
                f"{checks.most_r_hat:.3g} is the limit; effective sample size down to {np.nanmin(checks.ess_bulk):.0f})"
            )
        message = (
            f"The posterior summaries are unreliable: {listed(signs)}. Take more draws, tighten the priors, or use "
            "fewer states."
        )
        yield Finding("sampler_trouble", message, unmixed)
    if len(runs) > 1:
        means = np.array([own.mean(axis=(0, 1)) for own in draws])
        index = int(
            np.nan_to_num(np.ptp(means, axis=0) / np.mean([own.std(axis=(0, 1)) for own in draws], axis=0)).argmax()
        )
        shares = listed(
            [
                f"{run.mass:.0%} of the mass with {labels[index]} near {mean[index]:.3g}"
                for run, mean in zip(runs, means, strict=True)
            ]
        )
        message = (
            f"The posterior has {len(runs)} separate modes: about {shares}. The draws mix them in those proportions, "
            "which come from Laplace's approximation, and no one point sums them up. Report each mode, "
            "from `modes` in the comparison or by `sample_stats.mode`."
        )
        yield Finding("multimodal", message, (labels[index],))
    if (doubtful := sum(run.mass * run.close_calls for run in runs)) > AMBIGUOUS_FROM:
        message = (
            f"The states overlap so much that {doubtful:.0%} of the draws could as well be labelled another way, so "
            "the summaries of single states look more distinct than they are. Report quantities that do not depend "
            "on the labels, or use fewer states."
        )
        yield Finding("ambiguous_labels", message)


def _switching(problem: Problem, mode: np.ndarray, draws: np.ndarray) -> Iterator[Finding]:
    """Draws cannot be relabelled where the prior treats the labels unequally, so they may still switch."""
    flat = draws.reshape(-1, draws.shape[-1])
    if (share := switched(problem, mode, flat[:: -(-len(flat) // _LOOKED_AT)]).mean()) > SWITCHED_FROM:
        message = (
            f"About {share:.0%} of the draws have the states under other labels, and the priors or the parameters do "
            "not treat those alike, so the summaries of single states mix several. Report quantities that do not "
            "depend on the labels, or give the states one prior, such as a Dirichlet for their shares."
        )
        yield Finding("ambiguous_labels", message)


def fit_map(model: Any, *, weights: Any = None, seed: Any = SEED) -> MAPFit:
    """The posterior mode with the latents summed out, by PyMC's optimiser from starts that EM's search supplies."""
    with computing():
        groundwork = Groundwork(read(model, weights), seed)
        if groundwork.penalised.unbounded:
            warnings.warn(NO_MODE.message, EstimateWarning, stacklevel=2)
        return groundwork.map()


def sample_posterior(
    model: Any, *, weights: Any = None, draws: int = 1000, chains: int = 4, seed: Any = SEED
) -> xr.DataTree:
    """Draw from the posterior by NUTS, with the latents summed out and the labels aligned with EM's.

    Diagnostics always run. Their results are in the attributes of the `posterior` group, and trouble that a
    more careful second run does not cure raises an `EstimateWarning`.
    """
    check_count("draws", draws, 10)
    check_count("chains", chains)
    with computing():
        posterior = Groundwork(read(model, weights), seed).posterior(draws, chains)
    for finding in posterior.findings:
        warnings.warn(finding.message, EstimateWarning, stacklevel=2)
    return posterior.tree
