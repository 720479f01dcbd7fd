"""Information criteria, and measures of how clearly a fit sorts its units into classes."""

from typing import Any

import numpy as np
from scipy.special import entr

from ppl_em.analysis.em_fit import EMFit
from ppl_em.likelihood.latents.chain import Chain
from ppl_em.likelihood.latents.part import Coefficients, Part

# Each criterion is on the scale of the deviance, so the least is the best.
CRITERIA = ("aic", "bic", "adjusted_bic", "icl")


def measures(fit: EMFit, size: float) -> dict[str, Any]:
    """A row of the table of a selection. `size` is the n of the criteria."""
    deviance, free = -2 * fit.loglik, fit.n_parameters
    bic, search = deviance + free * np.log(size), fit.search
    entropy, most, doubt, smallest = 0.0, 0.0, 0.0, list[float]()
    for part, at in zip(fit.problem.parts, fit.problem.coefficients(fit.values), strict=True):
        if part.latents:
            scores, shares = part.posterior(at)
            seen = part.informative
            entropy += part.totals(entr(shares).sum(axis=1) * seen)
            most += part.totals(seen) * np.log(part.states)
            doubt -= _log_chance_of_best(part, at, scores, shares)
            smallest.append((part.totals(shares * seen[:, None]) / part.totals(seen)).min())
    return {
        "loglik": fit.loglik,
        "n_parameters": free,
        "aic": deviance + 2 * free,
        "bic": bic,
        "adjusted_bic": deviance + free * np.log((size + 2) / 24),
        "icl": bic + 2 * doubt,
        "entropy": 1 - entropy / most if most > 0 else np.nan,
        "smallest_class": min(smallest, default=np.nan),
        "reproduced": len(search.optima[0]) if search.optima and fit.converged else 0,
        "starts": len(search.ends),
        "rank": fit.identifiability.rank,
        "identified": fit.identifiability.identified,
        "converged": fit.converged,
    }


def _log_chance_of_best(part: Part, at: Coefficients, scores: np.ndarray, shares: np.ndarray) -> float:
    """The log probability, given the data, of the most likely states of all the units together."""
    if not isinstance(part, Chain):
        return float(part.totals(np.where(part.informative, np.log(shares.max(axis=1)), 0)))
    path = part.most_likely_path(at)
    moves = part.log_transition(at)[part.move, np.roll(path, 1), path]
    return float(part.log_evidence(at)[np.arange(len(path)), path].sum() + moves[part.move >= 0].sum() - scores.sum())
