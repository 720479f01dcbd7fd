"""Everything about a data set but its outcomes: draw new outcomes for it, and write them as a table."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppl_em.analysis.source import Source
from ppl_em.columns import MOST_LEVELS
from ppl_em.errors import DataError, ModelError
from ppl_em.findings import listed
from ppl_em.likelihood.quantities import scalar_labels
from ppl_em.reader.outcomes import Outcomes, censoring_limits
from ppl_em.reader.reading import Reading
from ppl_em.reader.simulation import Forward, observables, with_draws
from ppl_em.reader.variables import Variables, sort_variables
from ppl_em.studies.cells import Cells, Unwritable, find_cells
from ppl_em.studies.censoring import with_all_limits
from ppl_em.studies.opening import beside, call_with
from ppl_em.studies.tally import Tally, find_tallies

HOOK = "simulated_table"
RELABELLED = (
    "The model takes its levels from the table, and some level of {} does not occur in the simulated one, or turns "
    "up in another order. A fit of this table has fewer parameters, or has them in that order."
)


class Feedback(ModelError):
    """The model takes more than its observed values from the cells that are simulated."""


class Draw(NamedTuple):
    """One data set: the flat outcomes, and each latent by name."""

    values: np.ndarray
    latents: dict[str, np.ndarray]


class Drawer:
    def __init__(self, reading: Reading) -> None:
        self._reading, variables = reading, reading.variables
        self.outcomes = Outcomes(variables)
        outputs = [*observables(variables), *(latent.variable for latent in variables.latents)]
        self._forward = Forward(variables, outputs, variables.parameters)

    def __call__(self, values: np.ndarray, rng: np.random.Generator) -> Draw:
        drawn = self._forward(rng, *(values[parameter.index] for parameter in self._reading.space.parameters))
        count, names = len(self.outcomes.names), listed([f"`{name}`" for name in self.outcomes.names])
        if drawn is None or not np.isfinite(flat := self.outcomes.flat(drawn[:count])).all():
            raise ModelError(
                f"PyMC cannot draw {names} at these parameter values. Check that they give valid arguments, and give "
                "any `pm.CustomDist` a `dist` or a `random` function."
            )
        latents = zip(self._reading.variables.latents, drawn[count:], strict=True)
        return Draw(flat, {latent.name: array for latent, array in latents})

    def variables(self, outcomes: np.ndarray) -> Variables:
        """The model's variables, with these outcomes as their data."""
        return with_draws(self._reading.variables, self.outcomes.draws(outcomes))


@dataclass(frozen=True)
class ByHook:
    """The model file's own way to write a table. It may add columns named after the latents."""

    hook: Callable[..., Any]
    source: Source
    table: pd.DataFrame
    outcomes: Outcomes

    def write(self, values: np.ndarray, latents: dict[str, np.ndarray] | None = None) -> pd.DataFrame:
        draws = (latents or {}) | self.outcomes.by_name(values)
        table = call_with(self.hook, self.source.options, self.table.copy(), draws)
        if not isinstance(table, pd.DataFrame):
            raise ModelError(f"`{HOOK}` must return a DataFrame, not {type(table).__name__}.")
        return table.reset_index(drop=True)


@dataclass(frozen=True)
class Bare:
    """A `pm.Model` has no table, so its observed variables are the columns."""

    outcomes: Outcomes

    def write(self, values: np.ndarray) -> pd.DataFrame:
        columns: dict[str, np.ndarray] = {}
        for name, array in self.outcomes.by_name(values).items():
            array = np.atleast_1d(array)
            labels = scalar_labels(name, map(range, array.shape[1:]))
            columns |= dict(zip(labels, array.reshape(len(array), -1).T, strict=True))
        return pd.DataFrame({label: pd.Series(column) for label, column in columns.items()})

    @property
    def rows(self) -> np.ndarray:
        layouts = zip(self.outcomes.places, self.outcomes.shapes, strict=True)
        return np.concatenate([places // int(np.prod(shape[1:])) for places, shape in layouts])


type Writer = Cells | Tally | ByHook | Bare


def rebuilt(source: Source, table: pd.DataFrame) -> Variables:
    """The model on a table made here. Whatever the function raises about it is a verdict on that table."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return sort_variables(source.build(table)[0])
    except Exception as error:
        raise Unwritable(
            f"the model's function rejects it ({type(error).__name__}: {str(error).rstrip('.')})"
        ) from error


def same_likelihood(one: Reading, other: Reading, *points: np.ndarray) -> bool:
    if one.space.size != other.space.size:
        return False
    ours, theirs = [[r.problem.expect(at).loglik for at in (one.space.arbitrary(), *points)] for r in (one, other)]
    return bool(np.allclose(ours, theirs, rtol=1e-8, atol=1e-8, equal_nan=True))


class Design:
    """A model on a table whose covariates, keys, empty cells and censoring limits stay as they are.

    `writer` is a way to write outcomes that is already known to suit this table.
    """

    def __init__(
        self, reading: Reading, source: Source | None, table: pd.DataFrame | None, writer: Writer | None = None
    ) -> None:
        self.reading, self.source, self.table, self._known = with_all_limits(reading), source, table, writer
        self.outcomes = Outcomes(self.reading.variables)

    @cached_property
    def draw(self) -> Drawer:
        return Drawer(self.reading)

    @property
    def is_counts(self) -> bool:
        return all(group.kind == "split" for group in self.reading.layout.groups)

    def _probe(self, table: pd.DataFrame) -> np.ndarray | None:
        assert self.source is not None
        with suppress(Unwritable):
            if (seen := Outcomes(rebuilt(self.source, table))).matches(self.outcomes):
                return seen.values
        return None

    def cells(self) -> Cells | None:
        """Where the outcomes seem to lie in the table, unverified."""
        return None if self.table is None else next(find_cells(self.table, self.outcomes, self._probe), None)

    def _writers(self) -> Iterator[Writer]:
        outcomes = self.outcomes
        if self.source is None or self.table is None:
            yield Bare(outcomes)
        elif (hook := beside(self.source.function, HOOK)) is not None:
            yield ByHook(hook, self.source, self.table, outcomes)
        else:
            yield from [] if self._known is None else [self._known]
            for cells in find_cells(self.table, outcomes, self._probe):
                for index, limits in censoring_limits(self.reading).items():
                    own = np.array([limit.ravel()[outcomes.places[index]] for limit in limits])
                    cells = cells.flagged(outcomes.values, outcomes.spans[index], own)
                yield cells
            if self.is_counts:
                axes = self.reading.quantities.labelling.axes(outcomes.names[0], outcomes.shapes[0])
                yield from find_tallies(self.table, outcomes.values, list(axes.values())[-1], self._probe)

    def writer_for(self, draw: Draw, values: np.ndarray | None) -> tuple[Writer, list[str]]:
        """A writer that is verified on this draw, and notices. With `values`, the likelihood is verified too.

        Raises
        ------
        Unwritable, Feedback
            If the model, built on the table written, has other observed values or gives them another density.
        """
        causes = list[ModelError]()
        for writer in self._writers():
            try:
                return writer, self._verified(writer, draw, values)
            except (Unwritable, Feedback) as cause:
                causes.append(cause)
        if feedback := [cause for cause in causes if isinstance(cause, Feedback)]:
            raise feedback[0]
        names = listed([f"`{name}`" for name in self.outcomes.names])
        raise Unwritable(
            f"Draws of {names} cannot be written as a table: "
            f"{causes[-1] if causes else 'no cells were found that hold them, as they are or under a simple transform'}"
            f". Define `{HOOK}(data, draws)` in the model file, to return `data` with the draws put in."
        )

    def _verified(self, writer: Writer, draw: Draw, values: np.ndarray | None) -> list[str]:
        if self.source is None:
            return []
        table = written(writer, draw)
        try:
            self._check(table, draw.values, values)
        except (Unwritable, Feedback):
            # The table may be right, and yet be read with other codes. Then one that has all the levels must pass.
            covering = self._with_every_level(writer, draw.values)
            if not (changed := np.flatnonzero(covering != draw.values)).size:
                raise
            self._check(writer.write(covering), covering, values)
            return [RELABELLED.format(f"`{self.outcomes.name_of(changed[0])}`")]
        return []

    def _check(self, table: pd.DataFrame, drawn: np.ndarray, values: np.ndarray | None) -> None:
        assert self.source is not None
        variables = rebuilt(self.source, table)
        seen = Outcomes(variables)
        if not seen.matches(self.outcomes):
            raise Unwritable("built on the table, the model observes other variables, or more or fewer values")
        if (wrong := ~np.isclose(seen.values, drawn, rtol=1e-9, atol=1e-9 * drawn.std())).any():
            raise Unwritable(
                f"built on the table, the model observes other values of `{seen.name_of(int(wrong.argmax()))}` than "
                "were drawn, as happens if it scales them by their own mean or spread"
            )
        if values is None:
            return
        try:
            intended = Reading(self.draw.variables(seen.values))
        except DataError as error:
            raise DataError(f"The simulated data cannot be fitted, because a draw was rounded: {error}") from error
        with suppress(DataError):
            if same_likelihood(intended, Reading(variables), values):
                return
        raise Feedback(
            f"The model gives simulated {listed([f'`{name}`' for name in seen.names])} another density than they were "
            "drawn from, so it takes more than observed values from their cells: a lagged response, a number of "
            "trials or a limit, say. Make the dependence one on the model's own variable or, if other columns only "
            f"have to be kept in step, define `{HOOK}(data, draws)` in the model file."
        )

    def _with_every_level(self, writer: Writer, drawn: np.ndarray) -> np.ndarray:
        """The draws, changed so that in each column every level turns up first where it does in the design."""
        covering, original = drawn.copy(), self.outcomes.values
        for link in writer.links if isinstance(writer, Cells) and not self.is_counts else ():
            elements = link.elements[np.argsort(link.rows, kind="stable")]
            levels, first = np.unique(original[elements], return_index=True)
            variable = self.outcomes.names.index(self.outcomes.name_of(elements[0]))
            if self.outcomes.discrete[variable] and len(levels) <= MOST_LEVELS:
                due = pd.Series(drawn[elements]).map(pd.Series(first, levels)).to_numpy()
                kept = elements[np.union1d(first, np.flatnonzero(due > np.arange(len(elements))))]
                covering[kept] = original[kept]
        return covering


def written(writer: Writer, draw: Draw, latent: bool = False) -> pd.DataFrame:
    """The table of a draw. The columns that a hook gives the latents are kept only on request."""
    if not isinstance(writer, ByHook):
        return writer.write(draw.values)
    table = writer.write(draw.values, draw.latents)
    return table if latent else table.drop(columns=[n for n in draw.latents if n in table and n not in writer.table])
