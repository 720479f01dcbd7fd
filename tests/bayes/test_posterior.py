import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from oracle import kinds, message
from ppl_em.models import linkage, mixture
from scipy import stats

import ppl_em
from ppl_em.bayes import sampling
from ppl_em.bayes.convergence import Convergence
from ppl_em.bayes.nuts import Effort
from ppl_em.likelihood.relabel import relabelled
from ppl_em.reader.interpreted import interpreting


def three_normals():
    return np.random.default_rng(0).normal(np.repeat([0, 5, 10], 60))


def test_the_result_is_what_arviz_expects():
    tree = ppl_em.sample_posterior(mixture.model(mixture.example()))
    assert dict(tree["posterior"].sizes) == {"chain": 4, "draw": 1000, "component": 2}
    summary = az.summary(tree, round_to="none")
    assert summary["r_hat"].max() == pytest.approx(tree["posterior"].attrs["max_r_hat"])
    assert list(summary.index) == list(ppl_em.fit_em(mixture.model(mixture.example())).table.index)
    assert tree["observed_data"]["y"].size == 300 and tree["sample_stats"]["diverging"].dtype == bool


def test_the_seed_decides_the_draws():
    first, again, other = (
        ppl_em.sample_posterior(linkage.model(linkage.example()), seed=seed)["posterior"]["theta"] for seed in (1, 1, 2)
    )
    assert first.equals(again) and not first.equals(other)


def test_a_mixture_posterior_matches_quadrature():
    y = np.random.default_rng(1).normal(np.repeat([0, 4], 15))
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 2, 3, shape=2)[pm.Bernoulli("z", 0.5, shape=30)], 1, observed=y)
    low, high = np.meshgrid(*[np.linspace(-3, 7, 301)] * 2)
    density = (stats.norm.pdf(y, low[..., None]) + stats.norm.pdf(y, high[..., None])).prod(axis=2)
    density *= stats.norm.pdf(low, 2, 3) * stats.norm.pdf(high, 2, 3) * (low < high)
    table = ppl_em.compare(model).table
    exact = [np.average(grid, weights=density) for grid in (low, high)]
    assert (np.abs(table["mean"] - exact) < 4 * table["sd"] / np.sqrt(table["ess_bulk"])).all()


def test_relabelling_undoes_any_switching():
    fit = ppl_em.fit_em(mixture.model(pd.DataFrame({"y": three_normals()}), components=3))
    rng = np.random.default_rng(0)
    draws = fit.values + 0.05 * rng.normal(size=(500, 9))
    switched = np.array([row.reshape(3, 3)[:, rng.permutation(3)].ravel() for row in draws])
    restored, close_calls = relabelled(switched, fit.swaps, fit.values, np.full(9, 0.05), np.zeros(9, bool))
    assert_allclose(restored, draws)
    assert close_calls == 0


def test_em_takes_the_labels_that_the_prior_gives():
    with pm.Model() as model:
        z = pm.Categorical("z", pm.Dirichlet("w", np.ones(3)), shape=180)
        pm.Normal("y", pm.Normal("mu", [10, 0, 5], 2)[z], 1, observed=three_normals())
    assert_allclose(
        ppl_em.compare(model, draws=300).table.loc[["mu[0]", "mu[1]", "mu[2]"], ["em", "map", "mean"]].T,
        [[10, 0, 5]] * 3,
        atol=0.4,
    )


def test_separate_modes_are_weighed():
    y = np.concatenate([stats.norm.ppf(np.linspace(0.05, 0.95, 20)) + centre for centre in (-10, 10)])
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.5, shape=40)
        pm.Normal("y", z * pm.Normal("mu", 5, 10), 1 + 9 * (1 - z), observed=y)
    comparison = ppl_em.compare(model)
    assert "2 separate modes" in message(comparison, "multimodal")
    assert float((comparison.posterior["posterior"]["mu"] > 0).mean()) == pytest.approx(1 / (1 + np.exp(-1)), abs=0.03)
    by_mode = comparison.modes.xs("mu", level="quantity")
    assert_allclose(by_mode["mass"], np.array([1, np.exp(-1)]) / (1 + np.exp(-1)), atol=0.01)
    assert_allclose(by_mode["mean"], [10, -10], atol=0.2)
    assert (by_mode["sd"] < 0.5).all()


def test_a_strong_prior_is_blamed():
    with pm.Model() as model:
        pm.Binomial("y", 100, pm.Beta("p", 100, 100), observed=80)
    assert kinds(ppl_em.compare(model)) == {"prior_sensitive"}


@pytest.mark.parametrize(
    ("quantities", "worst", "ess", "troubled"),
    [(20, 1.012, 4000, True), (2000, 1.012, 4000, False), (2000, 1.02, 4000, True), (2000, 1.012, 90, True)],
)
def test_the_limit_on_r_hat_allows_for_chance_among_many_quantities(quantities, worst, ess, troubled):
    r_hat = np.append(np.ones(quantities - 1), worst)
    assert Convergence(r_hat, np.full(quantities, ess), 0, 4, 1000).troubled == troubled


def test_trouble_is_never_silent(monkeypatch):
    for effort in ("BRIEF", "USUAL", "LONGER", "CAREFUL"):
        monkeypatch.setattr(sampling, effort, Effort(tune=50, target_accept=0.01, thin=1))
    with pytest.warns(ppl_em.EstimateWarning, match="unreliable"):
        ppl_em.sample_posterior(mixture.model(mixture.example()), draws=200)


def test_the_posterior_is_sampled_even_if_the_likelihood_has_no_maximum():
    y = np.append(np.random.default_rng(6).normal(1, 0.08, 29), -40)
    comparison = ppl_em.compare(_with_variance_prior(y), draws=300)
    assert "includes the priors" in message(comparison, "degenerate")
    assert comparison.table["mean"].filter(like="mu").max() == pytest.approx(1, abs=0.1)


def _with_variance_prior(y):
    with pm.Model() as model:
        z = pm.Bernoulli("z", pm.Beta("pi", 1, 1), shape=len(y))
        pm.Normal("y", pm.Normal("mu", 0, 50, shape=2)[z], tau=pm.Gamma("tau", 3, 0.05, shape=2)[z], observed=y)
    return model


def test_merged_is_a_pymc_distribution():
    with linkage.model(linkage.example()), interpreting():
        prior = pm.sample_prior_predictive(50, random_seed=0)
    z, y = prior["prior"]["z"].values, prior["prior_predictive"]["y"].values
    assert (y[..., 0] == z[..., 0] + z[..., 1]).all() and (y[..., 1:] == z[..., 2:]).all()


def test_plain_pymc_samples_the_marginal_model():
    marginal = ppl_em.marginal_model(linkage.model(linkage.example()))
    theta = pm.sample(model=marginal, chains=2, random_seed=0, progressbar=False)["posterior"]["theta"]
    grid = np.linspace(0, 1, 2001)
    exact = np.average(grid, weights=(2 + grid) ** 125 * (1 - grid) ** 38 * grid**34)
    assert float(theta.mean()) == pytest.approx(exact, abs=4 * float(az.mcse(theta.values)))
