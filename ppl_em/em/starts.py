"""Starts are responsibilities, so that choosing them needs no knowledge of the families."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.spatial.distance import cdist

from ppl_em.em.climb import Climb, Engine
from ppl_em.em.curvature import in_coordinates, probe
from ppl_em.em.m_step import Memory, MStep
from ppl_em.likelihood.factor import Factor
from ppl_em.likelihood.families.categorical import Categorical
from ppl_em.likelihood.families.gaussian import Gaussian
from ppl_em.likelihood.latents.chain import Chain
from ppl_em.likelihood.latents.part import Part

_MANY_FEATURES, _MOST_FEATURES = 16, 256
# Far out, the likelihood is too flat in a dispersion for a start ever to come back.
_LARGEST_AT_START = 100.0


class Starts:
    """Draws starting values. `passes` counts the passes over the data that this takes."""

    def __init__(self, engine: Engine, centre: Callable[[], np.ndarray], rng: np.random.Generator) -> None:
        self.engine, self._centre, self.rng, self.passes = engine, centre, rng, 0

    @cached_property
    def _possible(self) -> list[np.ndarray]:
        return [part.possible for part in self.engine.problem.parts]

    @cached_property
    def _features(self) -> list[np.ndarray]:
        return [_features(part) if part.states > 1 else np.zeros((part.units, 0)) for part in self.engine.problem.parts]

    @cached_property
    def _even(self) -> list[np.ndarray]:
        return self._restricted([np.ones(possible.shape) for possible in self._possible])

    @cached_property
    def base(self) -> np.ndarray:
        """The best values when every unit is spread evenly over its states."""
        values = centre = self._valid_near(self._centre())
        # Each round measures the points from a better anchor.
        for _ in range(3 if any(part.anchors.size for part in self.engine.problem.parts) else 1):
            values = self.settled(self._even, values, 60)
        return self.tamed(self._idle_as_in(centre, values), _LARGEST_AT_START)

    def _idle_as_in(self, centre: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Put back each parameter that has moved to no purpose, as the weights of components that are all alike do."""
        problem, space = self.engine.problem, self.engine.problem.space
        general = [p.places for p in space.parameters if self.engine.m_step.general[p.places].any()]
        context = problem.context_of(self._even, values) if general else values
        for places in general:
            back = values.copy()
            back[places] = centre[places]
            loss = problem.surrogate(values, context)[0] - problem.surrogate(back, context)[0]
            values = back if abs(loss) < 1e-3 and space.allows(back) else values
        return values

    def tamed(self, values: np.ndarray, cap: float) -> np.ndarray:
        """Bring back to the cap each positive value that is far larger to almost no purpose."""
        problem, space = self.engine.problem, self.engine.problem.space
        large = np.flatnonzero(self.engine.m_step.numerical & (space.lower == 0) & (values > cap))
        context = problem.context_of(self._even, values) if len(large) else values
        for place in large:
            capped = np.where(np.arange(len(values)) == place, cap, values)
            loss = problem.surrogate(values, context)[0] - problem.surrogate(capped, context)[0]
            values = capped if abs(loss) < problem.size / cap * 10 and space.allows(capped) else values
        return values

    def _restricted(self, shares: list[np.ndarray]) -> list[np.ndarray]:
        masked = [own * possible for own, possible in zip(shares, self._possible, strict=True)]
        return [own / np.maximum(own.sum(axis=1, keepdims=True), 1e-300) for own in masked]

    def _valid_near(self, centre: np.ndarray) -> np.ndarray:
        problem, space = self.engine.problem, self.engine.problem.space
        context, x = problem.context_of(self._even, centre), space.to_coordinates(centre)
        for attempt in range(300):
            noise = self.rng.normal(size=len(x)) * 10 ** self.rng.uniform(-2, 2) * (attempt > 0)
            values = space.at(x * self.rng.choice([1, 1, 0.1, 10]) + noise) if attempt else centre
            height, gradient = problem.surrogate(values, context)
            if np.isfinite(height) and np.isfinite(gradient).all() and (space.allows(values) or attempt > 200):
                return values
        return centre

    def settled(
        self, shares: list[np.ndarray], values: np.ndarray, steps: int = 8, constrained: bool = True
    ) -> np.ndarray:
        """The values that suit these responsibilities best."""
        engine = self.engine if constrained else self._relaxed
        problem, m_step, memory = engine.problem, engine.m_step, Memory()
        self.passes += 1
        context, height = problem.context_of(shares, values), -np.inf
        for _ in range(steps):
            stepped, before = m_step(problem, values, context, memory), height
            # A start keeps its earlier spreads if the new ones are lost to rounding.
            vanished = engine.watch.vanished(problem, stepped, values) is not None
            values = (
                np.where(engine.watch.spreads, values, stepped) if vanished and not m_step.has_numerical else stepped
            )
            if not memory.newtons or not (height := problem.surrogate(values, context)[0]) > before + 0.1:
                break
        return values

    def draw(self, number: int, climbed: bool = True) -> np.ndarray:
        """The start of this number. The kinds take turns, since each finds optima that the others miss.

        Constraints often do no more than name the states, and would trap a start that has them the wrong way round.
        So such a start is first `climbed` without them, and its states are then exchanged to suit.
        """
        problem, kind = self.engine.problem, _KINDS[number % len(_KINDS)]
        plain = all(part.states == 1 for part in problem.parts)
        # A general density may be a mixture itself, whose components the base leaves all alike.
        spread_out, wide = number and (plain or self.engine.m_step.general.any()), number % 4 > 0
        base = self.jittered(self.base, 1.0 if wide else 0.5, wide=wide) if spread_out else self.base
        if plain:
            return base
        shares = self._restricted([kind(*pair, self.rng) for pair in zip(problem.parts, self._features, strict=True)])
        if problem.space.slack is None:
            return self._crisp(shares) if number % 8 == 2 and climbed else self.settled(shares, base)
        if climbed:
            climb = Climb(self._relaxed, self.settled(shares, base, constrained=False))
            climb.run(60, 1e-3)
            self.passes += climb.passes + 1
            if climb.usable and problem.space.allows(climb.values) and problem.prior is None:
                return climb.values
            shares = (
                self._restricted([own + 1e-9 for own in problem.responsibilities(climb.values)])
                if climb.usable
                else shares
            )
        return self.settled(self._in_order(shares), base)

    def _crisp(self, shares: list[np.ndarray]) -> np.ndarray:
        """For tight Normal clusters far apart: no blurring, and spreads measured from each cluster's own centre."""
        shares = [
            1.0 * (own == own.max(axis=1, keepdims=True)) if part.anchors.size and not isinstance(part, Chain) else own
            for own, part in zip(shares, self.engine.problem.parts, strict=True)
        ]
        return self.settled(shares, self.settled(shares, self.base))

    @cached_property
    def _relaxed(self) -> Engine:
        problem = self.engine.problem.relaxed()
        return replace(
            self.engine,
            problem=problem,
            m_step=self.engine.m_step if self.engine.problem.prior is None else MStep(problem),
        )

    def around(self, values: np.ndarray, noise: float) -> np.ndarray:
        """A start that keeps part of the responsibilities at some values."""
        self.passes += 1
        shares = [
            (1 - noise) * own + noise * self.rng.dirichlet(np.full(own.shape[1], 0.3), len(own))
            for own in self.engine.problem.responsibilities(values)
        ]
        return self.settled(self._restricted(shares), values)

    def jittered(self, values: np.ndarray, size: float, everything: bool = True, wide: bool = False) -> np.ndarray:
        """Valid values nearby. Bounded coordinates move by about this share; the others, if at all, by their errors.

        Those errors are a single unit's if the move is to be `wide`.
        """
        problem, space = self.engine.problem, self.engine.problem.space
        x, context = space.to_coordinates(values), problem.context_of(self._even, values)
        gap, reach = space.from_bound(x), np.zeros(len(x))
        if everything:
            gradient = in_coordinates(lambda v: problem.surrogate(v, context)[1], space, x, np.arange(len(x)))
            error = probe(gradient, x).scale
            # A value on its bound first steps inside.
            inward = np.where(np.abs(gap) < np.minimum(error, 0.1), np.copysign(np.minimum(2 * error, 0.2), gap), 0)
            x, gap, reach = x + inward, gap + inward, np.where(np.isinf(gap), 4 * error, 0)
            reach *= max(np.sqrt(problem.size) / 4, 1) if wide else 1
        for shrink in size * 0.5 ** np.arange(8):
            noise = shrink * self.rng.uniform(-1, 1, len(x))
            moved = space.at(x + np.nan_to_num(gap, posinf=0) * np.expm1(noise) + reach * noise)
            if space.allows(moved) and np.isfinite(problem.surrogate(moved, context)[0]):
                return moved
        return values

    def _in_order(self, shares: list[np.ndarray]) -> list[np.ndarray]:
        """Exchange states for as long as that brings the unconstrained values nearer to meeting the slacks."""

        def violation(candidate: list[np.ndarray]) -> float:
            values = self.settled(candidate, self.base, 3, constrained=False)
            return -float(np.minimum(self.engine.problem.space.slack(values), 0).sum())  # type: ignore[misc]

        least, improved = violation(shares), True
        while least > 0 and improved:
            improved = False
            for index, part in enumerate(self.engine.problem.parts):
                for a, b in combinations(range(part.states if part.states <= 12 else 0), 2):
                    candidate = [own.copy() for own in shares]
                    candidate[index][:, [a, b]] = shares[index][:, [b, a]]
                    if least > 0 and (found := violation(candidate := self._restricted(candidate))) < 0.999 * least:
                        shares, least, improved = candidate, found, True
        return shares


def _features(part: Part) -> np.ndarray:
    """(units, features): the data of each unit, to measure how alike two units are."""
    columns = [_factor_features(factor, part.units) for factor in part.factors if factor.observed and len(factor.unit)]
    return np.hstack([np.zeros((part.units, 0)), *columns])[:, :_MOST_FEATURES]


def _factor_features(factor: Factor, units: int) -> np.ndarray:
    slot, most = factor.group, np.bincount(factor.unit).max()
    if factor.groups > 2 * most:
        # The groups are covariate patterns, not questions that all units answer, so rows pair up by position.
        order = np.argsort(factor.unit, kind="stable")
        slot = np.empty(len(order), int)
        slot[order] = np.arange(len(order)) - np.searchsorted(factor.unit[order], factor.unit[order])
    is_level = isinstance(factor.family, Categorical)
    values = factor.values[:, None] == np.unique(factor.values) if is_level else factor.values.reshape(len(slot), -1)
    values = factor.family.points(factor.values) if isinstance(factor.family, Gaussian) else values
    slots = min(slot.max() + 1, max(_MOST_FEATURES // values.shape[1], 1))
    cell = factor.unit.astype(np.int64) * slots + slot % slots
    seen = np.bincount(cell, minlength=units * slots).reshape(units, slots)
    columns = []
    for line in (values - values.mean(axis=0)).T:
        means = np.bincount(cell, line, units * slots).reshape(units, slots) / np.maximum(seen, 1)
        centred = np.where(seen > 0, means - means.sum(axis=0) / np.maximum((seen > 0).sum(axis=0), 1), 0)
        columns.append(centred if is_level else centred / np.maximum(centred.std(axis=0), 1e-300))
    return np.hstack(columns)


def _scattered(part: Part, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each unit at random; along a chain, in runs."""
    shares = rng.dirichlet(np.full(part.states, 0.5 if part.units > 20 else 1.0), part.units)
    if isinstance(part, Chain):
        sequence = np.cumsum(part.move < 0) - 1
        first = np.flatnonzero(part.move < 0)
        progress = (np.arange(part.units) - first[sequence]) / np.diff(first, append=part.units)[sequence]
        cuts = np.cumsum(rng.dirichlet(np.full(part.states, 4.0)))[:-1]
        shares = 0.3 * shares + 0.7 * np.eye(part.states)[np.searchsorted(cuts, progress)]
    return shares + 1e-6


def _clustered(part: Part, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Around seeds that k-means++ spreads out, refined by a few rounds of k-means."""
    if not features.size or part.units < part.states:
        return _scattered(part, features, rng)
    weights = part.weights if len(part.weights) else np.ones(part.units)
    if features.shape[1] > max(_MANY_FEATURES, 2 * part.states) and rng.random() < 0.7:
        # The centres differ within the leading principal components, and the others only blur the distances.
        features = features @ np.linalg.eigh((features.T * weights) @ features)[1][:, -part.states :]
    nearest, seeds = np.ones(part.units), list[int]()
    for _ in range(part.states):
        chances = np.cumsum(weights * (nearest + 1e-12))
        tries = np.searchsorted(chances, chances[-1] * rng.random(3 if seeds else 1))
        distances = cdist(features[tries], features, "sqeuclidean")
        distances = np.minimum(distances, nearest) if seeds else distances
        best = (distances @ weights).argmin()
        nearest = distances[best]
        seeds.append(tries[best])
    centres = features[rng.permutation(seeds)]
    for _ in range(rng.choice([1, 2, 6])):
        members = np.eye(part.states)[cdist(features, centres, "sqeuclidean").argmin(axis=1)]
        sizes = weights @ members
        centres = np.where(
            sizes[:, None] > 0, (members.T * weights) @ features / np.maximum(sizes, 1e-300)[:, None], centres
        )
    # In proportion to its size, so that a small cluster is not swamped by the rest.
    return members + 10 ** rng.uniform(-2.5, -0.7) * (sizes + 1e-3 * sizes.mean()) / sizes.sum()


def _sliced(part: Part, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """In slices of random width along a random direction, which suits states that overlap."""
    if not features.size or part.units < 4 * part.states:
        return _scattered(part, features, rng)
    direction = features @ rng.normal(size=features.shape[1])
    ranks = np.argsort(np.argsort(direction + rng.uniform(0, 0.7) * direction.std() * rng.normal(size=part.units)))
    cuts = np.cumsum(rng.dirichlet(np.full(part.states, 3.0)))[:-1] * part.units
    return np.eye(part.states)[rng.permutation(part.states)[np.searchsorted(cuts, ranks)]] + 0.05


_KINDS = (_clustered, _scattered, _clustered, _sliced)
