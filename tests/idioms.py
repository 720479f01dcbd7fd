"""Ways of writing a model. Each builds a model of `n` units, and returns the values that its latents can take."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import ordered

import ppl_em

IDIOMS = {}


def idiom(build):
    IDIOMS[build.__name__] = build
    return build


def built(name, n, seed=0):
    with pm.Model() as model:
        supports = IDIOMS[name](n, np.random.default_rng(seed))
    return model, supports


def groups(n, states=2):
    return np.arange(n) % states


def clusters(n, rng, states=2):
    return rng.normal(3.0 * groups(n, states), 1.0)


def choice(n, states=2):
    return pm.Categorical("z", pm.Dirichlet("w", np.full(states, 2.0)), shape=n)


def means(shape=2):
    return pm.Normal("mu", 1, 4, shape=shape)


def scale(name="sigma", shape=()):
    return pm.Gamma(name, 6, 5, shape=shape)


def masked(values, rng):
    missing = rng.random(values.shape) < 0.3
    missing.flat[:2] = False, True
    return np.ma.masked_array(values, missing)


TWO = {"z": range(2)}


@idiom
def times_the_latent(n, rng):
    z = pm.Bernoulli("z", pm.Beta("psi", 2, 2), shape=n)
    pm.Bernoulli("y", z[:, None] * pm.Beta("p", 2, 2), observed=rng.binomial(1, 0.6 * groups(n)[:, None], (n, 4)))
    return TWO


@idiom
def sum_of_indicators(n, rng):
    z, mu = choice(n, 3), means(3)
    pm.Normal("y", sum(pt.eq(z, k) * mu[k] for k in range(3)), 1.0, observed=clusters(n, rng, 3))
    return {"z": range(3)}


@idiom
def one_hot(n, rng):
    z = choice(n)
    pm.Normal("y", pt.extra_ops.to_one_hot(z, 2) @ means(), scale(), observed=clusters(n, rng))
    return TWO


@idiom
def unit_on_the_last_axis(n, rng):
    z = choice(n)
    pm.Poisson("y", pm.Gamma("rate", 2, 0.5, shape=(3, 2))[:, z], observed=rng.poisson(1 + 5 * groups(n), (3, n)))
    return TWO


@idiom
def latent_column(n, rng):
    z = pm.Bernoulli("z", pm.Beta("pi", 2, 2), shape=(n, 1))
    p = pm.Beta("p", 2, 2, shape=(2, 4))
    pm.Bernoulli("y", pt.switch(z, p[0], p[1]), observed=rng.binomial(1, 0.15 + 0.7 * groups(n)[:, None], (n, 4)))
    return TWO


@idiom
def long_data(n, rng):
    item, rater = np.concatenate([np.arange(n)] * 3 + [rng.integers(n - 1, size=n)]), np.repeat(np.arange(4), n)
    label = np.where(rng.random(4 * n) < 0.85, item % 2, 1 - item % 2)
    confusion = pm.Dirichlet("confusion", np.full(2, 2.0), shape=(4, 2, 2))
    pm.Categorical("y", confusion[rater, choice(n)[item]], observed=label)
    return TWO


@idiom
def mixed_families(n, rng):
    z = choice(n)
    pm.Normal("a", means()[z], tau=scale("tau", 2)[z], observed=clusters(n, rng))
    pm.Binomial("b", np.arange(n) % 4 + 1, logit_p=pm.Normal("logit", 0, 2, shape=2)[z], observed=groups(n))
    pm.Exponential("c", scale("rate", 2)[z], observed=rng.exponential(1 + groups(n)))
    pm.Gamma("d", mu=scale("mean", 2)[z], sigma=scale("sd"), observed=rng.gamma(3, 0.5, n))
    pm.Multinomial(
        "e", 5, pm.Dirichlet("p", np.full(3, 2.0), shape=(2, 3))[z], observed=rng.multinomial(5, [0.2, 0.3, 0.5], n)
    )
    pm.LogNormal("unrelated", pm.Normal("m"), scale("s"), observed=rng.lognormal(size=n + 2))
    return TWO


@idiom
def two_latents(n, rng):
    a = pm.Bernoulli("a", pm.Beta("pa", 2, 2), shape=n)
    b = pm.Bernoulli("b", pm.Beta("pb", 2, 2, shape=2)[a], shape=n)
    pm.Normal("x", means()[a], 1.0, observed=clusters(n, rng))
    pm.Normal(
        "y", a + pm.Normal("shift", 4, 2) * b, 1.0, observed=rng.normal(groups(n) + 5.0 * (np.arange(n) % 3 == 0))
    )
    return {"a": range(2), "b": range(2)}


@idiom
def skills(n, rng):
    z = pm.Bernoulli("z", pm.Beta("mastery", 2, 2, shape=2), shape=(n, 2))
    needs = np.array([[1, 0], [0, 1], [1, 1]] * 2)
    able = pt.all(z[:, None, :] >= needs, axis=2)
    truth = (rng.integers(2, size=(n, 1, 2)) >= needs).all(axis=2)
    pm.Bernoulli(
        "y",
        pt.where(able, 1 - pm.Beta("slip", 2, 6), pm.Beta("guess", 2, 6)),
        observed=rng.binomial(1, 0.1 + 0.8 * truth),
    )
    return TWO


@idiom
def change_point(n, rng):
    steps = np.arange(5 * n if n < 10 else n)
    z = pm.DiscreteUniform("z", 0, len(steps) - 1)
    pm.Poisson(
        "y",
        pt.switch(z >= steps, scale("early"), scale("late")),
        observed=rng.poisson(np.where(steps < len(steps) / 2, 3, 0.5)),
    )
    return {"z": steps}


@idiom
def latent_count(n, rng):
    z = pm.Binomial("z", 2, pm.Beta("allele", 2, 2), shape=n)
    pm.Normal("y", pm.Normal("base") + pm.Normal("effect", 3, 1) * z, scale(), observed=clusters(n, rng, 3))
    return {"z": range(3)}


@idiom
def no_latent(n, rng):
    x = rng.normal(size=n)
    pm.Bernoulli("y", logit_p=pm.Normal("a") + pm.Normal("b") * x, observed=rng.random(n) < 0.5 + 0.3 * np.tanh(x))
    return {}


@idiom
def normal_mixture(n, rng):
    pm.NormalMixture("y", pm.Dirichlet("w", np.full(2, 2.0)), means(), sigma=scale(shape=2), observed=clusters(n, rng))
    return {}


@idiom
def listed_mixture(n, rng):
    mu = means()
    pm.Mixture(
        "y", pm.Dirichlet("w", np.full(2, 2.0)), [pm.Normal.dist(mu[k], 1) for k in range(2)], observed=clusters(n, rng)
    )
    return {}


@idiom
def unlike_components(n, rng):
    components = [
        pm.Normal.dist(means(()), scale()),
        pm.LogNormal.dist(pm.Normal("m", 1, 1), 0.3),
        pm.Uniform.dist(-20, 20),
    ]
    pm.Mixture("y", pm.Dirichlet("w", np.full(3, 2.0)), components, observed=clusters(n, rng) - 0.5)
    return {}


@idiom
def multivariate_mixture(n, rng):
    chol = pm.LKJCholeskyCov("chol", n=2, eta=3, sd_dist=pm.Gamma.dist(8, 5))[0]
    components = pm.MvNormal.dist(means((2, 2)), chol=chol)
    pm.Mixture(
        "y",
        pm.Dirichlet("w", np.full(2, 2.0)),
        components,
        observed=clusters(n, rng)[:, None] + rng.normal(size=(n, 2)),
    )
    return {}


@idiom
def mixture_within_classes(n, rng):
    z = choice(n)
    pm.ZeroInflatedPoisson(
        "y", 0.8, scale("rate", 2)[z][:, None], observed=rng.poisson(0.5 + 4 * groups(n)[:, None], (n, 3))
    )
    return TWO


def inflated(n, rng):
    return groups(n) * (1 + rng.negative_binomial(3, 0.5, n))


@idiom
def zero_inflated_poisson(n, rng):
    pm.ZeroInflatedPoisson("y", pm.Beta("psi", 2, 2), scale("rate"), observed=inflated(n, rng))
    return {}


@idiom
def zero_inflated_binomial(n, rng):
    pm.ZeroInflatedBinomial("y", pm.Beta("psi", 2, 2), 30, pm.Beta("p", 2, 2), observed=inflated(n, rng))
    return {}


@idiom
def zero_inflated_negative_binomial(n, rng):
    pm.ZeroInflatedNegativeBinomial(
        "y", pm.Beta("psi", 2, 2), mu=scale("mean"), alpha=scale("alpha"), observed=inflated(n, rng)
    )
    return {}


@idiom
def hurdle_poisson(n, rng):
    pm.HurdlePoisson("y", pm.Beta("psi", 2, 2), scale("rate"), observed=inflated(n, rng))
    return {}


@idiom
def hurdle_negative_binomial(n, rng):
    pm.HurdleNegativeBinomial(
        "y", pm.Beta("psi", 2, 2), mu=scale("mean"), alpha=scale("alpha"), observed=inflated(n, rng)
    )
    return {}


@idiom
def hurdle_lognormal(n, rng):
    pm.HurdleLogNormal("y", pm.Beta("psi", 2, 2), means(()), scale(), observed=groups(n) * rng.lognormal(size=n))
    return {}


@idiom
def fixed_and_tied(n, rng):
    z, shared = pm.Categorical("z", [0.3, 0.3, 0.4], shape=n), scale()
    mu = pt.stack([0.0, pm.Normal("a", 3, 2), pm.Normal("b", 6, 2)])
    pm.Normal("y", mu[z], pt.stack([1.0, shared, 2 * shared])[z], observed=clusters(n, rng, 3))
    return {"z": range(3)}


@idiom
def bounded(n, rng):
    z = pm.Bernoulli("z", pm.Uniform("pi", 0.1, 0.9), shape=n)
    p = pt.where(z, pm.Uniform("high", 0.5, 1), pm.TruncatedNormal("low", 0.2, 0.2, lower=0, upper=0.5))
    pm.Binomial("y", 8, p, observed=rng.binomial(8, 0.2 + 0.55 * groups(n)))
    return TWO


@idiom
def ordered_means(n, rng):
    mu = pm.Normal("mu", 3, 4, shape=3, transform=ordered, initval=[0.0, 1.0, 2.0])
    pm.Normal("y", mu[choice(n, 3)], scale(), observed=clusters(n, rng, 3))
    return {"z": range(3)}


@idiom
def ordered_rates(n, rng):
    rate = pm.Gamma("rate", 2, 0.3, shape=2, transform=ordered, initval=[1.0, 2.0])
    pm.Poisson("y", rate[choice(n)], observed=rng.poisson(1 + 7 * groups(n)))
    return TWO


@idiom
def zero_sum(n, rng):
    mu = means(()) + pm.ZeroSumNormal("effect", 3, shape=3)
    pm.Normal("y", mu[choice(n, 3)], scale(), observed=clusters(n, rng, 3))
    return {"z": range(3)}


@idiom
def stick_breaking(n, rng):
    v = pm.Beta("v", 2, 2, shape=2)
    w = pt.concatenate([v, [1.0]]) * pt.concatenate([[1.0], pt.cumprod(1 - v)])
    pm.Normal("y", means(3)[pm.Categorical("z", w, shape=n)], 1.0, observed=clusters(n, rng, 3))
    return {"z": range(3)}


@idiom
def stick_breaking_weights(n, rng):
    w = pm.StickBreakingWeights("w", alpha=2, K=1)
    pm.Normal("y", means()[pm.Categorical("z", w, shape=n)], 1.0, observed=clusters(n, rng))
    return TWO


@idiom
def data_and_dims(n, rng):
    pm.modelcontext(None).add_coords({"row": range(n), "kind": ["low", "high"]})
    exposure = pm.Data("exposure", rng.uniform(1, 3, n), dims="row")
    counts = pm.Data("counts", rng.poisson(2 + 12 * groups(n)), dims="row")
    z = pm.Categorical("z", pm.Dirichlet("w", np.full(2, 2.0), dims="kind"), dims="row")
    rate = pm.Gamma("rate", pm.Data("shape", 2.0), 0.3, dims="kind")
    pm.Poisson("y", pm.Deterministic("mean", exposure * rate[z], dims="row"), observed=counts, dims="row")
    pm.Deterministic("ratio", rate[1] / rate[0])
    return TWO


def vectors(n, rng):
    return 3.0 * groups(n)[:, None] + rng.normal(size=(n, 3)) @ np.triu(np.full((3, 3), 0.6))


@idiom
def precision_matrix(n, rng):
    z = choice(n)
    pm.MvNormal("y", means((2, 3))[z], tau=pm.Wishart("tau", 8, np.eye(3) / 5), observed=vectors(n, rng))
    return TWO


@idiom
def cholesky_factors(n, rng):
    chols = [pm.LKJCholeskyCov(f"chol{k}", n=3, eta=4, sd_dist=pm.Gamma.dist(12, 10))[0] for k in range(2)]
    z = choice(n)
    pm.MvNormal("y", means((2, 3))[z], chol=pt.stack(chols)[z], observed=vectors(n, rng))
    return TWO


@idiom
def diagonal_covariance(n, rng):
    z = choice(n)
    pm.MvNormal("y", means((2, 3))[z], pt.diag(scale(shape=3) ** 2), observed=vectors(n, rng))
    return TWO


@idiom
def spherical_covariance(n, rng):
    z = choice(n)
    pm.MvNormal("y", means((2, 3))[z], scale("variance", 2)[z][:, None, None] * np.eye(3), observed=vectors(n, rng))
    return TWO


@idiom
def structured_covariance(n, rng):
    lags = np.abs(np.subtract.outer(range(3), range(3)))
    pm.MvNormal("y", means((2, 1))[choice(n)], scale() * pm.Beta("rho", 2, 2) ** lags, observed=vectors(n, rng))
    return TWO


@idiom
def covariates_everywhere(n, rng):
    x = np.column_stack([np.ones(n), rng.normal(size=n)])
    logits = pt.concatenate([pt.zeros((n, 1)), x @ pm.Normal("gamma", shape=(2, 1))], axis=1)
    z = pm.Categorical("z", logit_p=logits)
    lines = x @ pm.Normal("beta", 0, 3, shape=(2, 2))
    pm.Normal("y", lines[np.arange(n), z], scale(), observed=clusters(n, rng) + x[:, 1])
    pm.Poisson(
        "c", pt.exp(pm.Normal("a", shape=2)[z] + pm.Normal("b") * x[:, 1]), observed=rng.poisson(1 + 3 * groups(n))
    )
    return TWO


@idiom
def known_labels(n, rng):
    z = pm.Categorical(
        "z", pm.Dirichlet("w", np.full(2, 2.0)), observed=np.ma.masked_array(groups(n), np.arange(n) > 1)
    )
    pm.Normal("y", means()[z], scale(), observed=clusters(n, rng))
    return {"z_unobserved": range(2)}


@idiom
def known_labels_joined_by_hand(n, rng):
    z = pt.concatenate([groups(2), choice(n - 2)])
    pm.Normal("y", means()[z], scale(), observed=clusters(n, rng))
    return TWO


@idiom
def missing_cells(n, rng):
    z = choice(n)
    pm.Normal("x", means((2, 3))[z], 1.0, observed=masked(vectors(n, rng), rng))
    pm.Categorical(
        "y", pm.Dirichlet("p", np.full(3, 2.0), shape=(2, 3))[z], observed=masked(rng.integers(3, size=n), rng)
    )
    return TWO


@idiom
def observed_parent(n, rng):
    z = choice(n)
    x = pm.Normal("x", means()[z], 1.0, observed=clusters(n, rng))
    pm.Normal("y", pm.Normal("slope", shape=2)[z] * x, scale(), observed=rng.normal(size=n))
    return TWO


@idiom
def censored(n, rng):
    z = choice(n)
    pm.Censored(
        "y", pm.Normal.dist(means()[z], scale()), lower=-0.5, upper=3.5, observed=clusters(n, rng).clip(-0.5, 3.5)
    )
    return TWO


@idiom
def truncated(n, rng):
    z = choice(n)
    pm.Truncated(
        "y", pm.Gamma.dist(scale("shape", 2)[z] * 4, 1.0), lower=0.5, observed=0.5 + rng.gamma(2 + 8 * groups(n))
    )
    pm.Truncated("x", pm.Normal.dist(means()[z], 1.0), lower=-4, observed=clusters(n, rng))
    return TWO


@idiom
def heavy_tails(n, rng):
    z = choice(n)
    pm.StudentT(
        "y", nu=pm.Gamma("nu", 3, 0.5), mu=means()[z], lam=scale("lam"), observed=4.0 * groups(n) + rng.standard_t(3, n)
    )
    pm.NegativeBinomial(
        "c", n=scale("n"), p=pm.Beta("p", 2, 2, shape=2)[z], observed=rng.negative_binomial(2, 0.6 - 0.4 * groups(n))
    )
    return TWO


@idiom
def families_with_no_file(n, rng):
    z = choice(n)
    pm.Weibull("a", scale("k", 2)[z], scale("lam", 2)[z], observed=rng.weibull(1.5, n) * (1 + 2 * groups(n)))
    pm.Beta("b", scale("alpha", 2)[z], 2.0, observed=rng.beta(1 + 4 * groups(n), 2))
    pm.VonMises("c", 0.3, scale("kappa"), observed=rng.vonmises(0.3, 2, n))
    pm.Dirichlet("d", scale("conc", (2, 3))[z], observed=rng.dirichlet([2, 2, 2], n))
    return TWO


@idiom
def ordinal(n, rng):
    z = choice(n)
    cuts = pm.Normal("cuts", [-1, 1], 1, transform=ordered)
    pm.OrderedLogistic(
        "y", z * pm.Normal("gap", 2, 1), cuts, observed=rng.binomial(2, 0.25 + 0.5 * groups(n)), compute_p=False
    )
    pm.Normal("x", means()[z], 1.0, observed=clusters(n, rng))
    return TWO


@idiom
def custom_density(n, rng):
    def logp(value, centre):
        return -(value - centre) - pt.exp(centre - value)

    pm.CustomDist("y", means()[choice(n)], logp=logp, observed=rng.gumbel(4.0 * groups(n)))
    return TWO


@idiom
def not_structural(n, rng):
    z = choice(n)
    pm.Normal(
        "y", pt.sort(pm.Normal("mu", [2, 1], 4))[z], pt.maximum(scale(shape=2), 0.4)[z], observed=clusters(n, rng)
    )
    return TWO


@idiom
def shared_between_mean_and_spread(n, rng):
    mu = pm.Gamma("mu", 3, 0.5, shape=2)[choice(n)]
    pm.Normal("y", mu, scale("cv") / 4 * mu, observed=rng.normal(1, 0.2, n) * (2 + 6 * groups(n)))
    return TWO


@idiom
def potential_as_prior(n, rng):
    mu = pm.Flat("mu", shape=2)
    pm.Potential("shrink", -0.05 * (mu**2).sum())
    pm.Normal("y", mu[choice(n)], 1.0, observed=clusters(n, rng))
    return TWO


@idiom
def processing_trees(n, rng):
    detect, guess = pm.Beta("detect", 2, 2), pm.Beta("guess", 2, 2)
    cells = pt.stack([detect, (1 - detect) * guess, (1 - detect) * (1 - guess)])
    ppl_em.Merged("old", pm.Multinomial("z", n, cells), into=[0, 0, 1], observed=[n - n // 4, n // 4])
    ppl_em.Merged("new", pm.Multinomial("v", n, cells), into=[1, 0, 1], observed=[n // 4, n - n // 4])
    return {"z": range(n + 1), "v": range(n + 1)}


def chain(n, initial=None, transition=None, lengths=None):
    initial = pm.Dirichlet("first", np.full(2, 2.0)) if initial is None else initial
    transition = pm.Dirichlet("move", np.full(2, 2.0), shape=(2, 2)) if transition is None else transition
    return ppl_em.MarkovChain("z", initial=initial, transition=transition, lengths=lengths or [n])


def runs(n):
    return np.arange(n) // max(n // 10, 2) % 2


@idiom
def chain_of_mixed_families(n, rng):
    z, x = chain(n, lengths=[1, n - 3, 2]), rng.normal(size=n)
    pm.Normal(
        "y", means()[z] + pm.Normal("slope", shape=2)[z] * x, scale(), observed=masked(rng.normal(3 * runs(n) + x), rng)
    )
    pm.Poisson("c", scale("rate", 2)[z], observed=rng.poisson(1 + 2 * runs(n)))
    return TWO


@idiom
def stationary_tied_chain(n, rng):
    stay = pm.Beta("stay", 3, 2)
    z = chain(n, "stationary", pt.stack([[stay, 1 - stay], [0.5 * (1 - stay), 1 - 0.5 * (1 - stay)]]))
    pm.Normal("y", means()[z], 1.0, observed=rng.normal(3 * runs(n)))
    return TWO


@idiom
def left_to_right_chain(n, rng):
    stay = pm.Beta("stay", 3, 2, shape=2)
    z = chain(n, [1.0, 0, 0], pt.stack([[stay[0], 1 - stay[0], 0], [0, stay[1], 1 - stay[1]], [0, 0, 1]]))
    pm.Normal("y", means(3)[z], 1.0, observed=rng.normal(3.0 * (3 * np.arange(n) // n)))
    return {"z": range(3)}


@idiom
def chain_with_covariates(n, rng):
    leave = pt.sigmoid(pm.Normal("a", -1, 1, shape=2) + pm.Normal("b") * rng.normal(size=(n, 1)))
    move = pt.stack([pt.stack([1 - leave[:, 0], leave[:, 0]], 1), pt.stack([leave[:, 1], 1 - leave[:, 1]], 1)], 1)
    z = chain(n, np.array([[0.5, 0.5], [0.9, 0.1]]), move, [2, n - 2])
    pm.MvNormal(
        "y",
        means((2, 2))[z],
        pm.Wishart("cov", 6, np.eye(2) / 3),
        observed=rng.normal(3 * runs(n)[:, None], size=(n, 2)),
    )
    return TWO


@idiom
def chain_with_known_states(n, rng):
    labels = np.ma.masked_array(runs(n), np.arange(n) % 4 > 0)
    z = chain(n)
    pm.Categorical("label", pt.eye(2)[z], observed=labels)
    pm.Normal("y", means()[z], 1.0, observed=rng.normal(3 * runs(n)))
    return TWO
