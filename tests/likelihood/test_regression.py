"""Linear means are read as regressions, whose statistics are sums over rows."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from idioms import chain, choice, groups, masked, runs, scale
from numpy.testing import assert_allclose
from oracle import derived_loglik, marginal_loglik, random_parameters
from ppl_em.models import regression_mixture
from scipy import stats

import ppl_em
from ppl_em.likelihood.families.regression import Regression
from ppl_em.reader import regressions

N = 300


def lines(x, states, rng):
    return rng.normal(4.0 * states + x @ np.linspace(1, -1, x.shape[1]) * (1 - 2 * states), 0.5)


def own_line(x, z):
    return pm.Normal("level", 0, 5, shape=2)[z] + (x * pm.Normal("slope", 0, 3, shape=(2, x.shape[1]))[z]).sum(axis=1)


def with_covariates(count):
    def build(rng):
        x = rng.normal(2, 1, (N, count))
        z = choice(N)
        pm.Normal("y", own_line(x, z), scale(shape=2)[z], observed=lines(x, groups(N), rng))

    build.__name__ = f"covariates_{count}"
    return build


def gaps(rng):
    x = rng.normal(size=(N, 2))
    pm.Normal("y", own_line(x, choice(N)), scale(), observed=masked(lines(x, groups(N), rng), rng))


def long_data(rng):
    subject, x = rng.integers(60, size=N), rng.normal(size=(N, 2))
    pm.Normal("y", own_line(x, choice(60)[subject]), scale(), observed=lines(x, subject % 2, rng))


def repeated_rows(rng):
    x = rng.normal(size=(N // 2, 2))
    y = lines(x, groups(N // 2), rng)
    # Rows that share a response but not their covariates are different units.
    x, y = np.vstack([x, x[:100], x[100:] + 0.1]), np.tile(y, 2)
    pm.Normal("y", own_line(x, choice(N)), scale(), observed=y)


def logarithms(rng):
    x = rng.normal(size=(N, 2))
    pm.LogNormal("y", own_line(x, choice(N)), scale(), observed=np.exp(lines(x, groups(N), rng)))


def spread_by_site(rng):
    x, site = rng.normal(size=(N, 2)), rng.integers(3, size=N)
    pm.Normal("y", own_line(x, choice(N)), scale(shape=3)[site], observed=lines(x, groups(N), rng))


def shared_and_fixed_terms(rng):
    (x, offset), dummy, z = rng.normal(size=(2, N)), rng.integers(2, size=N), choice(N)
    mu = pm.Normal("level", 0, 5, shape=2)[z] + pm.Normal("shared") * x + z * pm.Normal("extra") * dummy + offset + 2
    pm.Normal("y", mu, scale(), observed=rng.normal(4 * groups(N) + x + groups(N) * dummy + offset))


def known_in_one_state(rng):
    (x, offset), z = rng.normal(size=(2, N)), choice(N)
    mu = offset + z * (pm.Normal("level", 0, 5) + pm.Normal("slope") * x)
    pm.Normal("y", mu, scale(), observed=rng.normal(offset + groups(N) * (4 + x)))


def years_and_incomes(rng):
    x = rng.normal(size=(N, 2))
    pm.Normal("y", own_line(x * [10, 1e4] + [2000, 5e4], choice(N)), scale(), observed=lines(x, groups(N), rng))


def lagged(rng):
    y = 1000 + rng.normal(size=N + 2).cumsum() + 3 * groups(N + 2) * rng.normal(size=N + 2)
    pm.Normal("y", own_line(np.column_stack([y[1:-1], y[:-2]]), choice(N)), scale(), observed=y[2:])


def slopes_through_a_link(rng):
    x, z = rng.normal(size=(N, 2)), choice(N)
    mu = pm.Normal("level", 0, 5, shape=2)[z] + pm.Normal("a") * x[:, 0] + pt.exp(pm.Normal("b")) * x[:, 1]
    pm.Normal("y", mu, scale(), observed=rng.normal(4 * groups(N) + x.sum(axis=1)))


def observed_mixture(rng):
    x = rng.normal(size=(N, 2))
    mu = pm.Normal("level", 0, 5, shape=2) + x @ pm.Normal("slope", 0, 3, shape=(2, 2))
    pm.NormalMixture("y", pm.Dirichlet("w", np.ones(2)), mu, sigma=scale(), observed=lines(x, groups(N), rng))


def switching(rng):
    x = rng.normal(size=(N, 2))
    pm.Normal("y", own_line(x, chain(N)), scale(), observed=lines(x, runs(N), rng))


def is_regression(fit):
    return any(isinstance(f.family, Regression) for part in fit.problem.parts for f in part.factors)


@pytest.mark.parametrize(
    "build",
    [
        *map(with_covariates, (1, 2, 3, 4, 9)),
        *(gaps, long_data, repeated_rows, logarithms, spread_by_site, shared_and_fixed_terms),
        *(known_in_one_state, slopes_through_a_link, observed_mixture, switching),
    ],
)
def test_a_regression_is_the_model_with_a_mean_for_each_row(build, monkeypatch):
    with pm.Model() as model:
        build(np.random.default_rng(0))
    parameters = random_parameters(model, np.random.default_rng(1))
    assert derived_loglik(model, parameters) == pytest.approx(marginal_loglik(model, parameters), rel=1e-11)
    fit = ppl_em.fit_em(model)
    monkeypatch.setattr(regressions, "FEWEST_MEANS", np.inf)
    by_row = ppl_em.fit_em(model)
    assert is_regression(fit)
    assert not is_regression(by_row)
    assert fit.loglik == pytest.approx(by_row.loglik, abs=1e-8)
    assert_allclose(fit.table, by_row.table, rtol=1e-5)
    assert fit.explain() == by_row.explain()


@pytest.mark.parametrize(("offset", "noise"), [(0, 1.0), (1e6, 1.0), (0, 1e-7)])
def test_one_line_is_least_squares_even_far_from_zero_or_with_little_noise(offset, noise):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(N, 2))
    y = rng.normal(3 + x @ [2, -1], noise)
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("level") + (x + offset) @ pm.Flat("slope", shape=2), scale(), observed=y)
    fit = ppl_em.fit_em(model)
    exact, (squares,), *_ = np.linalg.lstsq(np.column_stack([np.ones(N), x]), y)
    assert is_regression(fit)
    assert fit.converged
    assert_allclose(fit.estimates["slope"], exact[1:], rtol=0, atol=1e-4 * noise)
    assert float(fit.estimates["sigma"]) == pytest.approx(np.sqrt(squares / N), rel=1e-6)


@pytest.mark.parametrize("build", [years_and_incomes, lagged])
def test_covariates_far_from_zero_keep_the_label_symmetry_exact(build):
    with pm.Model() as model:
        build(np.random.default_rng(0))
    fit = ppl_em.fit_em(model)
    (swap,) = fit.swaps
    assert is_regression(fit)
    assert set(swap.matrix.toarray().ravel()) == {0, 1}


def test_a_nan_covariate_is_named():
    x = np.random.default_rng(0).normal(size=(N, 2))
    x[77, 1] = np.nan
    with pm.Model() as model:
        pm.Normal("y", own_line(x, choice(N)), scale(), observed=x[:, 0] ** 2)
    with pytest.raises(ppl_em.DataError, match="1 of 300 units, starting with unit 77"):
        ppl_em.fit_em(model)


def test_a_fit_to_few_rows_predicts_many():
    table = regression_mixture.example()
    fit = ppl_em.fit_em(regression_mixture.model, data=table[:40])
    weight, coef, sigma = (fit.estimates[name].values for name in ("weight", "coef", "sigma"))
    joint = weight * stats.norm.pdf(table[["y"]], coef[:, 0] + table[["x"]].values * coef[:, 1], sigma)
    assert not is_regression(fit)
    assert_allclose(ppl_em.predict(fit, table)["log_density"], np.log(joint.sum(axis=1)))


def test_a_curve_is_not_taken_for_a_line():
    rng = np.random.default_rng(0)
    x = rng.normal(size=N)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a") + pt.exp(pm.Normal("b") * x), scale(), observed=rng.normal(np.exp(x)))
    assert not is_regression(ppl_em.fit_em(model))
