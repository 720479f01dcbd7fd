"""For each kind of finding, a case that must raise it and a near neighbour that must not."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from oracle import kinds, message
from ppl_em.models import four_outcomes, hidden_markov, incomplete_normal, latent_class, linkage, mixture, three_coins
from scipy import stats

import ppl_em
from ppl_em.findings import KINDS

pytestmark = pytest.mark.filterwarnings("ignore::ppl_em.EstimateWarning")


def evenly(centres, size=30):
    """Normal quantiles about each centre, so that no case hangs on a seed."""
    return np.concatenate([stats.norm.ppf((np.arange(size) + 0.5) / size) + centre for centre in centres])


def normals(y, **options):
    return mixture.model(pd.DataFrame({"y": y}), **options)


def coin(successes, trials, prior=1):
    with pm.Model() as model:
        pm.Binomial("y", trials, pm.Beta("p", prior, prior), observed=successes)
    return model


def coins(tosses):
    return three_coins.model(three_coins.example(tosses=tosses), tosses=tosses)


def one_cluster_of_two(second_size):
    y = np.concatenate([evenly([-10], 20), evenly([10], second_size)])
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.5, shape=len(y))
        pm.Normal("y", z * pm.Normal("mu", 0, 10), 1 + 9 * (1 - z), observed=y)
    return model


def narrow_ridge(spread):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a") * pm.Normal("b"), spread, observed=1.0)
    return model


CASES = {
    "not_converged": (lambda passes: ppl_em.fit_em(coins(5), max_passes=passes), 3, 300),
    "not_identified": (lambda tosses: ppl_em.fit_em(coins(tosses)), 2, 3),
    "boundary": (lambda successes: ppl_em.fit_em(coin(successes, 20)), 0, 1),
    "degenerate": (
        lambda far: ppl_em.compare(normals(np.append(evenly([0], 60), far)), draws=300),
        [8.0],
        evenly([8], 10),
    ),
    "local_optima": (lambda size: ppl_em.fit_em(one_cluster_of_two(size)), 20, 30),
    "multimodal": (lambda size: ppl_em.compare(one_cluster_of_two(size), draws=300), 20, 30),
    "poor_fit": (lambda module: ppl_em.fit_em(module.model(module.example())), four_outcomes, linkage),
    "skewed": (lambda successes: ppl_em.compare(coin(successes, 200)), 1, 20),
    "prior_sensitive": (lambda prior: ppl_em.compare(coin(80, 100, prior)), 30, 2),
    "sampler_trouble": (
        lambda spread: ppl_em.compare(narrow_ridge(spread), draws=100 if spread < 1 else 1000, chains=2),
        3e-3,
        1.0,
    ),
    "ambiguous_labels": (
        lambda gap: ppl_em.compare(normals(evenly([0, gap], 60), covariance="tied"), draws=500),
        1.0,
        4.0,
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_raised_and_not_raised(kind):
    run, raising, neighbour = CASES[kind]
    assert kind in kinds(run(raising))
    assert kind not in kinds(run(neighbour))


def test_a_prior_that_only_narrows_is_still_to_blame():
    comparison = ppl_em.compare(coin(50, 100, prior=200))
    assert kinds(comparison) == {"prior_sensitive"}
    assert comparison.table["prior_narrowing"]["p"] == pytest.approx(0.5 * 398 / 503, abs=0.1)


def test_a_flat_prior_has_no_pull():
    assert_allclose(ppl_em.compare(coin(30, 100)).table[["prior_shift", "prior_narrowing"]], 0, atol=1e-12)


def test_scripts_that_never_look_are_warned():
    with pytest.warns(ppl_em.EstimateWarning, match="not identified: the start decides pi, p and q"):
        ppl_em.fit_em(coins(1))


@pytest.mark.parametrize("tosses", [1, 3])
def test_a_large_model_warns_when_its_estimates_are_read(tosses, recwarn):
    """Each of 200 groups has two coins of its own."""
    rng, group = np.random.default_rng(0), np.repeat(np.arange(200), 100)
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.3, shape=len(group))
        heads = rng.binomial(tosses, np.where(rng.random(len(group)) < 0.3, 0.9, 0.2))
        pm.Binomial("y", tosses, pm.Beta("p", 1, 1, shape=(200, 2))[group, z], observed=heads)
    assert ppl_em.fit_em(model, init={"p": [0.2, 0.9]}).estimates["p"].size == 400
    assert any("not identified: the start decides p[0, 0]" in str(w.message) for w in recwarn) == (tosses == 1)


@pytest.mark.parametrize(("kind", "misfits"), [("sound", False), ("bent", True)])
def test_a_table_with_gaps_in_every_column_is_checked(kind, misfits):
    rng = np.random.default_rng(0)
    y = rng.multivariate_normal(np.zeros(3), 0.7 + 0.3 * np.eye(3), 1500)
    y[:, 1] = np.exp(y[:, 1]) if kind == "bent" else y[:, 1]
    # Which cells go missing depends on the one that stays.
    kept = rng.integers(3, size=len(y))
    y[(y[np.arange(len(y)), kept] > 0.3)[:, None] & (np.arange(3) == (kept[:, None] + 1) % 3)] = np.nan
    comparison = ppl_em.compare(incomplete_normal.model(pd.DataFrame(y, columns=list("abc"))), draws=100)
    assert len(comparison.predictive) >= 15 and ("poor_fit" in kinds(comparison)) == misfits


@pytest.mark.parametrize(("centres", "switches"), [([0, 1.2], True), ([0, 6], False)])
def test_switching_that_no_relabelling_may_undo_is_reported(centres, switches):
    with pm.Model() as model:
        z = pm.Bernoulli("z", pm.Beta("share", 5, 5.5), shape=60)
        pm.Normal("y", pm.Normal("mu", 1, 3, shape=2)[z], 1, observed=evenly(centres, 30))
    assert ("have the states under other labels" in message(ppl_em.compare(model), "ambiguous_labels")) == switches


def test_weak_and_local_singularity_are_not_structural():
    counts = [162, 267, 271, 185, 111, 61, 27, 8, 3, 1]
    weak = ppl_em.compare(mixture.model(pd.DataFrame({"y": range(10)}), family="poisson"), weights=counts, draws=300)
    assert "weight[0]" in weak.em.weakly_identified and "not_identified" not in kinds(weak)
    assert np.isfinite(weak.table["em_se"]).all()
    assert ppl_em.fit_em(normals(evenly([0, 4]))).weakly_identified == ()
    local = ppl_em.fit_em(mixture.model(pd.DataFrame({"y": [2, 3, 4] * 20}), family="poisson"))
    assert local.identifiability.identified and "flat at this estimate" in message(local, "not_identified")


def test_separate_ridges_are_told_apart():
    with pm.Model() as model:
        pm.Normal("x", pm.Normal("a") + pm.Normal("b"), pm.HalfNormal("s"), observed=evenly([1]))
        pm.Poisson("y", pm.HalfNormal("c") * pm.HalfNormal("d"), observed=[1, 4, 2])
    found = ppl_em.fit_em(model).identifiability
    assert (found.rank, found.ridges, found.determined) == (3, (("a", "b"), ("c", "d")), ("s",))


@pytest.mark.parametrize(("states", "misfits"), [(1, True), (2, False)])
def test_the_predictive_check_notices_too_few_states(states, misfits):
    data = latent_class.example().assign(
        **{f"copy{j}": lambda d, j=j: d["votes"].sample(frac=1, random_state=j).to_numpy() for j in range(4)}
    )
    for model in (normals(evenly([0, 6], 150), components=states), latent_class.model(data, classes=states)):
        assert ("simulated from the posterior" in message(ppl_em.compare(model, draws=300), "poor_fit")) == misfits


def test_the_predictive_check_notices_memory_that_a_chain_lacks():
    data = hidden_markov.example()
    drift = 3 * np.sin(np.arange(300) / 4)
    assert "poor_fit" not in kinds(ppl_em.compare(hidden_markov.model(data), draws=300))
    counts = pd.DataFrame({"y": np.where(np.arange(600) % 2, 20, 4) + np.tile(drift, 2)})
    assert "poor_fit" in kinds(ppl_em.compare(hidden_markov.model(counts), draws=300))


def test_latent_probabilities_are_averaged_over_the_posterior():
    comparison = ppl_em.compare(coins(1))
    em, posterior = comparison.latent["z"].sel(z_state=1)
    # By the symmetry of the prior, each toss is as likely to have come from either coin.
    assert_allclose(posterior, 0.5, atol=0.06)
    worst = comparison.doubtful_units(1).iloc[0]
    assert abs(worst["em"] - worst["posterior"]) == pytest.approx(float(abs(em - posterior).max()))
