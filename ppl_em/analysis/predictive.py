"""A posterior predictive check: new latents and new data at some draws, against the data in hand."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from ppl_em.reader.reading import Reading
from ppl_em.reader.units import Group
from ppl_em.reader.variables import Site
from ppl_em.reader.witness import scored_rows

_MOST_REPLICATES, _FEWEST_REPLICATES = 200, 50
# Values drawn in all, past which there are fewer replicates.
_BUDGET = 2e7
_MOST_COLUMNS, _FEWEST_ROWS = 20, 20
_MOST_COPIES = 10


def _columns(site: Site, group: Group, values: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """A site's data as vectors over the units, NaN where a unit has none; for long data, each unit's mean."""
    unit, scored = group.unit[site], scored_rows(site, group)
    table = values.reshape(len(unit), -1).astype(float)
    if site.missing is not None:
        table[site.missing.reshape(table.shape)] = np.nan
    places = np.arange(len(unit)) if site.places is None else site.places
    is_wide = len(site.shape) == 2 and site.shape[0] == group.units and (unit == places // site.shape[1]).all()
    slots = places % site.shape[1] if is_wide else np.zeros(len(unit), int)
    is_complete = site.places is None and site.missing is None
    for slot, cell in np.ndindex(min(slots.max() + 1, _MOST_COLUMNS), min(table.shape[1], _MOST_COLUMNS)):
        rows = scored & (slots == slot) & ~np.isnan(table[:, cell])
        index = [str(place) for place, shown in ((slot, is_wide), (cell, table.shape[1] > 1)) if shown]
        means = np.bincount(unit[rows], table[rows, cell], group.units) / np.bincount(unit[rows], minlength=group.units)
        # Cells that are missing at random need not look like the ones that the model would put in their place.
        if (
            is_complete
            or (is_wide and not np.isnan(means).any())
            or (table.shape[1] > 1 and not np.isnan(table[:, cell]).any() and site.places is None)
        ):
            yield f"{site.name}[:, {', '.join(index)}]" if index else site.name, means


def _correlation(a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> float:
    both = ~np.isnan(a + b) & (weights > 0)
    if both.sum() < 2 or weights[both].sum() < _FEWEST_ROWS:
        return np.nan
    covariance = np.cov(a[both], b[both], aweights=weights[both])
    return float(covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]))


def _statistics(group: Group, copies: list[dict[Site, np.ndarray]]) -> Iterator[tuple[str, float]]:
    """Of some copies of the data pooled, each with its share of the weights."""
    sites = [site for site in group.unit if not site.is_latent]
    named = [dict(pair for site in sites for pair in _columns(site, group, data[site])) for data in copies]
    columns = {name: np.concatenate([own[name] for own in named]) for name in list(named[0])[:_MOST_COLUMNS]}
    weights = np.tile(np.ones(group.units) if group.weights is None else group.weights, len(copies)) / len(copies)
    for name, column in columns.items():
        seen = ~np.isnan(column)
        if weights[seen].sum() >= _FEWEST_ROWS:
            shares, values = weights[seen] / weights[seen].sum(), column[seen]
            centred = values - shares @ values
            spread = np.sqrt(shares @ centred**2)
            yield f"the mean of {name}", shares @ values
            yield f"the spread of {name}", spread
            yield f"the skewness of {name}", shares @ (centred * centred**2) / spread**3
            yield f"the flatness of {name}", shares @ np.abs(centred) / spread
            yield f"the share of zeros in {name}", shares @ (values == 0)
        for lag in (1, 5) if group.kind == "chain" else ():
            yield (
                f"the correlation of {name} with itself {lag} back",
                _correlation(column[lag:], column[:-lag], weights[lag:]),
            )
    for a, b in combinations(columns, 2):
        yield f"the correlation of {a} with {b}", _correlation(columns[a], columns[b], weights)


def predictive_check(reading: Reading, draws: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """A row for each statistic, most surprising first. Empty if PyMC cannot draw from the model."""
    sites, groups = reading.variables.observations, [group for group in reading.layout.groups if group.kind != "split"]
    count = int(np.clip(_BUDGET / sum(site.values.size for site in sites), _FEWEST_REPLICATES, _MOST_REPLICATES))
    # A unit of frequency w stands for w draws. Pooling fewer copies than that widens the replicates, which is safe.
    weights = [group.weights for group in groups if group.weights is not None]
    copies = int(np.clip(min((w @ w / w.sum() for w in weights), default=1), 1, _MOST_COPIES))

    def statistics(data: list[dict[Site, np.ndarray]]) -> dict[str, float]:
        return {name: value for group in groups for name, value in _statistics(group, data)}

    observed, replicated = statistics([{site: site.values for site in sites}]), []
    draw = reading.sampler(rng) if observed else None
    for values in rng.choice(draws.reshape(-1, draws.shape[-1]), count) if draw else ():
        data = [draw(values) for _ in range(copies)] if draw else []
        if any(own is None for own in data):
            break
        replicated.append(statistics([dict(zip(sites, own or (), strict=False)) for own in data]))
    table = pd.DataFrame(replicated if len(replicated) == count else [], columns=list(observed), dtype=float)
    seen = pd.Series(observed, dtype=float)
    summary = pd.DataFrame({"observed": seen, "mean": table.mean(), "lowest": table.min(), "highest": table.max()})
    summary["surprise"] = (seen - table.mean()).abs() / table.std().where(table.std() > 1e-12 * table.mean().abs())
    return summary.dropna().sort_values("surprise", ascending=False)
