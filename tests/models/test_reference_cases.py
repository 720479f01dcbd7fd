"""Default fits against the optima that established packages reach at tight tolerance from many starts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import needs_reference, reference_case, reference_table
from ppl_em.models import (
    abo,
    censored_regression,
    diagnostic_tests,
    hidden_markov,
    incomplete_normal,
    latent_class,
    mixture,
    raters,
    regression_mixture,
    zero_inflated,
)

import ppl_em

pytestmark = needs_reference

IRIS = ["sepal_length", "sepal_width", "petal_length", "petal_width"]
CASES = {
    "deaths": (mixture, {"family": "poisson"}),
    "abo": (abo, {}),
    "faithful_full": (mixture, {}),
    "faithful_waiting": (mixture, {"columns": ["waiting"]}),
    **{
        f"iris_{covariance}": (mixture, {"columns": IRIS, "components": 3, "covariance": covariance})
        for covariance in ("diagonal", "full", "spherical", "tied")
    },
    **{f"carcinoma_{classes}": (latent_class, {"classes": classes}) for classes in (2, 3, 4)},
    "gss82_3": (latent_class, {"classes": 3}),
    "election_3": (latent_class, {"classes": 3}),
    "election_3_complete": (latent_class, {"classes": 3}),
    "election_3_party": (latent_class, {"classes": 3, "covariates": ["party"]}),
    "election_3_party_complete": (latent_class, {"classes": 3, "covariates": ["party"]}),
    "hui_walter": (diagnostic_tests, {}),
    "anesthesia": (raters, {}),
    "biochemists": (zero_inflated, {"response": "art"}),
    "tonedata": (regression_mixture, {"response": "tuned"}),
    "earthquakes_2": (hidden_markov, {"columns": ["quakes"], "family": "poisson"}),
    "earthquakes_3": (hidden_markov, {"columns": ["quakes"], "family": "poisson", "states": 3}),
    "airquality": (incomplete_normal, {}),
    "gehan_exponential": (censored_regression, {"response": "time", "family": "exponential"}),
    "gehan_lognormal": (censored_regression, {"response": "time", "family": "lognormal"}),
}


def build(name):
    data, (module, options) = reference_table(reference_case(name)["file"].removesuffix(".csv")), CASES[name]
    if name.startswith("election"):
        data = data.dropna(subset="party") if "party" in name else data.drop(columns="party")
        data = data.dropna() if "complete" in name else data
    weights = data.pop("count") if "count" in data and module is not abo else None
    return module.model(data, **options), weights


@pytest.mark.parametrize("name", CASES)
def test_default_fit_reaches_the_optimum_for_nine_seeds_in_ten(name):
    case, (model, weights) = reference_case(name), build(name)
    accepted = [case["loglik_with_multinomial_coefficient"] if name == "abo" else case["loglik"]]
    if name == "tonedata":
        accepted.append(case["other_optima"][0]["loglik"])
    fits = [ppl_em.fit_em(model, weights=weights, seed=seed) for seed in range(10)]
    assert sum(fit.converged and np.abs(np.subtract(accepted, fit.loglik)).min() < 1e-5 for fit in fits) >= 9
    assert fits[0].n_parameters == case["n_params"]


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("deaths", {"weight": "weights", "rate": "rates"}),
        ("abo", {"frequency": "allele_freqs"}),
        ("faithful_waiting", {"weight": "weights", "mu": "means", "sigma": "sds"}),
        *[
            (name, {"weight": "weights", "mu": "means", "cov": "covariances"})
            for name in ("faithful_full", "iris_full")
        ],
        ("iris_diagonal", {"weight": "weights", "mu": "means"}),
        ("iris_spherical", {"weight": "weights", "mu": "means"}),
        ("iris_tied", {"weight": "weights", "mu": "means"}),
        ("hui_walter", {"prevalence": "prevalence", "sensitivity": "sensitivity", "specificity": "specificity"}),
        ("biochemists", {"count_coef": "count_coef", "zero_coef": "zero_coef"}),
        ("airquality", {"mu": "mean", "cov": "covariance"}),
        ("gehan_exponential", {"coef": "coef"}),
        ("gehan_lognormal", {"coef": "coef", "sigma": "sd"}),
    ],
)
def test_estimates_and_standard_errors_match(name, keys):
    case, (model, weights) = reference_case(name), build(name)
    fit = ppl_em.fit_em(model, weights=weights)
    for ours, theirs in keys.items():
        assert_allclose(fit.estimates[ours], case["estimates"][theirs], rtol=1e-4)
        assert_allclose(fit.standard_errors[ours], case["standard_errors_numerical"][theirs], rtol=1e-3)


@pytest.mark.parametrize("covariance", ["diagonal", "spherical", "tied"])
def test_errors_of_constrained_covariances_match(covariance):
    fit = ppl_em.fit_em(build(f"iris_{covariance}")[0])
    theirs = np.array(reference_case(f"iris_{covariance}")["standard_errors_numerical"]["covariances"])
    if covariance == "tied":
        assert_allclose(np.broadcast_to(fit.standard_errors["cov"], theirs.shape), theirs, rtol=1e-3)
    else:
        of_variance = (2 * fit.estimates["sigma"] * fit.standard_errors["sigma"]).values.reshape(3, -1)
        assert_allclose(np.broadcast_to(of_variance, (3, 4)), theirs.diagonal(axis1=1, axis2=2), rtol=1e-3)


def test_errors_of_the_regression_mixture_match():
    case = reference_case("tonedata")
    names = {"weight": "weights", "coef": "coef", "sigma": "sds"}
    fit = ppl_em.fit_em(build("tonedata")[0], init={ours: case["estimates"][theirs] for ours, theirs in names.items()})
    for ours, theirs in names.items():
        assert_allclose(fit.standard_errors[ours], case["standard_errors_numerical"][theirs], rtol=1e-3)


def test_stationary_chain_of_earthquakes():
    model = hidden_markov.model(
        reference_table("earthquakes"), columns=["quakes"], family="poisson", initial="stationary"
    )
    fit = ppl_em.fit_em(model)
    assert (fit.loglik, fit.n_parameters) == (pytest.approx(-342.31827, abs=1e-5), 4)
