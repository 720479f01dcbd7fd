"""EM beside the MAP and the posterior, with a verdict on the point estimate."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ppl_em.analysis import intervals
from ppl_em.analysis.computing import computing
from ppl_em.analysis.em_fit import EMFit
from ppl_em.analysis.fit import SEED, check_count
from ppl_em.analysis.latent import averaged_expectations, disagreeing_units
from ppl_em.analysis.loo import loo
from ppl_em.analysis.posterior import NO_MODE, Groundwork, MAPFit, Posterior, summary
from ppl_em.analysis.predictive import predictive_check
from ppl_em.analysis.source import opened
from ppl_em.analysis.verdict import disagreements, misfit, verdict
from ppl_em.findings import Finding, ranked


@dataclass(frozen=True)
class Comparison:
    """
    Attributes
    ----------
    table
        A row for each scalar: `em`, `em_se`, its 95% Wald interval `em_lower` and `em_upper`, and `map`;
        the posterior's `mean`, `sd`, `lower` and `upper` (95%,
        equal tails), `r_hat` and `ess_bulk`; `gap`, EM less the posterior mean in posterior sds; and `se_ratio`,
        the standard error over the posterior sd; and, to first order, what doubling the prior's weight would do:
        `prior_shift` of the mean, in sds, and `prior_narrowing` of the sd, as a share.
    predictive
        Statistics of the data beside their range in data simulated from the posterior, most surprising first.
    verdict
        Whether the point estimate can be trusted, in a few sentences.
    """

    em: EMFit
    map: MAPFit
    posterior: xr.DataTree
    table: pd.DataFrame
    findings: list[Finding]
    verdict: str
    predictive: pd.DataFrame
    seed: Any
    sampled: Posterior = field(repr=False)

    @property
    def modes(self) -> pd.DataFrame:
        """The posterior's `mass`, `mean`, `sd`, `lower` and `upper` within each separate mode, by mode and quantity."""
        return self.sampled.modes

    @cached_property
    def latent(self) -> xr.Dataset:
        """As `EMFit.latent`, along a dim `fit`: at EM's estimate, and averaged over the posterior."""
        with computing():
            averaged = averaged_expectations(self.em.reading, self.sampled.values)
        return xr.concat([self.em.latent, averaged], pd.Index(["em", "posterior"], name="fit"))

    def doubtful_units(self, most: int = 10) -> pd.DataFrame:
        """The units whose state probabilities differ most between EM and the posterior."""
        return disagreeing_units(self.latent).head(most)

    @property
    def relative_efficiency(self) -> float:
        """The average effective sample size, as a share of the draws."""
        return float(np.nanmean(self.table["ess_bulk"]) / self.sampled.values[..., 0].size)

    def loo(self) -> Any:
        """ArviZ's leave-one-out estimate by unit, computed in blocks, so at any size and with any weights."""
        with computing():
            return loo(self.em.reading.problem, self.sampled.values, self.relative_efficiency)

    def save(self, folder: str | PathLike[str], title: str = "", command: str = "") -> Path:
        """Write the report, the tables and all that `ppl_em.load` needs, and return the path of `report.html`.

        Earlier results in the folder are replaced as a whole, and its other files are left alone.

        Parameters
        ----------
        title
            The report's heading; by default the model's name.
        command
            What reproduces the results; by default the Python call.

        Raises
        ------
        FileExistsError
            If a file in the folder has one of our names, and is not from an earlier save.
        """
        from ppl_em.report.saving import save_comparison

        return save_comparison(self, Path(folder), title, command)

    def __repr__(self) -> str:
        from ppl_em.report.display import comparison_text

        return comparison_text(self)

    def _repr_html_(self) -> str:
        from ppl_em.report.display import comparison_html

        return comparison_html(self)


def compare(
    model: Any,
    *,
    data: Any = None,
    options: Mapping[str, Any] | None = None,
    weights: Any = None,
    draws: int = 1000,
    chains: int = 4,
    seed: Any = SEED,
) -> Comparison:
    """Fit by EM, MAP and NUTS, and say whether EM's estimate and standard errors can be used as they are."""
    check_count("draws", draws, 10)
    check_count("chains", chains)
    with computing():
        reading, source = opened(model, data, weights, options)
        groundwork = Groundwork(reading, seed)
        em, findings = _em_to_compare(groundwork)
        em.source = source
        mode, posterior = groundwork.map(), groundwork.posterior(draws, chains)
        table = _table(em, mode, posterior)
        predictive = predictive_check(em.reading, posterior.values, np.random.default_rng(seed))
        findings += [NO_MODE] if groundwork.penalised.unbounded and em is not groundwork.penalised else []
        findings += [*em.findings, *posterior.findings, *disagreements(table, em.weakly_identified)]
        if not any(finding.kind == "poor_fit" for finding in findings):
            findings += misfit(predictive)
        findings = ranked(findings)
        return Comparison(
            em, mode, posterior.tree, table, findings, verdict(table, findings), predictive, seed, posterior
        )


def _em_to_compare(groundwork: Groundwork) -> tuple[EMFit, list[Finding]]:
    """The maximum likelihood fit under the labels that the posterior has; failing that, the fit with priors."""
    fit, penalised = groundwork.likelihood, groundwork.penalised
    if not isinstance(fit, EMFit):
        return penalised, [Finding("degenerate", f"{fit} The EM column here includes the priors.")]
    return fit.labelled_like(groundwork.optima[0]), []


def _table(em: EMFit, mode: MAPFit, posterior: Posterior) -> pd.DataFrame:
    draws = posterior.draws.reshape(-1, posterior.draws.shape[-1])
    wald = intervals.wald_bounds(em, 0.95)
    table = em.table.assign(
        em_lower=wald[0],
        em_upper=wald[1],
        map=em.reading.quantities.summarised.program(mode.values),
        **summary(draws, list(em.table.index)),
        r_hat=posterior.convergence.r_hat,
        ess_bulk=posterior.convergence.ess_bulk,
    )
    spread = table["sd"].where(table["r_hat"].notna())
    # Raising the prior to a power changes each expectation at the rate of its covariance with the log prior.
    prior = em.reading.posterior.prior
    assert prior is not None
    log_prior = prior.log_density.each(posterior.values.reshape(len(draws), -1))[:, 0]
    tilt, standard = (log_prior - log_prior.mean()) / len(draws), (draws - draws.mean(axis=0)) / spread.to_numpy()
    return table.assign(
        gap=(table["em"] - table["mean"]) / spread,
        se_ratio=table["em_se"] / spread,
        prior_shift=tilt @ standard,
        prior_narrowing=-tilt @ standard**2 / 2,
    )
