"""What a family of distributions must provide."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from ppl_em.algebra.symbolic import Symbolic
from ppl_em.likelihood.terms import Numerical, Term

# Which statistic each row adds to, and how much. Either may be one number for all rows.
type Statistic = tuple[np.ndarray | int, np.ndarray | float]


class Spread(NamedTuple):
    """A (groups, states, d, d) covariance, and the variance below which it counts as zero."""

    covariance: Symbolic
    floor: float


class Family(ABC):
    """The log density of a row is `constant + statistics @ natural`.

    Rows whose arguments are the same expressions form a group. Arguments come in the order of PyMC's Op, each
    with the shape (groups, states, ...). `values` has a row for each observation, with none missing.

    Attributes
    ----------
    distribution
        The name of the PyMC Op that this family reads.
    support
        The values that it allows, in words.
    core_ndims
        The number of axes of each argument in one observation.
    has_trials
        Whether the Op's leading argument is a known number of trials, which goes to `with_trials` and is not
        counted among the arguments.
    """

    distribution = ""
    support = "finite numbers"
    core_ndims: tuple[int, ...] = ()
    has_trials = False

    @property
    def name(self) -> str:
        """As `explain` gives it."""
        return type(self).__name__

    def with_trials(self, values: np.ndarray, trials: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def allows(self, values: np.ndarray, *arguments: Symbolic) -> np.ndarray:
        """Which rows lie in the support."""
        finite = np.isfinite(values).reshape(len(values), -1)
        return np.ones(len(values), bool) if finite.all() else finite.all(axis=1)

    def constant(self, values: np.ndarray) -> np.ndarray | float:
        """The part of each row's log density that no argument touches."""
        return 0.0

    @abstractmethod
    def statistics(self, values: np.ndarray) -> list[Statistic]: ...

    @abstractmethod
    def natural(self, *arguments: Symbolic) -> Symbolic:
        """The natural parameters, (groups, states, statistics). Any NaN marks the arguments as invalid."""

    def terms(self, expected: Symbolic, *arguments: Symbolic) -> list[Term]:
        """How `expected @ natural` depends on the arguments. `expected` has the shape of `natural`."""
        return [Numerical(argument) for argument in arguments]

    def spread(self, values: np.ndarray, *arguments: Symbolic) -> Spread | None:
        """For a density that can collapse onto a point, what then goes to zero."""
        return None

    def sizes(self, expected: np.ndarray) -> np.ndarray:
        """The expected number of rows behind each covariance of `spread`, from the expected statistics."""
        return expected[..., 0]


class Tabulated(Family):
    """A family with no sufficient statistics. Each distinct value is a group, and is the leading argument."""

    def statistics(self, values: np.ndarray) -> list[Statistic]:
        return [(0, 1.0)]

    def natural(self, *arguments: Symbolic) -> Symbolic:
        return self.log_density(*arguments)[..., None]

    @abstractmethod
    def log_density(self, *arguments: Symbolic) -> Symbolic: ...


def rounding_variance(values: np.ndarray) -> float:
    """A variance that only rounding could leave among values of this size."""
    return max(1e-14 * max(values.max(), -values.min()), 1e-45) ** 2
