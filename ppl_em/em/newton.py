"""One safeguarded Newton step, for the values that have no closed form."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from ppl_em.em.curvature import inverse_root, probe
from ppl_em.likelihood.space import Space

type Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]

_BACKTRACKS = 30
# A step that leaves more than this share of the squared gradient calls for a new Hessian.
_STALE_FROM = 0.01
# How far inside a slack to aim, in standard errors, so that strict inequalities hold.
_INSIDE = 1e-9


def rounding(height: float) -> float:
    """A change in a log likelihood that rounding alone could cause."""
    return 1e-13 * abs(height) + 1e-12


def climbs(before: float, after: float, slopes: float) -> bool:
    """Whether a step gained. Where rounding hides that, the sum of the slopes at its two ends decides."""
    return after > before + rounding(before) or (after >= before - 100 * rounding(before) and slopes >= 0)


class Trial(NamedTuple):
    x: np.ndarray
    values: np.ndarray
    height: float
    gradient: np.ndarray


@dataclass
class Newton:
    """Maximises over the values in the mask `moves`. It keeps its Hessian for as long as that serves."""

    space: Space
    moves: np.ndarray
    scale: np.ndarray | None = None
    _root: np.ndarray | None = None
    _free: np.ndarray | None = None

    def step(self, objective: Objective, values: np.ndarray) -> tuple[np.ndarray, float]:
        """The new values, and the gain that was promised but could not be had."""
        space, whole = self.space, self.space.to_coordinates(values)
        free = space.free(whole)
        free = free[self.moves[space.source[free]]]

        def at(x: np.ndarray) -> Trial:
            whole[free] = x
            moved, tape = space.to_values.run(whole)
            moved = np.where(self.moves, space.clipped(moved), values)
            height, gradient = objective(moved)
            return Trial(x, moved, height, space.to_values.pullback(tape, gradient, len(whole))[free])

        def slacks(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            assert space.slack is not None
            moved, tape = at(x).values, space.to_values.run(whole)[1]
            rows = [space.to_values.pullback(tape, row, len(whole))[free] for row in space.slack.jacobian(moved)]
            return space.slack(moved), np.array(rows)

        here = at(whole[free].copy())
        if not (np.isfinite(here.height) and np.isfinite(here.gradient).all()) and space.allows(values):
            return values, np.inf
        for fresh in (self._root is None or not np.array_equal(free, self._free), True):  # type: ignore[arg-type]
            if fresh:
                matrix, self.scale = probe(lambda x: at(x).gradient, here.x, self.scale)
                # A straight slope has no curvature to size a step, so it gets one that should gain about a unit.
                np.fill_diagonal(matrix, np.where(matrix.diagonal() == 0, here.gradient**2, matrix.diagonal()))
                self._root, self._free = inverse_root(matrix), free
            assert self._root is not None
            root = self._root
            target = here.x + root @ (root.T @ here.gradient)
            if space.slack is not None:
                target = _projected(target, root, slacks)
                if not space.allows(values):
                    return at(target).values, 0.0
            promised = float(here.gradient @ (target - here.x))
            reached, length = self._searched(
                at, here, space.reined(here.x, target - here.x, here.gradient, free), _BACKTRACKS if fresh else 1
            )
            if reached is not here or fresh or promised < 1e-20:
                break
        left = root.T @ reached.gradient
        if promised > 1e-18 and (length != 1 or left @ left > _STALE_FROM * promised):
            self._root = None
        return (values if reached is here else reached.values), promised if length < 1e-3 else 0.0

    def _searched(
        self, at: Callable[[np.ndarray], Trial], here: Trial, direction: np.ndarray, tries: int
    ) -> tuple[Trial, float]:
        def better(trial: Trial, than: Trial) -> bool:
            slopes = (trial.gradient + than.gradient) @ direction
            return np.isfinite(slopes) and climbs(than.height, trial.height, slopes) and self.space.allows(trial.values)

        for length in 0.25 ** np.arange(tries):
            trial = at(here.x + length * direction)
            if better(trial, here):
                # Far from the optimum a Newton step can be much too short.
                while 1 <= length < 1e6 and trial.gradient @ direction > max(
                    0.1 * here.gradient @ direction / length, 1.0
                ):
                    if not better(further := at(here.x + 2 * length * direction), trial):
                        break
                    trial, length = further, 2 * length
                return trial, length
        return here, 0.0


def _projected(
    x: np.ndarray, root: np.ndarray, slacks: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """The nearest point, in the Hessian's metric, at which no slack is negative."""
    shift = np.zeros(len(x))
    for _ in range(30):
        slack, jacobian = slacks(x + root @ shift)
        rows = jacobian @ root
        norms = np.linalg.norm(rows, axis=1)
        if (slack >= 0).all() or not np.isfinite(norms).all() or not norms.any():
            break
        rows, wanted = rows[norms > 0] / norms[norms > 0, None], -slack[norms > 0] / norms[norms > 0]
        wanted += rows @ shift + _INSIDE
        # The least-distance problem `rows @ shift >= wanted`, through its non-negative dual.
        size = max(np.abs(wanted).max(), 1e-300)
        system, unit = np.vstack([rows.T, wanted / size]), np.eye(1, len(x) + 1, len(x))[0]
        residual = system @ nnls(system, unit)[0] - unit
        if abs(residual[-1]) < 1e-14:
            break
        shift = -size * residual[:-1] / residual[-1]
    return x + root @ shift
