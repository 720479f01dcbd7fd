"""Draw new data from a model, with PyMC's own samplers."""

from dataclasses import replace
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor.random.type import RandomType

from ppl_em.reader import interpreted
from ppl_em.reader.variables import Variables
from ppl_em.reader.witness import constants


def redrawn(variables: Variables, parameters: list[np.ndarray], rng: np.random.Generator) -> Variables:
    """The same variables with new observed values and known labels, missing in the same places."""
    labelled = [latent for latent in variables.latents if latent.known is not None]
    outputs = [site.distribution for site in variables.observations] + [latent.variable for latent in labelled]
    given: dict[Any, Any] = {v: c for v, c in constants(variables).items() if v not in variables.model.observed_RVs}
    for rv, value in zip(variables.parameters, parameters, strict=True):
        given[rv] = rv.type.filter_variable(pt.constant(value, dtype=rv.dtype))
    # Fresh generators leave the user's own as they were.
    generators = [variable for variable in graph_inputs(outputs) if isinstance(variable.type, RandomType)]
    given |= {old: pt.random.shared_rng(seed=int(rng.integers(2**62))) for old in generators}
    draws = interpreted.function([], graph_replace(outputs, given, strict=False))()
    observations = [
        replace(site, values=np.asarray(draw)) for site, draw in zip(variables.observations, draws, strict=False)
    ]
    labels = dict(zip(labelled, draws[len(observations) :], strict=True))
    latents = [
        replace(latent, known=np.ma.masked_array(labels[latent], latent.known.mask)) if latent in labels else latent
        for latent in variables.latents
    ]
    data = variables.data | {
        site.distribution: site.values for site in observations if site.distribution in variables.data
    }
    return replace(variables, observations=observations, latents=latents, data=data, _densities={})
