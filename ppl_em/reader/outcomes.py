"""What a model observes, as one flat vector, and the limits at which it is censored."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV

from ppl_em.reader.layout import evaluating
from ppl_em.reader.reading import Reading
from ppl_em.reader.variables import Variables


class Outcomes:
    """The values that are present in each observed site, and then in each latent's known labels, laid end to end.

    Attributes
    ----------
    names, shapes, spans
        For each of those variables: its name, its shape as the user wrote it, and its stretch of `values`.
    places
        For each variable, where its values lie in that shape, flattened.
    """

    def __init__(self, variables: Variables) -> None:
        self.names, self.shapes, self.places = list[str](), list[tuple[int, ...]](), list[np.ndarray]()
        self._arrays, self._present = list[np.ndarray](), list[np.ndarray]()
        for site in variables.observations:
            core = site.values.shape[len(site.batch) :]
            places = np.arange(np.prod(site.shape + core, dtype=int)).reshape(-1, *core)
            own = places if site.places is None else places[site.places]
            self._add(site.name, site.shape + core, site.values, site.missing, own)
        for latent in (latent for latent in variables.latents if latent.known is not None):
            known = latent.known
            self._add(latent.name, known.shape, known.data, np.ma.getmaskarray(known), np.arange(known.size))
        ends = np.cumsum([len(places) for places in self.places])
        self.spans = [slice(end - len(places), end) for end, places in zip(ends, self.places, strict=True)]
        self.discrete = [array.dtype.kind != "f" for array in self._arrays]
        self.values = self.flat(self._arrays)

    def _add(
        self, name: str, shape: tuple[int, ...], values: np.ndarray, missing: np.ndarray | None, places: np.ndarray
    ) -> None:
        present = np.ones(values.shape, bool) if missing is None else ~missing.reshape(values.shape)
        self.names.append(name)
        self.shapes.append(shape)
        self.places.append(places.reshape(values.shape)[present])
        self._arrays.append(values)
        self._present.append(present)

    def flat(self, draws: Sequence[np.ndarray]) -> np.ndarray:
        """A sampler's draws, laid out as `values` is."""
        return np.concatenate([draw[seen] for draw, seen in zip(draws, self._present, strict=True)], dtype=float)

    def draws(self, flat: np.ndarray) -> list[np.ndarray]:
        """The inverse of `flat`."""
        arrays = [array.copy() for array in self._arrays]
        for array, present, span in zip(arrays, self._present, self.spans, strict=True):
            array[present] = flat[span]
        return arrays

    def by_name(self, flat: np.ndarray) -> dict[str, np.ndarray]:
        """Each variable in the shape that the user gave it, with NaN where it is missing."""
        arrays = {}
        for index, (name, shape) in enumerate(zip(self.names, self.shapes, strict=True)):
            array = np.full(shape, np.nan)
            array.flat[self.places[index]] = flat[self.spans[index]]
            arrays[name] = array.astype(int) if self.discrete[index] and not np.isnan(array).any() else array
        return arrays

    def name_of(self, element: int) -> str:
        return next(name for name, span in zip(self.names, self.spans, strict=True) if element < span.stop)

    def matches(self, other: "Outcomes") -> bool:
        """Whether both have the same variables, with as many values in each."""
        return self.names == other.names and self.spans == other.spans


def censoring_limits(reading: Reading) -> dict[int, np.ndarray]:
    """By the index of each site that is censored at fixed limits: the lower and the upper ones, stacked."""
    limits = {}
    for index, site in enumerate(reading.variables.observations):
        if isinstance(site.op, CensoredRV):
            with evaluating(reading.variables):
                pair = [reading.layout.tracer.number(limit) for limit in site.distribution.owner.inputs[1:3]]
            if len(fixed := [np.broadcast_to(limit, site.values.shape) for limit in pair if limit is not None]) == 2:
                limits[index] = np.array(fixed, float)
    return limits


def with_limits(variables: Variables, limits: dict[int, np.ndarray]) -> Variables:
    """The same variables, with some sites censored elsewhere."""
    sites = list(variables.observations)
    for index, (lower, upper) in limits.items():
        uncensored = sites[index].distribution.owner.inputs[0]
        censored = CensoredRV.rv_op(uncensored, pt.constant(lower, dtype=float), pt.constant(upper, dtype=float))
        sites[index] = replace(sites[index], distribution=censored)
    return replace(variables, observations=sites, _densities={})
