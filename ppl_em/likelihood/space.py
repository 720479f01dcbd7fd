"""The parameters, their constraints, and coordinates in which every point is allowed.

Values are laid out as one flat vector. Bounded values are squares of their coordinates, so an optimum on a
bound is an ordinary maximum in the coordinates, and a false one is a saddle.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ppl_em.algebra import scalar
from ppl_em.algebra.program import Program
from ppl_em.algebra.symbolic import Graph, Symbolic

# How near to a bound a value may come, relative to the width or the size of its bounds.
EDGE = 1e-15
_SMALLEST = 1e-100


@dataclass(frozen=True)
class Box:
    """Each element lies between its own bounds, which may be infinite."""

    lower: np.ndarray
    upper: np.ndarray
    circular: bool = False

    def _by_kind(self, free: Symbolic, above: Symbolic, below: Symbolic, between: Symbolic) -> Symbolic:
        kind = np.isfinite(self.lower) + 2 * np.isfinite(self.upper)
        return Symbolic(free.graph, np.choose(kind, [free.nodes, above.nodes, below.nodes, between.nodes]))

    def values(self, x: Symbolic) -> Symbolic:
        between = self.lower + (self.upper - self.lower) * x.apply(scalar.SIN) ** 2
        return self._by_kind(x, self.lower + x**2, self.upper - x**2, between)

    def coordinates(self, values: Symbolic) -> Symbolic:
        above, below = (values - self.lower) ** 0.5, (self.upper - values) ** 0.5
        return self._by_kind(values, above, below, above.apply(scalar.ANGLE, below))


@dataclass(frozen=True)
class Simplex:
    """Rows of `length` probabilities. Each row has one coordinate to spare: its scale."""

    length: int

    def values(self, x: Symbolic) -> Symbolic:
        squares = x.reshape(-1, self.length) ** 2
        return (squares / squares.sum()[:, None]).reshape(-1)

    def coordinates(self, values: Symbolic) -> Symbolic:
        return values**0.5


@dataclass(frozen=True)
class Mapped:
    """Any other set, as the image of PyMC's transform. `matrix` is "symmetric", "cholesky" (packed) or empty."""

    values: Callable[[Symbolic], Symbolic]
    coordinates: Symbolic
    matrix: str = ""


@dataclass(frozen=True)
class Parameter:
    """A free continuous variable. `index` has its shape, and holds each element's place in the flat vector."""

    name: str
    index: np.ndarray
    support: Box | Simplex | Mapped
    symbol: Symbolic

    @cached_property
    def places(self) -> np.ndarray:
        return np.arange(self.index.min(), self.index.max() + 1) if self.index.size else self.index.ravel()


class Space:
    """All the parameters of a model.

    Attributes
    ----------
    atom
        A label for each value. Those with one label are tied by a constraint.
    source
        For each coordinate, the place of a value that it decides.
    slack
        Further constraints, from orderings and potentials: expressions of the values that may not be negative.
    """

    def __init__(self, graph: Graph, parameters: Sequence[Parameter], slack: Symbolic) -> None:
        self.graph, self.parameters = graph, tuple(parameters)
        self.size = sum(len(parameter.places) for parameter in parameters)
        self.lower, self.upper = np.full(self.size, -np.inf), np.full(self.size, np.inf)
        self.boxed, self.on_simplex = np.zeros(self.size, bool), np.zeros(self.size, bool)
        self.atom = np.arange(self.size)
        self.slack = Program(slack) if slack.size else None
        self.circular = np.zeros(self.size, bool)
        self._simplex_rows = []
        values, coordinates, sources = [], [], []
        used = 0
        with np.errstate(invalid="ignore"):
            for parameter in parameters:
                places, support = parameter.places, parameter.support
                coordinates.append(
                    support.coordinates
                    if isinstance(support, Mapped)
                    else support.coordinates(graph.parameters(places))
                )
                own = used + np.arange(coordinates[-1].size)
                used += len(own)
                values.append(support.values(graph.parameters(own)))
                sources.append(np.full(len(own), places[0]) if isinstance(support, Mapped) else places)
                if isinstance(support, Box):
                    self.lower[places], self.upper[places], self.boxed[places] = support.lower, support.upper, True
                    self.circular[places] = support.circular
                elif isinstance(support, Simplex):
                    self.lower[places], self.on_simplex[places] = 0.0, True
                    self.atom[places] = np.repeat(places[:: support.length], support.length)
                    self._simplex_rows.append(own.reshape(-1, support.length))
                else:
                    self.atom[places] = places[0]
        self.to_values, self.to_coordinates = Program(graph.flatten(values)), Program(graph.flatten(coordinates))
        self.source = np.concatenate(sources)
        self._sides = (1 * np.isfinite(self.lower) + np.isfinite(self.upper))[self.source]
        self.n_free = used - sum(len(rows) for rows in self._simplex_rows)

    @cached_property
    def limits(self) -> tuple[np.ndarray, np.ndarray]:
        """The bounds, drawn in just enough to keep logarithms finite."""
        sizes = [np.nan_to_num(np.abs(bound), posinf=0) for bound in (self.lower, self.upper)]
        margin = np.maximum(EDGE * np.maximum.reduce([*sizes, self.on_simplex]), _SMALLEST)
        return self.lower + margin, self.upper - margin

    @cached_property
    def identity(self) -> Program:
        return Program(self.graph.parameters(np.arange(self.size)))

    def clipped(self, values: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(values, self.limits[0]), self.limits[1])

    def at(self, x: np.ndarray) -> np.ndarray:
        """The values at some coordinates."""
        return self.clipped(self.to_values(x))

    def arbitrary(self, seed: int = 0) -> np.ndarray:
        """Values inside the supports at which nothing special holds."""
        return self.at(np.random.default_rng(seed).uniform(0.2, 0.6, len(self.source)))

    def allows(self, values: np.ndarray) -> bool:
        return self.slack is None or bool((self.slack(values) >= 0).all())

    def outside(self, values: np.ndarray) -> np.ndarray:
        """The places of values that their supports or constraints do not allow."""
        inside = self.at(self.to_coordinates(self.clipped(values)))
        places = np.flatnonzero(~np.isclose(inside, values, rtol=1e-5, atol=1e-8) | ~np.isfinite(values))
        return places if len(places) or self.slack is None or self.allows(values) else self.slack.inputs

    def moved(self, x: np.ndarray, which: np.ndarray, own: np.ndarray) -> np.ndarray:
        """The values with some of the coordinates `x` replaced."""
        whole = x.copy()
        whole[which] = own
        return self.at(whole)

    def tied_to(self, places: np.ndarray) -> np.ndarray:
        """A mask of these values and of all that share a constraint with them."""
        return np.isin(self.atom, self.atom[places])

    def free(self, x: np.ndarray) -> np.ndarray:
        """The indices of `n_free` coordinates that reach every point near `x`."""
        keep = np.ones(len(x), bool)
        for rows in self._simplex_rows:
            keep[rows[np.arange(len(rows)), x[rows].argmax(axis=1)]] = False
        return np.flatnonzero(keep)

    def from_bound(self, x: np.ndarray) -> np.ndarray:
        """Each coordinate's signed distance from the nearest bound; infinite where there is none."""
        return np.where(self._sides == 0, np.inf, x - np.pi / 2 * ((self._sides == 2) & (x > np.pi / 4)))

    def reined(self, x: np.ndarray, move: np.ndarray, gradient: np.ndarray, which: Any = ...) -> np.ndarray:
        """A move in some coordinates, cut so that no large positive value grows more than sixteenfold.

        A dispersion that runs to infinity then gets there by steps, and stops once they gain nothing.
        """
        most = np.where(self._sides[which] == 1, 3 * np.maximum(x, 1.0), np.inf)
        if (move <= most).all():
            return move
        return max(np.minimum(move, most), move / (move / most).max(), key=gradient.dot)

    def along(self, x: np.ndarray, move: np.ndarray) -> np.ndarray:
        """The values after a move that starts as given, but is straight on the log or logit scale of bounded values."""
        with np.errstate(all="ignore"):
            between = np.arctan(np.tan(x) * np.exp(2 * move / np.sin(2 * x)))
            return self.at(np.where(move == 0, x, np.choose(self._sides, [x + move, x * np.exp(move / x), between])))

    def names_of(self, places: np.ndarray) -> list[str]:
        """The parameters that hold any of these values."""
        return [parameter.name for parameter in self.parameters if np.isin(parameter.index, places).any()]
