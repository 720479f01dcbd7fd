"""Optima at which no gradient vanishes, against linear programming, another package or a closed form."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from oracle import kinds
from scipy.optimize import linprog
from scipy.stats import chi2
from sklearn.linear_model import Lasso

import ppl_em


def regression(seed, rows, terms):
    rng = np.random.default_rng(seed)
    x = np.column_stack([np.ones(rows), rng.normal(size=(rows, terms - 1))])
    return x, x[:, :2] @ [1, 2] + rng.laplace(size=rows)


@pytest.mark.parametrize(("seed", "terms", "quantile"), [(0, 2, 0.5), (1, 3, 0.5), (2, 6, 0.5), (3, 3, 0.8)])
def test_quantile_regression(seed, terms, quantile):
    x, y = regression(seed, 101, terms)
    costs = np.concatenate([np.zeros(terms), np.full(101, quantile), np.full(101, 1 - quantile)])
    bounds = [(None, None)] * terms + [(0, None)] * 202
    exact = linprog(costs, A_eq=np.hstack([x, np.eye(101), -np.eye(101)]), b_eq=y, bounds=bounds).x[:terms]
    with pm.Model() as model:
        line, scale = x @ pm.Flat("coef", shape=terms), pm.HalfFlat("b")
        if quantile == 0.5:
            pm.Laplace("y", line, scale, observed=y)
        else:
            pm.AsymmetricLaplace("y", mu=line, b=scale, q=quantile, observed=y)
    fit = ppl_em.fit_em(model)
    assert fit.converged and kinds(fit) == {"boundary"}
    assert_allclose(fit.estimates["coef"], exact, atol=1e-6)


@pytest.mark.parametrize(("seed", "init"), [(4, None), *((seed, {"coef": 0.0}) for seed in range(4, 12))])
def test_the_lasso(seed, init):
    x, y = regression(seed, 60, 12)
    with pm.Model() as model:
        pm.Normal("y", x @ pm.Laplace("coef", 0, 0.1, shape=12), 1, observed=y)
    fit = ppl_em.fit_em(model, objective="posterior", init=init)
    exact = Lasso(10 / 60, fit_intercept=False, tol=1e-14).fit(x, y).coef_
    assert fit.converged and (exact == 0).sum() > 3
    assert_allclose(fit.estimates["coef"], exact, atol=1e-5)


def test_a_support_that_ends_at_a_parameter():
    y = np.random.default_rng(0).uniform(0, 3, 50)
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.HalfNormal("top", 10), observed=y)
    fit = ppl_em.fit_em(model)
    assert fit.converged and float(fit.estimates["top"]) == pytest.approx(y.max(), abs=1e-9)
    assert np.isnan(fit.standard_errors["top"]) and kinds(fit) == {"boundary"}


def test_a_support_that_starts_at_one_parameter_of_two():
    y = 2 * (1 + np.random.default_rng(1).pareto(3, 80))
    with pm.Model() as model:
        pm.Pareto("y", pm.HalfNormal("alpha", 10), pm.HalfNormal("least", 1), observed=y)
    fit = ppl_em.fit_em(model)
    assert fit.converged and np.isnan(fit.standard_errors["least"])
    assert_allclose(fit.table["em"], [1 / np.log(y / y.min()).mean(), y.min()], rtol=1e-5)


def test_a_start_far_out_on_a_straight_slope_comes_in_and_its_profile_crosses_corners():
    y = np.random.default_rng(2).laplace(size=41)
    with pm.Model() as model:
        pm.Laplace("y", pm.Flat("mu"), pm.HalfFlat("b"), observed=y)
    fit = ppl_em.fit_em(model, init={"mu": 300, "b": 1})
    assert fit.converged and float(fit.estimates["mu"]) == pytest.approx(np.median(y), abs=1e-8)
    ends = fit.intervals("profile")["mu"].values
    drops = 41 * np.log(np.abs(y - ends[:, None]).mean(axis=1) / np.abs(y - np.median(y)).mean())
    assert_allclose(2 * drops, chi2.ppf(0.95, 1), atol=1e-3)
