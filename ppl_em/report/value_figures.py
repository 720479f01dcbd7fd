"""Pictures of the fit to numbers: components over histograms and scatters, regression lines, and censored values."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from ppl_em.report.document import Picture, some_of
from ppl_em.report.drawing import DATA, EM, MAP, POSTERIOR, colour_of, evenly, finished, panel
from ppl_em.report.observed import Column, Observed

_MOST_HISTOGRAMS, _MOST_SCATTERS, _MOST_DOTS = 9, 3, 1000
# Where rows have distributions of their own, so many of them are averaged.
_AVERAGED_ROWS = 600
_MOST_BARS, _SIMULATED_VALUES = 40, 50_000


def _expected(seen: Observed, column: Column, grid: np.ndarray) -> np.ndarray:
    """(states, grid): each state's density, times the number of the column's rows that are expected in it."""
    weights = seen.weights[column.unit, None] * seen.shares[column.unit]
    rows = evenly(len(column.rows), max(_AVERAGED_ROWS * 8 // max(seen.part.states, 8), 20))
    curves = np.zeros((seen.part.states, len(grid)))
    for state in np.flatnonzero(weights[rows].sum(axis=0) > 1e-6 * weights[rows].sum()):
        density = np.nan_to_num(column.model.density(state, column.rows[rows], column.cell, grid), posinf=np.nan)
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


def _histogram(seen: Observed, column: Column) -> tuple[str, int]:
    """A panel, and the number of values beyond its range."""
    axes, edges, weights = panel(across=column.name, up="count"), _edges(column), seen.weights[column.unit]
    middles, width = (edges[1:] + edges[:-1]) / 2, edges[1] - edges[0]
    counts = np.histogram(column.values, edges, weights=weights)[0]
    style: dict[str, Any] = {"marker": "o", "markersize": 3} if column.is_discrete else {}
    if column.is_discrete:
        axes.bar(middles, counts, 0.85 * width, color=DATA, alpha=0.7)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    else:
        axes.stairs(counts, edges, fill=True, color=DATA, alpha=0.7)
    if column.model.is_known and column.model.censoring() is None:
        if column.is_discrete:
            inside = evenly(int(width), 10)
            points = (edges[:-1, None] + 0.5 + inside).astype(int)
            curves = _expected(seen, column, points.ravel()).reshape(-1, *points.shape).mean(axis=2) * width
        else:
            middles = np.linspace(edges[0], edges[-1], 160)
            curves = _expected(seen, column, middles) * width
        for state, curve in enumerate(curves if seen.shows_states else ()):
            axes.plot(middles, curve, color=str(colour_of(state)), linewidth=1.6, **style)
        total: np.ndarray | None = curves.sum(axis=0)
    else:
        below = np.zeros(len(counts))
        for state in range(seen.part.states * seen.shows_states):
            own = np.histogram(column.values, edges, weights=weights * seen.responsibilities[column.unit, state])[0]
            axes.stairs(
                below + own, edges, baseline=below, fill=True, color=str(colour_of(state)), alpha=0.6, zorder=1.5
            )
            below = below + own
        total = _simulated(seen, column, edges)
    if total is not None:
        axes.plot(middles, total, color=MAP, linewidth=1, linestyle="--", **style)
    axes.set_ylim(0, min(axes.get_ylim()[1], 2 * counts.max()))
    return finished(axes), int(((column.values < edges[0]) | (column.values > edges[-1])).sum())


def histograms(seen: Observed, columns: list[Column]) -> Iterator[Picture]:
    panels, beyond = zip(*(_histogram(seen, column) for column in columns[:_MOST_HISTOGRAMS]), strict=True)
    caption = "The bars are the data, and the dashed line is what the model expects at EM's estimate."
    if seen.shows_states:
        caption += " The colours are the states' parts in it."
    caption += some_of(len(panels), len(columns), "columns")
    caption += f" Off the scale, far out in the tails: {sum(beyond):,} of the values." * any(beyond)
    legend = [("observed", DATA, "area"), ("expected", MAP, "dashed"), *seen.legend("line")]
    yield Picture("The data and the fitted distribution", caption, panels, legend)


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
                axes.plot(*ellipse, color=str(colour_of(state)) if seen.shows_states else EM, linewidth=1.4)
                has_ellipses = True
        panels.append(finished(axes))
    caption = "Each dot is a unit" + (", in the colour of its most likely state." if seen.shows_states else ".")
    caption += " An ellipse holds 95% of a fitted Normal distribution." * has_ellipses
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
    centres, censoring = [model.centre(state, column.rows[rows], column.cell) for state in states], model.censoring()
    sides = np.zeros(len(column.rows)) if censoring is None else censoring[column.rows]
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
            axes.plot(at, line, color=str(colour_of(state)) if seen.shows_states else EM, linewidth=1.8)
        panels.append(finished(axes))
    caption = "Each dot is a row" + (", in the colour of its most likely state." if seen.shows_states else ".")
    if centres:
        caption += " A line is the fitted mean at EM's estimate"
        caption += ", smoothed over the other covariates as they occur." if len(covariates) > 1 else "."
    caption += " A triangle is censored, and points to where the true value lies." * bool(sides.any())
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
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        panels.append(finished(axes))
    yield Picture("The latent, given the data", "The probability of each of its values, at EM's estimate.", panels)
