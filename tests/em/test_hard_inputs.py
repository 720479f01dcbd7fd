"""Kinds of input on which EM software is known to fail."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from oracle import derived_loglik, flat, kinds, marginal_loglik, message, numerical_gradient
from ppl_em.models import latent_class, mixture, raters, regression_mixture, three_coins
from scipy import optimize, stats
from scipy.special import expit, logsumexp

import ppl_em
from ppl_em.em.climb import Climb, Status
from ppl_em.em.closed_forms import Rates
from ppl_em.em.search import engine_for
from ppl_em.reader.reading import read

# Hasselblad (1969), JASA 64: days with 0 to 9 death notices.
DEATHS = np.array([162, 267, 271, 185, 111, 61, 27, 8, 3, 1])


def deaths():
    return mixture.model(pd.DataFrame({"deaths": range(10)}), family="poisson")


def normals(y, components=2, **options):
    return mixture.model(pd.DataFrame(y).rename(columns="x{}".format), components=components, **options)


def test_slow_progress_is_not_taken_for_convergence():
    def loss(x):
        return -DEATHS @ np.log(stats.poisson.pmf(np.arange(10)[:, None], np.exp(x[1:])) @ expit([x[0], -x[0]]))

    best = optimize.minimize(
        loss, [0, 0, 1], method="Nelder-Mead", options={"xatol": 1e-10, "fatol": 1e-13, "maxiter": 9999}
    )
    start = {"weight": [0.3, 0.7], "rate": [1.0, 2.5]}
    for options in ({}, {"init": start}, {"init": start, "accelerate": False}):
        fit = ppl_em.fit_em(deaths(), weights=DEATHS, **options)
        assert fit.converged and fit.loglik == pytest.approx(-best.fun, abs=1e-9)
        assert_allclose(fit.estimates["rate"], np.exp(best.x[1:]), atol=1e-5)
    assert fit.passes > 2500
    assert ppl_em.fit_em(deaths(), weights=DEATHS, init=start).passes <= 48


def test_the_limit_of_passes_is_not_convergence():
    with pytest.warns(ppl_em.EstimateWarning, match="limit of passes"):
        fit = ppl_em.fit_em(deaths(), weights=DEATHS, init={"weight": [0.3, 0.7], "rate": [1.0, 2.5]}, max_passes=3)
    assert not fit.converged and fit.passes == 3 and "not_converged" in kinds(fit)
    assert fit.standard_errors["rate"].isnull().all()


@pytest.mark.parametrize("objective", ["problem", "posterior"])
def test_a_falling_objective_has_its_own_status(objective):
    reading = read(deaths(), DEATHS)
    engine = replace(engine_for(getattr(reading, objective)), m_step=lambda problem, values, *_: values * [1, 1, 2, 2])
    climb = Climb(engine, flat(reading, {"weight": [0.3, 0.7], "rate": [1.0, 2.5]}))
    climb.run(100)
    assert climb.status == Status.FELL


@pytest.mark.parametrize("seed", range(20))
def test_everything_comes_from_the_winning_start(seed):
    y = np.random.default_rng(4).normal(size=(500, 5))
    fit = ppl_em.fit_em(normals(y, 4), starts=10, seed=seed)
    weight, mu, cov = (fit.estimates[name].values for name in ("weight", "mu", "cov"))
    joint = np.log(weight) + np.column_stack([stats.multivariate_normal(mu[k], cov[k]).logpdf(y) for k in range(4)])
    assert fit.converged and len(fit.search.ends) == 10
    assert fit.loglik == pytest.approx(logsumexp(joint, axis=1).sum(), abs=1e-8)
    assert_allclose(fit.latent["z"], np.exp(joint - logsumexp(joint, axis=1, keepdims=True)), atol=1e-9)
    assert_allclose(fit.trace["mu"][-1], mu)


def test_a_hidden_local_optimum_loses():
    y = np.random.default_rng(5).normal(np.repeat([0, 4, 20, 24], 100))
    start = {"mu": [-0.5, 0.5, 4, 22], "sigma": 1.0}
    alone, among_others = (ppl_em.fit_em(normals(y, 4), init=start, starts=starts) for starts in (None, 16))
    assert among_others.loglik > alone.loglik + 10
    assert_allclose(np.sort(among_others.estimates["mu"]), [0, 4, 20, 24], atol=0.5)
    assert len(among_others.search.optima) > 1 and "local_optima" not in kinds(among_others)
    lucky = ppl_em.fit_em(normals(y, 4), init=start, starts=2)
    assert "2 starts reached 2 distinct optima: the best (1 of them)" in message(lucky, "local_optima")


def test_a_collapse_is_named_and_never_wins():
    y = np.append(np.random.default_rng(6).normal(1, 0.08, 29).round(2), -0.4)
    try:
        fit = ppl_em.fit_em(normals(y))
        account = message(fit, "degenerate")
        assert fit.estimates["sigma"].min() > 0.01
    except ppl_em.ModelError as error:
        account = str(error)
    assert "y[29]" in account and "sigma[" in account and "hare one variance" in account
    assert ppl_em.fit_em(normals(y, covariance="tied")).converged


def test_a_point_mass_is_explained():
    rng = np.random.default_rng(7)
    x = rng.uniform(0, 10, 200)
    y = np.where(np.arange(200) < 120, 0.0, rng.normal(2 + 0.5 * x))
    with pytest.raises(ppl_em.ModelError, match=r"onto the value 0, which 120 rows.*hurdle"):
        ppl_em.fit_em(regression_mixture.model(pd.DataFrame({"x": x, "y": y})))
    with pm.Model() as hurdle:
        pm.Bernoulli("zero", pm.Beta("share", 1, 1), observed=y == 0)
        pm.Normal("y", pm.Flat("a") + pm.Flat("b") * x[120:], pm.HalfFlat("sigma"), observed=y[120:])
    assert float(ppl_em.fit_em(hurdle).estimates["share"]) == pytest.approx(0.6, abs=1e-12)


@pytest.mark.parametrize(("scale", "shift"), [(1e-8, 0), (1e8, 0), (1, 1e9)])
def test_units_do_not_matter(scale, shift):
    y = np.random.default_rng(10).normal(np.repeat([0.0, 5.0], 200))
    plain, moved = (ppl_em.compare(normals(values), draws=300) for values in (y, y * scale + shift))
    assert moved.em.loglik == pytest.approx(plain.em.loglik - 400 * np.log(scale), abs=1e-5)
    assert_allclose(moved.em.latent["z"], plain.em.latent["z"], atol=1e-5)
    assert_allclose(moved.em.standard_errors["mu"], scale * plain.em.standard_errors["mu"], rtol=1e-4)
    assert_allclose(moved.map.estimates["sigma"], scale * plain.map.estimates["sigma"], rtol=1e-4)
    assert_allclose(moved.table["sd"]["mu[0]"], scale * plain.table["sd"]["mu[0]"], rtol=0.2)
    assert moved.em.findings == []


@pytest.mark.parametrize("columns", [1, 2])
def test_tight_clusters_far_apart(columns):
    y = np.random.default_rng(11).normal(np.repeat([0.0, 1e6], 100)[:, None], 1e-3, (200, columns))
    fit = ppl_em.fit_em(normals(y))
    exact = sum(
        stats.multivariate_normal(c.mean(0), np.cov(c.T, bias=True)).logpdf(c).sum() for c in (y[:100], y[100:])
    )
    assert fit.converged and fit.loglik == pytest.approx(exact + 200 * np.log(0.5), abs=1e-6)


def test_a_far_tail_does_not_cancel():
    y = np.append(np.random.default_rng(11).normal(size=99), 40)
    with pm.Model() as model:
        pm.Censored("y", pm.Normal.dist(pm.Flat("mu"), pm.HalfFlat("sigma")), lower=None, upper=40, observed=y)
    at = {"mu": 0.0, "sigma": 1.0}
    assert derived_loglik(model, at) - stats.norm.logpdf(y[:99]).sum() == pytest.approx(-804.608, abs=1e-3)

    def loglik(x):
        return stats.norm.logpdf(y[:99], *x).sum() + stats.norm.logsf(40, *x)

    assert_allclose(
        read(model).problem.expect(np.array([0.0, 1.0])).gradient,
        numerical_gradient(loglik, np.array([0.0, 1.0])),
        rtol=1e-6,
    )
    fit = ppl_em.fit_em(model, init=at)
    assert_allclose(numerical_gradient(loglik, fit.values), 0, atol=1e-6)
    assert_allclose(ppl_em.fit_map(model).values, fit.values, atol=1e-5)


def test_an_unused_branch_leaves_the_gradient_alone():
    y = np.append(np.zeros(60), np.random.default_rng(12).gamma(2, 1, 140))
    with pm.Model() as model:
        pm.HurdleGamma("y", pm.Beta("psi", 1, 1), pm.Exponential("alpha", 0.1), pm.Exponential("beta", 0.1), observed=y)
    problem, at = read(model).problem, np.array([0.6, 1.5, 0.8])
    assert_allclose(problem.expect(at).gradient, numerical_gradient(lambda v: problem.expect(v).loglik, at), rtol=1e-6)
    comparison = ppl_em.compare(model, draws=300)
    assert comparison.table["em"]["psi"] == pytest.approx(0.7, abs=1e-12)
    assert comparison.table["ess_bulk"].min() > 200


def test_free_parameters_are_counted_right():
    rng = np.random.default_rng(13)
    items = pd.DataFrame({f"item{levels}": rng.integers(levels, size=1000) for levels in (2, 3, 4, 5)})
    fit = ppl_em.fit_em(latent_class.model(items, classes=3), starts=1)
    assert fit.n_parameters == 32 and fit.bic == pytest.approx(32 * np.log(1000) - 2 * fit.loglik)
    y = rng.normal(np.repeat([0, 4, 8], 50)[:, None], size=(150, 4))
    assert ppl_em.fit_em(normals(y, 3, covariance="diagonal"), starts=1).n_parameters == 26


def test_membership_covariates_are_counted_once():
    rng = np.random.default_rng(14)
    x = rng.normal(size=2000)
    y = rng.binomial(1, np.where(rng.random(2000) < expit(-2 + x), 0.85, 0.15)[:, None], (2000, 6))
    with pm.Model() as model:
        z = pm.Bernoulli("z", logit_p=pm.Normal("a") + pm.Normal("b") * x)
        pm.Bernoulli("y", pm.Beta("p", 1, 1, shape=(2, 6))[z], observed=y)
    at = {"a": -1.3, "b": 0.7, "p": rng.uniform(0.1, 0.9, (2, 6))}
    evidence = stats.bernoulli.pmf(y[:, None], at["p"]).prod(axis=2)
    exact = np.log(evidence[:, 0] * expit(1.3 - 0.7 * x) + evidence[:, 1] * expit(0.7 * x - 1.3)).sum()
    assert_allclose([derived_loglik(model, at), marginal_loglik(model, at)], exact, rtol=0, atol=1e-8)


@pytest.fixture(scope="module")
def patterns():
    table = pd.DataFrame(np.indices((2, 2, 2, 2)).reshape(4, -1).T, columns=list("abcd"))
    chances = sum(w * stats.bernoulli.pmf(table, p).prod(axis=1) for w, p in ((0.6, 0.15), (0.4, 0.8)))
    chances[5] = 0
    return table, np.random.default_rng(15).multinomial(1000, chances / chances.sum())


def test_weights_are_repeated_rows(patterns):
    table, counts = patterns
    weighted = ppl_em.compare(latent_class.model(table), weights=counts)
    expanded = ppl_em.compare(latent_class.model(table.loc[table.index.repeat(counts)]))
    assert weighted.em.bic == pytest.approx(expanded.em.bic, abs=1e-8)
    assert_allclose(weighted.table[["em", "em_se", "map"]], expanded.table[["em", "em_se", "map"]], atol=1e-6)
    assert_allclose((weighted.table["mean"] - expanded.table["mean"]) / expanded.table["sd"], 0, atol=0.15)
    assert weighted.em.goodness_of_fit.degrees_of_freedom == 6


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        (np.ones(15), "16 units"),
        (np.arange(16) - 1, "entry 0 is -1"),
        (np.zeros(16), "all zero"),
        (np.full(16, np.nan), "finite"),
        (["a"] * 16, "numbers"),
    ],
)
def test_bad_weights_are_refused(patterns, weights, cause):
    with pytest.raises(ppl_em.DataError, match=f"`weights`.*{cause}"):
        ppl_em.fit_em(latent_class.model(patterns[0]), weights=weights)


@pytest.mark.parametrize("kind", [pm.Truncated, pm.Censored])
def test_truncation_and_censoring_each_recover_the_normal(kind):
    y = np.random.default_rng(16).normal(size=5000)
    with pm.Model() as model:
        normal = pm.Normal.dist(pm.Normal("mu", 0, 10), pm.HalfNormal("sigma", 10))
        kind("y", normal, lower=0.5, upper=None, observed=y[y > 0.5] if kind is pm.Truncated else y.clip(0.5))
    table = ppl_em.fit_em(model).table
    assert (np.abs(table["em"] - [0, 1]) < 3 * table["em_se"]).all()


def test_the_map_is_of_the_marginal_and_not_the_joint():
    heads = np.array([5, 9, 8, 4, 7])
    with pm.Model() as model:
        pm.Binomial("y", 10, pm.Beta("p", 1, 1, shape=2)[pm.Bernoulli("z", 0.5, shape=5)], observed=heads)
    best = optimize.minimize(
        lambda p: -np.log(stats.binom.pmf(heads[:, None], 10, p).mean(axis=1)).sum(),
        [0.5, 0.8],
        method="Nelder-Mead",
        tol=1e-12,
    )
    assert_allclose(ppl_em.fit_em(model).estimates["p"], best.x, atol=1e-6)
    assert_allclose(ppl_em.fit_map(model).estimates["p"], best.x, atol=1e-5)


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_no_complete_row_is_needed(covariance):
    rng = np.random.default_rng(18)
    y = rng.normal(np.repeat([0.0, 3.0], 150)[:, None], size=(300, 4))
    y[np.arange(300), rng.integers(4, size=300)] = np.nan
    without, fit = (ppl_em.fit_em(normals(rows, covariance=covariance)) for rows in (y, np.vstack([y, [np.nan] * 4])))
    assert (fit.loglik, fit.bic) == pytest.approx((without.loglik, without.bic), abs=1e-8)
    assert_allclose(fit.latent["z"][-1], fit.estimates["weight"], atol=1e-12)
    mu = fit.estimates["mu"].values
    cov = (
        fit.estimates["cov"].values
        if covariance == "full"
        else fit.estimates["sigma"].values[..., None] ** 2 * np.eye(4)
    )
    densities = [
        [stats.multivariate_normal(mu[k, s], cov[k][np.ix_(s, s)]).pdf(row[s]) for k in (0, 1)]
        for row in y
        for s in [~np.isnan(row)]
    ]
    assert fit.loglik == pytest.approx(np.log(np.array(densities) @ fit.estimates["weight"].values).sum(), abs=1e-8)
    at = {name: fit.estimates[name].values for name in ("weight", "mu", "cov" if covariance == "full" else "sigma")}
    assert marginal_loglik(normals(y, covariance=covariance), at) == pytest.approx(fit.loglik, abs=1e-8)


def test_known_labels_anchor_the_classes():
    rng = np.random.default_rng(20)
    truth, accuracy = rng.integers(2, size=200), np.array([0.9, 0.8, 0.7, 0.5, 0.2, 0.9])
    item = np.append(np.repeat(np.arange(200), 3), 0)
    rater = np.append(rng.permuted(np.tile(np.arange(5), (200, 1)), axis=1)[:, :3], 5)
    label = np.where(rng.random(601) < accuracy[rater], truth[item], 1 - truth[item])
    with pm.Model() as model:
        z = pm.Bernoulli("z", pm.Beta("share", 1, 1), observed=np.ma.masked_array(truth, np.arange(200) >= 20))
        skill = pm.Beta("skill", 1, 1, shape=6)
        pm.Bernoulli("y", pt.where(z[item], skill[rater], 1 - skill[rater]), observed=label)
    fit = ppl_em.fit_em(model)
    assert_allclose(fit.latent["z"][:20, 1], truth[:20])
    assert fit.estimates["skill"][4] < 0.35 and fit.estimates["skill"][0] > 0.75
    assert fit.swaps == [] and "barely inform skill[5]:" in message(fit, "boundary")


def test_default_starts_are_distinct_and_inside_the_support():
    rng = np.random.default_rng(22)
    fit = ppl_em.fit_em(
        three_coins.model(pd.DataFrame({"heads": rng.binomial(10, rng.choice([0.2, 0.7], 200))}), tosses=10)
    )
    starts = np.array([end.path[0] for end in fit.search.ends])
    assert len(np.unique(starts, axis=0)) == len(starts) and ((starts > 0) & (starts < 1)).all()
    assert_allclose([fit.estimates["q"], fit.estimates["p"]], [0.2, 0.7], atol=0.05)


def test_a_faulty_m_step_cannot_pass_for_convergence(monkeypatch):
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=np.arange(50))
    monkeypatch.setattr(Rates, "update", lambda self, values, sums: values.fill(20.0))
    with pytest.warns(ppl_em.EstimateWarning):
        fit = ppl_em.fit_em(model)
    assert not fit.converged
    assert "not_converged" in kinds(fit)


def test_a_symmetric_start_does_not_end_on_the_saddle():
    y = np.random.default_rng(3).normal(np.repeat([0.0, 5.0], 100))
    fit = ppl_em.fit_em(normals(y), init={"weight": [0.5, 0.5], "mu": [2, 2], "sigma": [1, 1]})
    assert fit.loglik == pytest.approx(ppl_em.fit_em(normals(y)).loglik, abs=1e-8)


def test_a_start_on_a_false_boundary_leaves_it():
    model = latent_class.model(latent_class.example())
    best = ppl_em.fit_em(model)
    start = {name: array.values for name, array in best.estimates.items()} | {"p_votes": [[1, 0], [0.1, 0.9]]}
    assert ppl_em.fit_em(model, init=start).loglik == pytest.approx(best.loglik, abs=1e-8)


def test_state_order_is_the_same_for_every_seed():
    model = raters.model(raters.example())
    shares = [ppl_em.fit_em(model, seed=seed).estimates["share"] for seed in range(4)]
    assert_allclose(shares, [shares[0]] * 4, atol=1e-7)
    y = np.random.default_rng(2).normal(np.repeat([8, 0, 4], 80))
    for seed in range(4):
        assert (np.diff(ppl_em.fit_em(normals(y, 3), seed=seed).estimates["mu"]) > 0).all()


@pytest.mark.parametrize("unsupported", [pm.Truncated, pm.Censored])
def test_an_unsupported_limit_is_refused(unsupported):
    with pm.Model() as model:
        no_tail_area = pm.VonMises.dist(pm.Normal("mu"), 2)
        try:
            unsupported("y", no_tail_area, lower=0.5, upper=None, observed=[0.5, 0.7, 1.2])
        except NotImplementedError:
            # PyMC itself refuses this one, and takes one that it can only draw from.
            assert unsupported is pm.Truncated
            pm.CustomDist("y", model["mu"], random=lambda mu, rng, size: rng.normal(mu, 1, size), observed=[0.7, 1.2])
    with pytest.raises(ppl_em.ModelError, match="`y` has no log density"):
        ppl_em.fit_em(model)


@pytest.mark.parametrize("kind", [pm.Truncated, pm.Censored])
def test_a_value_past_a_declared_limit_is_refused(kind):
    with pm.Model() as model:
        kind("y", pm.Normal.dist(pm.Normal("mu"), 1), lower=0.5, upper=None, observed=[0.7, 0.2, 1.2])
    with pytest.raises(ppl_em.DataError, match=r"`y\[1\]` is 0.2"):
        ppl_em.fit_em(model)
