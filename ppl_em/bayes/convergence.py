"""Whether the chains can be believed."""

from dataclasses import dataclass

import numpy as np

MOST_R_HAT, _USUAL_DRAWS, _USUAL_QUANTITIES = 1.01, 4000, 100
FEWEST_EFFECTIVE_PER_CHAIN = 100
MOST_DIVERGENT = 0.002


@dataclass(frozen=True)
class Convergence:
    """Rank-normalised split R-hat and bulk effective sample size, NaN for a constant quantity."""

    r_hat: np.ndarray
    ess_bulk: np.ndarray
    divergences: int
    chains: int
    draws: int

    @property
    def most_r_hat(self) -> float:
        """In a short run, or among very many quantities, chance alone takes some R-hat past the usual limit."""
        # Chains that have barely moved get no such benefit of the doubt.
        if (self.ess_bulk < FEWEST_EFFECTIVE_PER_CHAIN).any():
            return MOST_R_HAT
        shortness = max(_USUAL_DRAWS / (self.chains * self.draws), 1)
        multitude = max(np.log(len(self.r_hat)) / np.log(_USUAL_QUANTITIES), 1)
        return 1 + (MOST_R_HAT - 1) * float(min(shortness * multitude, 3))

    @property
    def unmixed(self) -> np.ndarray:
        return (self.r_hat > self.most_r_hat) | (
            self.ess_bulk < min(FEWEST_EFFECTIVE_PER_CHAIN, self.draws / 10) * self.chains
        )

    @property
    def diverged(self) -> bool:
        return self.divergences > MOST_DIVERGENT * self.chains * self.draws

    @property
    def troubled(self) -> bool:
        return self.diverged or bool(self.unmixed.any())


def diagnose(draws: np.ndarray, diverging: np.ndarray) -> Convergence:
    """`draws` is (chains, draws, quantities)."""
    from arviz_stats.base import array_stats

    varies = np.ptp(draws, axis=(0, 1)) > 1e-14 * np.abs(draws).max(axis=(0, 1))
    r_hat, ess = np.full((2, draws.shape[2]), np.nan)
    if varies.any():
        moving = np.moveaxis(draws[..., varies], 2, 0)
        halves = moving if len(draws) > 1 else moving[..., : draws.shape[1] // 2 * 2].reshape(len(moving), 2, -1)
        r_hat[varies], ess[varies] = array_stats.rhat(halves), array_stats.ess(moving, method="bulk")
    return Convergence(r_hat, ess, int(diverging.sum()), *draws.shape[:2])
