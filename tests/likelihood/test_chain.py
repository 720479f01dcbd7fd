import itertools

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import flat, kinds, marginal_loglik, message, numerical_gradient
from ppl_em.models import hidden_markov
from scipy import stats
from scipy.special import logsumexp

import ppl_em
from ppl_em.analysis.latent import latent_expectations, most_likely_states
from ppl_em.likelihood import threads
from ppl_em.likelihood.latents import chain, windows
from ppl_em.reader import interpreted
from ppl_em.reader.reading import read

AT = {
    "initial": np.array([0.3, 0.7]),
    "transition": np.array([[0.85, 0.15], [0.2, 0.8]]),
    "mu": np.array([0.2, 2.5]),
    "sigma": np.array([0.9, 1.3]),
}


def series(n, seed):
    rng = np.random.default_rng(seed)
    return rng.normal(3.0 * (np.cumsum(rng.random(n) < 0.1) % 2))


def hmm(y, **options):
    return hidden_markov.model(pd.DataFrame({"y": y}), **options)


def all_paths(y, initial, transition, mu, sigma):
    paths = np.array(list(itertools.product(range(len(mu)), repeat=len(y))))
    with np.errstate(divide="ignore"):
        prior = np.log(initial[paths[:, 0]]) + np.log(transition[paths[:, :-1], paths[:, 1:]]).sum(axis=1)
    return paths, prior + np.nansum(stats.norm.logpdf(y, mu[paths], sigma[paths]), axis=1)


@pytest.mark.parametrize("seed", range(6))
def test_short_chains_match_enumeration(seed):
    rng = np.random.default_rng(seed)
    transition = rng.dirichlet(np.ones(3), 3)
    if seed % 2:
        transition = np.triu(transition) / np.triu(transition).sum(axis=1, keepdims=True)
    y = np.where(np.arange(7) == seed + 1, np.nan, rng.normal(0, 3, 7))
    initial, at = rng.dirichlet(np.ones(3)), {"mu": rng.normal(0, 3, 3), "sigma": rng.uniform(0.5, 2, 3)}
    with pm.Model() as model:
        z = ppl_em.MarkovChain("z", initial=initial, transition=transition, lengths=[7])
        pm.Normal("y", pm.Normal("mu", shape=3)[z], pm.HalfNormal("sigma", shape=3)[z], observed=y)
    reading, (paths, joint) = read(model), all_paths(y, initial, transition, **at)
    values = flat(reading, at)
    assert_allclose([reading.problem.expect(values).loglik, marginal_loglik(model, at)], logsumexp(joint), rtol=1e-12)
    smoothed = np.tensordot(np.exp(joint - logsumexp(joint)), np.eye(3)[paths], axes=1)
    assert_allclose(latent_expectations(reading, values)["z"], smoothed, atol=1e-12)
    assert_array_equal(most_likely_states(reading, values)["z"], paths[joint.argmax()])


def test_ragged_sequences_with_gaps():
    pieces = [series(n, n) for n in (1, 2, 7, 200)]
    pieces[3][np.random.default_rng(19).random(200) < 0.1] = np.nan
    table = pd.DataFrame({"who": np.repeat(list("dcba"), [1, 2, 7, 200]), "y": np.concatenate(pieces)})
    reading = read(hidden_markov.model(table, sequence="who"))
    filtered, exact = AT["initial"], sum(logsumexp(all_paths(piece, **AT)[1]) for piece in pieces[:3])
    for value in pieces[3]:
        filtered = filtered * (1 if np.isnan(value) else stats.norm.pdf(value, AT["mu"], AT["sigma"]))
        filtered, exact = filtered / filtered.sum() @ AT["transition"], exact + np.log(filtered.sum())
    values = flat(reading, AT)
    assert reading.problem.expect(values).loglik == pytest.approx(exact, abs=1e-10)
    assert_allclose(
        reading.problem.expect(values).gradient,
        numerical_gradient(lambda v: reading.problem.expect(v).loglik, values),
        rtol=1e-6,
    )


def test_a_state_too_unlikely_to_represent_can_be_the_only_way_on():
    y, transition = np.array([0, 100, 0, 0, 0.0]), np.array([[0.5, 0.5], [0, 1]])
    with pm.Model() as model:
        z = ppl_em.MarkovChain("z", initial=[1, 0], transition=transition, lengths=[5])
        pm.Normal("y", pm.Normal("mu", shape=2)[z], 1, observed=y)
    mu = np.array([0, 100.0])
    exact = logsumexp(all_paths(y, np.array([1.0, 0]), transition, mu, np.ones(2))[1])
    assert read(model).problem.expect(mu).loglik == pytest.approx(exact, rel=1e-12)


def test_checkpoints_change_nothing(monkeypatch):
    table = pd.DataFrame({"who": np.repeat([0, 1, 2], [1024, 1500, 700]), "y": series(3224, 1)})
    reading = read(hidden_markov.model(table, sequence="who"))
    values = flat(reading, AT)
    whole, smoothed = reading.problem.expect(values), reading.problem.responsibilities(values)
    monkeypatch.setattr(windows, "HELD", 1024)
    assert reading.problem.expect(values).loglik == pytest.approx(whole.loglik, rel=1e-13)
    assert_allclose(reading.problem.expect(values).gradient, whole.gradient, rtol=1e-10)
    assert_allclose(reading.problem.responsibilities(values), smoothed, atol=1e-13)


def test_a_long_chain_is_screened_on_stretches_and_recovers_the_truth():
    table = ppl_em.fit_em(hmm(series(200_000, 2))).table
    truth = pd.Series(
        {"transition[0, 0]": 0.9, "transition[1, 1]": 0.9, "mu[0]": 0, "mu[1]": 3, "sigma[0]": 1, "sigma[1]": 1}
    )
    assert ((table["em"] - truth).abs() / table["em_se"])[truth.index].max(skipna=False) < 4


def test_a_sparse_prior_gives_no_nan():
    y = np.zeros(1000, int)
    y[200:210] = y[700:710] = 1
    with pm.Model() as model:
        first, move = pm.Dirichlet("first", [0.5, 0.5]), pm.Dirichlet("move", [0.5, 0.5], shape=(2, 2))
        z = ppl_em.MarkovChain("z", initial=first, transition=move, lengths=[1000])
        pm.Bernoulli("y", pm.Beta("p", 1, 1, shape=2)[z], observed=y)
    fit = ppl_em.fit_em(model, objective="posterior")
    assert fit.converged and all(((array >= 0) & (array <= 1)).all() for array in fit.estimates.values())
    assert "unbounded at that edge" in message(fit, "boundary")
    table = ppl_em.compare(model, draws=300).table
    assert np.isfinite(table[["em", "map", "mean", "sd"]]).all(axis=None) and table["r_hat"].max() < 1.05
    assert table["mean"]["p[1]"] > 0.8 and table["mean"]["p[0]"] < 0.01


def test_an_empty_state_stays_finite_and_is_flagged():
    start = {"initial": np.ones(3) / 3, "transition": np.ones((3, 3)) / 3, "mu": [-1, 1, 1000], "sigma": 1}
    with pytest.warns(ppl_em.EstimateWarning, match="State 2 of `z` is empty"):
        fit = ppl_em.fit_em(hmm(np.random.default_rng(8).normal(size=200), states=3), init=start)
    assert all(np.isfinite(array).all() for array in fit.estimates.values())
    assert_allclose(fit.estimates["transition"].sum("next_state"), 1)
    assert "State 2 of `z` is empty" in message(fit, "degenerate")


def test_an_outlier_fails_starts_and_not_the_forward_pass():
    y = series(500, 9)
    y[0] = 100
    reading = read(hmm(y))
    assert reading.problem.expect(flat(reading, AT)).loglik == pytest.approx(marginal_loglik(hmm(y), AT), rel=1e-12)
    try:
        fit = ppl_em.fit_em(hmm(y), starts=10)
        account = message(fit, "degenerate")
        assert fit.converged and "degenerate" in kinds(fit) and "of 10 starts collapsed" in account
    except ppl_em.ModelError as error:
        account = str(error)
        assert "All 10 starts failed" in account
    assert "y[0]" in account


def test_markov_chain_is_a_pymc_distribution():
    distribution = ppl_em.MarkovChain.dist(AT["initial"], AT["transition"], lengths=[2] * 20_000)
    with interpreted.interpreting():
        pairs = pm.draw(distribution, random_seed=0).reshape(-1, 2)
    shares = np.bincount(pairs @ [2, 1]) / len(pairs)
    assert_allclose(shares, (AT["initial"][:, None] * AT["transition"]).ravel(), atol=0.012)
    short = ppl_em.MarkovChain.dist(AT["initial"], AT["transition"], lengths=[3, 1])
    assert interpreted.function([], [pm.logp(short, [0, 1, 1, 0])])()[0] == pytest.approx(
        np.log(0.3 * 0.15 * 0.8 * 0.3)
    )


def test_a_fully_observed_chain_is_counted():
    path = np.array([0, 0, 1, 1, 1, 0, 1, 0, 0, 0])
    with pm.Model() as model:
        ppl_em.MarkovChain(
            "z", initial=[0.5, 0.5], transition=pm.Dirichlet("move", [1, 1], shape=(2, 2)), lengths=[10], observed=path
        )
    assert_allclose(ppl_em.fit_em(model).estimates["move"], [[0.6, 0.4], [0.5, 0.5]], atol=1e-8)


def test_a_partly_observed_chain_keeps_its_known_states():
    y, known = series(8, 3), np.ma.masked_array([1, 0, 0, 0, 0, 0, 0, 1], [0, 1, 1, 1, 0, 1, 1, 0])
    with pm.Model() as model:
        z = ppl_em.MarkovChain("z", initial=AT["initial"], transition=AT["transition"], lengths=[8], observed=known)
        pm.Normal("y", pm.Normal("mu", shape=2)[z], AT["sigma"][0], observed=y)
    paths, joint = all_paths(y, **(AT | {"sigma": AT["sigma"][[0, 0]]}))
    exact = logsumexp(joint[(paths == known).filled(True).all(axis=1)])
    assert_allclose([read(model).problem.expect(AT["mu"]).loglik, marginal_loglik(model, {"mu": AT["mu"]})], exact)


def test_drawn_paths_follow_the_joint_posterior():
    y = np.array([0.3, np.nan, 2.0, 1.4])
    at = {"initial": [0.3, 0.7], "transition": [[0.8, 0.2], [0.4, 0.6]], "mu": [0.0, 2.0], "sigma": [1.0, 1.0]}
    reading, paths = read(hmm(y)), np.indices((2,) * 4).reshape(4, -1).T
    exact = np.take(at["initial"], paths[:, 0]) * np.array(at["transition"])[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    exact *= np.exp(-0.5 * np.nansum((y - 2 * paths) ** 2, axis=1))
    (part,), (coefficients,) = reading.problem.parts, reading.problem.coefficients(flat(reading, at))
    rng = np.random.default_rng(0)
    drawn = [part.drawn_states(coefficients, rng) @ [8, 4, 2, 1] for _ in range(4000)]
    assert_allclose(np.bincount(drawn, minlength=16) / 4000, exact / exact.sum(), atol=0.03)


@pytest.mark.parametrize(("stay", "apart"), [(0.9, 2.0), (0.99999, 0.01)])
def test_windows_and_threads_change_nothing(stay, apart, monkeypatch):
    """The second chain remembers for longer than windows overlap."""
    monkeypatch.setattr(windows, "_COUNTED_PER_OVERLAP", 3)
    monkeypatch.setattr(threads, "_LEAST_SHARE", 1)
    y = series(9000, 3)
    at = {"initial": [0.3, 0.7], "transition": [[stay, 1 - stay], [1 - stay, stay]], "mu": [1, 1 + apart], "sigma": 2}
    reading = read(hmm(y))
    with threads.allowing(3):
        windowed = reading.problem.expect(flat(reading, at))
    monkeypatch.setattr(chain, "_OVERLAP", len(y))
    whole = reading.problem.expect(flat(reading, at))
    assert windowed.loglik == pytest.approx(whole.loglik, rel=1e-13)
    assert_allclose(windowed.context, whole.context, rtol=1e-10)


@pytest.mark.parametrize("seed", range(10))
def test_long_chains_match_a_plain_recursion(seed):
    """With any number of states, sequences that begin anywhere in a window, and moves that change from step to step."""
    rng = np.random.default_rng(seed)
    states, lengths = int(rng.integers(2, 12)), rng.integers(1, 1500, rng.integers(1, 7))
    steps, begins = lengths.sum(), np.cumsum(lengths) - lengths
    y, mu, initial = rng.normal(0, 3, steps), rng.normal(0, 3, states), rng.dirichlet(np.ones(states))
    matrices = rng.dirichlet(np.full(states, 0.5), (1 + 2 * (seed % 2), states))
    moves = matrices[rng.integers(len(matrices), size=steps)]
    with pm.Model() as model:
        z = ppl_em.MarkovChain("z", initial=initial, transition=moves if seed % 2 else matrices[0], lengths=lengths)
        pm.Normal("y", pm.Flat("mu", shape=states)[z], 1, observed=y)
    moves[begins] = initial
    densities, filtered, totals = stats.norm.pdf(y[:, None], mu), [initial], []
    for move, density in zip(moves, densities, strict=True):
        totals.append(filtered[-1] @ move @ density)
        filtered.append(filtered[-1] @ move * density / totals[-1])
    onward = [np.ones(states)]
    for move, density, total in zip(moves[:0:-1], densities[:0:-1], totals[:0:-1], strict=True):
        onward.append(move @ (density * onward[-1]) / total)
    smoothed, problem = np.array(filtered[1:]) * onward[::-1], read(model).problem
    assert problem.expect(mu).loglik == pytest.approx(np.log(totals).sum(), rel=1e-12)
    assert_allclose(problem.responsibilities(mu)[0], smoothed, atol=1e-11)
    assert_allclose(problem.expect(mu).gradient, (smoothed * (y[:, None] - mu)).sum(axis=0), atol=1e-8)


@pytest.mark.parametrize("overlap", [128, 512])
def test_windows_tile_a_chain_of_any_length(overlap):
    for steps in range(1, 40_000, 37):
        starts, cuts, counted_from, counted_to, _ = windows.windows_of(steps, 3, overlap)
        edges = starts[:, None] + cuts
        assert not ((edges[:, :-1] < 0) & (edges[:, 1:] > 0)).any()
        assert_array_equal(edges[:, counted_from], [0, *edges[:-1, counted_to]])
        assert edges[-1, counted_from] < steps <= edges[-1, counted_to]


def test_moves_that_follow_a_covariate_have_the_right_gradient():
    y, x = series(3000, 4), np.random.default_rng(4).normal(size=3000)
    with pm.Model() as model:
        stay = pm.math.sigmoid(pm.Flat("a", shape=2) + pm.Flat("b", shape=2) * x[:, None])[:, :, None]
        moves = stay * np.eye(2) + (1 - stay) * (1 - np.eye(2))
        z = ppl_em.MarkovChain("z", initial=[0.5, 0.5], transition=moves, lengths=[1800, 1200])
        pm.Normal("y", 3.0 * z, 1, observed=y)
    problem, values = read(model).problem, np.array([1.5, 2.5, 0.3, -0.4])
    exact = numerical_gradient(lambda at: problem.expect(at).loglik, values)
    assert_allclose(problem.expect(values).gradient, exact, rtol=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_one_sequence_identifies_its_initial_distribution(seed):
    rng = np.random.default_rng(0)
    y = rng.normal(3.0 * (np.cumsum((rng.random(600) < 0.1) * rng.integers(1, 4, 600)) % 4))
    assert ppl_em.fit_em(hmm(y, states=4), starts=4, seed=seed).identifiability.identified
