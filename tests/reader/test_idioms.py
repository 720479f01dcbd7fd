"""Every way of writing a model, through the likelihood, EM, the MAP, the posterior and the report."""

import numpy as np
import pytest
from idioms import IDIOMS, built
from numpy.testing import assert_allclose
from oracle import derived_loglik, enumerated_loglik, marginal_loglik, random_parameters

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
