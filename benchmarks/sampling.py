"""Effective draws a second, against models marginalised by hand in PyMC and sampled by nutpie."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import arviz as az
import numpy as np
import nutpie
import pymc as pm
import pytensor
import pytensor.tensor as pt
from ppl_em.models import mixture
from problems import Problem, chain, latent_classes, normal_mixture

import ppl_em
from ppl_em.progress import reporting_to

ROWS, CHAINS, DRAWS = 50_000, 2, 500
BRIEF = {"tune": 100, "draws": 80}


def by_hand(problem: Problem) -> tuple[Any, list[str]]:
    """With our model's priors, and the names of its parameters."""
    y, states = problem.y, problem.states
    with pm.Model() as model:
        if problem.kind == "classes":
            weight, p = pm.Dirichlet("weight", np.ones(states)), pm.Beta("p", 1, 1, shape=(states, y.shape[1]))
            evidence = y.astype(float) @ pm.math.logit(p).T + pt.log1p(-p).sum(axis=1) + pt.log(weight)
            pm.Potential("y", pt.logsumexp(evidence, axis=1).sum())
            return model, ["weight", "p"]
        mu = pm.Normal("mu", y.mean(), 3 * y.std(), shape=states)
        sigma = pm.LogNormal("sigma", np.log(y.std()) - 1, 1.5, shape=states)
        if problem.kind == "normal":
            pm.NormalMixture("y", pm.Dirichlet("weight", np.ones(states)), mu, sigma, observed=y[:, 0])
            return model, ["weight", "mu", "sigma"]
        initial = pm.Dirichlet("initial", np.ones(states))
        transition = pm.Dirichlet("transition", np.ones(states), shape=(states, states))

        def step(density: Any, predicted: Any, moves: Any) -> tuple[Any, Any]:
            joint = predicted * density
            return (joint / joint.sum()) @ moves, joint.sum()

        densities = pt.exp(pm.logp(pm.Normal.dist(mu, sigma), y))
        _, totals = pytensor.scan(step, [densities], [initial, None], [transition], return_updates=False)
        pm.Potential("y", pt.log(totals).sum())
    return model, ["initial", "transition", "mu", "sigma"]


def least_ess(tree: Any, names: list[str]) -> float:
    return min(float(array.min()) for array in az.ess(tree, var_names=names).dataset.values())


def ours(problem: Problem) -> tuple[Any, float, float]:
    """The draws, and the seconds of the whole call and of sampling alone."""
    spent = dict.fromkeys(["Sampling"], 0.0)

    @contextmanager
    def clock(description: str, steps: int | None) -> Iterator[Any]:
        begun = time.perf_counter()
        yield lambda done: None
        spent[description] = spent.get(description, 0) + time.perf_counter() - begun

    ppl_em.compare(mixture.model(mixture.example()), draws=20)
    ppl_em.fit_em(problem.model, init=problem.init)
    begun = time.perf_counter()
    with reporting_to(clock):
        tree = ppl_em.sample_posterior(problem.model, chains=CHAINS, draws=DRAWS)
    return tree, time.perf_counter() - begun, spent["Sampling"]


def posterior() -> Iterator[tuple[Any, ...]]:
    """The peer starts at our posterior mean, so that it has no labels to lose and no way to find."""
    for problem in (normal_mixture(ROWS, 1, 3, 3), latent_classes(ROWS, 20, 4, 0.2), chain(ROWS, 3)):
        (model, names), (tree, whole, sampling) = by_hand(problem), ours(problem)
        means, sds = (getattr(tree["posterior"].dataset, name)(("chain", "draw")) for name in ("mean", "std"))
        start, rates = {name: means[name].values for name in names}, []
        nutpie.compile_pymc_model(model, initial_points=start, jitter_rvs=set())
        # A scan over the chain is so slow that the peer gets one short run, and is not charged for tuning it.
        is_slow, settings = problem.kind == "chain", {"chains": CHAINS, "draws": DRAWS, "seed": 0}
        for adaptation in ("low_rank",) if is_slow else ("diag", "low_rank"):
            begun = time.perf_counter()
            compiled = nutpie.compile_pymc_model(model, initial_points=start, jitter_rvs=set())
            ready = time.perf_counter()
            theirs = nutpie.sample(
                compiled, adaptation=adaptation, progress_bar=False, **settings | (BRIEF if is_slow else {})
            )
            seconds, ess = time.perf_counter() - ready, least_ess(theirs, names)
            if is_slow:
                kept, tuning = (
                    float(theirs[group]["n_steps"].sum()) for group in ("sample_stats", "warmup_sample_stats")
                )
                ess, seconds = ess * DRAWS / BRIEF["draws"], seconds * kept / (kept + tuning) * DRAWS / BRIEF["draws"]
            rates.append(
                (ess / (seconds + ready - begun), ess / seconds, f"{adaptation}, {ready - begun:.1f} s to compile")
            )
            for name in names:
                gap = theirs["posterior"][name].mean(("chain", "draw")).values - means[name].values
                assert (np.abs(gap) < 0.5 * sds[name].values).all(), name
        for index, (what, seconds, target) in enumerate((("whole call", whole, 5), ("sampling", sampling, 10))):
            best, rate = max(rates, key=lambda rate: rate[index]), least_ess(tree, names) / seconds
            other = f"nutpie ({best[2]}) {best[index]:.1f}"
            yield f"least ESS a second, {what}: {problem.name}", f"{rate:.0f}", other, rate / best[index], target
