"""One variable's share of the log density: rows of data, each in a unit and in a group of arguments."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ppl_em.algebra.arrays import compact
from ppl_em.algebra.symbolic import Symbolic
from ppl_em.likelihood.families.base import Family


class Place(NamedTuple):
    """Where a factor's natural parameters and anchors begin, and how many natural parameters a group has."""

    column: int
    anchor: int
    width: int


@dataclass(frozen=True)
class Factor:
    """
    Attributes
    ----------
    arguments
        Each (groups, len(states), ...).
    states
        The states in which the factor applies. In the others it adds nothing.
    unit, group, values
        One entry for each row.
    observed
        Whether the values are data, and not a placeholder.
    covariates
        (rows, covariates), for a regression.
    """

    name: str
    family: Family
    arguments: tuple[Symbolic, ...]
    states: np.ndarray
    unit: np.ndarray
    group: np.ndarray
    values: np.ndarray
    observed: bool = True
    covariates: np.ndarray | None = None

    @property
    def groups(self) -> int:
        return self.arguments[0].shape[0]

    def within(self, kept: np.ndarray, units: int) -> "Factor":
        """The rows of some of the units, which are numbered afresh in that order."""
        if each := self.rows_each(units):
            rows, unit = kept, np.arange(len(kept), dtype=np.int32).repeat(each)
        else:
            renumbered = np.full(units, -1, np.int32)
            renumbered[kept] = np.arange(len(kept))
            rows = np.flatnonzero((renumbered >= 0)[self.unit])
            unit = renumbered.take(self.unit.take(rows))

        def of_kept(array: np.ndarray) -> np.ndarray:
            core = array.shape[1:]
            return array.reshape(units, each, *core)[rows].reshape(len(unit), *core) if each > 1 else array[rows]

        group = self.group[: len(unit)] if compact(self.group).size == 1 else of_kept(self.group)
        covariates = None if self.covariates is None else of_kept(self.covariates)
        return replace(self, unit=unit, group=group, values=of_kept(self.values), covariates=covariates)

    def without_idle_groups(self) -> "Factor":
        used, group = np.unique(self.group, return_inverse=True)
        if not len(used) or len(used) == self.groups:
            return self
        return replace(self, arguments=tuple(argument[used] for argument in self.arguments), group=group)

    @cached_property
    def _units_in_turn(self) -> int:
        """How many units there are, if they come in order with the same number of rows each; otherwise zero."""
        units = int(self.unit[-1]) + 1 if len(self.unit) else 0
        if not units or len(self.unit) % units:
            return 0
        return units if (self.unit.reshape(units, -1) == np.arange(units, dtype=np.int32)[:, None]).all() else 0

    def rows_each(self, units: int) -> int:
        """The rows of each unit, if they lie as in a table with a line for every unit; otherwise zero."""
        return len(self.unit) // units if 0 < units == self._units_in_turn else 0

    def is_column(self, units: int) -> bool:
        """Whether row `i` belongs to unit `i`, and all rows are in one group."""
        return len(self.unit) == units and compact(self.group).size == 1 and self.rows_each(units) == 1
