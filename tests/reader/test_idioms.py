"""Every way of writing a model, through the likelihood, EM, the MAP, the posterior and the report."""

import tracemalloc

import numpy as np
import pymc as pm
import pytest
from idioms import IDIOMS, built, choice, clusters, means
from numpy.testing import assert_allclose
from oracle import derived_loglik, enumerated_loglik, marginal_loglik, random_parameters
from pytensor.assumptions import assume
from pytensor.gradient import disconnected_grad, zero_grad

import ppl_em


@pytest.mark.parametrize("name", IDIOMS)
def test_three_routes_give_one_likelihood(name):
    model, supports = built(name, {"processing_trees": 2, "skills": 3, "two_latents": 3}.get(name, 5))
    parameters = random_parameters(model, np.random.default_rng(1))
    exact = enumerated_loglik(model, parameters, **supports)
    assert np.isfinite(exact)
    assert derived_loglik(model, parameters) == pytest.approx(exact, abs=1e-9)
    assert marginal_loglik(model, parameters) == pytest.approx(exact, abs=1e-9)


@pytest.mark.parametrize("name", IDIOMS)
def test_em_map_posterior_and_report(name, tmp_path):
    model, _ = built(name, 90)
    comparison = ppl_em.compare(model, draws=200, chains=2)
    assert comparison.em.converged
    for end in comparison.em.search.ends:
        assert not end.usable or np.diff(end.heights).min(initial=0) > -1e-8
    by_em = ppl_em.fit_em(model, objective="posterior")
    assert by_em.search.best.objective == pytest.approx(comparison.map.log_posterior, abs=1e-6)
    table = comparison.table.dropna(subset="r_hat")
    assert_allclose(table["map"], table["mean"], rtol=0, atol=3 * table["sd"].max())
    assert table["r_hat"].max() < 1.1
    assert "<img" in comparison.save(tmp_path).read_text()


@pytest.mark.parametrize("noted", [zero_grad, disconnected_grad, lambda mu: assume(mu, unique_indices=False)])
def test_notes_to_pytensor_change_nothing(noted):
    def fitted(wrap):
        with pm.Model() as model:
            pm.Normal("y", wrap(means()[choice(50)]), 1.0, observed=clusters(50, np.random.default_rng(0)))
        return ppl_em.fit_em(model)

    plain, wrapped = fitted(lambda mu: mu), fitted(noted)
    assert_allclose(wrapped.table, plain.table, rtol=1e-6)
    assert wrapped.explain() == plain.explain()


@pytest.mark.parametrize(("name", "copies"), [("unit_on_the_last_axis", 10), ("cholesky_factors", 4)])
def test_the_guard_takes_a_few_copies_of_the_data_at_most(name, copies):
    model, _ = built(name, 30_000)
    reading = ppl_em.fit_em(model, starts=1).reading
    tracemalloc.start()
    reading.guard(reading.space.arbitrary())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < copies * 8 * 3 * 30_000
