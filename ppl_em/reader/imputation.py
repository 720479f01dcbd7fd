"""Draw the missing cells: given the rest of the data, or along with all the data anew."""

import numpy as np

from ppl_em.reader.reading import Reading
from ppl_em.reader.simulation import Forward
from ppl_em.reader.variables import Site


class Imputer:
    """Each draw holds a whole array for every observed site, or is None if PyMC cannot draw from the model."""

    def __init__(self, reading: Reading, rng: np.random.Generator) -> None:
        self._reading, self._rng, variables = reading, rng, reading.variables
        joined = {variable.name: variable for variable in variables.incomplete}
        self.data = {
            site: variables.incomplete[joined[site.name]] if site.name in joined else np.ma.asarray(site.values)
            for site in variables.observations
        }
        wholes = [joined.get(site.name, site.distribution) for site in self.data]
        self._anew = Forward(variables, wholes, variables.parameters)
        self.has_gaps = any(np.ma.is_masked(values) for values in self.data.values())
        if self.has_gaps:
            latents = [z.variable for group in reading.layout.groups for z in group.variables if group.latents]
            self._correlated = [site for site in self.data if _partly_seen(site)]
            wholes += [site.distribution.owner.inputs[3] for site in self._correlated]
            self._given_states = Forward(variables, wholes, [*variables.parameters, *latents])

    def _parameters(self, values: np.ndarray) -> list[np.ndarray]:
        return [values[parameter.index] for parameter in self._reading.space.parameters]

    def anew(self, values: np.ndarray) -> dict[Site, np.ndarray] | None:
        draws = self._anew(self._rng, *self._parameters(values))
        return None if draws is None else dict(zip(self.data, draws, strict=True))

    def completed(self, values: np.ndarray) -> dict[Site, np.ndarray] | None:
        """The data, with latents drawn given what was seen, and then the missing cells given those."""
        if not self.has_gaps:
            return {site: seen.data for site, seen in self.data.items()}
        problem, groups = self._reading.problem, self._reading.layout.groups
        given = self._parameters(values)
        for group, part, at in zip(groups, problem.parts, problem.coefficients(values), strict=True):
            if group.variables and group.latents:
                states = part.drawn_states(at, self._rng)
                given += [latent.arranged(latent.by_state[states]) for latent in group.latents]
        if (draws := self._given_states(self._rng, *given)) is None:
            return None
        drawn = dict(zip(self.data, draws, strict=False))
        for site, covariance in zip(self._correlated, draws[len(drawn) :], strict=True):
            drawn[site] = _conditioned(drawn[site], self.data[site], covariance)
        return {site: np.where(np.ma.getmaskarray(seen), drawn[site], seen.data) for site, seen in self.data.items()}


def _partly_seen(site: Site) -> bool:
    return site.missing is not None and site.op.name == "multivariate_normal"


def _conditioned(draw: np.ndarray, data: np.ma.MaskedArray, covariance: np.ndarray) -> np.ndarray:
    """A Normal draw, plus the regression of its cells on how far the seen ones are from the data."""
    missing = np.ma.getmaskarray(data)
    either = missing[..., :, None] | missing[..., None, :]
    padded = np.where(either, np.eye(draw.shape[-1]), covariance)
    return draw + (covariance @ np.linalg.solve(padded, (data - draw).filled(0)[..., None]))[..., 0]
