"""The posterior's modes, each with its Laplace approximation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import softmax

from ppl_em.bayes.density import Density
from ppl_em.bayes.fused_model import WithGradient
from ppl_em.bayes.whitening import Whitening
from ppl_em.em.climb import Climb
from ppl_em.em.curvature import inverse_root, probe
from ppl_em.em.search import engine_for
from ppl_em.errors import ModelError
from ppl_em.reader.reading import Reading

# A mode matters from this share of the posterior mass.
MATTERS = 0.05
_MOST_WEIGHED = 4
_FAR_BELOW = 12.0


@dataclass(frozen=True)
class Mode:
    """In unconstrained coordinates, the posterior nearby is about `position + root @ normal`."""

    values: np.ndarray
    position: np.ndarray
    root: np.ndarray
    mass: float

    @cached_property
    def whitening(self) -> Whitening:
        return Whitening(self.root)

    def whitened(self, density: Density) -> WithGradient:
        """The density as a function of `normal`."""

        def at(normal: np.ndarray) -> tuple[float, np.ndarray]:
            height, gradient = density(self.position + self.whitening.moves(normal))
            return height, self.whitening.pullback(gradient)

        return at


def find_modes(reading: Reading, density: Density, optima: Sequence[np.ndarray], interior: np.ndarray) -> list[Mode]:
    """The modes that matter, heaviest first, climbing from EM's optima. The Jacobian keeps them off the bounds."""
    posterior, space = reading.posterior, reading.space
    assert posterior.prior is not None
    engine = engine_for(posterior.with_prior(posterior.prior.times(*reading.unconstrained.log_jacobian)))
    climbs = []
    for values in optima:
        bounded = np.isfinite(space.lower) & (
            np.isfinite(space.upper) | space.on_simplex | (values - space.lower < 1e-30)
        )
        for start in (np.where(bounded, 0.99 * values + 0.01 * interior, values), 0.9 * values + 0.1 * interior):
            climb = Climb(engine, start)
            climb.run(500, 1e-4)
            if np.isfinite(climb.objective) and (climb.usable or values is optima[-1]):
                climbs.append(climb)
                break
    if not climbs:
        raise ModelError(
            "The posterior density is not finite near any of EM's optima. Check the priors against the data."
        )
    leaders = sorted(
        [climb for climb in climbs if climb.usable] or climbs, key=lambda climb: -round(climb.objective, 2)
    )
    modes: list[Mode] = []
    for climb in (leader for leader in leaders[:_MOST_WEIGHED] if leader.objective > leaders[0].objective - _FAR_BELOW):
        position = density.forward(climb.values)
        if any(np.linalg.norm(np.linalg.solve(mode.root, position - mode.position)) < 1 for mode in modes):
            continue
        root = inverse_root(probe(lambda at: density(at)[1], position).matrix)
        if np.linalg.matrix_rank(root / np.linalg.norm(root, axis=1, keepdims=True).clip(1e-300)) < len(root):
            root = np.diag(np.where(root.any(axis=1), np.linalg.norm(root, axis=1), 1.0))
        modes.append(Mode(climb.values, position, root, climb.objective + np.linalg.slogdet(root)[1]))
    masses = softmax([mode.mass for mode in modes])
    weighed = [replace(mode, mass=float(mass)) for mode, mass in zip(modes, masses, strict=True) if mass >= MATTERS]
    return sorted(weighed, key=lambda mode: -round(mode.mass, 2))
