"""Every shipped model, on its example data."""

import inspect
from importlib import import_module
from typing import get_args

import numpy as np
import pytensor
import pytest
from numpy.testing import assert_allclose
from ppl_em.models._emissions import Family

import ppl_em
from ppl_em.bayes.density import Density
from ppl_em.bayes.fused_model import fused_model, logp_functions
from ppl_em.cli.model_files import catalogue
from ppl_em.reader import interpreted

VARIANTS = [
    *[(name, {}) for name in catalogue()],
    *[("mixture", {"family": family}) for family in get_args(Family)[1:]],
    ("mixture", {"components": 1}),
    ("hidden_markov", {"family": "poisson", "initial": "stationary"}),
    ("three_coins", {"tosses": 5}),
    ("latent_class", {"covariates": ["news"]}),
    ("zero_inflated", {"family": "negative_binomial"}),
    ("censored_regression", {"family": "lognormal"}),
]


@pytest.mark.parametrize(("name", "options"), VARIANTS, ids=str)
def test_all_the_methods_run_and_nuts_gets_pymcs_density(name, options):
    module = import_module(f"ppl_em.models.{name}")
    wanted = inspect.signature(module.example).parameters
    model = module.model(module.example(**{key: options[key] for key in options if key in wanted}), **options)
    comparison = ppl_em.compare(model, draws=500)
    assert comparison.em.converged and comparison.table["r_hat"].max() < 1.02

    reading, marginal = comparison.em.reading, ppl_em.marginal_model(model)
    position = reading.unconstrained.forward(comparison.sampled.values[0, -1])
    with interpreted.interpreting():
        shapes = [value.shape for value in marginal.initial_point().values()]
        logp = marginal.logp()
        theirs = interpreted.function(marginal.value_vars, [logp, *pytensor.grad(logp, marginal.value_vars)])
    pieces = np.split(position, np.cumsum([int(np.prod(shape)) for shape in shapes])[:-1])
    height, *gradient = theirs(*(piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)))
    ours = logp_functions(fused_model(Density(reading.posterior, reading.unconstrained), len(position)))()(position)
    assert ours[0] == pytest.approx(height, abs=1e-8)
    assert_allclose(ours[1], np.concatenate([np.ravel(piece) for piece in gradient]), rtol=1e-7, atol=1e-8)
