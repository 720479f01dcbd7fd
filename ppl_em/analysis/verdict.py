"""Where EM and the posterior differ, why, and what all the findings add up to."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ppl_em.findings import Finding, listed

# The methods agree on a quantity when EM is within this many posterior sds of the posterior mean...
AGREE_WITHIN = 0.5
# ...and its standard error is within this factor of the posterior sd.
AGREE_FACTOR = 1.5
# The prior is to blame for a difference if it moves the mode, or if doubling its weight would move the mean, by this
# many posterior sds, or would shrink the sd by this share.
PRIOR_MOVES, PRIOR_NARROWS = 0.25, 0.15
# A statistic is out of line if it lies outside all the replicates, and this many of their sds from their mean.
SURPRISING_FROM = 4.5


def misfit(predictive: pd.DataFrame) -> Iterator[Finding]:
    outside = (predictive["observed"] < predictive["lowest"]) | (predictive["observed"] > predictive["highest"])
    rows = predictive[outside & (predictive["surprise"] > SURPRISING_FROM)]
    if len(rows):
        worst, others = rows.iloc[0], f", and {len(rows) - 1} more statistics are out of line" if len(rows) > 1 else ""
        yield Finding(
            "poor_fit",
            f"Data simulated from the posterior do not look like these data: {worst.name} is {worst['observed']:.3g}, "
            f"against {worst['lowest']:.3g} to {worst['highest']:.3g} in the simulations{others}. Add states, or "
            "choose another family.",
        )


def _differing(table: pd.DataFrame) -> pd.DataFrame:
    """The rows with a standard error on which the methods disagree, worst first."""
    excess = np.maximum(table["gap"].abs() / AGREE_WITHIN, np.abs(np.log(table["se_ratio"])) / np.log(AGREE_FACTOR))
    return table.iloc[np.argsort(-excess.fillna(0).to_numpy(), kind="stable")[: int((excess > 1).sum())]]


def disagreements(table: pd.DataFrame, weak: tuple[str, ...]) -> Iterator[Finding]:
    """Blame the prior where it moves the mode or narrows it, and the posterior's shape otherwise."""
    rows = _differing(table)
    shift = np.maximum((rows["map"] - rows["em"]).abs() / rows["sd"], rows["prior_shift"].abs())
    moved = (shift > PRIOR_MOVES) | (rows["prior_narrowing"] > PRIOR_NARROWS)
    causes = {
        "prior_sensitive": (
            rows[moved],
            "The prior has much weight beside the data. Check that it "
            "says what you believe; if it does, report the posterior.",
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
            if faint := [name for name in own.index if name in weak]:
                cause = f"The states overlap so much that the data identify {listed(faint, 4)} only weakly. {cause}"
            yield Finding(
                kind,
                f"EM and the posterior differ in {listed(list(own.index), 4)}. For {label}, EM is "
                f"{abs(worst['gap']):.1f} posterior sds from the mean, and its standard error is "
                f"{worst['se_ratio']:.2g} times the sd. {cause}",
                tuple(own.index),
            )


def verdict(table: pd.DataFrame, findings: list[Finding]) -> str:
    kinds = {finding.kind for finding in findings}
    compared = table[table["se_ratio"].notna()]
    if "not_converged" in kinds:
        return "The point estimate cannot be trusted, because EM did not converge."
    if "not_identified" in kinds:
        known = f" The data do determine {listed(list(compared.index), 4)}." if len(compared) else ""
        return f"The point estimate cannot be trusted: many other parameter values fit the data exactly as well.{known}"
    if differing := len(_differing(table)):
        agreement = (
            f"EM and the posterior differ on {differing} of {len(table)} quantities, so report the posterior for those."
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
