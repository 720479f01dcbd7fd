"""Put the latents that a table was drawn with beside its rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ppl_em.errors import ModelError
from ppl_em.likelihood.latents.part import Latent
from ppl_em.likelihood.latents.split import Split
from ppl_em.likelihood.quantities import scalar_labels
from ppl_em.reader.reading import Reading
from ppl_em.reader.units import Group
from ppl_em.studies.cells import Cells
from ppl_em.studies.design import HOOK, Bare, ByHook, Design, Draw, Writer, written
from ppl_em.studies.tally import Tally

type Columns = Iterator[tuple[str, pd.Series]]


def with_latents(
    design: Design, writer: Writer, draw: Draw, values: np.ndarray, rng: np.random.Generator
) -> pd.DataFrame:
    table = written(writer, draw, latent=True)
    if isinstance(writer, ByHook):
        if not any(name in table for name in draw.latents):
            raise ModelError(f"`{HOOK}` has to add the latents itself, as columns named after them.")
        return table
    columns = list[tuple[str, pd.Series]]()
    for index, (group, part) in enumerate(zip(design.reading.layout.groups, design.reading.problem.parts, strict=True)):
        if isinstance(part, Split):
            columns += _split(design, writer, draw, part) if part.latent else ()
        elif not isinstance(writer, Tally):
            states = draw.latents if group.kind != "mixture" else _implied(design, draw, index, values, rng)
            columns += _by_unit(design, writer, group, states, len(table))
    if not columns:
        raise ModelError("The model has no latent variable to add to the table.")
    for name, column in columns:
        table[f"{name}_state" if name in table else name] = (
            column.astype("Int64") if column.dtype.kind in "iu" and len(column) < len(table) else column
        )
    return table


def _implied(design: Design, draw: Draw, index: int, values: np.ndarray, rng: np.random.Generator) -> dict[str, Any]:
    """PyMC does not say which component of a mixture it drew from. One drawn given the outcome has the same law."""
    problem = Reading(design.draw.variables(draw.values)).problem
    part = problem.parts[index]
    shares = part.for_users(problem.responsibilities(values)[index])
    states = (np.log(shares) + rng.gumbel(size=shares.shape)).argmax(axis=1)
    return {part.latents[0].name: part.latents[0].arranged(states)}


def _by_unit(design: Design, writer: Cells | Bare, group: Group, states: dict[str, np.ndarray], length: int) -> Columns:
    pairs = _rows_and_units(design, writer, group)
    # A row that holds several units gets a column for each.
    pairs["slot"] = pairs.groupby("row").cumcount()
    for latent in group.latents:
        array = states[latent.name]
        if latent.unit_axis not in (None, Latent.WHOLE):
            array = np.moveaxis(array, latent.unit_axis, 0)
        by_unit, slots = array.reshape(group.units, -1), pairs["slot"].max() + 1
        name = f"{latent.name}_state" if group.kind == "mixture" else latent.name
        labels = iter(scalar_labels(name, [range(n) for n in (slots, by_unit.shape[1]) if n > 1]))
        for _, own in pairs.groupby("slot"):
            # Rows with no outcome are known too, if rows and units are in step.
            rows, units = (
                (np.arange(length),) * 2
                if group.units == length and (own["row"] == own["unit"]).all()
                else (own["row"], own["unit"])
            )
            for column in by_unit[units].T:
                yield next(labels), pd.Series(column, np.asarray(rows))


def _rows_and_units(design: Design, writer: Cells | Bare, group: Group) -> pd.DataFrame:
    outcomes, rows, pairs = design.outcomes, writer.rows, []
    for index, site in enumerate(design.reading.variables.observations):
        if site in group.unit:
            places = outcomes.places[index] // int(np.prod(outcomes.shapes[index][len(site.shape) :]))
            own = places if site.places is None else np.searchsorted(site.places.ravel(), places)
            pairs.append(pd.DataFrame({"row": rows[outcomes.spans[index]], "unit": group.unit[site][own]}))
    return pd.concat(pairs).query("unit >= 0").drop_duplicates().sort_values(["row", "unit"])


def _split(design: Design, writer: Cells | Bare | Tally, draw: Draw, part: Split) -> Columns:
    """A column for each cell, filled in the row of its total. Where rows are cases, one column names the cell."""
    counts, span = draw.latents[part.latent], design.outcomes.spans[design.outcomes.names.index(part.name)]
    labels = list(design.reading.quantities.labelling.axes(part.latent, counts.shape).values())[-1]
    counts = counts.reshape(-1, len(labels))
    totals = span.start + np.arange(len(counts))[:, None] * part.counts.shape[-1] + part.into
    if isinstance(writer, Tally) and writer.counter is None:
        order, first = np.argsort(totals, axis=None, kind="stable"), int(draw.values[: span.start].sum())
        cells = np.repeat(np.tile(labels, len(counts))[order], counts.ravel()[order])
        yield part.latent, pd.Series(cells, first + np.arange(len(cells)))
        return
    rows = (
        writer.kinds.index.get_indexer(totals.ravel()).reshape(totals.shape)
        if isinstance(writer, Tally)
        else writer.rows[totals]
    )
    for name, column, own in zip(scalar_labels(part.latent, [labels]), counts.T, rows.T, strict=True):
        yield name, pd.Series(column[own >= 0]).groupby(own[own >= 0]).sum()
