"""Ordinary models whose optimum is hidden, mirrored or at infinity."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from oracle import derived_loglik, enumerated_loglik, kinds, message, numerical_gradient
from ppl_em.models import latent_class
from scipy import stats

import ppl_em


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("family", ["negative_binomial", "inflated", "student_t", "beta_binomial"])
def test_a_dispersion_may_run_to_infinity(family, seed):
    rng = np.random.default_rng(seed)
    counts, values = rng.binomial(12, 0.35, 150).clip(1), rng.uniform(size=150)
    with pm.Model() as model:
        size = pm.Exponential("size", 0.1)
        if family == "student_t":
            pm.StudentT("y", nu=size, mu=pm.Normal("m"), sigma=pm.HalfNormal("s"), observed=values)
            limit = stats.norm.logpdf(values, values.mean(), values.std()).sum()
        elif family == "beta_binomial":
            counts, m = rng.hypergeometric(7, 13, 12, 150), pm.Beta("m", 1, 1)
            pm.BetaBinomial("y", n=12, alpha=size * m, beta=size * (1 - m), observed=counts)
            limit = stats.binom.logpmf(counts, 12, counts.mean() / 12).sum()
        else:
            options = {"mu": pm.HalfNormal("m", 10), "alpha": size, "observed": counts}
            if family == "inflated":
                pm.ZeroInflatedNegativeBinomial("y", psi=pm.Beta("psi", 1, 1), **options)
            else:
                pm.NegativeBinomial("y", **options)
            limit = stats.poisson.logpmf(counts, counts.mean()).sum()
    fit = ppl_em.fit_em(model, seed=seed)
    assert fit.converged and fit.loglik == pytest.approx(limit, abs=2e-3)
    assert np.isnan(fit.standard_errors["size"]) and "size" in message(fit, "boundary")
    assert np.isfinite(fit.standard_errors["m"])


@pytest.mark.parametrize("seed", range(6))
def test_a_mixture_inside_another_distribution_gets_varied_starts(seed):
    y = np.random.default_rng(0).normal(np.repeat([0, 4, 8], 100)).clip(max=9)

    def fitted(explicit):
        with pm.Model() as model:
            w, mu, s = pm.Dirichlet("w", np.ones(3)), pm.Normal("mu", 4, 5, shape=3), pm.HalfNormal("s", 3)
            inner = (
                pm.Normal.dist(mu[pm.Categorical("z", w, shape=300)], s)
                if explicit
                else pm.NormalMixture.dist(w, mu, s)
            )
            pm.Censored("y", inner, lower=None, upper=9, observed=y)
        return ppl_em.fit_em(model, seed=seed)

    assert fitted(False).loglik == pytest.approx(fitted(True).loglik, abs=1e-6)


def two_tests_as_a_split(prior):
    with pm.Model() as model:
        prevalence = pm.Beta("prevalence", 1, 1, shape=(2, 1))
        chances = [pm.Beta("sensitivity", prior, 1, shape=2), 1 - pm.Beta("specificity", prior, 1, shape=2)]
        ill, well = (pt.outer(pt.stack([p[0], 1 - p[0]]), pt.stack([p[1], 1 - p[1]])).ravel() for p in chances)
        z = pm.Multinomial("z", [500, 500], pt.concatenate([prevalence * ill, (1 - prevalence) * well], axis=1))
        ppl_em.Merged("y", z, into=[0, 1, 2, 3] * 2, observed=[[60, 40, 50, 350], [300, 55, 45, 100]])
    return model


def test_the_mirror_image_of_a_split_is_reported_and_compared_under_one_labelling():
    assert "exactly as well" in message(ppl_em.fit_em(two_tests_as_a_split(1)), "local_optima")
    for seed in range(3):
        table = ppl_em.compare(two_tests_as_a_split(2), draws=300, seed=seed).table
        assert (table["em"]["sensitivity[0]"] > 0.5) and table["gap"].abs().max() < 0.5


def test_a_change_point_in_noise_does_not_win_by_bic():
    y = np.random.default_rng(0).normal(size=80)

    def bic(changes):
        with pm.Model() as model:
            late = np.arange(80) >= pm.DiscreteUniform("at", 1, 79) if changes else 0
            pm.Normal("y", pm.Normal("mu") + (pm.Normal("jump") * late if changes else 0), 1, observed=y)
        fit = ppl_em.fit_em(model)
        assert fit.n_units == 80
        return fit.bic

    assert bic(True) > bic(False)


def test_a_long_change_point_is_a_maximum_of_the_enumerated_likelihood():
    steps = np.arange(150)
    y = np.random.default_rng(0).normal(2.0 * (steps >= 90))
    with pm.Model() as model:
        late = (steps >= pm.DiscreteUniform("at", 10, 140)).astype(int)
        pm.Normal("y", pm.Normal("mu", shape=2)[late], pm.HalfNormal("sigma", shape=2)[late], observed=y)
    fit, after = ppl_em.fit_em(model), (steps >= np.arange(10, 141)[:, None]).astype(int)

    def loglik(x):
        return np.log(np.exp(stats.norm.logpdf(y, x[:2][after], x[2:][after]).sum(axis=1)).mean())

    assert fit.loglik == pytest.approx(loglik(fit.values), abs=1e-9)
    assert_allclose(numerical_gradient(loglik, fit.values), 0, atol=1e-6)


def test_angles_that_wrap_keep_their_labels():
    y = np.random.default_rng(0).vonmises(np.repeat([3.1, 0], [60, 140]), 6)
    with pm.Model() as model:
        z = pm.Categorical("z", pm.Dirichlet("w", np.ones(2)), shape=200)
        pm.VonMises("y", pm.VonMises("mu", 0, 0.01, shape=2)[z], 6, observed=y)
    comparison = ppl_em.compare(model, draws=300)
    assert comparison.table["sd"]["w[0]"] < 0.05 and "ambiguous_labels" not in kinds(comparison)


def test_a_posterior_with_no_mode_says_so():
    y = np.random.default_rng(0).normal(np.repeat([0, 6], 60))
    with pm.Model() as model:
        z = pm.Categorical("z", pm.Dirichlet("w", np.full(4, 0.5)), shape=120)
        pm.Normal("y", pm.Normal("mu", 3, 5, shape=4)[z], 1, observed=y)
    with pytest.warns(ppl_em.EstimateWarning, match="no mode"):
        assert_allclose(np.sort(ppl_em.fit_map(model).estimates["w"])[2:], 0.5, atol=0.02)


def test_a_latents_bounds_may_be_implied_or_set_by_another():
    with pm.Model() as visits:
        size = pm.Truncated("size", pm.Poisson.dist(pm.Gamma("rate", 2, 1)), upper=6, shape=2)
        pm.Binomial("y", size[:, None], pm.Beta("p", 1, 1), observed=[[1, 2], [0, 0]])
    at = {"rate": 2.5, "p": 0.4}
    assert derived_loglik(visits, at) == pytest.approx(enumerated_loglik(visits, at, size=range(7)), abs=1e-10)
    y, steps = np.array([0, 1, 5, 6, 2]), np.arange(5)
    with pm.Model() as changes:
        first = pm.DiscreteUniform("first", 0, 3)
        second = pm.DiscreteUniform("second", first, 4)
        pm.Poisson("y", pt.where((first <= steps) & (second > steps), pm.HalfNormal("a"), 1.0), observed=y)
    terms = [
        stats.poisson.pmf(y, np.where((a <= steps) & (steps < b), 4, 1)).prod() / 4 / (5 - a)
        for a in range(4)
        for b in range(a, 5)
    ]
    assert derived_loglik(changes, {"a": 4.0}) == pytest.approx(np.log(sum(terms)), abs=1e-10)


def test_answers_missing_at_random_are_no_misfit():
    data = latent_class.example()
    data["donates"] = data["donates"].mask((data["votes"] == "yes") & (np.arange(600) % 3 > 0))
    assert "poor_fit" not in kinds(ppl_em.compare(latent_class.model(data), draws=300))


def test_censoring_written_as_a_potential_is_never_dropped_silently():
    y = np.random.default_rng(0).exponential(2, 100)

    def fitted(log_survival):
        with pm.Model() as model:
            rate = pm.HalfNormal("rate")
            pm.Exponential("y", rate, observed=y[y < 2])
            pm.Potential("censored", (y >= 2).sum() * log_survival(rate))
        return ppl_em.fit_em(model)

    with pytest.raises(ppl_em.ModelError, match=r"`censored`.*pm.Censored"):
        fitted(lambda rate: pt.log1mexp(pm.logcdf(pm.Exponential.dist(rate), 2)))
    with pytest.warns(ppl_em.EstimateWarning, match="`censored` counts as part of the prior"):
        assert kinds(fitted(lambda rate: -2 * rate)) == {"prior_sensitive"}


def test_a_parameter_may_be_called_step():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("step"), 1, observed=pd.Series([1.0, 2.0]))
    assert float(ppl_em.fit_em(model).trace["step"][-1]) == pytest.approx(1.5)
