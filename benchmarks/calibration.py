"""Whether intervals cover, the posterior is calibrated, and sound data raise no doubts.

    python benchmarks/calibration.py coverage|ranks|doubts [REPLICATIONS]

Data are simulated in NumPy, apart from the package. For coverage and doubts the truth is fixed and the samples are
large. For ranks the truth is drawn from the prior and the samples are small; the quantities ranked are those that no
labelling changes.
"""

import sys
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from joblib import Parallel, delayed
from machine import describe
from scipy import stats

import ppl_em

Values = dict[str, Any]

RANKED_DRAWS, BINS = 99, 10


class Design(NamedTuple):
    """`invariants` takes values with any leading axes."""

    truth: Values
    size: int
    from_prior: Callable[[np.random.Generator], Values]
    simulate: Callable[[Values, int, np.random.Generator], np.ndarray]
    model: Callable[[np.ndarray], None]
    invariants: Callable[[Values], list[np.ndarray]]


def split_model(y: np.ndarray) -> None:
    theta = pm.Beta("theta", 1, 1)
    z = pm.Multinomial("z", y.sum(), pt.stack([1 - theta, 1, 1 - theta, theta, 1, theta]) / 4)
    ppl_em.Merged("y", z, into=[0, 0, 1, 2, 2, 3], observed=y)


def mixture_model(y: np.ndarray) -> None:
    z = pm.Categorical("z", pm.Dirichlet("w", [3, 3]), shape=len(y))
    pm.Normal("y", pm.Normal("mu", 0, 4, shape=2)[z], pm.LogNormal("sigma", 0, 0.3, shape=2)[z], observed=y)


def class_model(y: np.ndarray) -> None:
    z = pm.Categorical("z", pm.Dirichlet("w", [3, 3]), shape=len(y))
    pm.Bernoulli("y", pm.Beta("p", 1, 1, shape=(2, 5))[z], observed=y)


def chain_model(y: np.ndarray) -> None:
    z = ppl_em.MarkovChain(
        "z", initial=[0.5, 0.5], transition=pm.Dirichlet("move", [2, 2], shape=(2, 2)), lengths=[len(y)]
    )
    pm.Poisson("y", pm.Gamma("rate", 2, 0.25, shape=2)[z], observed=y)


def mixture_data(v: Values, n: int, rng: np.random.Generator) -> np.ndarray:
    z = rng.choice(2, n, p=v["w"])
    return rng.normal(v["mu"][z], v["sigma"][z])


def chain_data(v: Values, n: int, rng: np.random.Generator) -> np.ndarray:
    path = [rng.integers(2)]
    for uniform in rng.random(n - 1):
        path.append(int(uniform < v["move"][path[-1], 1]))
    return rng.poisson(v["rate"][path])


DESIGNS = {
    "split": Design(
        {"theta": 0.4},
        2000,
        lambda rng: {"theta": rng.random()},
        lambda v, n, rng: rng.multinomial(n, (np.array([2, 1, 1, 0]) + v["theta"] * np.array([-1, -1, 1, 1])) / 4),
        split_model,
        lambda v: [v["theta"]],
    ),
    "mixture": Design(
        {"w": np.array([0.35, 0.65]), "mu": np.array([-2.0, 2.0]), "sigma": np.array([0.8, 1.2])},
        2000,
        lambda rng: {"w": rng.dirichlet([3, 3]), "mu": rng.normal(0, 4, 2), "sigma": rng.lognormal(0, 0.3, 2)},
        mixture_data,
        mixture_model,
        lambda v: [v["w"].min(-1), v["mu"].min(-1), v["mu"].max(-1), v["sigma"].min(-1), v["sigma"].max(-1)],
    ),
    "latent class": Design(
        {"w": np.array([0.6, 0.4]), "p": np.array([[0.2, 0.3, 0.15, 0.25, 0.35], [0.8, 0.75, 0.7, 0.85, 0.8]])},
        2000,
        lambda rng: {"w": rng.dirichlet([3, 3]), "p": rng.random((2, 5))},
        lambda v, n, rng: rng.binomial(1, v["p"][rng.choice(2, n, p=v["w"])]),
        class_model,
        lambda v: [v["w"].min(-1), v["p"][..., 0].min(-1), v["p"][..., 1].max(-1), np.ptp(v["p"], axis=-2).sum(-1)],
    ),
    "chain": Design(
        {"move": np.array([[0.9, 0.1], [0.2, 0.8]]), "rate": np.array([3.0, 9.0])},
        2000,
        lambda rng: {"move": rng.dirichlet([2, 2], 2), "rate": rng.gamma(2, 4, 2)},
        chain_data,
        chain_model,
        lambda v: [v["rate"].min(-1), v["rate"].max(-1), np.trace(v["move"], axis1=-2, axis2=-1)],
    ),
}


def simulated(design: Design, truth: Values, size: int, rng: np.random.Generator) -> Any:
    warnings.simplefilter("ignore")
    with pm.Model() as model:
        design.model(design.simulate(truth, size, rng))
    return model


def covered(design: Design, rng: np.random.Generator) -> np.ndarray:
    intervals = ppl_em.fit_em(simulated(design, design.truth, design.size, rng), seed=rng).intervals()
    inside = [
        (intervals[name][..., 0] < value) & (value < intervals[name][..., 1]) for name, value in design.truth.items()
    ]
    return np.concatenate([np.ravel(each) for each in inside])


def ranks(design: Design, rng: np.random.Generator) -> list[int]:
    truth = design.from_prior(rng)
    posterior = ppl_em.sample_posterior(simulated(design, truth, 80, rng), draws=300, seed=rng)["posterior"]
    pooled = {name: posterior[name].values.reshape(-1, *np.shape(truth[name]))[::12][:RANKED_DRAWS] for name in truth}
    return [
        int((draws < value).sum())
        for draws, value in zip(design.invariants(pooled), design.invariants(truth), strict=True)
    ]


def doubts(design: Design, rng: np.random.Generator) -> set[str]:
    comparison = ppl_em.compare(simulated(design, design.truth, design.size, rng), seed=int(rng.integers(2**31)))
    return {finding.kind for finding in comparison.findings}


def summary(study: str, results: list[Any]) -> str:
    if study == "coverage":
        shares, error = np.mean(results, axis=0), np.sqrt(0.95 * 0.05 / len(results))
        return f"mean {shares.mean():.1%}, from {shares.min():.1%} to {shares.max():.1%}; Monte Carlo error {error:.1%}"
    if study == "ranks":
        tables = [np.bincount(column * BINS // (RANKED_DRAWS + 1), minlength=BINS) for column in np.transpose(results)]
        return "p-values for uniform ranks: " + ", ".join(f"{stats.chisquare(table).pvalue:.2f}" for table in tables)
    kinds = Counter(kind for found in results for kind in found)
    return f"{sum(map(bool, results))} of {len(results)} runs had a finding {dict(kinds) or ''}"


def main(study: str, replications: str = "200") -> None:
    print(describe())
    work = {"coverage": covered, "ranks": ranks, "doubts": doubts}[study]
    for index, (name, design) in enumerate(DESIGNS.items()):
        generators = np.random.default_rng(index).spawn(int(replications))
        print(f"{name}: {summary(study, Parallel(-1)(delayed(work)(design, rng) for rng in generators))}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
