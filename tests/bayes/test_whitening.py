import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats

import ppl_em
from ppl_em.bayes.density import Density
from ppl_em.bayes.modes import find_modes
from ppl_em.bayes.whitening import Whitening
from ppl_em.em.newton import Newton

SIZE = 450


def blocks_and_a_few_directions(rng):
    shared = rng.normal(0, 0.15, (SIZE, 4))
    return linalg.block_diag(*stats.wishart(8, np.eye(3) / 8).rvs(SIZE // 3, rng)) + shared @ shared.T


def no_structure(rng):
    return stats.wishart(SIZE + 20, np.eye(SIZE)).rvs(random_state=rng)


@pytest.mark.parametrize("make", [blocks_and_a_few_directions, no_structure])
def test_no_variance_is_misjudged_by_much(make):
    rng = np.random.default_rng(0)
    root = np.linalg.cholesky(make(rng)) * 10 ** rng.uniform(-4, 4, (SIZE, 1))
    whitening, gradient = Whitening(root), rng.normal(size=SIZE)
    own = whitening.moves(np.eye(SIZE)).T
    assert np.abs(np.log(np.linalg.svd(np.linalg.solve(own, root))[1] ** 2)).max() <= np.log(1.5)
    assert_allclose(whitening.pullback(gradient), gradient @ own, rtol=1e-9, atol=1e-9)
    assert np.allclose(own, root) == (make is no_structure)


def test_many_shares_have_their_exact_posterior():
    counts = np.random.default_rng(0).multinomial(60, [0.2, 0.3, 0.5], SIZE // 2)
    with pm.Model() as model:
        pm.Multinomial("y", 60, pm.Dirichlet("p", np.ones(3), shape=counts.shape), observed=counts)
    draws = ppl_em.sample_posterior(model, draws=500, chains=2)["posterior"]["p"].values.reshape(-1, *counts.shape)
    exact = stats.beta(1 + counts, 62 - counts)
    assert np.abs((draws.mean(axis=0) - exact.mean()) / exact.std()).max() < 5 / np.sqrt(len(draws) / 2)
    assert (draws.std(axis=0) / exact.std()).mean() == pytest.approx(1, abs=0.01)


def test_conjugate_priors_give_the_sampled_mode_in_closed_form(monkeypatch):
    with pm.Model() as model:
        pm.Categorical("a", pm.Dirichlet("shares", np.ones(3)), observed=[0, 1, 1, 2, 2, 2])
        pm.Binomial("b", 10, pm.Beta("chance", 1, 1), observed=3)
        pm.Poisson("c", pm.Gamma("rate", 2, 1), observed=[4, 6])
    fit = ppl_em.fit_em(model)
    monkeypatch.delattr(Newton, "step")
    density = Density(fit.reading.posterior, fit.reading.unconstrained)
    (mode,) = find_modes(fit.reading, density, [fit.values], fit.values)
    # In these coordinates, each mode is the mean of the Dirichlet, Beta or Gamma.
    assert_allclose(mode.values, [2 / 9, 3 / 9, 4 / 9, 4 / 12, 12 / 3])
    assert_allclose(density(mode.position)[1], 0, atol=1e-9)
