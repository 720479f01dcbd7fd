"""A group of units as the pictures of the fit see it: columns of data, and each unit's states."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ppl_em.algebra.program import Program
from ppl_em.analysis.em_fit import EMFit
from ppl_em.likelihood.families.given import StateProbability
from ppl_em.likelihood.latents.chain import Chain
from ppl_em.reader.conditionals import Conditional
from ppl_em.reader.variables import Site
from ppl_em.reader.witness import scored_rows
from ppl_em.report.drawing import STATES, colour_of
from ppl_em.report.naming import Names

_MOST_COLUMNS = 200


@dataclass(frozen=True, eq=False)
class Column:
    """The values that are present in one column of a site: one cell of each of some flat `rows`."""

    name: str
    site: Site
    model: Conditional
    rows: np.ndarray
    cell: int
    unit: np.ndarray
    values: np.ndarray

    @property
    def is_categorical(self) -> bool:
        return self.model.is_known and self.model.family() in ("bernoulli", "categorical") and self.model.is_alike

    @property
    def is_discrete(self) -> bool:
        return self.site.values.dtype.kind != "f"

    @cached_property
    def censoring(self) -> np.ndarray:
        """For each value, 1 if the true one lies above it, -1 if below, and 0 if it was seen."""
        sides = self.model.censoring()
        return np.zeros(len(self.rows), int) if sides is None else sides[self.rows]

    @property
    def is_censored_on_one_side(self) -> bool:
        return self.model.is_known and np.ptp(self.censoring) == 1

    @cached_property
    def is_repeated(self) -> bool:
        """Whether some unit has several rows, as with ratings."""
        return bool(np.bincount(self.unit).max() > 1)


class Observed:
    def __init__(self, fit: EMFit, index: int) -> None:
        self.fit, self.group, self.part = fit, fit.reading.layout.groups[index], fit.problem.parts[index]
        self.at = fit.problem.coefficients(fit.values)[index]
        self.names = Names(fit.reading.quantities.summarised)
        self.weights = np.ones(self.group.units) if self.group.weights is None else self.group.weights
        self.shows_states = 1 < self.part.states <= len(STATES) and self.group.units > 1

    @cached_property
    def responsibilities(self) -> np.ndarray:
        """(units, states)."""
        return self.part.for_users(self.part.posterior(self.at)[1])

    @cached_property
    def shares(self) -> np.ndarray:
        """(units, states): the chance of each state before the unit's data are seen, where that is one factor each."""
        part = self.part
        priors = [factor for factor in part.factors if isinstance(factor.family, StateProbability)]
        if isinstance(part, Chain) or len(priors) < len(part.latents) or self.group.units == 1:
            return self.responsibilities
        chances = np.ones((part.units, part.states))
        for factor in priors:
            np.multiply.at(chances, factor.unit, Program(factor.arguments[0])(self.fit.values)[factor.group])
        return part.for_users(chances)

    @cached_property
    def state_names(self) -> list[str]:
        part = self.part
        arguments = (a for f in part.factors if len(f.states) == part.states and f.groups for a in f.arguments)
        axis = self.names.along(a.nodes[0].reshape(part.states, -1)[:, 0] for a in arguments)
        if axis and len(part.latents) == 1:
            return [f"{axis.dim} {label}" for label in axis.labels]
        if self.group.kind == "mixture":
            return [f"component {state}" for state in range(part.states)]
        return [", ".join(f"{own.name} = {own.by_state[s]}" for own in part.latents) for s in range(part.states)]

    def legend(self, mark: str) -> list[tuple[str, str, str]]:
        """Each state with its share of the units."""
        if not self.shows_states:
            return []
        sizes = self.weights @ self.responsibilities / self.weights.sum()
        return [(f"{name} ({sizes[s]:.0%})", str(colour_of(s)), mark) for s, name in enumerate(self.state_names)]

    @cached_property
    def columns(self) -> list[Column]:
        return [column for site in self.group.unit if not site.is_latent for column in self._columns_of(site)]

    def _columns_of(self, site: Site) -> Iterator[Column]:
        unit, model = self.group.unit[site], Conditional(self.fit.reading, site, self.group, self.fit.values)
        table = site.values.reshape(len(unit), -1)
        usable = scored_rows(site, self.group) & (self.weights[unit] > 0)
        present = usable[:, None] & (True if site.missing is None else ~site.missing.reshape(table.shape))
        axis, slots = self._slots(site)
        picks = [
            (np.flatnonzero((slots == slot) & present[:, min(cell, present.shape[1] - 1)]), slot, cell)
            for slot, cell in list(np.ndindex(slots.max() + 1, table.shape[1]))[:_MOST_COLUMNS]
        ]
        picks = [pick for pick in picks if len(pick[0])]
        for name, (rows, _, cell) in zip(self._column_names(site, model, axis, picks), picks, strict=True):
            yield Column(name, site, model, rows, cell, unit[rows], table[rows, cell].astype(float))

    def _slots(self, site: Site) -> tuple[int | None, np.ndarray]:
        """For a table with units along one axis: its other axis, and each flat row's place along that."""
        unit = self.group.unit[site]
        if len(site.shape) == 2:
            index = np.unravel_index(np.arange(len(unit)) if site.places is None else site.places, site.shape)
            for axis in (1, 0):
                if self.group.kind == "mixture" or (unit == index[1 - axis]).all():
                    return axis, index[axis]
        return None, np.zeros(len(unit), int)

    def _column_names(
        self, site: Site, model: Conditional, axis: int | None, picks: list[tuple[np.ndarray, int, int]]
    ) -> list[str]:
        if len(picks) < 2:
            return [self.table_name(site.values.ravel()) or site.name] * len(picks)
        shape = (*site.shape, *site.values.shape[len(site.batch) :])
        dim, labels = list(self.fit.reading.quantities.labelling.axes(site.name, shape).items())[
            -1 if axis is None else axis
        ]
        if not dim.startswith(f"{site.name}_dim_") and len(labels) == len(picks):
            return list(map(str, labels))
        firsts, cells = np.array([rows[0] for rows, _, _ in picks]), np.array([cell for _, _, cell in picks])
        candidates = (
            argument.nodes.reshape(len(picks), -1)[np.arange(len(picks)), cells % (argument.size // len(picks))]
            for state in range(min(self.part.states, len(STATES)) * model.is_known)
            for argument in model.expressions(state, firsts)
        )
        if named := self.names.along(candidates):
            return named.labels
        return [
            f"{site.name}[:, {slot}, {cell}]" if slot and cell else f"{site.name}[:, {slot + cell}]"
            for _, slot, cell in picks
        ]

    def table_name(self, values: np.ndarray) -> str:
        """The column of the user's table that holds these numbers, if there is one."""
        table = pd.DataFrame() if self.fit.source is None else self.fit.source.table
        complete = table.notna().all(axis=1).to_numpy()
        for name, column in table.select_dtypes("number").items():
            own = column.to_numpy(float, na_value=np.nan)
            # The model may have left some rows out.
            if np.array_equal(own[~np.isnan(own)], values) or np.array_equal(own[complete], values):
                return str(name)
        return ""
