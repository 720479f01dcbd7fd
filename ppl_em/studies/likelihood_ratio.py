"""The parametric bootstrap test of a model against a larger one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl_em.analysis.em_fit import EMFit
from ppl_em.analysis.fit import run_em
from ppl_em.errors import ModelError
from ppl_em.reader.reading import Reading
from ppl_em.studies.replicates import Replicates, verified_writer
from ppl_em.studies.template import Template

LEVEL = 0.05
# With fewer replicates, no p-value could be as small as the level.
FEWEST_REPLICATES = 19
# Ratios within this are equal.
_TIE = 1e-4


@dataclass(frozen=True, eq=False)
class RatioTest:
    """Called with an index, it gives twice the log likelihood ratio on that replicate, or NaN if a fit failed."""

    smaller: Replicates
    larger: Replicates
    starts: int | None
    observed: float
    is_verified: bool

    @classmethod
    def between(cls, smaller: EMFit, larger: EMFit, starts: int | None, entropy: tuple[int, ...]) -> "RatioTest":
        if larger.n_parameters <= smaller.n_parameters:
            raise ModelError("it has no more parameters than the candidate before it")
        designs = [Template(fit.reading, fit.source).design(None) for fit in (smaller, larger)]
        ours, theirs = (design.outcomes for design in designs)
        if ours.shapes != theirs.shapes or not np.array_equal(ours.values, theirs.values):
            raise ModelError("it lays out its observed variables otherwise than the candidate before it")
        null, other = (
            Replicates(design, fit.values, entropy) for design, fit in zip(designs, (smaller, larger), strict=True)
        )
        observed = max(2 * (larger.loglik - smaller.loglik), 0.0)
        return cls(null, other, starts, observed, verified_writer(designs[0], null, needed=False) is not None)

    def __call__(self, index: int) -> float:
        try:
            draw = self.smaller.drawn(index)
            rng = self.smaller.generator(self.smaller.key(index, draw), "ratio")
            null, other = (self._loglik(own.read(draw.values), rng) for own in (self.smaller, self.larger))
        except (ValueError, ArithmeticError):
            return np.nan
        return 2 * (other - null)

    def _loglik(self, reading: Reading, rng: np.random.Generator) -> float:
        """Searched as hard as on the data, since a weaker search would give smaller ratios and too small a p-value."""
        fit = run_em(reading, "likelihood", rng, [], self.starts)
        return fit.loglik if fit.search.best.status == "converged" else np.nan

    def outcome(self, ratios: np.ndarray) -> dict[str, Any]:
        """The fits to the data did not fail, so they are ranked among the replicates whose fits did not."""
        kept = ratios[~np.isnan(ratios)].clip(0)
        exceeding = (kept >= self.observed - _TIE).sum()
        p = (1 + exceeding) / (1 + len(kept)) if len(kept) >= FEWEST_REPLICATES else np.nan
        error = np.sqrt(p * (1 - p) / max(len(kept), 1))
        return {"lrt": self.observed, "lrt_p": p, "lrt_p_mcse": error, "lrt_failed": len(ratios) - len(kept)}
