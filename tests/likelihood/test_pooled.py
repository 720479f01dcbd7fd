"""The rows of a change point are added up in advance."""

import idioms
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from idioms import masked, means, scale
from numpy.testing import assert_allclose
from oracle import derived_loglik, flat, random_parameters
from scipy import optimize, stats
from scipy.special import logsumexp

import ppl_em
from ppl_em.em.collapse import Watch
from ppl_em.likelihood.families import pooled
from ppl_em.reader.reading import read

N = 100
LATE = np.arange(N) >= 40


def segment():
    return pt.cast(np.arange(N) >= pm.DiscreteUniform("z", 10, N - 10), int)


def counts(rng):
    pm.Poisson("y", scale("rate", 2)[segment()], observed=masked(rng.poisson(1 + 3 * LATE), rng))


def measurements(rng, offset=0.0):
    late = segment()
    pm.Normal("y", offset + means()[late], scale(shape=2)[late], observed=rng.normal(offset + 2 * LATE, 1 + LATE))


def far_from_zero(rng):
    measurements(rng, 1e6)


def vectors(rng):
    y = masked(rng.normal(2.0 * LATE[:, None], 1, (N, 2)), rng)
    pm.MvNormal("y", means((2, 2))[segment()], pm.Wishart("cov", 5, np.eye(2)), observed=y)


def levels(rng):
    p = pm.Dirichlet("p", np.ones(3), shape=(2, 3))
    pm.Categorical("y", p[segment()], observed=rng.binomial(2, 0.3 + 0.4 * LATE))


def trials(rng):
    n = rng.integers(1, 9, N)
    pm.Binomial("y", n, pm.Beta("p", 2, 2, shape=2)[segment()], observed=rng.binomial(n, 0.2 + 0.5 * LATE))


def dispersed_counts(rng):
    y = rng.negative_binomial(2, 0.7 - 0.4 * LATE)
    pm.NegativeBinomial("y", mu=scale("mean", 2)[segment()], alpha=scale("alpha"), observed=y)


def nothing_before(rng):
    pm.Poisson("y", segment() * scale("rate"), observed=rng.poisson(2 * LATE))


def built(build):
    with pm.Model() as model:
        build(np.random.default_rng(0))
    return model


def is_pooled(fit):
    return any(isinstance(factor.family, pooled.Pooled) for factor in fit.problem.parts[0].factors)


@pytest.mark.parametrize(
    "build", [counts, measurements, far_from_zero, vectors, levels, trials, dispersed_counts, nothing_before]
)
def test_pooling_changes_no_result(build, monkeypatch):
    model = built(build)
    fit = ppl_em.fit_em(model)
    monkeypatch.setattr(pooled, "FEWEST_STATES", np.inf)
    by_row = ppl_em.fit_em(model)
    assert is_pooled(fit)
    assert not is_pooled(by_row)
    assert (fit.loglik, fit.bic) == pytest.approx((by_row.loglik, by_row.bic), abs=1e-7)
    assert_allclose(fit.table, by_row.table, rtol=1e-5)
    assert_allclose(fit.latent["z"], by_row.latent["z"], atol=1e-7)
    assert fit.explain() == by_row.explain()


def test_the_likelihood_is_the_sum_over_every_point_of_change():
    model = built(measurements)
    at, y = random_parameters(model, np.random.default_rng(1)), model.rvs_to_values[model["y"]].data
    late = (np.arange(N) >= np.arange(10, N - 9)[:, None]).astype(int)
    exact = logsumexp(stats.norm.logpdf(y, at["mu"][late], at["sigma"][late]).sum(axis=1), b=1 / len(late))
    assert derived_loglik(model, at) == pytest.approx(exact, abs=1e-9)


def test_a_long_series_reaches_the_maximum_of_the_cumulative_sums():
    model, _ = idioms.built("change_point", 1500)
    y = model.rvs_to_values[model["y"]].data

    def loss(logs):
        early, late = (stats.poisson.logpmf(y, rate).cumsum() for rate in np.exp(logs))
        return -logsumexp(early + late[-1] - late, b=1 / len(y))

    fit, exact = ppl_em.fit_em(model), optimize.minimize(loss, [1, -1], method="Nelder-Mead", tol=1e-10)
    assert fit.loglik == pytest.approx(-exact.fun, abs=1e-7)
    assert_allclose(fit.table["em"], np.exp(exact.x), rtol=1e-5)


@pytest.mark.parametrize(("alike", "is_spike"), [(3, True), (12, False)])
def test_a_narrow_segment_on_a_handful_of_points_is_a_collapse(alike, is_spike):
    y = np.random.default_rng(0).normal(0, np.where(np.arange(N) < alike, 1e-3, 1))
    with pm.Model() as model:
        late = pt.cast(np.arange(N) >= pm.DiscreteUniform("z", 1, N - 1), int)
        pm.Normal("y", 0, scale(shape=2)[late], observed=y)
    reading = read(model)
    problem, values = reading.problem, flat(reading, {"sigma": np.array([1e-3, 1])})
    assert (Watch(problem).spike(problem, values, problem.expect(values).context) is not None) == is_spike


def test_a_collapse_names_the_spread():
    y = np.random.default_rng(0).normal(2.0 * LATE[:, None], 1, (N, 45))
    y[:, -1] = 1
    with pm.Model() as model:
        pm.Normal("y", means((2, 45))[segment()], scale(shape=45), observed=y)
    with pytest.raises(ppl_em.ModelError, match=r"rows of `y` that sigma\[44\] describes"):
        ppl_em.fit_em(model, starts=2)


def test_a_long_change_point_that_cannot_be_pooled_is_refused():
    with pm.Model() as model:
        time = np.arange(1500)
        pm.Normal("y", means()[pt.cast(time >= pm.DiscreteUniform("z", 1, 1499), int)] * time, 1, observed=time)
    with pytest.raises(ppl_em.ModelError, match=r"1499 states of `z`.* narrower range"):
        ppl_em.fit_em(model)
