"""From which size an EM interval is as good as the posterior's."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ppl_em.studies.scores import Sample, mean_and_error

COVERAGE_MARGIN, WIDTH_MARGIN, LEVEL = 0.03, 0.10, 0.05
AS_GOOD, WORSE, UNDECIDED = "as good", "worse", "undecided"
RULE = (
    f"An EM interval is as good as the posterior's if, for every identified quantity and with {1 - LEVEL:.0%} "
    f"one-sided confidence, its coverage is at most {100 * COVERAGE_MARGIN:.0f} points short of the posterior's or of "
    f"the nominal level, and it is at most {WIDTH_MARGIN:.0%} wider on average. It is worse if some quantity misses "
    "a margin with that confidence, after Bonferroni's correction. Otherwise the replications are too few to decide."
)


def _bounded(differences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One imagined replication each way keeps the error from vanishing when a few real ones all agree."""
    padded = np.vstack([differences, np.outer([1, -1], np.ones(differences.shape[1]))])
    return differences.mean(axis=0), mean_and_error(padded)[1]


def judged(em: Sample, posterior: Sample, prob: float, which: np.ndarray, labels: Sequence[str]) -> dict[str, object]:
    """The verdict at one size, from differences on the same data sets, and the quantity that weighs most against."""
    covered, theirs = 1.0 * em.covers[:, which], 1.0 * posterior.covers[:, which]
    shortfalls, errors = np.array([_bounded(theirs - covered), _bounded(prob - covered)]).swapaxes(0, 1)
    both = np.where(np.isnan(em.width + posterior.width), np.nan, [em.width, posterior.width])[..., which]
    own, reference = mean_and_error(both[0])[0], mean_and_error(both[1])[0]
    ratio = own / reference
    ratio_error = mean_and_error(both[0] - ratio * both[1])[1] / reference
    # A posterior that does not cover is no standard for width.
    standard = theirs.mean(axis=0) + ndtri(1 - LEVEL) * _bounded(theirs)[1] >= prob - COVERAGE_MARGIN
    endless = (em.has_interval & np.isnan(em.width))[:, which].mean(axis=0) > COVERAGE_MARGIN

    def excess(deviate: float) -> np.ndarray:
        """How far each quantity lies past its margins, in margins, at this many errors from its estimate."""
        in_coverage = (shortfalls + deviate * errors).min(axis=0) / COVERAGE_MARGIN
        in_width = (ratio - 1 + deviate * ratio_error) / WIDTH_MARGIN
        in_width = np.where(endless | np.isnan(in_width), np.inf if deviate > 0 else 0, in_width)
        return np.maximum(in_coverage, np.where(standard, in_width, 0)) - 1

    is_worse = excess(ndtri(LEVEL / (2 * which.sum()))) > 0
    verdict = AS_GOOD if (excess(ndtri(1 - LEVEL)) <= 0).all() else WORSE if is_worse.any() else UNDECIDED
    worst = int(np.lexsort([excess(0.0), is_worse])[-1])
    return {
        "verdict": verdict,
        "quantity": np.array(labels)[which][worst].item(),
        "coverage_gap": -shortfalls[0, worst] + 0.0,
        "coverage_gap_mcse": errors[0, worst],
        "width_ratio": ratio[worst],
        "width_ratio_mcse": ratio_error[worst],
    }


def as_good_from(verdicts: pd.Series) -> int | None:
    """The least size from which every verdict, by ascending size, is that it is as good."""
    settled = verdicts.index[(verdicts != AS_GOOD).iloc[::-1].cumsum().iloc[::-1] == 0]
    return int(settled[0]) if len(settled) else None


def sentence(method: str, verdicts: pd.Series, unit: str) -> str:
    name, start = f"The {'Wald' if method == 'wald' else method} interval", as_good_from(verdicts)
    worse, last = verdicts.index[verdicts == WORSE], verdicts.index[-1]
    if start is None and verdicts[last] == WORSE:
        return f"{name} is worse than the posterior's at {last:,} {unit}, the largest size tried."
    before = f" It is worse at {worse[-1]:,}." if len(worse) else ""
    if start is None:
        return f"{name} takes more replications to rank against the posterior's at {last:,} {unit}.{before}"
    if start == verdicts.index[0]:
        return f"{name} is as good as the posterior's at every size tried, from {start:,} {unit}."
    below = verdicts.index[verdicts.index < start][-1]
    undecided = f" At {below:,} the replications do not decide." if verdicts[below] == UNDECIDED else ""
    return f"{name} is as good as the posterior's from {start:,} {unit}.{undecided}{before}"
