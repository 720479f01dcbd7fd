import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from ppl_em.models import mixture
from scipy import stats
from scipy.special import logsumexp, softmax

import ppl_em


@pytest.mark.parametrize("dimension", [2, 3, 4, 5, 6, 7, 9, 40])
def test_one_step_in_any_dimension_is_the_textbook_one(dimension):
    """In 40 dimensions, the means are also solved for block by block."""
    rng = np.random.default_rng(dimension)
    y, means = 1e4 + rng.normal(size=(700, dimension)), 1e4 + rng.normal(0, 0.3, (3, dimension))
    covariances = stats.wishart(10 * dimension, np.eye(dimension) / (10 * dimension)).rvs(3, rng)
    model = mixture.model(pd.DataFrame(y).rename(columns=str), components=3)
    with pytest.warns(ppl_em.EstimateWarning, match="did not converge"):
        fit = ppl_em.fit_em(model, init={"weight": 1 / 3, "mu": means, "cov": covariances}, max_passes=2)
    logs = np.array([stats.multivariate_normal(*pair).logpdf(y) for pair in zip(means, covariances, strict=True)])
    assert float(fit.trace["objective"][0]) == pytest.approx(logsumexp(logs, axis=0, b=1 / 3).sum(), rel=1e-11)
    shares = softmax(logs, axis=0)
    assert_allclose(fit.estimates["mu"], [np.average(y, 0, own) for own in shares], rtol=0, atol=1e-9)
    assert_allclose(fit.estimates["cov"], [np.cov(y.T, aweights=own, ddof=0) for own in shares], rtol=0, atol=1e-9)


def test_a_parameter_with_no_elements_beside_a_covariance():
    y = np.random.default_rng(0).normal(size=(50, 2))
    with pm.Model() as model:
        mean = pm.Flat("mu", shape=2) + (np.zeros((50, 0)) @ pm.Normal("none", shape=0))[:, None]
        pm.MvNormal("y", mean, pm.Wishart("cov", 4, np.eye(2)), observed=y)
    assert_allclose(ppl_em.fit_em(model).estimates["cov"], np.cov(y.T, ddof=0))
