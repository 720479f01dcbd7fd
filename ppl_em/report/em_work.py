"""EM's work: the climb of each start, and the E and M steps as a student writes them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from ppl_em.analysis.em_fit import EMFit
from ppl_em.analysis.latent import latent_expectations
from ppl_em.em.climb import Climb
from ppl_em.em.search import SAME
from ppl_em.findings import listed
from ppl_em.likelihood.latents.split import Split
from ppl_em.likelihood.quantities import scalar_labels
from ppl_em.report.document import Block, Picture, Table, Text, some_of
from ppl_em.report.drawing import DATA, EM, evenly, finished, panel
from ppl_em.report.numbers import written
from ppl_em.report.observed import Observed

_MOST_CLIMBS, _MOST_POINTS, _FLOOR = 60, 100, 1e-8
# A problem is small with at most so many parameter values, and a pass of at most so many nanoseconds.
_MOST_VALUES, _MOST_COST = 12, 2e6
_STEPS, _MOST_EXPECTATIONS, _MOST_COLUMNS = 7, 6, 8


def summary(fit: EMFit) -> Iterator[Block]:
    search = fit.search
    text = f"EM: {fit.status}. Starts: {len(search.ends)}. Passes over the data, in all: {fit.passes:,}."
    if len(search.optima) > 1:
        text += (
            f" The starts ended at {len(search.optima)} different heights, {len(search.optima[0])} of them at the best."
        )
    if failed := sum(not end.usable for end in search.ends):
        text += f" Starts that collapsed or were invalid: {failed}."
    missing = pd.Series(fit.summarised(fit.errors.missing_information), fit.table.index).nlargest(3)
    if len(missing := missing[missing >= 0.005]):
        shares = listed([f"{share:.0%} for {label}" for label, share in missing.items()])
        text += f" The share of the information that the latent hides is {shares}"
        text += ", and no more for any other quantity." if len(fit.table) > len(missing) == 3 else "."
        text += " The higher that is, the more slowly plain EM climbs."
    yield Text(text)


def climbs(fit: EMFit) -> Iterator[Block]:
    usable = sorted(
        (end for end in fit.search.ends if end.usable), key=lambda end: (end is not fit.search.best, -end.objective)
    )
    ends = [usable[place] for place in evenly(len(usable), _MOST_CLIMBS)]
    if max((len(end.heights) for end in ends), default=0) < 2:
        yield Text("There is no climb to draw: each start was at an optimum as soon as its first M step was taken.")
        return
    top, name = (
        max(end.objective for end in ends),
        "log likelihood" if fit.objective == "likelihood" else "log posterior",
    )
    heights, shortfalls = (
        panel(name.capitalize(), "step", height=2.5),
        panel("Shortfall from the best", "step", height=2.5),
    )
    for end in ends:
        style: Any = {"color": EM, "linewidth": 2, "zorder": 3} if end is ends[0] else {"color": DATA, "linewidth": 0.8}
        steps = np.union1d(np.arange(min(len(end.heights), 10)), evenly(len(end.heights), _MOST_POINTS))
        heights.plot(steps, np.array(end.heights)[steps], **style)
        shortfalls.plot(steps, np.log10(np.maximum(top - np.array(end.heights)[steps], _FLOOR)), **style)
    # One poor start would flatten all the other climbs.
    depth = max(top - np.median([end.heights[0] for end in ends]), top - min(end.objective for end in ends), 1e-3)
    heights.set_ylim(max(heights.get_ylim()[0], top - 1.5 * depth), top + 0.06 * depth)
    shortfalls.invert_yaxis()
    shortfalls.yaxis.set_major_formatter(lambda power, _: f"{10.0**power:g}")
    for axis in (heights.xaxis, shortfalls.xaxis, shortfalls.yaxis):
        axis.set_major_locator(MaxNLocator(5, integer=True))
    caption = (
        "These are the accelerated steps that were taken. Starts are screened loosely, and the winner is then finished."
    )
    caption += " The screening was on a sample of the units." if fit.screening is not fit.problem else ""
    caption += some_of(len(ends), len(usable), "starts")
    legend = [("the best start", EM, "line"), *[("the other starts", DATA, "line")] * (len(ends) > 1)]
    yield Picture("EM's climb from each start", caption, [finished(heights), finished(shortfalls)], legend)


def _round_starts(fit: EMFit) -> Iterator[np.ndarray]:
    """Values that a student might start from: the priors' centre, or the winning start in round numbers."""
    space, start = fit.reading.space, fit.in_order(fit.search.best.path[0])
    if not fit.swaps:
        yield fit.reading.centre
    for digits in (1, 2):
        near = np.array([float(f"{value:.{digits}g}") for value in start])
        # EM cannot leave a bound, so a value that would round to one stays as it is.
        near = np.where((near <= space.lower) | (near >= space.upper), start, near)
        yield space.at(space.to_coordinates(near))
    yield fit.jittered(start, np.random.default_rng(0))


def _plain_path(fit: EMFit) -> list[np.ndarray]:
    """From a start that is short of the estimate's height, and leads there."""
    engine, height = fit.search.engine, fit.search.best.objective
    chosen = fit.in_order(fit.search.best.path[0])
    for start in filter(fit.reading.space.allows, _round_starts(fit)):
        trial = Climb(engine, start)
        trial.run(200)
        if trial.heights[0] < height - SAME < trial.objective:
            chosen = start
            break
    climb = Climb(replace(engine, accelerate=False), chosen)
    climb.run(_STEPS + 1)
    return climb.path[: _STEPS + 1]


def _written(value: float, scale: float) -> str:
    """Six significant digits of the largest value that the quantity takes."""
    return written(value, 5 - int(np.floor(np.log10(scale or 1))))


def steps(fit: EMFit) -> Iterator[Table]:
    space, quantities = fit.reading.space, fit.reading.quantities.summarised
    if space.size > _MOST_VALUES or fit.problem.cost > _MOST_COST or all(p.states == 1 for p in fit.problem.parts):
        return
    path, count = _plain_path(fit), sum(parameter.index.size for parameter in space.parameters)
    expected = pd.DataFrame([{}, *(dict(islice(_expectations(fit, at), _MOST_EXPECTATIONS)) for at in path[:-1])])
    maximised = pd.DataFrame(quantities.program.each(np.array(path))[:, :count], columns=quantities.labels[:count])
    numbers = pd.concat([expected.add_prefix("E: "), maximised.add_prefix("M: ")], axis=1)
    logliks = [fit.problem.expect(values).loglik for values in path]
    table = numbers.apply(lambda own: own.map(partial(_written, scale=own.abs().max())))
    table = table.assign(**{"log likelihood": [f"{loglik:.6f}" for loglik in logliks]})
    table.index = pd.Index(["start", *map(str, range(1, len(path)))], name="step")
    caption = (
        "Plain EM, with no acceleration. Each E step takes expectations at the values of the step before, and the M "
        "step maximises with them."
    )
    caption += f" The log likelihood at the estimate is {fit.loglik:.6f}."
    if len(table.columns) > _MOST_COLUMNS:
        table = table.head(_MOST_COLUMNS - 2).T.rename_axis("step")
    yield Table.of(table, "The E and M steps", caption)


def _expectations(fit: EMFit, values: np.ndarray) -> Iterator[tuple[str, float]]:
    """A split's hidden counts; a unit's chances, if there are few kinds of unit; or else each state's size."""
    for index, (part, at) in enumerate(zip(fit.problem.parts, fit.problem.coefficients(values), strict=True)):
        if isinstance(part, Split) and part.latent:
            counts = latent_expectations(fit.reading, values)[part.latent]
            labels = scalar_labels(part.latent, [counts[dim].values for dim in counts.dims])
            hidden = np.broadcast_to(np.bincount(part.into)[part.into] > 1, counts.shape)
            yield from ((labels[cell], counts.values.flat[cell]) for cell in np.flatnonzero(hidden))
        elif part.latents:
            yield from _of_states(Observed(fit, index), part.posterior(at)[1])


def _of_states(seen: Observed, chances: np.ndarray) -> Iterator[tuple[str, float]]:
    part, names = seen.part, seen.state_names
    if len(seen.columns) == 1 and part.states == 2 and part.kind is not None and part.units <= _MOST_EXPECTATIONS:
        column = seen.columns[0]
        levels, first = np.unique(column.values, return_index=True)
        if len(levels) == part.units and not column.is_repeated:
            for level, unit in zip(levels, part.kind[column.unit[first]], strict=True):
                yield f"P({names[1]} | {column.name} = {level:g})", chances[unit, 1]
            return
    if seen.group.units == 1:
        for own in part.latents:
            yield f"mean of {own.name}", float(chances[0] @ own.by_state.reshape(part.states, -1)[:, 0])
    else:
        for name, size in zip(names, part.totals(chances), strict=True):
            yield f"units {'with' if '=' in name else 'in'} {name}", size
