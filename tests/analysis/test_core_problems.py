"""The two core problems, against values from exact arithmetic and quadrature."""

import arviz_stats
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import kinds, message
from ppl_em.models import four_outcomes, linkage, three_coins

import ppl_em

THETA = 0.373525754058374


@pytest.fixture(scope="module")
def split():
    return ppl_em.compare(four_outcomes.model(four_outcomes.example()), draws=4000)


@pytest.fixture(scope="module")
def coins():
    return ppl_em.compare(three_coins.model(three_coins.example()), draws=4000)


def assert_within_monte_carlo_error(draws, method, exact, **options):
    found = {"mean": draws.mean, "sd": draws.std, "quantile": lambda: draws.quantile(options.get("prob"))}[method]()
    assert abs(found - exact) < 4 * arviz_stats.mcse(draws.values, method=method, chain_axis=0, draw_axis=1, **options)


def test_plain_em_follows_the_exact_path():
    fit = ppl_em.fit_em(four_outcomes.model(four_outcomes.example()), init={"theta": 0.5}, accelerate=False)
    path = fit.trace["theta"].values
    exact = [0.5, 0.405315614618, 0.380985004887, 0.375249538923, 0.373922736316, 0.373617105505]
    assert_allclose(path[:6], exact, rtol=0, atol=1e-11)
    assert (path[10] - THETA) / (path[9] - THETA) == pytest.approx(0.230060325687, abs=1e-6)
    assert fit.converged and path[-1] == pytest.approx(THETA, abs=1e-8)


def test_four_outcomes_estimate(split):
    fit = split.em
    assert float(fit.estimates["theta"]) == pytest.approx(THETA, abs=1e-8)
    assert fit.loglik == pytest.approx(-49.6830910119075, abs=1e-10)
    assert float(fit.standard_errors["theta"]) == pytest.approx(0.0536514213776, abs=1e-8)
    assert float(fit.missing_information["theta"]) == pytest.approx(0.230060325687, abs=1e-8)
    assert_allclose(fit.latent["z"][[0, 3]], [48.1466466119, 5.4389333866], rtol=0, atol=1e-8)
    assert (fit.n_parameters, fit.identifiability.rank) == (1, 1)


def test_four_outcomes_map(split):
    by_em = ppl_em.fit_em(four_outcomes.model, data=four_outcomes.example(), objective="posterior")
    assert float(by_em.estimates["theta"]) == pytest.approx(THETA, abs=1e-8)
    assert float(split.map.estimates["theta"]) == pytest.approx(THETA, abs=1e-5)


def test_four_outcomes_posterior(split):
    draws = split.posterior["posterior"]["theta"]
    assert_within_monte_carlo_error(draws, "mean", 0.3780622472)
    assert_within_monte_carlo_error(draws, "sd", 0.0531866965)
    for prob, exact in {0.025: 0.2782820417, 0.5: 0.3765720269, 0.975: 0.4862819592}.items():
        assert_within_monte_carlo_error(draws, "quantile", exact, prob=prob)


def test_four_outcomes_fits_badly_though_the_methods_agree(split):
    test = split.em.goodness_of_fit
    assert_allclose(test.expected, [80.10, 30.85, 67.65, 18.40], atol=0.005)
    assert_allclose([test.pearson, test.deviance, test.degrees_of_freedom], [77.3128, 84.8720, 2], atol=5e-5)
    assert kinds(split) == {"poor_fit"}
    assert "agree" in split.verdict and "fits the data badly" in split.verdict


def test_linkage_fits_the_same_counts_well():
    fit = ppl_em.fit_em(linkage.model(linkage.example()))
    assert float(fit.estimates["theta"]) == pytest.approx(0.626821497871, abs=1e-8)
    assert float(fit.standard_errors["theta"]) == pytest.approx(0.0514673492, abs=1e-8)
    assert fit.goodness_of_fit.pearson == pytest.approx(0.6156, abs=5e-5)
    assert fit.findings == []


@pytest.mark.parametrize("accelerate", [False, True])
@pytest.mark.parametrize(
    ("start", "end"), [((0.5, 0.5, 0.5), (1 / 2, 3 / 5, 3 / 5)), ((0.4, 0.6, 0.7), (76 / 187, 51 / 95, 119 / 185))]
)
def test_three_coins_ends_where_the_start_decides(start, end, accelerate):
    names = ["pi", "p", "q"]
    fit = ppl_em.fit_em(
        three_coins.model(three_coins.example()), init=dict(zip(names, start, strict=True)), accelerate=accelerate
    )
    assert_allclose(fit.trace[names].isel(step=0).to_dataarray(), start, rtol=0, atol=1e-15)
    assert_allclose(fit.trace[names].isel(step=1).to_dataarray(), end, rtol=0, atol=1e-11)
    assert_allclose(fit.estimates[names].to_dataarray(), end, rtol=0, atol=1e-11)
    assert fit.converged and fit.loglik == pytest.approx(-6.730116670093, abs=1e-11)
    assert fit.identifiability.rank == 1
    assert float(fit.estimates["heads"]) == pytest.approx(0.6, abs=1e-11)
    assert float(fit.standard_errors["heads"]) == pytest.approx(0.1549193338, abs=1e-8)
    assert fit.standard_errors[names].to_dataarray().isnull().all()


def test_three_coins_posterior_is_left_as_sampled(coins):
    exact = {"pi": (0.5, 0.27301), "p": (0.55431, 0.24916), "q": (0.55431, 0.24916), "heads": (0.57428, 0.13001)}
    for name, (mean, sd) in exact.items():
        assert_within_monte_carlo_error(coins.posterior["posterior"][name], "mean", mean)
        assert_within_monte_carlo_error(coins.posterior["posterior"][name], "sd", sd)
    assert float(coins.map.estimates["heads"]) == pytest.approx(0.6, abs=1e-5)


def test_three_coins_says_what_the_data_determine(coins):
    assert kinds(coins) == {"not_identified"}
    assert "1 of 3 directions" in message(coins, "not_identified")
    assert coins.em.identifiability.determined == ("heads",)


@pytest.mark.parametrize(("tosses", "rank"), [(1, 1), (2, 2), (3, 3), (6, 3)])
def test_rank_grows_with_the_tosses(tosses, rank):
    fit = ppl_em.fit_em(three_coins.model(three_coins.example(tosses=tosses), tosses=tosses))
    assert fit.identifiability.rank == rank
    assert np.isfinite(fit.standard_errors["p"]) == (rank == 3)


def test_rank_is_of_the_design_and_not_of_the_outcomes_seen():
    fit = ppl_em.fit_em(three_coins.model(pd.DataFrame({"heads": [0, 3] * 10}), tosses=3))
    assert fit.identifiability.rank == 3
