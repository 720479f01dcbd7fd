"""What cannot be read gets an error that names the variable and the way out."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import ppl_em
from ppl_em import DataError, ModelError
from ppl_em.likelihood.families.poisson import Poisson
from ppl_em.reader import units

Y = np.linspace(-1, 1, 12)
CASES = []


def refused(error, pattern):
    return lambda build: CASES.append(pytest.param(build, error, pattern, id=build.__name__))


def latent(shape=12):
    return pm.Bernoulli("z", pm.Beta("pi", 1, 1), shape=shape)


def means():
    return pm.Normal("mu", shape=2)


@refused(ModelError, r"prior of `effect` depends on `tau`.*random effect.*marginal_model")
def random_effects():
    pm.Normal("y", pm.Normal("effect", 0, pm.HalfNormal("tau"), shape=3)[np.arange(12) % 3], observed=Y)


@refused(ModelError, r"`effect` .*random effect")
def non_centred_random_effects():
    pm.Normal("y", (pm.HalfNormal("tau") * pm.Normal("effect", shape=3))[np.arange(12) % 3], observed=Y)


@refused(ModelError, r"prior of `x` depends on `z`")
def continuous_latent():
    pm.Normal("y", pm.Normal("x", latent() * 3.0), observed=Y)


@refused(ModelError, r"`y` depends on more than one unit of `z`.*MarkovChain")
def neighbours():
    z = latent()
    pm.Normal("y", means()[z] + pt.roll(z, 1), observed=Y)


@refused(ModelError, r"`y` depends on more than one unit of `z`")
def total_of_the_latent():
    pm.Normal("y", pm.Normal("mu") * latent().sum(), observed=Y)


@refused(ModelError, r"`y` depends on more than one unit of `z`")
def cumulative_latent():
    pm.Normal("y", pm.Normal("mu") * latent().cumsum(), observed=Y)


@refused(ModelError, r"`y` depends on more than one unit of `z`")
def one_row_in_thousands_with_two_units():
    partner = np.arange(5000)
    partner[4321] = 0
    z = latent(5000)
    pm.Normal("y", means()[z] + z[partner], observed=np.linspace(0, 1, 5000))


@refused(ModelError, r"`a` and `b`.*unit")
def crossed_latents():
    a, b = pm.Bernoulli("a", 0.5, shape=(4, 1)), pm.Bernoulli("b", 0.5, shape=3)
    pm.Normal("y", pm.Normal("mu") * a * b, observed=Y.reshape(4, 3))


@refused(ModelError, r"potential `fit` depends on `z`.*observed=")
def likelihood_as_potential():
    pm.Potential("fit", pm.logp(pm.Normal.dist(means()[latent()]), Y))


@refused(ModelError, r"no observed variable.*`fit`.*CustomDist")
def marginal_likelihood_as_potential():
    pm.Potential("fit", pm.logp(pm.Normal.dist(pm.Normal("mu")), Y))


@refused(ModelError, r"potential `fit` .*likelihood")
def likelihood_as_potential_beside_data():
    mu = pm.Normal("mu")
    pm.Normal("y", mu, observed=Y)
    pm.Potential("fit", pm.logp(pm.Normal.dist(mu), Y + 5))


@refused(ModelError, r"latent `n` \(Poisson\) has no fixed, finite set.*Truncated")
def unbounded_latent():
    pm.Binomial("y", pm.Poisson("n", 5, shape=3), pm.Beta("p", 1, 1), observed=[1, 2, 3])


@refused(ModelError, r"`z` has 10000 joint states.*4096")
def too_many_states():
    pm.Normal("y", pm.Normal("mu") * pm.DiscreteUniform("z", 1, 10_000), observed=Y)


@refused(ModelError, r"limit is 50000")
def too_many_parameters():
    pm.Normal("y", pm.Normal("mu", shape=60_000)[:12], observed=Y)


@refused(ModelError, r"nothing to estimate")
def no_parameters():
    pm.Normal("y", pm.Bernoulli("z", 0.5, shape=12), observed=Y)


@refused(ModelError, r"`x` has missing values and other variables depend on it")
def missing_covariate():
    x = pm.Normal("x", pm.Normal("m"), observed=np.where(Y > 0.9, np.nan, Y))
    pm.Normal("y", pm.Normal("b") * x, observed=Y)


@refused(DataError, r"`y` are NaN.*unit 11.*covariate")
def nan_covariate():
    pm.Normal("y", means()[latent()] * np.where(Y > 0.9, np.nan, Y), observed=Y)


@refused(ModelError, r"`y\[0\]` is partly missing")
def partly_missing_counts():
    counts = np.ma.masked_array([[1, 2, 3], [2, 2, 2]], [[0, 1, 1], [0, 0, 0]])
    pm.Multinomial("y", 6, pm.Dirichlet("p", np.ones(3)), observed=counts)


@refused(ModelError, r"PyMC rejects the arguments of .*`z`.*divide")
def probabilities_that_do_not_add_up():
    pm.Normal("y", means()[pm.Categorical("z", pm.Beta("w", 1, 1, shape=2), shape=12)], observed=Y)


@refused(ModelError, r"`y` cannot be evaluated in every latent state")
def index_out_of_range():
    pm.Normal("y", means()[pm.Categorical("z", np.ones(3) / 3, shape=12)], observed=Y)


@refused(DataError, r"`y\[2\]` is 2, but Bernoulli allows only 0 or 1")
def not_binary():
    pm.Bernoulli("y", pm.Beta("p", 1, 1), observed=[0, 1, 2])


@refused(DataError, r"`y\[1, 0\]` is -1, but Poisson")
def negative_count():
    pm.Poisson("y", pm.HalfNormal("rate"), observed=[[0, 1], [-1, 2]])


@refused(DataError, r"`y\[1\]` is 11, but Binomial allows only whole numbers from 0 to `n`")
def more_than_the_trials():
    pm.Binomial("y", 10, pm.Beta("p", 1, 1), observed=[3, 11])


@refused(DataError, r"`y\[2\]` is 3, but Categorical")
def level_out_of_range():
    pm.Categorical("y", pm.Dirichlet("p", np.ones(3)), observed=[1, 2, 3])


@refused(DataError, r"`y\[0\]` is inf")
def infinite_value():
    pm.Normal("y", pm.Normal("mu"), observed=[np.inf, 1.0])


@refused(DataError, r"`y\[1\]` is 1.5, but Beta")
def outside_a_general_support():
    pm.Beta("y", pm.HalfNormal("a"), 2, observed=[0.5, 1.5])


@refused(DataError, r"`y\[1\]` is 0.2, but Truncated")
def outside_a_truncation():
    pm.Truncated("y", pm.Normal.dist(pm.Normal("mu")), lower=0.5, observed=[0.7, 0.2])


@refused(DataError, r"`y` takes whole numbers, but holds 1.5")
def fraction_in_data():
    pm.Poisson("y", pm.HalfNormal("rate"), observed=pm.Data("counts", [1.0, 1.5]))


@refused(DataError, r"`y\[1, 0\]` and `y\[1, 1\]` a probability of zero in every latent state")
def impossible_in_every_state():
    p = pm.Beta("p", 1, 1)
    pm.Bernoulli("y", pt.stack([[p, 0], [0, p]])[latent(2)], observed=[[1, 0], [1, 1]])


@refused(DataError, r"Unit 1 of `z` has the label \[2\]")
def unknown_label():
    z = pm.Bernoulli("z", 0.5, observed=np.ma.masked_array([0, 2, 0], [0, 0, 1]))
    pm.Normal("y", means()[z], observed=Y[:3])


def split(n=10):
    return pm.Multinomial("z", n, pm.Dirichlet("p", np.ones(3)))


@refused(DataError, r"`y` add up to 9.*`n` of `z`")
def wrong_total():
    ppl_em.Merged("y", split(), into=[0, 0, 1], observed=[4, 5])


@refused(DataError, r"`y` holds the count -1")
def negative_total():
    ppl_em.Merged("y", split(), into=[0, 0, 1], observed=[11, -1])


@refused(ModelError, r"one entry of `into` for each cell of `z`")
def wrong_merges():
    ppl_em.Merged("y", split(), into=[0, 1], observed=[5, 5])


@refused(ModelError, r"`y` has counts of shape \(3,\).*2 totals")
def wrong_number_of_totals():
    ppl_em.Merged("y", split(), into=[0, 0, 1], observed=[5, 3, 2])


@refused(ModelError, r"`y` must merge a latent `pm.Multinomial`")
def merged_twice():
    z = split()
    ppl_em.Merged("y", z, into=[0, 0, 1], observed=[5, 5])
    ppl_em.Merged("x", z, into=[0, 1, 1], observed=[2, 8])


@refused(ModelError, r"a MarkovChain must be the one latent")
def chain_with_another_latent():
    chain = ppl_em.MarkovChain("s", initial=[0.5, 0.5], transition=np.full((2, 2), 0.5), lengths=[12])
    pm.Normal("y", means()[chain] + latent(), observed=Y)


@refused(ModelError, r"MarkovChain has 1 sequences and 12 steps")
def chain_of_the_wrong_shape():
    ppl_em.MarkovChain("s", initial=[0.5, 0.5], transition=np.full((3, 3), 1 / 3), lengths=[12])


@refused(ModelError, r"potential `wall` is minus infinity.*inequalities")
def constraint_that_is_no_inequality():
    mu = pm.Normal("mu")
    pm.Potential("wall", pt.switch((mu < -1) | (mu > 1), 0, -np.inf))
    pm.Normal("y", mu, observed=Y)


@pytest.mark.parametrize(("build", "error", "pattern"), CASES)
def test_refusal(build, error, pattern):
    with pytest.raises(error, match=pattern):
        with pm.Model() as model:
            build()
        ppl_em.fit_em(model)


def test_the_guard_catches_a_wrong_density(monkeypatch):
    monkeypatch.setattr(Poisson, "constant", lambda self, values: 0.0)
    with pm.Model() as model:
        pm.Poisson("y", pm.HalfNormal("rate", shape=2)[latent(4)], observed=[0, 1, 5, 7])
    with pytest.raises(ModelError, match=r"`y`.*misread"):
        ppl_em.fit_em(model)


def test_the_guard_catches_wrong_units(monkeypatch):
    monkeypatch.setattr(units, "_row_owners", lambda site, *_: np.arange(12, dtype=np.int32))
    with pm.Model() as model:
        pm.Normal("y", means()[latent()[::-1]], observed=3 * Y)
    with pytest.raises(ModelError, match="misread"):
        ppl_em.fit_em(model)


@pytest.mark.parametrize(
    ("init", "pattern"),
    [
        ({"nu": 1}, "`nu`, which is no parameter"),
        ({"mu": [1, 2, 3]}, r"`mu`.*shape \(2,\)"),
        ({"pi": 1.5}, "`pi` is outside its support"),
    ],
)
def test_bad_starts(init, pattern):
    with pm.Model() as model:
        pm.Normal("y", means()[latent()], observed=Y)
    with pytest.raises(ModelError, match=pattern):
        ppl_em.fit_em(model, init=init)


def test_random_effects_still_have_a_marginal_model():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, pm.HalfNormal("tau"), shape=2)[latent()], observed=Y)
    assert {rv.name for rv in ppl_em.marginal_model(model).free_RVs} == {"tau", "mu", "pi"}
