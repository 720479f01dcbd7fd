"""One set of checks, run over every family."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from oracle import derived_loglik, enumerated_loglik, flat, numerical_gradient, random_parameters
from scipy import optimize

import ppl_em
from ppl_em.em.m_step import Memory, MStep
from ppl_em.likelihood.families import FAMILIES
from ppl_em.reader.reading import read


def positive(name):
    return pm.Gamma(name, 4, 2, shape=2)


def real(name, *core):
    return pm.Normal(name, shape=(2, *core))


def chances():
    return pm.Dirichlet("p", np.ones(3), shape=(2, 3))


# For each family: how to observe `y` given `z`, and how to draw `n` values.
EXAMPLES = {
    "bernoulli": (
        lambda z, y: pm.Bernoulli("y", pm.Beta("p", 2, 2, shape=2)[z], observed=y),
        lambda r, n: r.integers(2, size=n),
    ),
    "binomial": (
        lambda z, y: pm.Binomial("y", 6, pm.Beta("p", 2, 2, shape=2)[z], observed=y),
        lambda r, n: r.integers(7, size=n),
    ),
    "categorical": (lambda z, y: pm.Categorical("y", chances()[z], observed=y), lambda r, n: r.integers(3, size=n)),
    "multinomial": (
        lambda z, y: pm.Multinomial("y", 4, chances()[z], observed=y),
        lambda r, n: r.multinomial(4, [0.2, 0.3, 0.5], n),
    ),
    "poisson": (lambda z, y: pm.Poisson("y", positive("mu")[z], observed=y), lambda r, n: r.poisson(3, n)),
    "exponential": (
        lambda z, y: pm.Exponential("y", positive("lam")[z], observed=y),
        lambda r, n: r.exponential(size=n),
    ),
    "gamma": (
        lambda z, y: pm.Gamma("y", positive("a")[z], positive("b")[z], observed=y),
        lambda r, n: r.gamma(2, size=n),
    ),
    "normal": (lambda z, y: pm.Normal("y", real("mu")[z], positive("s")[z], observed=y), lambda r, n: r.normal(size=n)),
    "lognormal": (
        lambda z, y: pm.LogNormal("y", real("mu")[z], tau=positive("t")[z], observed=y),
        lambda r, n: r.lognormal(size=n),
    ),
    "multivariate_normal": (
        lambda z, y: pm.MvNormal(
            "y", real("mu", 5)[z], pm.Wishart("cov", 7, np.eye(5) / 7, shape=(2, 5, 5))[z], observed=y
        ),
        lambda r, n: r.normal(size=(n, 5)),
    ),
    "t": (
        lambda z, y: pm.StudentT("y", positive("nu")[z], mu=real("mu")[z], sigma=positive("s")[z], observed=y),
        lambda r, n: r.standard_t(2, n),
    ),
    "negative_binomial": (
        lambda z, y: pm.NegativeBinomial("y", mu=positive("mu")[z], alpha=positive("a")[z], observed=y),
        lambda r, n: r.negative_binomial(1, 0.2, n),
    ),
}
NO_CLOSED_FORM = {"gamma", "t", "negative_binomial"}
each_family = pytest.mark.parametrize("name", FAMILIES)


def example(name, n, repeats=1):
    observe, draw = EXAMPLES[name]
    y = np.repeat(draw(np.random.default_rng(0), n), repeats, axis=0)
    with pm.Model() as model:
        observe(pm.Bernoulli("z", pm.Beta("pi", 2, 2), shape=len(y)), y)
    return model, random_parameters(model, np.random.default_rng(1), spread=0.2)


@each_family
def test_density_is_pymcs_and_takes_the_fast_path(name):
    model, at = example(name, 4)
    assert derived_loglik(model, at) == pytest.approx(enumerated_loglik(model, at, z=range(2)), abs=1e-10)
    assert read(model).problem.parts[0].factors[-1].family is FAMILIES[name]


@each_family
def test_gradient_matches_differences(name):
    model, at = example(name, 700)
    reading = read(model)
    values = flat(reading, at)
    exact = numerical_gradient(lambda v: reading.problem.expect(v).loglik, values)
    assert_allclose(reading.problem.expect(values).gradient, exact, rtol=1e-6, atol=1e-5)


@each_family
def test_m_step_reaches_the_numerical_maximum(name):
    model, at = example(name, 200)
    reading = read(model)
    problem, space, values = reading.problem, reading.space, flat(reading, at)
    context, m_step, memory = problem.expect(values).context, MStep(problem), Memory()
    assert m_step.has_numerical == (name in NO_CLOSED_FORM)
    with np.errstate(all="ignore"):
        best = optimize.minimize(
            lambda x: -problem.surrogate(space.at(x), context)[0], space.to_coordinates(values), jac="3-point", tol=1e-9
        )
        for _ in range(30 if m_step.has_numerical else 1):
            values = m_step(problem, values, context, memory)
    assert problem.surrogate(values, context)[0] == pytest.approx(-best.fun, abs=1e-7)


@each_family
def test_weights_equal_repeated_rows(name):
    weights = np.random.default_rng(2).integers(4, size=30)
    (model, at), (repeated, _) = example(name, 30), example(name, 30, weights)
    first, second = (reading.problem.expect(flat(reading, at)) for reading in (read(model, weights), read(repeated)))
    assert first.loglik == pytest.approx(second.loglik, rel=1e-12)
    assert_allclose(first.gradient, second.gradient, rtol=1e-10)


@pytest.mark.parametrize("form", ["tau", "chol"])
def test_every_form_of_a_covariance_is_closed_and_gives_one_fit(form):
    y = np.random.default_rng(3).normal(np.repeat([0, 4], 60)[:, None], size=(120, 3))

    def fitted(form):
        with pm.Model() as model:
            z = pm.Bernoulli("z", pm.Beta("pi", 1, 1), shape=120)
            if form == "chol":
                matrices = pm.math.stack(
                    [pm.LKJCholeskyCov(f"m{k}", n=3, eta=1, sd_dist=pm.HalfNormal.dist(3))[0] for k in (0, 1)]
                )
            else:
                matrices = pm.Wishart("m", 5, np.eye(3), shape=(2, 3, 3))
            pm.MvNormal("y", real("mu", 3)[z], **{form: matrices[z]}, observed=y)
        return ppl_em.fit_em(model)

    assert fitted(form).loglik == pytest.approx(fitted("cov").loglik, abs=1e-9)
    assert "Newton" not in fitted(form).explain() and len(fitted(form).swaps) == 1


def test_a_negative_binomial_with_no_overdispersion_runs_to_the_poisson():
    y = np.random.default_rng(4).binomial(10, 0.4, 300)
    with pm.Model() as model:
        pm.NegativeBinomial("y", mu=pm.HalfNormal("mu", 10), alpha=pm.HalfNormal("alpha", 100), observed=y)
    fit = ppl_em.fit_em(model)
    assert float(fit.estimates["mu"]) == pytest.approx(y.mean(), abs=1e-6)
    assert float(fit.standard_errors["mu"]) == pytest.approx(np.sqrt(y.mean() / 300), rel=1e-4)
    assert np.isnan(fit.standard_errors["alpha"]) and [finding.kind for finding in fit.findings] == ["boundary"]
