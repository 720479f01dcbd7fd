"""Pictures of the fit to numbers: components over histograms and scatters, regression lines, and censored values."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np

from ppl_em.report.document import Picture, some_of
from ppl_em.report.drawing import DATA, EM, MAP, POSTERIOR, colour_of, evenly, finished, panel
from ppl_em.report.observed import Column, Observed

_MOST_HISTOGRAMS, _MOST_SCATTERS, _MOST_DOTS = 9, 3, 1000
# Where rows have distributions of their own, so many of them are averaged.
_AVERAGED_ROWS = 600
_MOST_BARS, _SIMULATED_VALUES = 40, 50_000


def _colour(seen: Observed, state: int) -> str:
    return str(colour_of(state)) if seen.shows_states else EM


def _expected(seen: Observed, column: Column, grid: np.ndarray, cumulative: bool = False) -> np.ndarray:
    """(states, grid): each state's density, times the number of the column's rows that are expected in it."""
    weights = seen.weights[column.unit, None] * seen.shares[column.unit]
    rows = evenly(len(column.rows), max(_AVERAGED_ROWS * 8 // max(seen.part.states, 8), 20))
    curves = np.zeros((seen.part.states, len(grid)))
    function = column.model.cumulative if cumulative else column.model.density
    for state in np.flatnonzero(weights[rows].sum(axis=0) > 1e-6 * weights[rows].sum()).tolist():
        density = np.nan_to_num(function(state, column.rows[rows], column.cell, grid), posinf=np.nan)
        curves[state] = np.average(density, 1, weights[rows, state]) * weights[:, state].sum()
    return curves


def _simulated(seen: Observed, column: Column, edges: np.ndarray) -> np.ndarray | None:
    """The expected count in each bin, for a distribution whose density is not to hand."""
    reading = seen.fit.reading
    draw, place = reading.sampler(np.random.default_rng(0)), reading.variables.observations.index(column.site)
    counts = []
    for _ in range(int(np.clip(_SIMULATED_VALUES / column.site.values.size, 1, 200))):
        if (data := draw(seen.fit.values)) is None:
            return None
        values = data[place].reshape(len(seen.group.unit[column.site]), -1)[column.rows, column.cell]
        counts.append(np.histogram(values, edges, weights=seen.weights[column.unit])[0])
    return np.mean(counts, axis=0)


def _edges(column: Column) -> np.ndarray:
    """Bins over all but the far tails, which would squeeze the rest into one."""
    values = column.values
    low, high = np.quantile(values, [0.01, 0.99], method="nearest")
    reach = (high - low) / 2 or np.inf
    low, high = values[values >= low - reach].min(), values[values <= high + reach].max()
    if column.is_discrete:
        step = (high - low) // _MOST_BARS + 1
        return np.arange(low, high + step + 1, step) - 0.5
    return np.histogram_bin_edges(values, int(np.clip(1.5 * len(values) ** 0.5, 8, 50)), (low, high))


def _paired_bars(axes: Any, seen: Observed, column: Column, edges: np.ndarray, counts: np.ndarray) -> None:
    """For whole numbers: beside each observed count, the expected one, stacked by state."""
    middles, width = (edges[1:] + edges[:-1]) / 2, edges[1] - edges[0]
    points = (edges[:-1, None] + 0.5 + evenly(int(width), 10)).astype(int)
    parts = _expected(seen, column, points.ravel()).reshape(-1, *points.shape).mean(axis=2) * width
    tops = np.cumsum(parts, axis=0)[0 if seen.shows_states else -1 :]
    axes.bar(middles - 0.21 * width, counts, 0.42 * width, color=DATA)
    for state in reversed(range(len(tops))):
        axes.bar(middles + 0.21 * width, tops[state], 0.42 * width, color=_colour(seen, state))


def _curves(axes: Any, seen: Observed, column: Column, edges: np.ndarray, counts: np.ndarray) -> None:
    axes.stairs(counts, edges, fill=True, color=DATA, alpha=0.7)
    grid = np.linspace(edges[0], edges[-1], 160)
    curves = _expected(seen, column, grid) * (edges[1] - edges[0])
    for state, curve in enumerate(curves if seen.shows_states else ()):
        axes.plot(grid, curve, color=_colour(seen, state), linewidth=1.6)
    axes.plot(grid, curves.sum(axis=0), color=MAP, linewidth=1, linestyle="--")


def _against_simulation(axes: Any, seen: Observed, column: Column, edges: np.ndarray, counts: np.ndarray) -> None:
    """With no density for each state, the data themselves are shared out among the states."""
    axes.stairs(counts, edges, fill=True, color=DATA)
    below = np.zeros(len(counts))
    for state in range(seen.part.states if seen.shows_states else 0):
        weights = seen.weights[column.unit] * seen.responsibilities[column.unit, state]
        above = below + np.histogram(column.values, edges, weights=weights)[0]
        axes.stairs(above, edges, baseline=below, fill=True, color=_colour(seen, state), alpha=0.6)
        below = above
    if (expected := _simulated(seen, column, edges)) is not None:
        axes.plot((edges[1:] + edges[:-1]) / 2, expected, color=MAP, linewidth=1, linestyle="--")


def histograms(seen: Observed, columns: list[Column]) -> Iterator[Picture]:
    panels, ways, beyond = [], set(), 0
    for column in columns[:_MOST_HISTOGRAMS]:
        axes, edges = panel(across=column.name, up="count"), _edges(column)
        counts = np.histogram(column.values, edges, weights=seen.weights[column.unit])[0]
        way = _paired_bars if column.is_discrete else _curves
        way = way if column.model.is_known and not column.censoring.any() else _against_simulation
        way(axes, seen, column, edges, counts)
        axes.set_ylim(0, min(axes.get_ylim()[1], 2 * counts.max()))
        if column.is_discrete:
            axes.locator_params(axis="x", integer=True, min_n_ticks=1)
        panels.append(finished(axes))
        ways.add(way)
        beyond += int(((column.values < edges[0]) | (column.values > edges[-1])).sum())
    caption, legend = "The data, and what the model expects at EM's estimate.", [("observed", DATA, "area")]
    if ways != {_paired_bars}:
        legend.append(("expected", MAP, "dashed"))
    if _paired_bars in ways:
        caption += " Of each pair of bars, the right one is the expected count."
        legend += [] if seen.shows_states else [("expected", EM, "area")]
    caption += " The colours are the states' parts in it." if seen.shows_states else ""
    caption += some_of(len(panels), len(columns), "columns")
    caption += f" Off the scale, far out in the tails: {beyond:,} of the values." if beyond else ""
    legend += seen.legend("line" if ways == {_curves} else "area")
    yield Picture("The data and the fitted distribution", caption, panels, legend)


def survival(seen: Observed, column: Column) -> Iterator[Picture]:
    """For values censored on one side, of which a histogram would mislead."""
    side, weights = column.censoring[column.censoring != 0][0], seen.weights[column.unit]
    times, place = np.unique(side * column.values, return_inverse=True)
    at_risk = np.cumsum(np.bincount(place, weights)[::-1])[::-1]
    estimate = np.cumprod(1 - np.bincount(place, weights * (column.censoring == 0)) / at_risk)
    axes = panel(across=column.name, up="share above" if side > 0 else "share below", height=2.5)
    kept, grid = evenly(len(times), _MOST_DOTS), side * np.linspace(times[0], times[-1], 100)
    axes.step(side * times[kept], estimate[kept], where="post", color=POSTERIOR, linewidth=1.4)
    below = _expected(seen, column, grid, cumulative=True).sum(axis=0) / weights.sum()
    axes.plot(grid, 1 - below if side > 0 else below, color=MAP, linewidth=1.2, linestyle="--")
    axes.set_ylim(0, 1.03)
    caption = (
        f"Kaplan and Meier's estimate allows for the {np.count_nonzero(column.censoring):,} censored values, and needs "
        "no model. The fitted curve is averaged over the rows."
    )
    legend = [("Kaplan–Meier", POSTERIOR, "line"), ("at EM's estimate", MAP, "dashed")]
    yield Picture(f"The distribution of {column.name}, with its censoring", caption, [finished(axes)], legend)


def _dots(axes: Any, seen: Observed, unit: np.ndarray, x: np.ndarray, y: np.ndarray, marker: str = "o") -> None:
    """Each in the colour of its unit's most likely state."""
    kept = evenly(len(unit), _MOST_DOTS)
    states = seen.responsibilities[unit[kept]].argmax(axis=1) * seen.shows_states
    for state in np.unique(states):
        own, colour = kept[states == state], str(colour_of(state)) if seen.shows_states else POSTERIOR
        axes.plot(x[own], y[own], marker, color=colour, markersize=3.2, markeredgewidth=0, alpha=0.55)


def _ellipse(state: int, first: Column, second: Column) -> np.ndarray | None:
    """(2, points) around 95% of a Normal state that is the same for all rows."""
    moments = []
    for column in (first, second):
        if not column.model.is_known or column.model.family(state) not in ("normal", "multivariate_normal"):
            return None
        mean, spread = column.model.arguments(state, column.rows[evenly(len(column.rows), 20)])
        if np.ptp(mean, axis=0).any() or np.ptp(spread, axis=0).any():
            return None
        cell = column.cell
        moments.append((mean[0], spread[0] ** 2) if mean.ndim == 1 else (mean[0, cell], spread[0, cell, cell]))
    centre, variances = np.transpose(moments)
    shared = spread[0, first.cell, second.cell] if first.site is second.site and spread.ndim == 3 else 0.0
    angles = np.linspace(0, 2 * np.pi, 60)
    root = np.linalg.cholesky(np.diag(variances) + shared * (1 - np.eye(2)))
    return centre[:, None] + np.sqrt(-2 * np.log(0.05)) * root @ [np.cos(angles), np.sin(angles)]


def scatters(seen: Observed, columns: list[Column]) -> Iterator[Picture]:
    panels, has_ellipses = [], False
    for first, second in combinations(columns[:_MOST_SCATTERS], 2):
        unit, left, right = np.intersect1d(first.unit, second.unit, return_indices=True)
        axes = panel(across=first.name, up=second.name, height=2.8)
        _dots(axes, seen, unit, first.values[left], second.values[right])
        for state in range(seen.part.states if seen.shows_states or seen.part.states == 1 else 0):
            if (ellipse := _ellipse(state, first, second)) is not None:
                axes.plot(*ellipse, color=_colour(seen, state), linewidth=1.4)
                has_ellipses = True
        panels.append(finished(axes))
    caption = "Each dot is a unit" + (", in the colour of its most likely state." if seen.shows_states else ".")
    caption += " An ellipse holds 95% of a fitted Normal distribution." if has_ellipses else ""
    caption += some_of(min(len(columns), _MOST_SCATTERS), len(columns), "columns")
    caption += some_of(_MOST_DOTS, seen.group.units, "units")
    yield Picture("The columns in pairs", caption, panels, seen.legend("dot"))


def regression(seen: Observed, column: Column) -> Iterator[Picture]:
    site, model, covariates = column.site, column.model, list(column.model.covariates())
    if not covariates:
        return
    places = column.rows if site.places is None else site.places[column.rows]
    leading, rows = np.unravel_index(places, site.shape)[0], evenly(len(column.rows), _AVERAGED_ROWS)
    states = range(seen.part.states if model.is_known and (seen.shows_states or seen.part.states == 1) else 0)
    centres, sides = [model.centre(state, column.rows[rows], column.cell) for state in states], column.censoring
    panels = []
    for number, (name, covariate) in enumerate(covariates[:_MOST_HISTOGRAMS], 1):
        name = seen.table_name(covariate) or name or f"covariate {number}"
        axes, x = panel(across=name, up=column.name, height=2.6), covariate[leading]
        for side, marker in ((0, "o"), (1, "^"), (-1, "v")):
            _dots(axes, seen, column.unit[sides == side], x[sides == side], column.values[sides == side], marker)
        at, first = np.unique(x[rows], return_index=True)
        for state, centre in enumerate(centres):
            line = centre[first]
            if len(covariates) > 1 and len(at) > 1:
                line = np.polynomial.Polynomial.fit(x[rows], centre, min(len(at) - 1, 2))(at)
            axes.plot(at, line, color=_colour(seen, state), linewidth=1.8)
        panels.append(finished(axes))
    caption = "Each dot is a row" + (", in the colour of its most likely state." if seen.shows_states else ".")
    if centres:
        caption += " A line is the fitted mean at EM's estimate"
        caption += ", smoothed over the other covariates as they occur." if len(covariates) > 1 else "."
    caption += " A triangle is censored, and points to where the true value lies." if sides.any() else ""
    caption += some_of(len(panels), len(covariates), "covariates") + some_of(_MOST_DOTS, len(column.rows), "rows")
    yield Picture(f"{column.name} against its covariates", caption, panels, seen.legend("line"))


def one_unit(seen: Observed) -> Iterator[Picture]:
    """For a latent that all the data share, such as a change point."""
    panels = []
    for name, chances in ((latent.name, seen.fit.latent[latent.name]) for latent in seen.part.latents):
        axes = panel(across=name, up="probability")
        states = chances[chances.dims[-1]].values
        for number, own in enumerate(chances.values.reshape(-1, len(states))):
            axes.stairs(
                own, np.append(states, states[-1] + 1) - 0.5, fill=True, color=str(colour_of(number)), alpha=0.8
            )
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
        panels.append(finished(axes))
    yield Picture("The latent, given the data", "The probability of each of its values, at EM's estimate.", panels)
