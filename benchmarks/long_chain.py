"""The peak memory of a whole default fit to a chain of 10^7 steps with 4 states (Linux or macOS).

python benchmarks/long_chain.py
"""

import resource
import sys
import time

import numpy as np
import pymc as pm
from machine import describe

import ppl_em

STEPS = 10_000_000


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def main() -> None:
    rng, y = np.random.default_rng(0), np.empty(STEPS)
    for piece in np.array_split(y, 10):
        piece[:] = rng.normal(3.0 * (np.cumsum((rng.random(len(piece)) < 0.1) * rng.integers(1, 4, len(piece))) % 4))
    with pm.Model() as model:
        first, move = pm.Dirichlet("first", np.ones(4)), pm.Dirichlet("move", np.ones(4), shape=(4, 4))
        z = ppl_em.MarkovChain("z", initial=first, transition=move, lengths=[STEPS])
        pm.Normal("y", pm.Normal("mu", 5, 10, shape=4)[z], pm.HalfNormal("sigma", 5, shape=4)[z], observed=y)
    print(describe())
    print(f"peak before the fit, data and imports included: {peak_megabytes():.0f} MB")
    begun = time.perf_counter()
    fit = ppl_em.fit_em(model)
    print(f"{fit} in {time.perf_counter() - begun:.1f} s; means {fit.estimates['mu'].values.round(3)}")
    print(f"peak of the whole process: {peak_megabytes():.0f} MB")


if __name__ == "__main__":
    main()
