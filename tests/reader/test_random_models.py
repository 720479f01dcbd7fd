"""Random small models, put together from the idioms."""

import warnings

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracle import derived_loglik, enumerated_loglik, marginal_loglik, random_parameters

import ppl_em

PICKS = {
    "index": lambda table, z, states: table[z],
    "take": lambda table, z, states: table.take(z, axis=0),
    "switch": lambda table, z, states: pt.switch(
        pt.eq(z, 0), table[0], pt.where(pt.eq(z, 1), table[1], table[states - 1])
    ),
    "indicators": lambda table, z, states: sum(pt.eq(z, k) * table[k] for k in range(states)),
}
SHARING = {
    "free": lambda prior, states, fixed: prior(states),
    "tied": lambda prior, states, fixed: prior(2)[np.minimum(np.arange(states), 1)],
    "fixed": lambda prior, states, fixed: pt.concatenate([[fixed], prior(states - 1)]),
}


def _normal(name, table, x, truth, rng):
    mean = table(lambda k: pm.Normal(f"{name}_mu", 2, 3, shape=k), 0.0) + (
        0 if x is None else pm.Normal(f"{name}_b") * x
    )
    return pm.Normal.dist, {"mu": mean, "tau": pm.Gamma(f"{name}_tau", 4, 4)}, rng.normal(2.5 * truth)


def _poisson(name, table, x, truth, rng):
    rate = table(lambda k: pm.Gamma(f"{name}_mu", 3, 1, shape=k), 1.0) * (
        1 if x is None else pt.exp(pm.Normal(f"{name}_b", 0, 0.3) * x)
    )
    return pm.Poisson.dist, {"mu": rate}, rng.poisson(1 + 4 * truth)


def _binomial(name, table, x, truth, rng):
    if x is None:
        chance = {"p": table(lambda k: pm.Beta(f"{name}_p", 2, 2, shape=k), 0.15)}
    else:
        chance = {"logit_p": table(lambda k: pm.Normal(f"{name}_a", shape=k), -1.5) + pm.Normal(f"{name}_b") * x}
    return pm.Binomial.dist, {"n": 9, **chance}, rng.binomial(9, 0.15 + 0.35 * truth)


def _gamma(name, table, x, truth, rng):
    return (
        pm.Gamma.dist,
        {
            "alpha": 3.0 if x is None else pm.Gamma(f"{name}_a", 6, 2),
            "beta": table(lambda k: pm.Gamma(f"{name}_r", 3, 2, shape=k), 3.0),
        },
        rng.gamma(3, (1 + 2 * truth) / 3),
    )


def _student(name, table, x, truth, rng):
    return (
        pm.StudentT.dist,
        {
            "nu": 5,
            "mu": table(lambda k: pm.Normal(f"{name}_mu", 2, 3, shape=k), 0.0),
            "sigma": pm.Gamma(f"{name}_s", 4, 4),
        },
        3 * truth + rng.standard_t(5, truth.shape),
    )


def _logistic(name, table, x, truth, rng):
    return (
        pm.Logistic.dist,
        {"mu": table(lambda k: pm.Normal(f"{name}_mu", 2, 3, shape=k), 0.0), "s": 0.6},
        rng.logistic(3 * truth, 0.6),
    )


observations = st.fixed_dictionaries(
    {
        "family": st.sampled_from([_normal, _poisson, _binomial, _gamma, _student, _logistic]),
        "pick": st.sampled_from(list(PICKS)),
        "sharing": st.sampled_from(list(SHARING)),
        "layout": st.sampled_from(["one", "rows", "columns", "long"]),
        "covariate": st.booleans(),
        "spoil": st.sampled_from([None, None, "missing", "censored"]),
    }
)
recipes = st.fixed_dictionaries(
    {
        "states": st.integers(2, 3),
        "latent": st.sampled_from(["shares", "sticks", "covariate", "labelled", "chain"]),
        "observations": st.lists(observations, min_size=1, max_size=3),
        "seed": st.integers(0, 10**6),
    }
)


def _latent(kind, states, truth, rng):
    n = len(truth)
    if kind == "chain":
        move = pm.Dirichlet("move", np.full(states, 2.0), shape=(states, states))
        return ppl_em.MarkovChain("z", initial=np.ones(states) / states, transition=move, lengths=[n - 1, 1])
    if kind == "covariate":
        return pm.Categorical("z", logit_p=rng.normal(size=(n, 1)) * pm.ZeroSumNormal("slopes", shape=states))
    if kind == "sticks":
        v = pm.Beta("v", 2, 2, shape=states - 1)
        return pm.Categorical("z", pt.concatenate([v, [1.0]]) * pt.concatenate([[1.0], pt.cumprod(1 - v)]), shape=n)
    known = np.ma.masked_array(truth, np.arange(n) % 4 > 0) if kind == "labelled" else None
    return pm.Categorical("z", pm.Dirichlet("w", np.full(states, 2.0)), shape=n, observed=known)


def build(recipe, n):
    rng, states = np.random.default_rng(recipe["seed"]), recipe["states"]
    truth, units = rng.permutation(np.arange(n) % states), np.arange(n)
    with pm.Model() as model:
        z = _latent(recipe["latent"], states, truth, rng)
        for index, own in enumerate(recipe["observations"]):
            name = f"y{index}"
            item = {"one": units, "rows": units[:, None], "columns": units[None], "long": rng.integers(n, size=2 * n)}[
                own["layout"]
            ]
            shape = {"rows": (n, 2), "columns": (3, n)}.get(own["layout"], item.shape)

            def table(prior, fixed, own=own, item=item):
                return PICKS[own["pick"]](SHARING[own["sharing"]](prior, states, fixed), z[item], states)

            x = rng.normal(size=shape) if own["covariate"] else None
            dist, arguments, y = own["family"](name, table, x, np.broadcast_to(truth[item], shape), rng)
            if own["spoil"] == "censored" and own["family"] in (_normal, _logistic):
                pm.Censored(name, dist(**arguments), lower=-0.5, upper=None, observed=y.clip(-0.5))
            else:
                missing = (np.arange(y.size).reshape(shape) % 3 == 1) & (own["spoil"] == "missing")
                dist.__self__(name, **arguments, observed=np.ma.masked_array(y, missing) if missing.any() else y)
    return model


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )


@seeded(40)
@given(recipes)
def test_derived_marginal_and_enumerated_likelihoods_agree(recipe):
    model = build(recipe, 4)
    at = random_parameters(model, np.random.default_rng(recipe["seed"]))
    latent = "z_unobserved" if recipe["latent"] == "labelled" else "z"
    exact = enumerated_loglik(model, at, **{latent: range(recipe["states"])})
    assert_allclose([derived_loglik(model, at), marginal_loglik(model, at)], exact, rtol=0, atol=1e-9)


@seeded(20)
@given(recipes)
def test_em_never_descends_and_its_posterior_mode_is_pymcs(recipe):
    model = build(recipe, 60)
    fit = ppl_em.fit_em(model, objective="posterior")
    with warnings.catch_warnings(action="ignore", category=ppl_em.EstimateWarning):
        plain = ppl_em.fit_em(model, objective="posterior", starts=2, accelerate=False, max_passes=200)
    for end in (*fit.search.ends, *plain.search.ends):
        assert np.diff(end.heights).min(initial=0) > -1e-9
    assert fit.converged
    assert_allclose(ppl_em.fit_map(model).values, fit.values, rtol=1e-5, atol=1e-5)
