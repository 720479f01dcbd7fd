"""EM beside the MAP and the posterior, with a verdict on the point estimate."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ppl_em.analysis.computing import computing
from ppl_em.analysis.em_fit import EMFit
from ppl_em.analysis.fit import SEED, check_count
from ppl_em.analysis.posterior import Groundwork, MAPFit, Posterior
from ppl_em.findings import Finding, listed, ranked
from ppl_em.reader.reading import read

# The methods agree on a quantity when EM is within this many posterior sds of the posterior mean...
AGREE_WITHIN = 0.5
# ...and its standard error is within this factor of the posterior sd.
AGREE_FACTOR = 1.5


@dataclass(frozen=True)
class Comparison:
    """
    Attributes
    ----------
    table
        A row for each scalar: `em`, `em_se`, `map`; the posterior's `mean`, `sd`, `lower` and `upper` (95%,
        equal tails), `r_hat` and `ess_bulk`; `gap`, EM less the posterior mean in posterior sds; and `se_ratio`,
        the standard error over the posterior sd.
    verdict
        Whether the point estimate can be trusted, in a few sentences.
    """

    em: EMFit
    map: MAPFit
    posterior: xr.DataTree
    table: pd.DataFrame
    findings: list[Finding]
    verdict: str
    seed: Any
    sampled: Posterior = field(repr=False)

    def save(self, folder: str | PathLike[str], title: str = "") -> Path:
        """Write `report.html` into the folder, and return its path."""
        from ppl_em.report.page import write_report

        return write_report(self, Path(folder), title)

    def __repr__(self) -> str:
        return "\n\n".join(
            [self.verdict, *map(str, self.findings), self.table.to_string(float_format="{:.4g}".format, max_rows=60)]
        )


def compare(model: Any, *, weights: Any = None, draws: int = 1000, chains: int = 4, seed: Any = SEED) -> Comparison:
    """Fit by EM, MAP and NUTS, and say whether EM's estimate and standard errors can be used as they are."""
    check_count("draws", draws, 10)
    check_count("chains", chains)
    with computing():
        groundwork = Groundwork(read(model, weights), seed)
        em, findings = _em_to_compare(groundwork)
        mode, posterior = groundwork.map(), groundwork.posterior(draws, chains)
        table = _table(em, mode, posterior)
        findings = ranked([*findings, *em.findings, *posterior.findings, *_disagreements(em, table, posterior)])
        return Comparison(em, mode, posterior.tree, table, findings, _verdict(table, findings), seed, posterior)


def _em_to_compare(groundwork: Groundwork) -> tuple[EMFit, list[Finding]]:
    """The maximum likelihood fit under the labels that the posterior has; failing that, the fit with priors."""
    fit, penalised = groundwork.likelihood, groundwork.penalised
    if not isinstance(fit, EMFit):
        return penalised, [Finding("degenerate", f"{fit} The EM column here includes the priors.")]
    return fit.labelled_like(penalised.values), []


def _table(em: EMFit, mode: MAPFit, posterior: Posterior) -> pd.DataFrame:
    draws = posterior.draws.reshape(-1, posterior.draws.shape[-1])
    lower, upper = np.quantile(draws, [0.025, 0.975], axis=0)
    table = em.table.assign(
        map=em.reading.quantities.summarised.program(mode.values),
        mean=draws.mean(axis=0),
        sd=draws.std(axis=0, ddof=1),
        lower=lower,
        upper=upper,
        r_hat=posterior.convergence.r_hat,
        ess_bulk=posterior.convergence.ess_bulk,
    )
    spread = table["sd"].where(table["r_hat"].notna())
    return table.assign(gap=(table["em"] - table["mean"]) / spread, se_ratio=table["em_se"] / spread)


def _differing(table: pd.DataFrame) -> pd.DataFrame:
    """The rows with a standard error on which the methods disagree, worst first."""
    excess = np.maximum(table["gap"].abs() / AGREE_WITHIN, np.abs(np.log(table["se_ratio"])) / np.log(AGREE_FACTOR))
    return table.iloc[np.argsort(-excess.fillna(0).to_numpy(), kind="stable")[: int((excess > 1).sum())]]


def _disagreements(em: EMFit, table: pd.DataFrame, posterior: Posterior) -> Iterator[Finding]:
    """Blame the prior where it moves the mode or narrows it, and the posterior's shape otherwise."""
    rows = _differing(table)
    moved = ((rows["map"] - rows["em"]).abs() > AGREE_WITHIN / 2 * rows["sd"]) & (em.objective == "likelihood")
    causes = {
        "prior_sensitive": (
            rows[moved],
            "The prior moves the mode from the maximum likelihood estimate. Check that the "
            "prior says what you believe; if it does, report the posterior.",
        ),
        "skewed": (
            rows[~moved],
            "The posterior is not the Normal curve that an estimate and its standard error stand "
            "for. Report the posterior interval.",
        ),
    }
    for kind, (own, cause) in causes.items():
        if len(own):
            label, worst = own.index[0], own.iloc[0]
            yield Finding(
                kind,
                f"EM and the posterior differ in {listed(list(own.index), 4)}. For {label}, EM is "
                f"{abs(worst['gap']):.1f} posterior sds from the mean, and its standard error is "
                f"{worst['se_ratio']:.2g} times the sd. {cause}",
                tuple(own.index),
            )


def _verdict(table: pd.DataFrame, findings: list[Finding]) -> str:
    kinds = {finding.kind for finding in findings}
    compared = table[table["se_ratio"].notna()]
    if "not_converged" in kinds:
        return "The point estimate cannot be trusted, because EM did not converge."
    if "not_identified" in kinds:
        known = f" The data do determine {listed(list(compared.index), 4)}." * bool(len(compared))
        return f"The point estimate cannot be trusted: many other parameter values fit the data exactly as well.{known}"
    if len(_differing(table)):
        agreement = (
            f"EM and the posterior differ on {len(_differing(table))} of {len(table)} quantities, so report the "
            "posterior for those."
        )
    elif len(compared):
        scope = "" if len(compared) == table["r_hat"].notna().sum() else " wherever EM has a standard error"
        agreement = (
            f"EM, MAP and the posterior agree{scope}: EM is within {compared['gap'].abs().max():.2f} posterior sds of "
            "the mean."
        )
    else:
        agreement = "EM has no standard error for any quantity, so report the posterior."
    if "poor_fit" in kinds:
        return f"{agreement} But the model fits the data badly, so no method's estimate should be relied on."
    if kinds - {"skewed", "prior_sensitive"}:
        return f"{agreement} Read the findings before using the estimate."
    return agreement if kinds else f"{agreement} The estimate and its standard error can be used as they are."
