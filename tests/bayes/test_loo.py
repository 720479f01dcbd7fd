import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from oracle import derived_loglik
from ppl_em.models import hidden_markov, linkage, mixture
from scipy import stats

import ppl_em
from ppl_em.bayes import pointwise

RNG = np.random.default_rng(24)
CLASS = RNG.integers(2, size=300)
ITEMS = RNG.normal(3 * CLASS), RNG.poisson(1 + 4 * CLASS), RNG.binomial(1, 0.2 + 0.6 * CLASS)


def people(classes):
    with pm.Model() as model:
        z = pm.Categorical("z", pm.Dirichlet("w", np.ones(classes)) if classes > 1 else [1.0], shape=300)
        pm.Normal("a", pm.Normal("mu", 0, 5, shape=classes)[z], 1, observed=ITEMS[0])
        pm.Poisson("b", pm.Gamma("rate", 2, 0.5, shape=classes)[z], observed=ITEMS[1])
        pm.Bernoulli("c", pm.Beta("p", 1, 1, shape=classes)[z], observed=ITEMS[2])
    return model


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_unit_is_a_person_and_models_compare_as_they_are():
    trees = {classes: ppl_em.sample_posterior(people(classes), draws=300) for classes in (1, 2, 3)}
    draw = trees[2]["posterior"].isel(chain=1, draw=7)
    mu, rate, p, w = (draw[name].values[:, None] for name in ("mu", "rate", "p", "w"))
    exact = np.log(
        (w * stats.norm.pdf(ITEMS[0], mu) * stats.poisson.pmf(ITEMS[1], rate) * stats.bernoulli.pmf(ITEMS[2], p)).sum(
            axis=0
        )
    )
    assert_allclose(trees[2]["log_likelihood"]["a"][1, 7], exact)
    ranking = az.compare({str(classes): tree for classes, tree in trees.items()}, round_to="none")
    assert ranking.index[-1] == "1" and ranking["elpd"]["2"] > ranking["elpd"]["1"] + 100


def test_frequencies_are_honoured_in_the_group_and_in_blocks(monkeypatch):
    counts = np.array([162, 267, 271, 185, 111, 61, 27, 8, 0, 1])
    comparison = ppl_em.compare(
        mixture.model(pd.DataFrame({"y": range(10)}), family="poisson", components=1), weights=counts
    )
    stored = az.loo(comparison.posterior)
    monkeypatch.setattr(pointwise, "BLOCK", 10_000)
    blocked = comparison.loo()
    assert stored.n_data_points == blocked.n_data_points == counts.sum()
    assert_allclose([blocked.elpd, blocked.se, blocked.p], [stored.elpd, stored.se, stored.p], rtol=1e-3)


def test_a_tables_unit_is_one_case():
    tree = ppl_em.sample_posterior(linkage.model(linkage.example()), draws=100)
    theta = float(tree["posterior"]["theta"][0, 0])
    cells = np.log([2 + theta, 1 - theta, 1 - theta, theta]) - np.log(4)
    assert_allclose(tree["log_likelihood"]["y"][0, 0], np.repeat(cells, [125, 18, 20, 34]))


def test_a_step_is_scored_given_all_the_others():
    data = hidden_markov.example()[:40]
    tree = ppl_em.sample_posterior(hidden_markov.model(data), draws=100, seed=1)
    at = {name: array.values[0, 0] for name, array in tree["posterior"].data_vars.items()}
    for step in (0, 17, 39):
        without = hidden_markov.model(data.mask((data.index == step)[:, None]))
        exact = derived_loglik(hidden_markov.model(data), at) - derived_loglik(without, at)
        assert float(tree["log_likelihood"]["y"][0, 0, step]) == pytest.approx(exact, abs=1e-9)
