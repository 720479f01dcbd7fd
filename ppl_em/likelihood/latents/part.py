"""Units that share a set of latent states, with the factors that give evidence about them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ppl_em.algebra.arrays import distinct_rows
from ppl_em.algebra.store import ZERO
from ppl_em.algebra.symbolic import Graph, Symbolic
from ppl_em.likelihood import evidence
from ppl_em.likelihood.design import pack
from ppl_em.likelihood.factor import Factor, Place
from ppl_em.likelihood.families.gaussian import Gaussian
from ppl_em.likelihood.families.pooled import Pooled
from ppl_em.likelihood.terms import Term

_MERGED_FROM = 1000


@dataclass(frozen=True)
class Latent:
    """A latent variable as users know it.

    Attributes
    ----------
    unit_axis
        The axis along which its units lie; None if each element is a unit; `WHOLE` if it is one unit.
    by_state
        (states, ...): what one unit holds in each joint state.
    """

    WHOLE = -1

    name: str
    shape: tuple[int, ...]
    unit_axis: int | None
    by_state: np.ndarray

    def arranged(self, by_unit: np.ndarray) -> np.ndarray:
        """Put a leading axis of units where the variable has them."""
        if self.unit_axis is None:
            return by_unit.reshape(self.shape + by_unit.shape[1:])
        return by_unit[0] if self.unit_axis == self.WHOLE else np.moveaxis(by_unit, 0, self.unit_axis)


class Coefficients(NamedTuple):
    """A part's natural parameters and anchors at some parameter values, a row for each state."""

    natural: np.ndarray
    anchors: np.ndarray


class Part(ABC):
    """
    Attributes
    ----------
    units, weights
        The number of distinct units, and how often each occurs; `weights` is empty if each occurs once.
    kind
        For each of the user's units, which distinct unit it is; None if they are the same.
    frequencies
        The weights of the user's units, if they have any.
    """

    def __init__(self, graph: Graph, latents: Sequence[Latent], states: int, factors: Sequence[Factor]) -> None:
        self.latents, self.states = tuple(latents), states
        self.kind: np.ndarray | None = None
        self.frequencies: np.ndarray | None = None
        centres = [f.family.centre(*f.arguments) if isinstance(f.family, Gaussian) else None for f in factors]
        anchors, anchor_starts = self._table(graph, factors, centres)
        held, self.anchor_slice = graph.context(anchors.shape)
        # Equal means have equal anchors, and naming one of them keeps their natural parameters one expression.
        first, code = distinct_rows(anchors.nodes.ravel())
        held = held.reshape(-1)[first[code]].reshape(*anchors.shape)
        self._arguments = [
            factor.arguments if centre is None else (*factor.arguments, centre - _cut(held, factor, at, centre))
            for factor, centre, at in zip(factors, centres, anchor_starts, strict=True)
        ]
        self.naturals = [f.family.natural(*a) for f, a in zip(factors, self._arguments, strict=True)]
        self.anchors = anchors
        self.natural, starts = self._table(graph, factors, self.naturals)
        self.places = list(map(Place, starts, anchor_starts, (natural.shape[-1] for natural in self.naturals)))
        self._expected, self.expected_slice = graph.context(self.natural.shape)

    def _table(
        self, graph: Graph, factors: Sequence[Factor], blocks: Sequence[Symbolic | None]
    ) -> tuple[Symbolic, list[int]]:
        """Lay (groups, states, width) blocks side by side in a row for each state, and say where each begins."""
        widths = [0 if block is None else block.shape[0] * block.shape[2] for block in blocks]
        starts = [0, *np.cumsum(widths).tolist()]
        table = np.full((self.states, starts.pop()), ZERO, np.int32)
        for factor, block, start, width in zip(factors, blocks, starts, widths, strict=True):
            if block is not None:
                table[factor.states, start : start + width] = block.nodes.swapaxes(0, 1).reshape(-1, width)
        return Symbolic(graph, table), starts

    def _load(self, factors: Sequence[Factor], units: int, weights: np.ndarray) -> None:
        self.factors, self.units, self.weights = tuple(factors), units, weights
        self.design = pack(factors, self.places, units)
        self.size = float(weights.sum()) if len(weights) else float(units)
        for cached in ("constant", "cost"):
            self.__dict__.pop(cached, None)

    def _restricted(self, units: np.ndarray, weights: np.ndarray) -> Self:
        part = copy(self)
        part._load(factors_within(self.factors, units, self.units), len(units), weights)
        return part

    def without_idle_groups(self) -> Self:
        """The same units, with expressions for just the groups that they are in, and a context of their own."""
        part, factors = copy(self), [factor.without_idle_groups() for factor in self.factors]
        Part.__init__(part, self.natural.graph, self.latents, self.states, factors)
        part.kind, part.frequencies = self.kind, self.frequencies
        part._load(factors, self.units, self.weights)
        return part

    def forget_rows(self) -> None:
        """Keep no more than a pass needs."""
        _ = self.constant
        self.factors, self.kind = tuple(factors_within(self.factors, np.zeros(0, int), self.units)), None

    def cells(self, index: int, table: np.ndarray) -> np.ndarray:
        """One factor's (groups, states, width) share of natural parameters or expected statistics."""
        return _block(table, self.factors[index], self.places[index].column, self.places[index].width)

    def terms(self) -> list[Term]:
        terms = []
        for index, (factor, arguments) in enumerate(zip(self.factors, self._arguments, strict=True)):
            expected = Symbolic(self._expected.graph, self.cells(index, self._expected.nodes))
            # A pooled family weighs each state in its own way, so its cells cannot be added up.
            is_pooled = isinstance(factor.family, Pooled)
            terms += factor.family.terms(*([expected, *arguments] if is_pooled else _merged(expected, arguments)))
        return terms

    def constants(self, units: np.ndarray | None = None) -> np.ndarray:
        """The part of each unit's log density that depends on neither state nor parameters."""
        total = np.zeros(self.units if units is None else len(units))
        for factor in self.factors:
            if isinstance(factor.family.constant(factor.values[:1]), np.ndarray) and len(factor.states) == self.states:
                factor = factor if units is None else factor.within(units, self.units)
                total += np.bincount(factor.unit, np.asarray(self._constant_of(factor)), len(total))
        return total

    def _constant_of(self, factor: Factor) -> np.ndarray | float:
        """A factor of some states only has its constant in an `Offset`."""
        return factor.family.constant(factor.values) if len(factor.states) == self.states else 0.0

    @cached_property
    def constant(self) -> float:
        if len(self.weights):
            return float(self.constants() @ self.weights)
        return float(sum(np.sum(self._constant_of(factor)) for factor in self.factors))

    def log_evidence(self, at: Coefficients, units: np.ndarray | None = None) -> np.ndarray:
        """(units, states), less `constants`; minus infinity where a state is impossible."""
        chosen = np.arange(self.units) if units is None else units.astype(np.int64)
        table = evidence.log_evidence(self.design, *at, chosen)
        return np.where(table < 1e-50 * evidence.IMPOSSIBLE, -np.inf, table)

    @property
    def informative(self) -> np.ndarray:
        """Which units have any data."""
        seen = np.zeros(self.units, bool)
        for factor in (factor for factor in self.factors if factor.observed):
            seen[slice(None) if factor.rows_each(self.units) else factor.unit] = True
        return seen if seen.any() else ~seen

    @property
    def sample_size(self) -> float:
        """For BIC: the units with data or, where all the data are one unit as with a change point, their values."""
        if (size := float(self.totals(self.informative))) > 1:
            return size
        return max(
            size,
            sum(factor.values.size for factor in self.factors if factor.observed and not factor.family.has_trials),
            sum(len(factor.unit) for factor in self.factors if factor.observed),
        )

    def totals(self, by_unit: np.ndarray) -> np.ndarray:
        """The sum over units, frequencies counted."""
        return self.weights @ by_unit if len(self.weights) else by_unit.sum(axis=0)

    def of_observations(self, at: Coefficients) -> Coefficients:
        """The coefficients with those of the latent's own factors set to zero."""
        natural = at.natural.copy()
        for factor, place in zip(self.factors, self.places, strict=True):
            if not factor.observed:
                natural[:, place.column : place.column + factor.groups * place.width] = 0
        return at._replace(natural=natural)

    @property
    def observations_rule_out_states(self) -> bool:
        return bool((self.of_observations(Coefficients(self.natural.numbers, np.zeros(0))).natural == -np.inf).any())

    @cached_property
    def cost(self) -> float:
        design = self.design
        dimensions = np.append(design.dense_normals[:, 0], design.pieces[:, 0])
        points = np.append(np.full(len(design.dense_normals), self.units), design.pieces[:, 6] - design.pieces[:, 5])
        vectorised = self.units * (2 + 0.15 * len(design.dense)) + points @ (0.3 * dimensions + 0.03 * dimensions**2)
        return self.states * float(vectorised + 2 * len(design.sparse) + 5 * (design.sparse_normals[:, 0] ** 2).sum())

    @property
    def possible(self) -> np.ndarray:
        """(units, states): which states some parameter values allow."""
        natural = np.where(self.natural.numbers == -np.inf, evidence.IMPOSSIBLE, 0.0)
        return np.isfinite(self.log_evidence(Coefficients(natural, np.zeros(self.anchors.shape))))

    def for_users(self, by_unit: np.ndarray) -> np.ndarray:
        """Repeat the rows of distinct units, to give one for each of the user's units."""
        return by_unit if self.kind is None else by_unit[self.kind]

    def statistics(self, responsibilities: np.ndarray, anchors: np.ndarray, expected: np.ndarray) -> None:
        """Add to `expected` the statistics under any (units, states) responsibilities."""
        weighted = responsibilities * self.weights[:, None] if len(self.weights) else responsibilities
        evidence.weighted_statistics(self.design, expected, anchors, np.ascontiguousarray(weighted))

    @abstractmethod
    def sweep(self, at: Coefficients, expected: np.ndarray) -> float:
        """One pass: add the expected statistics, and return the log likelihood less `constant`."""

    @abstractmethod
    def posterior(self, at: Coefficients) -> tuple[np.ndarray, np.ndarray]:
        """Each distinct unit's share of the log likelihood, less `constants`, and its responsibilities."""

    @abstractmethod
    def drawn_states(self, at: Coefficients, rng: np.random.Generator) -> np.ndarray:
        """A state for each of the user's units, drawn jointly given the data."""

    @abstractmethod
    def stretch(self, units: slice, weights: np.ndarray | None = None) -> Self:
        """A part with just these of the user's units, at these frequencies."""

    @abstractmethod
    def sample(self, size: int, rng: np.random.Generator) -> Self:
        """A smaller part with about `size` units, to screen starts on."""


def _merged(expected: Symbolic, arguments: Sequence[Symbolic]) -> list[Symbolic]:
    """Add up the statistics of cells with the same arguments, where few are distinct, as with units' change points."""
    cells = expected.shape[0] * expected.shape[1]
    if cells > _MERGED_FROM and all(argument.size <= 4 * cells for argument in arguments):
        first, code = distinct_rows(np.hstack([argument.nodes.reshape(cells, -1) for argument in arguments]))
        if len(first) <= _MERGED_FROM // 10:
            sums = [expected.reshape(cells, -1)[code == kind].mT.sum() for kind in range(len(first))]
            kept = (argument.reshape(cells, 1, *argument.shape[2:])[first] for argument in arguments)
            return [expected.graph.stack(sums, axis=0)[:, None], *kept]
    return [expected, *arguments]


def log_sum(logs: np.ndarray) -> np.ndarray:
    """The logarithm of the sum along each row. SciPy's takes longer to check its input than small passes take."""
    top = np.nan_to_num(logs.max(axis=1), neginf=0)
    with np.errstate(divide="ignore"):
        return top + np.log(np.exp(logs - top[:, None]).sum(axis=1))


def factors_within(factors: Sequence[Factor], kept: np.ndarray, units: int) -> list[Factor]:
    return [factor.within(kept, units) for factor in factors]


def _block(table: np.ndarray, factor: Factor, start: int, width: int) -> np.ndarray:
    block = table[factor.states, start : start + factor.groups * width]
    return block.reshape(len(factor.states), factor.groups, width).swapaxes(0, 1)


def _cut(table: Symbolic, factor: Factor, start: int, like: Symbolic) -> Symbolic:
    return table.rearranged(_block, factor, start, like.shape[-1])
