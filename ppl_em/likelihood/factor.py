"""One variable's share of the log density: rows of data, each in a unit and in a group of arguments."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ppl_em.algebra.arrays import compact
from ppl_em.algebra.symbolic import Symbolic
from ppl_em.likelihood.families.base import Family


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
    """

    name: str
    family: Family
    arguments: tuple[Symbolic, ...]
    states: np.ndarray
    unit: np.ndarray
    group: np.ndarray
    values: np.ndarray
    observed: bool = True

    @property
    def groups(self) -> int:
        return self.arguments[0].shape[0]

    def within(self, kept: np.ndarray, units: int) -> "Factor":
        """The rows of some of the units, which are numbered afresh in that order."""
        if len(self.unit) == units and self._in_order:
            rows, unit = kept, np.arange(len(kept), dtype=np.int32)
        else:
            renumbered = np.full(units, -1, np.int32)
            renumbered[kept] = np.arange(len(kept))
            rows = np.flatnonzero((renumbered >= 0)[self.unit])
            unit = renumbered.take(self.unit.take(rows))
        group = self.group[: len(rows)] if compact(self.group).size == 1 else self.group.take(rows)
        return replace(self, unit=unit, group=group, values=self.values[rows])

    def without_idle_groups(self) -> "Factor":
        used, group = np.unique(self.group, return_inverse=True)
        if not len(used) or len(used) == self.groups:
            return self
        return replace(self, arguments=tuple(argument[used] for argument in self.arguments), group=group)

    @cached_property
    def _in_order(self) -> bool:
        unit = self.unit
        return len(unit) > 0 and unit[0] == 0 and unit[-1] == len(unit) - 1 and bool((unit[1:] > unit[:-1]).all())

    def is_column(self, units: int) -> bool:
        """Whether row `i` belongs to unit `i`, and all rows are in one group."""
        return len(self.unit) == units and compact(self.group).size == 1 and self._in_order
