"""Neighbouring units with the same gaps are read as lines."""

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from idioms import chain, choice, groups, means, runs, scale
from numpy.testing import assert_allclose
from oracle import derived_loglik, marginal_loglik, random_parameters

import ppl_em
from ppl_em.likelihood import alike, points

N = 1500


def with_gaps(values, share, rng):
    return np.ma.masked_array(values, rng.random(values.shape) < share)


def vectors(rng):
    y = with_gaps(rng.normal(3.0 * groups(N)[:, None], 1, (N, 5)), 0.15, rng)
    pm.MvNormal("y", means((2, 5))[choice(N)], pm.Wishart("cov", 8, np.eye(5) / 5), observed=y)


def separate_columns(rng):
    z = choice(N)
    pm.Normal("a", means()[z], scale(), observed=with_gaps(rng.normal(3.0 * groups(N)), 0.3, rng))
    pm.LogNormal("b", pm.Normal("m", shape=2)[z], 1, observed=with_gaps(rng.lognormal(groups(N)), 0.3, rng))
    pm.Poisson("c", scale("rate", 2)[z], observed=rng.poisson(1 + 3 * groups(N)))


def rounded_by_site(rng):
    site = rng.integers(3, size=N)
    y = rng.normal(4.0 * groups(N) + site).round(2)
    pm.Normal("y", means((3, 2))[site, choice(N)], scale(), observed=y)


def regression(rng):
    x, z = rng.normal(size=N), choice(N)
    y = with_gaps(rng.normal(4.0 * groups(N) + x), 0.2, rng)
    pm.Normal("y", means()[z] + pm.Normal("slope", shape=2)[z] * x, scale(), observed=y)


def series(rng):
    pm.Normal("y", means()[chain(N)], scale(), observed=with_gaps(rng.normal(3.0 * runs(N)), 0.03, rng))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("build", [vectors, separate_columns, rounded_by_site, regression, series])
def test_pieces_give_what_single_points_do(build, weighted, monkeypatch):
    rng = np.random.default_rng(0)
    with pm.Model() as model:
        build(rng)
    weights = rng.integers(4, size=N) if weighted and build is not series else None
    at = random_parameters(model, rng)
    assert derived_loglik(model, at, weights) == pytest.approx(marginal_loglik(model, at, weights), rel=1e-11)
    fit = ppl_em.fit_em(model, weights=weights)
    for module in (alike, points):
        monkeypatch.setattr(module, "SHORTEST_PIECE", np.inf)
    one_by_one = ppl_em.fit_em(model, weights=weights)
    assert len(fit.problem.parts[0].design.pieces) > 0 == len(one_by_one.problem.parts[0].design.pieces)
    assert_allclose(fit.table, one_by_one.table, rtol=1e-5)
    xr.testing.assert_allclose(fit.latent, one_by_one.latent, atol=1e-7)
