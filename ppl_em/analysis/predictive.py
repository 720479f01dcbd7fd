"""A posterior predictive check: new latents and new data at some draws, against the data in hand.

Cells that are missing at random need not look like the rest, so a table with gaps is first completed by the model.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from ppl_em.progress import tracked
from ppl_em.reader.imputation import Imputer
from ppl_em.reader.reading import Reading
from ppl_em.reader.units import Group
from ppl_em.reader.variables import Site
from ppl_em.reader.witness import scored_rows

_MOST_REPLICATES, _FEWEST_REPLICATES = 200, 50
# Values drawn in all, past which there are fewer replicates.
_BUDGET = 2e6
_COMPLETIONS = 8
_MOST_COLUMNS, _FEWEST_ROWS = 20, 20
_MOST_COPIES = 10
_MOMENTS = ("the mean of", "the spread of", "the skewness of", "the flatness of", "the share of zeros in")

type Data = dict[Site, np.ndarray]


class _Columns(NamedTuple):
    """`take` turns a site's whole array into (units, columns)."""

    names: list[str]
    take: Callable[[np.ndarray], np.ndarray]


def _columns(site: Site, group: Group, shape: tuple[int, ...]) -> _Columns:
    """A column for each cell of a unit or, for long data, each unit's mean, which is NaN if it has no rows."""
    unit, rows = group.unit[site], np.flatnonzero(scored_rows(site, group))
    places, size = rows if site.places is None else site.places[rows], int(np.prod(site.shape))
    if site.shape[:1] == (group.units,) and (unit[rows] == places // (size // group.units)).all():
        cells = [index for index, _ in zip(np.ndindex(shape[1:]), range(_MOST_COLUMNS), strict=False)]
        names = [f"{site.name}[:, {', '.join(map(str, cell))}]" if cell else site.name for cell in cells]
        return _Columns(names, lambda values: values.reshape(group.units, -1)[:, :_MOST_COLUMNS])
    counts = np.bincount(unit[rows], minlength=group.units)

    def means(values: np.ndarray) -> np.ndarray:
        return (np.bincount(unit[rows], values.reshape(size, -1)[places, 0], group.units) / counts)[:, None]

    return _Columns([site.name], means)


class _Statistics:
    """Of one group's columns, over some copies of the data pooled, each with its share of the weights."""

    def __init__(self, group: Group, data: Data) -> None:
        self._columns = {site: _columns(site, group, data[site].shape) for site in group.unit if not site.is_latent}
        self._lags = (1, 5) if group.kind == "chain" else ()
        weights = np.ones(group.units) if group.weights is None else group.weights
        self._units = np.flatnonzero(~np.isnan(self._table(data)).any(axis=1) & (weights > 0))
        self._weights = weights[self._units]
        names = [name for own in self._columns.values() for name in own.names][:_MOST_COLUMNS]
        self._pairs = np.triu_indices(len(names), 1)
        self.names = [
            *(f"{moment} {name}" for moment in _MOMENTS for name in names),
            *(f"the correlation of {name} with itself {lag} back" for lag in self._lags for name in names),
            *(f"the correlation of {names[a]} with {names[b]}" for a, b in zip(*self._pairs, strict=True)),
        ]
        self.enough = bool(names) and self._weights.sum() >= _FEWEST_ROWS

    def _table(self, data: Data) -> np.ndarray:
        tables = [own.take(np.asarray(data[site])) for site, own in self._columns.items()]
        return np.hstack(tables or [np.zeros((1, 0))], dtype=float)[:, :_MOST_COLUMNS]

    def __call__(self, copies: list[Data]) -> Iterator[np.ndarray]:
        table = np.vstack([self._table(data)[self._units] for data in copies])
        shares = np.tile(self._weights, len(copies)) / (self._weights.sum() * len(copies))
        centred = table - (mean := shares @ table)
        standard = centred / (spread := np.sqrt(shares @ centred**2))
        yield from (mean, spread, shares @ (standard * standard**2), shares @ np.abs(standard), shares @ (table == 0))
        yield from ((standard[lag:] * standard[:-lag]).mean(axis=0) for lag in self._lags)
        yield ((standard.T * shares) @ standard)[self._pairs]


def predictive_check(reading: Reading, draws: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """A row for each statistic, most surprising first. Empty if PyMC cannot draw from the model."""
    imputer, groups = Imputer(reading, rng), [group for group in reading.layout.groups if group.kind != "split"]
    checked = [own for group in groups if (own := _Statistics(group, dict(imputer.data))).enough]
    size = sum(values.size for values in imputer.data.values())
    count = int(np.clip(_BUDGET / size, _FEWEST_REPLICATES, _MOST_REPLICATES))
    # A unit of frequency w stands for w draws. Pooling fewer copies than that widens the replicates, which is safe.
    weights = [group.weights for group in groups if group.weights is not None]
    copies = int(np.clip(min((w @ w / w.sum() for w in weights), default=1), 1, _MOST_COPIES))

    def statistics(draw: Callable[[np.ndarray], Data | None], count: int) -> pd.DataFrame:
        rows, points = list[np.ndarray](), rng.choice(draws.reshape(-1, draws.shape[-1]), count if checked else 0)
        for values in tracked(points, "Checking the fit", count):
            if len(data := [own for _ in range(copies) if (own := draw(values)) is not None]) < copies:
                rows = []
                break
            rows.append(np.concatenate([each for own in checked for each in own(data)]))
        return pd.DataFrame(rows, columns=[name for own in checked for name in own.names], dtype=float)

    seen = statistics(imputer.completed, _COMPLETIONS if imputer.has_gaps else 1).mean()
    table = statistics(imputer.anew, count)
    summary = pd.DataFrame({"observed": seen, "mean": table.mean(), "lowest": table.min(), "highest": table.max()})
    summary["surprise"] = (seen - table.mean()).abs() / table.std().where(table.std() > 1e-12 * table.mean().abs())
    return summary.dropna().sort_values("surprise", ascending=False)
