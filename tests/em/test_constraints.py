"""Constraints that bind at the optimum, against a general constrained optimiser."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from oracle import kinds
from pymc.distributions.transforms import ordered
from scipy import optimize, stats

import ppl_em

Y = np.random.default_rng(0).normal(np.repeat([0, 3], [80, 120]))


def constrained_optimum(constraint):
    def loss(x):
        return -np.log(stats.norm.pdf(Y[:, None], x[1:]) @ [1 - x[0], x[0]]).sum()

    options = {
        "bounds": [(0.01, 0.99), (None, None), (None, None)],
        "constraints": {"type": "ineq", "fun": constraint},
        "tol": 1e-13,
    }
    return min(
        (optimize.minimize(loss, start, method="SLSQP", **options) for start in ([0.5, 0, 2], [0.5, 2, 0])),
        key=lambda r: r.fun,
    )


@pytest.mark.parametrize("objective", ["likelihood", "posterior"])
@pytest.mark.parametrize(
    "slack", [lambda pi, a, b: 2 - (b - a) ** 2, lambda pi, a, b: 1.5 - a - b - pi], ids=["curved", "straight"]
)
def test_a_potential_is_a_constraint(slack, objective):
    with pm.Model() as model:
        pi, mu = pm.Beta("pi", 1, 1), pm.Flat("mu", shape=2)
        pm.Potential("wall", pt.switch(slack(pi, mu[0], mu[1]) > 0, 0, -np.inf))
        pm.Normal("y", mu[pm.Bernoulli("z", pi, shape=200)], 1, observed=Y)
    fit, best = ppl_em.fit_em(model, objective=objective), constrained_optimum(lambda x: slack(*x))
    assert fit.converged and fit.loglik == pytest.approx(-best.fun, abs=1e-6)
    assert "boundary" in kinds(fit) and fit.standard_errors["mu"].isnull().all()


def test_a_bound_that_binds():
    with pm.Model() as model:
        z = pm.Bernoulli("z", pm.Beta("pi", 1, 1), shape=200)
        pm.Normal("y", pt.where(z, pm.Uniform("high", 1, 2.5), pm.Flat("low")), 1, observed=Y)
    fit = ppl_em.fit_em(model)
    assert fit.loglik == pytest.approx(-constrained_optimum(lambda x: [2.5 - x[2], x[2] - 1]).fun, abs=1e-7)
    assert fit.findings[0].quantities == ("high",) and np.isfinite(fit.standard_errors["low"])


def test_an_ordering_that_binds_pools_the_values():
    group, y = np.repeat([0, 1, 2], 10), np.repeat([1.0, 3.0, 2.0], 10) + np.tile([-1, 1], 15)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", [0, 1, 2], 10, transform=ordered)[group], 1, observed=y)
    fit = ppl_em.fit_em(model)
    assert_allclose(fit.estimates["mu"], [1, 2.5, 2.5], atol=1e-7)
    assert_allclose(fit.standard_errors["mu"], [np.sqrt(0.1), np.nan, np.nan], rtol=1e-6)


def test_an_ordering_that_only_names_the_states_costs_nothing():
    y = np.random.default_rng(1).normal(np.repeat([0, 4, 8, 12, 16], 50))

    def fitted(**options):
        with pm.Model() as model:
            z = pm.Categorical("z", pm.Dirichlet("w", np.ones(5)), shape=250)
            pm.Normal("y", pm.Normal("mu", 0, 20, shape=5, **options)[z], 1, observed=y)
        return ppl_em.fit_em(model)

    assert_allclose(fitted(transform=ordered).table, fitted().table, atol=1e-7)


def test_separated_data_get_no_standard_error():
    x = np.linspace(-1, 1, 40)
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("a") + pm.Normal("b") * x, observed=x > 0.3)
    fit = ppl_em.fit_em(model)
    assert fit.table["em_se"].isna().all() and fit.findings


def test_a_corner_gets_no_standard_error():
    with pm.Model() as model:
        pm.Laplace("y", pm.Flat("mu"), pm.HalfFlat("b"), observed=Y[:79])
    fit = ppl_em.fit_em(model)
    assert float(fit.estimates["mu"]) == pytest.approx(np.median(Y[:79]), abs=1e-5)
    assert np.isnan(fit.standard_errors["mu"]) and fit.findings


def test_covariates_far_from_zero_keep_their_errors():
    year = np.repeat(np.arange(2000.0, 2020), 10)
    y = np.random.default_rng(2).poisson(np.exp(1 + 0.03 * (year - 2010)))
    with pm.Model() as model:
        pm.Poisson("y", pt.exp(pm.Flat("a") + pm.Flat("b") * year), observed=y)
    fit, design = ppl_em.fit_em(model), np.column_stack([np.ones(200), year])
    covariance = np.linalg.inv(design.T * np.exp(design @ fit.values) @ design)
    assert_allclose(fit.table["em_se"], np.sqrt(covariance.diagonal()), rtol=1e-4)
    assert fit.findings == []
