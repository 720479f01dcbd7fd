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

    def within(self, renumbered: np.ndarray) -> "Factor":
        """The rows of the units whose new number is not negative, under those numbers."""
        unit = renumbered[self.unit]
        keep = np.flatnonzero(unit >= 0)
        return replace(self, unit=unit[keep], group=self.group[keep], values=self.values[keep])

    @cached_property
    def _in_order(self) -> bool:
        unit = self.unit
        return len(unit) > 0 and unit[0] == 0 and unit[-1] == len(unit) - 1 and bool((unit[1:] > unit[:-1]).all())

    def is_column(self, units: int) -> bool:
        """Whether row `i` belongs to unit `i`, and all rows are in one group."""
        return len(self.unit) == units and compact(self.group).size == 1 and self._in_order
