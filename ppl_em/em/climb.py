"""One run of EM: safeguarded acceleration, and stopping on the distance to the optimum.

Near the optimum an EM step is the gradient times the inverse of the complete-data information. Taking that as
the first guess of limited-memory BFGS gives a quasi-Newton step for the price of one pass, and the step times the
gradient is the squared distance to the optimum in standard errors.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from ppl_em.em.collapse import Collapse, Watch
from ppl_em.em.corners import on_corner, summit
from ppl_em.em.m_step import Memory, MStep
from ppl_em.em.newton import climbs, rounding
from ppl_em.em.secants import REMEMBERED, quasi_newton, remember
from ppl_em.likelihood.problem import Expectation, Problem

# The squared distance to the optimum at which to stop, for each parameter, in standard errors of a single unit.
TIGHT = 1e-20
_PLAIN_STEPS = 2
# Passes with no measurable gain after which rounding, not distance, is what is left.
_PATIENCE = 25
_SETTLED = 1e-7
_CORNER_PASSES = 400


class Status(StrEnum):
    RUNNING = "running"
    CONVERGED = "converged"
    OUT_OF_PASSES = "reached the limit of passes"
    FELL = "the objective fell"
    STALLED = "stalled short of an optimum"
    COLLAPSED = "collapsed"
    INVALID = "invalid"


@dataclass(frozen=True)
class Engine:
    """What all the runs on one problem share."""

    problem: Problem
    m_step: MStep
    watch: Watch
    accelerate: bool = True
    spikes_collapse: bool = True


class _Point(NamedTuple):
    values: np.ndarray
    x: np.ndarray
    expectation: Expectation
    gradient: np.ndarray


class Climb:
    """A run that can be taken up again at a tighter tolerance. `path` holds each accepted point's values.

    `after` is a run that has ended on much the same objective, whose knowledge of the curvature this one takes over.
    """

    def __init__(self, engine: Engine, start: np.ndarray, after: Climb | None = None) -> None:
        self.engine, self.space = engine, engine.problem.space
        self.passes, self.distance, self.status = 0, np.inf, Status.RUNNING
        self.collapse: Collapse | None = None
        self.path: list[np.ndarray] = []
        self.heights: list[float] = []
        self._memory = Memory()
        self._history = np.empty(0)
        self._remembered, self._quiet, self._least, self._rate = 0, 0, np.inf, 0.0
        self._plain, self._corner_due, self._plain_steps = np.inf, 12, _PLAIN_STEPS
        if after is not None:
            self._memory, self._history, self._remembered = after._memory, after._history, after._remembered
            self._plain_steps = 0 if after._remembered else _PLAIN_STEPS
        self._accept(self._evaluated(start))

    @property
    def values(self) -> np.ndarray:
        return self.point.values

    @property
    def objective(self) -> float:
        return self.point.expectation.objective

    @property
    def usable(self) -> bool:
        return self.status not in (Status.COLLAPSED, Status.INVALID)

    @property
    def _lost(self) -> float:
        """A gain that cancellation hides. It is zero until that is large enough to matter."""
        cancelled = self.point.expectation.cancelled
        return 100 * cancelled if cancelled > 1e-8 else 0.0

    def _evaluated(self, values: np.ndarray) -> _Point:
        self.passes += 1
        expectation, x = self.engine.problem.expect(values), self.space.to_coordinates(values)
        gradient = expectation.gradient
        if self.engine.problem.prior is not None:
            # A prior that is unbounded at a bound pulls without end on a value that is already there.
            lower, upper = self.space.limits
            gradient = np.where(
                ((values <= 2 * lower - self.space.lower) & (gradient < 0)) | ((values >= upper) & (gradient > 0)),
                0,
                gradient,
            )
        return _Point(
            values, x, expectation, self.space.to_values.pullback(self.space.to_values.run(x)[1], gradient, len(x))
        )

    def _accept(self, point: _Point) -> None:
        """Move to a point and take the M step from it."""
        self.point, engine = point, self.engine
        self.path.append(point.values)
        self.heights.append(point.expectation.objective)
        if not np.isfinite(point.expectation.objective):
            self.status = Status.INVALID
            return
        self._mapped = engine.m_step(engine.problem, point.values, point.expectation.context, self._memory)
        self._step = self.space.to_coordinates(self._mapped) - point.x
        plain = abs(float(point.gradient @ self._step))
        self._rate, self._plain = min(np.sqrt(plain / max(self._plain, 1e-300)), 1 - 1e-6), plain
        self.collapse = engine.watch.vanished(engine.problem, self._mapped, point.values)
        if self.collapse is not None or not np.isfinite(plain):
            self.status = Status.INVALID if self.collapse is None else Status.COLLAPSED

    def run(self, max_passes: int, tolerance: float | None = None) -> None:
        """Climb until the squared distance to the optimum, in standard errors, is below the tolerance."""
        tolerance = TIGHT * self.engine.problem.size * self.space.n_free if tolerance is None else tolerance
        if self.status in (Status.CONVERGED, Status.OUT_OF_PASSES):
            self.status, self._quiet = Status.RUNNING, 0
        if not self._history.size:
            self._history = np.empty((3, REMEMBERED, len(self.space.source)))
        while self.status == Status.RUNNING:
            direction = self._direction()
            # With no history, the steps still to come are a geometric series.
            self.distance = (
                self._plain / (1 - self._rate) if direction is None else float(self.point.gradient @ direction)
            )
            enough = max(tolerance if len(self.path) > _PLAIN_STEPS else 1e-8 * tolerance, self._lost)
            near = max(self.distance, self._plain) < enough
            if near or self._quiet > _PATIENCE:
                if not self._left_bound(max_passes):
                    stuck = self._memory.shortfall > max(tolerance, _SETTLED, self._lost) or not (
                        near or self._plain < _SETTLED
                    )
                    self.status = Status.STALLED if stuck else Status.CONVERGED
            elif self.passes >= max_passes:
                self.status = Status.OUT_OF_PASSES
            else:
                self._advance(direction, max_passes)
            ended = self.status in (Status.CONVERGED, Status.STALLED, Status.FELL)
            if ended or (self.status == Status.RUNNING and self.passes >= self._corner_due):
                self._follow_corner(max_passes, tolerance)
        # With a prior, a narrow state at a proper mode is what the prior allows.
        if self.usable and self.engine.spikes_collapse:
            self.collapse = self.engine.watch.spike(self.engine.problem, self.values, self.point.expectation.context)
            self.status = self.status if self.collapse is None else Status.COLLAPSED

    def forget(self) -> None:
        """Give up the room that remembers steps. A run that is taken up again learns the curvature afresh."""
        self._history, self._remembered, self._memory = np.empty(0), 0, Memory()

    def _follow_corner(self, max_passes: int, tolerance: float) -> None:
        """EM stops on a corner, or crawls along it."""
        problem, x, self._corner_due = self.engine.problem, self.point.x, 2 * self.passes
        # Cancellation makes a smooth slope look as if it jumps.
        if problem.smooth or self._lost:
            return
        size = np.maximum(np.abs(x), np.abs(x - self.space.to_coordinates(self.path[0])))
        # A coordinate that began and ended at zero shows no scale of its own.
        size += 1e-2 * min(size.max(), 1.0) or 1e-2
        if on_corner(problem, x, size, self.point.expectation.context):
            corner = summit(problem, x, size, min(max_passes - self.passes - 1, _CORNER_PASSES * len(x)), tolerance)
            self.passes += corner.passes
            self.status = Status.OUT_OF_PASSES if self.passes + 1 >= max_passes else Status.STALLED
            if corner.reached:
                self.status, self.distance = Status.CONVERGED, tolerance
            self._accept(self._evaluated(corner.values))

    def _direction(self) -> np.ndarray | None:
        if not self._remembered or len(self.path) <= self._plain_steps:
            return None
        direction = quasi_newton(self._history, self._remembered, self.point.gradient, self._step)
        if self.point.gradient @ direction > 0.1 * self._plain:
            return direction
        self._remembered = 0
        return None

    def _advance(self, direction: np.ndarray | None, max_passes: int) -> None:
        before, step = self.point, self._step
        point, length = (None, 1.0) if direction is None else self._leap(direction, max_passes)
        if point is None:
            if self.passes >= max_passes:
                return
            point, length = self._evaluated(self._mapped), 1.0
            if point.expectation.objective < self.objective - 1e4 * rounding(self.objective):
                self.status = Status.FELL
                return
        self._accept(point)
        if self.status != Status.RUNNING:
            return
        gained = self.objective > before.expectation.objective + rounding(self.objective)
        closer = self._plain < self._least * (0.5 if self.engine.accelerate else 1.0)
        self._quiet = 0 if gained or closer else self._quiet + 1
        self._least = self._plain if closer or gained else self._least
        if self.engine.accelerate:
            self._remembered = remember(
                self._history,
                self._remembered,
                point.x - before.x,
                length,
                before.gradient,
                point.gradient,
                step,
                self._step,
            )

    def _leap(self, direction: np.ndarray, max_passes: int) -> tuple[_Point | None, float]:
        """The quasi-Newton step or a shorter one, if it climbs."""
        here, length = self.point, 1.0
        direction = self.space.reined(here.x, direction, here.gradient)
        for _ in range(min(2, max_passes - self.passes)):
            values, loss = self.space.at(here.x + length * direction), np.inf
            if self.space.allows(values):
                point = self._evaluated(values)
                if climbs(
                    self.objective, point.expectation.objective, (here.gradient + point.gradient) @ (point.x - here.x)
                ):
                    return point, length
                loss = self.objective - point.expectation.objective
            promised = length * self.distance
            length *= min(max(0.5 * promised / (promised + max(loss, 0.0)), 0.1), 0.5)
        self._remembered = 0
        return None, 1.0

    def _left_bound(self, max_passes: int) -> bool:
        """EM crawls away from a bound that is no optimum, and seems to have stopped. Push such values inward."""
        point, gap = self.point, self.space.from_bound(self.point.x)
        with np.errstate(all="ignore"):
            error = np.sqrt(self._step / point.gradient)
            leaving = (self._step / gap > 1e-4) & (np.abs(gap) < 0.03 * error) & np.isfinite(error)
        for share in (0.3, 0.06) if leaving.any() else ():
            if self.passes >= max_passes:
                self.status = Status.OUT_OF_PASSES
                return True
            values = self.space.at(point.x + np.where(leaving, np.sign(gap) * np.minimum(share * error, 0.3), 0))
            pushed = self._evaluated(values)
            if pushed.expectation.objective > self.objective + 100 * rounding(self.objective) and self.space.allows(
                values
            ):
                self._remembered, self._quiet = 0, 0
                self._accept(pushed)
                return True
        return False
