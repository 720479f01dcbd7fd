"""Closed-form updates. Each recognises its own kind of term, and maximises it exactly given the other values."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ppl_em.algebra import forms
from ppl_em.algebra.arrays import distinct_rows
from ppl_em.algebra.program import Program
from ppl_em.algebra.symbolic import Symbolic
from ppl_em.compiled import kernel
from ppl_em.likelihood.space import Mapped, Space
from ppl_em.likelihood.terms import Covariance, Location, Proportion, Rate

# A state with less weight than this is empty, and keeps its values.
_EMPTY = 1e-200
_SOLVED_WHOLE = 100


class ClosedForm(ABC):
    """
    Attributes
    ----------
    claimed, spoiled
        The places of the values that these terms hold in the right form, and of those they hold in another.
    """

    description: str
    claimed: np.ndarray
    spoiled: np.ndarray

    @abstractmethod
    def __init__(self, space: Space, terms: Sequence[Any]) -> None: ...

    @abstractmethod
    def prepare(self, closed: np.ndarray) -> None:
        """Get ready to update the claimed values that the mask allows."""

    @abstractmethod
    def sums(self, values: np.ndarray, context: np.ndarray) -> np.ndarray:
        """What the update needs. It is linear in the statistics, so it adds up over any split of the data."""

    @abstractmethod
    def update(self, values: np.ndarray, sums: np.ndarray) -> None:
        """In place."""


def _fields(space: Space, terms: Sequence[Any]) -> list[Symbolic]:
    """Each field of some terms, flattened and joined."""
    joined = space.graph.concatenate([space.graph.stack(term).reshape(-1, len(term)) for term in terms], axis=0)
    return [joined[:, field] for field in range(joined.shape[1])]


class Proportions(ClosedForm):
    """Probabilities that are monomials in probability parameters and their complements."""

    description = "a share of expected counts"

    def __init__(self, space: Space, terms: Sequence[Proportion]) -> None:
        probability, count = _fields(space, terms)
        counted = count.numbers != 0
        form = forms.monomial(probability[counted])
        place, others = form.position.copy(), np.flatnonzero(form.position < 0)
        linear = forms.affine(form.leaf[others])
        alone = np.bincount(linear.row, minlength=len(others))[linear.row] == 1
        complement = alone & (linear.position >= 0) & (linear.weight == -linear.offset[linear.row])
        place[others[linear.row[complement]]] = linear.position[complement]
        in_unit_interval = space.boxed & (space.lower >= 0) & (space.upper <= 1)
        fits = (
            (place >= 0)
            & (form.weight > 0)
            & (in_unit_interval[place] | (space.on_simplex[place] & (form.position >= 0)))
        )
        self.space, self.claimed, self.spoiled = space, place[fits], forms.parameters_of(form.leaf[~fits])
        self._entries = (
            (place + space.size * (form.position < 0))[fits],
            form.weight[fits],
            count[counted][form.row[fits]],
        )

    def prepare(self, closed: np.ndarray) -> None:
        (target, exponent, counts), keep = self._entries, closed[self.claimed]
        self._target, self._exponent, self._counts = target[keep], exponent[keep], Program(counts[keep])

    def sums(self, values: np.ndarray, context: np.ndarray) -> np.ndarray:
        return np.bincount(self._target, self._exponent * self._counts(values, context), 2 * len(values))

    def update(self, values: np.ndarray, sums: np.ndarray) -> None:
        _share_out(values, sums, self.space.atom)


@kernel
def _share_out(values: np.ndarray, totals: np.ndarray, atom: np.ndarray) -> None:
    """Totals past the values' own places count for complements. A sparse prior can make a count negative."""
    size, whole = len(values), np.zeros(len(values))
    for i in range(size):
        whole[atom[i]] += max(totals[i], 0.0) + max(totals[size + i], 0.0)
    for i in range(size):
        if whole[atom[i]] > _EMPTY:
            values[i] = max(totals[i], 0.0) / whole[atom[i]]


class Rates(ClosedForm):
    """Rates and precisions that are proportional to a power of one positive parameter."""

    description = "a ratio of expected sums"

    def __init__(self, space: Space, terms: Sequence[Rate]) -> None:
        rate, events, exposure = _fields(space, terms)
        form = forms.monomial(rate)
        is_parameter = form.position >= 0
        self._power = np.zeros(space.size)
        self._power[form.position[is_parameter]] = form.weight[is_parameter]
        fits = is_parameter & (np.bincount(form.row, is_parameter, rate.size)[form.row] == 1)
        fits &= (space.boxed & (space.lower >= 0))[form.position] & (self._power[form.position] == form.weight)
        self.claimed, self.spoiled = form.position[fits], forms.parameters_of(form.leaf[~fits])
        self._sums = space.graph.stack([events, exposure * rate], axis=0)[:, form.row[fits]]

    def prepare(self, closed: np.ndarray) -> None:
        keep = closed[self.claimed]
        self._target = np.concatenate([self.claimed[keep], len(closed) + self.claimed[keep]])
        self._program = Program(self._sums[:, keep])

    def sums(self, values: np.ndarray, context: np.ndarray) -> np.ndarray:
        return np.bincount(self._target, self._program.run(values, context)[0], 2 * len(values))

    def update(self, values: np.ndarray, sums: np.ndarray) -> None:
        _rescale(values, sums, self._power)


@kernel
def _rescale(values: np.ndarray, sums: np.ndarray, power: np.ndarray) -> None:
    """Scale each parameter so that the events expected at its rate match those counted."""
    events, due = sums[: len(values)], sums[len(values) :]
    for i in range(len(values)):
        if events[i] > _EMPTY or due[i] > _EMPTY:
            values[i] *= (max(events[i], 0.0) / max(due[i], 0.0)) ** (1 / power[i])


class Locations(ClosedForm):
    """Normal means that are affine in the parameters."""

    description = "weighted least squares"

    def __init__(self, space: Space, terms: Sequence[Location]) -> None:
        flatten, pairs, used = space.graph.flatten, [], 0
        for term in terms:
            rows = used + np.arange(term.mean.size).reshape(-1, term.mean.shape[-1])
            pairs.append(np.stack(np.broadcast_arrays(rows[:, :, None], rows[:, None, :])).reshape(2, -1))
            used += term.mean.size
        self._pairs = np.concatenate(pairs, axis=1)
        self._program_outputs = flatten([term.score for term in terms] + [term.weight for term in terms])
        form = forms.affine(flatten([term.mean for term in terms]))
        fits = (form.position >= 0) & space.boxed[form.position]
        self._rows, self._separate = (
            used,
            self._pairs.shape[1] == used and np.bincount(form.row[fits]).max(initial=0) < 2,
        )
        if not self._separate:
            # Clipping to a bound is the constrained maximum only for a parameter that no other is coupled to.
            fits &= (np.isinf(space.lower) & np.isinf(space.upper))[form.position]
        self.claimed, self.spoiled = form.position[fits], forms.parameters_of(form.leaf[~fits])
        self._entries = form.row[fits], form.weight[fits]

    def prepare(self, closed: np.ndarray) -> None:
        keep = closed[self.claimed]
        self._row, self._coefficient = (entry[keep] for entry in self._entries)
        self._places, self._column = np.unique(self.claimed[keep], return_inverse=True)
        self._runs = np.searchsorted(self._row, np.arange(self._rows + 1))
        self._program = Program(self._program_outputs)

    def sums(self, values: np.ndarray, context: np.ndarray) -> np.ndarray:
        """The score, and then the normal matrix or just its diagonal."""
        sums = self._program(values, context)
        score = np.bincount(self._column, self._coefficient * sums[self._row])
        if self._separate:
            return np.concatenate(
                [score, np.bincount(self._column, self._coefficient**2 * sums[self._rows + self._row])]
            )
        # Unsigned indices spare the kernel a test for negative ones.
        weights, runs, column = sums[self._rows :], self._runs.view(np.uintp), self._column.view(np.uintp)
        return np.append(score, _normal_matrix(self._pairs, weights, runs, column, self._coefficient, len(score)))

    def update(self, values: np.ndarray, sums: np.ndarray) -> None:
        score, weight = sums[: len(self._places)], sums[len(self._places) :]
        if self._separate:
            values[self._places] += score / np.where(weight > _EMPTY, weight, np.inf)
            return
        matrix = weight.reshape(len(score), -1)
        for block in _diagonal_blocks(matrix):
            normal = matrix[block, block]
            scale = np.where(normal.diagonal() > _EMPTY, normal.diagonal(), np.inf) ** -0.5
            scaled = normal * scale * scale[:, None]
            # A trace of ridge leaves collinear columns where they are, and does not move the fixed point.
            np.fill_diagonal(scaled, 1 + 1e-13)
            values[self._places[block]] += scale * np.linalg.solve(scaled, scale * score[block])


def _diagonal_blocks(matrix: np.ndarray) -> list[slice]:
    """Each state's means are usually coupled to no other's."""
    if len(matrix) <= _SOLVED_WHOLE:
        return [slice(None)]
    places = np.arange(len(matrix))
    reach = np.maximum.accumulate(np.where(matrix.any(axis=1), places[-1] - (matrix[:, ::-1] != 0).argmax(axis=1), 0))
    return [slice(*ends) for ends in pairwise([0, *(places[reach <= places] + 1)])]


@kernel
def _normal_matrix(
    pairs: np.ndarray, weight: np.ndarray, runs: np.ndarray, column: np.ndarray, coefficient: np.ndarray, size: int
) -> np.ndarray:
    normal = np.zeros((size, size))
    for pair in range(len(weight)):
        begin, end = runs[pairs[1, pair]], runs[pairs[1, pair] + 1]
        for a in range(runs[pairs[0, pair]], runs[pairs[0, pair] + 1]):
            row, share = normal[column[a]], weight[pair] * coefficient[a]
            for b in range(begin, end):
                row[column[b]] += share * coefficient[b]
    return normal


class Covariances(ClosedForm):
    """Covariances that are a matrix parameter, its inverse, or the square of a Cholesky factor."""

    description = "a weighted scatter matrix"

    def __init__(self, space: Space, terms: Sequence[Covariance]) -> None:
        self._space = space
        claimed, spoiled = [np.zeros(0, int)], [np.zeros(0, int)]
        self._probe = space.arbitrary()
        found: dict[bytes, tuple[np.ndarray, str, list[Symbolic]]] = {}
        for matrix, count, scatter in terms:
            matrices = matrix.reshape(-1, *matrix.shape[-2:])
            sums = space.graph.concatenate([count.reshape(-1, 1), scatter.reshape(count.size, -1)])
            first, code = distinct_rows(matrices.nodes)
            for kind, example in enumerate(first):
                places, form = self._recognised(matrices[example])
                known = found.setdefault(places.tobytes(), (places, form, []))
                (claimed if form and known[1] == form else spoiled).append(places)
                known[2].append(sums[code == kind])
        self.claimed, self.spoiled = np.concatenate(claimed), np.concatenate(spoiled)
        self._found = [entry for entry in found.values() if entry[1]]

    def _recognised(self, matrix: Symbolic) -> tuple[np.ndarray, str]:
        program, lower = Program(matrix), np.tril_indices(matrix.shape[0])
        places = program.inputs
        holders = [p for p in self._space.parameters if np.isin(p.places, places, kind="table").any()]
        if (
            len(holders) == 1
            and isinstance(holders[0].support, Mapped)
            and len(places) == len(lower[0])
            and program.smooth
        ):
            covariance = program(self._probe)
            for form in {"symmetric": ("covariance", "precision"), "cholesky": ("cholesky",)}.get(
                holders[0].support.matrix, ()
            ):
                if np.isfinite(covariance).all() and np.allclose(
                    _as_form(covariance, form)[lower], self._probe[places], 1e-7, 0
                ):
                    return places, form
        return places, ""

    def prepare(self, closed: np.ndarray) -> None:
        self._found = [entry for entry in self._found if closed[entry[0]].all()]
        totals = [self._space.graph.concatenate(sums, axis=0).mT.sum() for *_, sums in self._found]
        self._program = Program(self._space.graph.flatten(totals))
        self._triangles = [np.tril_indices(round((total.size - 1) ** 0.5)) for total in totals]

    def sums(self, values: np.ndarray, context: np.ndarray) -> np.ndarray:
        return self._program(values, context)

    def update(self, values: np.ndarray, sums: np.ndarray) -> None:
        for (places, form, _), lower in zip(self._found, self._triangles, strict=True):
            dimension = lower[0][-1] + 1
            count, scatter, sums = sums[0], sums[1 : 1 + dimension**2], sums[1 + dimension**2 :]
            if count > _EMPTY:
                values[places] = _as_form(scatter.reshape(dimension, dimension) / count, form)[lower]


def _as_form(covariance: np.ndarray, form: str) -> np.ndarray:
    if form == "covariance":
        return covariance
    try:
        return np.linalg.inv(covariance) if form == "precision" else np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:
        return np.full_like(covariance, np.nan)


# In the order of updating: a spread is measured about the new mean.
CLOSED_FORMS: dict[type, type[ClosedForm]] = {
    Proportion: Proportions,
    Location: Locations,
    Rate: Rates,
    Covariance: Covariances,
}
