import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from ppl_em.models import (
    censored_regression,
    four_outcomes,
    hidden_markov,
    incomplete_normal,
    mixture,
    raters,
    three_coins,
)
from scipy import optimize, stats
from scipy.special import expit, logit

import ppl_em
from ppl_em.analysis import intervals

CUTOFF = stats.chi2.ppf(0.95, 1) / 2


def binomial(successes, trials):
    with pm.Model() as model:
        p = pm.Beta("p", 1, 1)
        pm.Binomial("y", trials, p, observed=successes)
        pm.Deterministic("odds", p / (1 - p))
    return ppl_em.fit_em(model)


def two_groups(second):
    y = np.random.default_rng(23).normal(np.repeat([0, 10], [100, second]))
    return ppl_em.fit_em(mixture.model(pd.DataFrame({"y": y})))


@pytest.fixture(scope="module")
def split():
    return ppl_em.fit_em(four_outcomes.model(four_outcomes.example()))


def test_the_profile_interval_of_four_outcomes(split):
    assert_allclose(split.intervals("profile")["theta"], [0.2749667391, 0.4837864609], rtol=0, atol=1e-7)


def test_wald_is_on_the_logit_scale_and_carries_to_derived_quantities():
    found = binomial(1, 20).intervals(prob=0.9)
    ends = logit(0.05) + stats.norm.ppf([0.05, 0.95]) / np.sqrt(20 * 0.05 * 0.95)
    assert_allclose([found["p"], found["odds"]], [expit(ends), np.exp(ends)], rtol=1e-6)
    assert list(found["bound"].values) == ["lower", "upper"]


def test_wald_keeps_correlations_inside_their_range():
    y = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 6)
    fit = ppl_em.fit_em(incomplete_normal.model(pd.DataFrame(y, columns=["a", "b"])))
    assert fit.estimates["correlation"][0, 1] + 1.96 * fit.standard_errors["correlation"][0, 1] > 1
    assert fit.estimates["correlation"][0, 1] < fit.intervals()["correlation"][0, 1, 1] < 1


def test_a_profile_serves_a_boundary():
    fit = binomial(0, 20)
    assert fit.intervals("wald")["p"].isnull().all()
    assert_allclose(fit.intervals("profile")["p"], [0, 1 - np.exp(-CUTOFF / 20)], atol=1e-7)


@pytest.mark.parametrize("module", [mixture, hidden_markov, raters, censored_regression])
def test_the_contour_and_the_pulled_climbs_find_the_same_ends(module, monkeypatch):
    fit, found, contour_end = ppl_em.fit_em(module.model(module.example())), [], intervals.contour_end
    monkeypatch.setattr(intervals, "contour_end", lambda *given: found.append(contour_end(*given)) or found[-1])
    quick = fit.intervals("profile")
    monkeypatch.setattr(intervals, "contour_end", lambda *given: np.nan)
    xr.testing.assert_allclose(quick, fit.intervals("profile"), rtol=1e-7, atol=1e-8)
    assert np.isfinite(found).mean() > 0.5


def test_a_profile_does_not_cross_the_pole_of_a_ratio():
    with pm.Model() as model:
        slope = pm.Flat("slope")
        pm.Normal("y", slope, 0.1, observed=0.1)
        pm.Deterministic("inverse", 1 / slope)
    found = ppl_em.fit_em(model).intervals("profile")["inverse"]
    assert_allclose(found, [1 / (0.1 + 0.1 * np.sqrt(2 * CUTOFF)), np.inf])


def test_a_profile_lets_another_parameter_leave_its_bound():
    with pm.Model() as model:
        level, rise = pm.Flat("level"), pm.HalfFlat("rise")
        pm.Normal("before", level, 1, observed=0.1)
        pm.Normal("after", level + rise, 1, observed=-0.1)
    fit = ppl_em.fit_em(model)
    assert fit.estimates["rise"] < 1e-9
    # Far enough down, the rise explains the second value exactly. Upwards it stays at zero.
    exact = [0.1 - np.sqrt(2 * CUTOFF + 0.02), np.sqrt(CUTOFF)]
    assert_allclose(fit.intervals("profile")["level"], exact, rtol=0, atol=1e-7)


@pytest.mark.parametrize("method", ["wald", "profile", "bootstrap"])
def test_intervals_for_some_variables(method):
    fit = two_groups(50)
    every = fit.intervals(method, replicates=20)
    xr.testing.assert_identical(fit.intervals(method, var_names="sigma", replicates=20), every[["sigma"]])
    with pytest.raises(ValueError, match=r"must be among .*sigma"):
        fit.intervals(method, var_names=["sigma", "tau"])


def test_a_profile_maximises_over_the_other_parameters():
    y = np.random.default_rng(1).normal(np.repeat([0, 3], 60))
    fit = ppl_em.fit_em(mixture.model(pd.DataFrame({"y": y}), covariance="tied"))
    for end in fit.intervals("profile")["weight"][0].values:

        def loss(x, end=end):
            return -np.log(stats.norm.pdf(y[:, None], x[:2], x[2]) @ [end, 1 - end]).sum()

        assert fit.loglik + optimize.minimize(loss, [0, 3, 1], tol=1e-10).fun == pytest.approx(CUTOFF, abs=1e-6)


def test_what_is_not_identified_gets_its_whole_range_or_nothing():
    fit = ppl_em.fit_em(three_coins.model(three_coins.example()))
    profile = fit.intervals("profile")
    assert_allclose(profile["pi"], [0, 1], atol=1e-5)
    assert_allclose(stats.binom.logpmf(6, 10, 0.6) - stats.binom.logpmf(6, 10, profile["heads"]), CUTOFF, atol=1e-6)
    bootstrap = fit.intervals("bootstrap", replicates=50)
    assert bootstrap["pi"].isnull().all() and bootstrap["heads"].notnull().all()


def test_replicates_from_random_starts_are_aligned(monkeypatch):
    # With no margin to beat, every replicate is the one from its random start.
    monkeypatch.setattr("ppl_em.uncertainty.bootstrap.SAME", -np.inf)
    found = two_groups(100).intervals("bootstrap", replicates=200, starts=2)
    assert_allclose(found["mu"].diff("bound") / 3.92, 0.1, atol=0.03)
    with pytest.warns(ppl_em.EstimateWarning, match=r"Of 200 bootstrap replicates, \d+ failed"):
        found = two_groups(4).intervals("bootstrap", replicates=200, starts=2)
    assert found.attrs["failed"] > 10


@pytest.mark.parametrize("kind", ["case", "parametric"])
def test_the_bootstrap_keeps_the_labels(kind):
    found = two_groups(100).intervals("bootstrap", kind=kind, replicates=200)
    assert_allclose(found["mu"].diff("bound") / 3.92, 0.1, atol=0.03)
    assert (found.attrs["failed"], found.attrs["ambiguous"]) == (0, 0)


def test_failed_replicates_are_counted():
    with pytest.warns(ppl_em.EstimateWarning, match=r"Of 200 bootstrap replicates, \d+ failed"):
        found = two_groups(4).intervals("bootstrap", replicates=200)
    assert found.attrs["failed"] > 10 and (found["mu"][1] > 7).all()


def test_a_table_is_resampled_by_case(split):
    rng = np.random.default_rng(0)
    tables, grid = rng.multinomial(197, np.array([125, 18, 20, 34]) / 197, 20_000), np.linspace(0.15, 0.6, 901)
    estimates = grid[(tables @ np.log([2 - grid, 1 - grid, 1 + grid, grid])).argmax(axis=1)]
    assert_allclose(
        split.intervals("bootstrap", replicates=2000)["theta"], np.quantile(estimates, [0.025, 0.975]), atol=0.01
    )


@pytest.mark.parametrize("kind", ["case", "parametric"])
def test_the_bootstrap_honours_frequencies(kind):
    heads, counts = pd.DataFrame({"heads": range(7)}), [40, 45, 20, 12, 25, 38, 20]
    fit = ppl_em.fit_em(three_coins.model(heads, tosses=6), weights=counts)
    assert fit.reading.simulated(fit.values, np.random.default_rng(0), weighted=True).size == 200
    found, wald = fit.intervals("bootstrap", kind=kind, replicates=150), fit.intervals()
    assert_allclose(found.to_dataarray().diff("bound"), wald.to_dataarray().diff("bound"), rtol=0.3)


def test_a_chain_is_simulated_and_any_number_of_jobs_gives_one_result():
    fit = ppl_em.fit_em(hidden_markov.model(hidden_markov.example()))
    alone, shared = (fit.intervals("bootstrap", replicates=60, jobs=jobs) for jobs in (1, 2))
    assert alone.attrs["kind"] == "parametric"
    # A kernel that this process has just compiled and its cached copy in a worker can differ in the last digit.
    xr.testing.assert_allclose(alone, shared, rtol=1e-12, atol=1e-14)
    assert_allclose(alone["mu"].diff("bound"), fit.intervals()["mu"].diff("bound"), rtol=0.4)
    with pytest.raises(ppl_em.ModelError, match="independent units"):
        fit.intervals("bootstrap", kind="case")
