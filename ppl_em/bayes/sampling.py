"""Draw from the posterior: sample each mode that matters, relabel, check, and try harder where needed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ppl_em.bayes.convergence import Convergence, diagnose
from ppl_em.bayes.density import Density
from ppl_em.bayes.modes import Mode
from ppl_em.bayes.nuts import Chains, Effort, run_chains
from ppl_em.likelihood.relabel import relabelled
from ppl_em.likelihood.symmetry import Swap, permitted

BRIEF, USUAL = Effort(120, 0.8, 1), Effort(400, 0.8, 1)
LONGER, CAREFUL = Effort(400, 0.8, 3), Effort(800, 0.95, 2)
_NEARLY_NORMAL = 0.5
# With no divergences and an R-hat below this, chains need only be longer.
_NEARLY_MIXED = 1.02
# A second, more careful run is made only if it should cost less than this: about a minute.
_BUDGET = 6e10
# Runs from two modes that agree this well have found the same distribution.
_SAME_R_HAT = 1.05


@dataclass(frozen=True)
class Run:
    """The chains from one mode."""

    mass: float
    chains: Chains
    convergence: Convergence
    close_calls: float


def sample_modes(
    density: Density, modes: Sequence[Mode], swaps: Sequence[Swap], draws: int, chains: int, rng: np.random.Generator
) -> list[Run]:
    """A run for each mode that the chains from the heavier ones did not reach. Labels follow the first mode."""
    runs: list[Run] = []
    for mode in modes:
        run = _sampled(density, mode, swaps, draws, chains, rng)
        for index, other in enumerate(runs):
            theirs, circular = _flat(other.chains), density.problem.space.circular
            own = relabelled(_flat(run.chains), swaps, theirs.mean(axis=0), theirs.std(axis=0), circular)[0]
            both = np.concatenate([other.chains.values, own.reshape(run.chains.values.shape)])
            if np.nanmax(diagnose(both, np.zeros(0)).r_hat) < max(_SAME_R_HAT, np.nanmax(other.convergence.r_hat)):
                runs[index] = Run(other.mass + run.mass, other.chains, other.convergence, other.close_calls)
                break
        else:
            runs.append(run)
    total = sum(run.mass for run in runs)
    return [Run(run.mass / total, run.chains, run.convergence, run.close_calls) for run in runs]


def _flat(chains: Chains) -> np.ndarray:
    return chains.values.reshape(-1, chains.values.shape[-1])


def _is_nearly_normal(density: Density, mode: Mode, rng: np.random.Generator) -> bool:
    """Whether the whitened gradient is about a standard Normal's, which leaves little but the step size to tune."""
    whitened, points = mode.whitened(density), rng.normal(size=(20, len(mode.position)))
    return bool(np.mean([np.sum((whitened(point)[1] + point) ** 2) for point in points]) < _NEARLY_NORMAL)


def _sampled(
    density: Density, mode: Mode, swaps: Sequence[Swap], draws: int, chains: int, rng: np.random.Generator
) -> Run:
    scale = density.values(mode.position + rng.normal(size=(200, len(mode.root))) @ mode.root.T * 0.1).std(axis=0) * 10
    effort = BRIEF if _is_nearly_normal(density, mode, rng) else USUAL
    for _ in range(2):
        sampled, close_calls = run_chains(density, mode, draws, chains, effort, rng), 0.0
        flat, exact = _flat(sampled), list(swaps)
        for values in flat[:: max(len(flat) // 20, 1)]:
            exact = permitted(exact, density.problem, values)
        if exact:
            flat, close_calls = relabelled(flat, exact, mode.values, scale, density.problem.space.circular)
            sampled = sampled._replace(values=flat.reshape(sampled.values.shape))
        convergence = diagnose(sampled.values, sampled.statistics["diverging"])
        if not convergence.troubled or 6 * sampled.statistics["n_steps"].sum() * density.problem.cost > _BUDGET:
            break
        effort = CAREFUL if convergence.diverged or np.nanmax(convergence.r_hat) > _NEARLY_MIXED else LONGER
    return Run(mode.mass, sampled, convergence, close_calls)


def mixed_by_mass(runs: Sequence[Run], rng: np.random.Generator) -> Chains:
    """Each draw from one of the runs, in proportion to their masses. The statistic `mode` says which."""
    shape = runs[0].chains.values.shape[:2]
    which = rng.choice(len(runs), shape, p=[run.mass for run in runs])
    index = (which, *np.indices(shape))
    statistics = {
        name: np.stack([run.chains.statistics[name] for run in runs])[index] for name in runs[0].chains.statistics
    }
    return Chains(np.stack([run.chains.values for run in runs])[index], statistics | {"mode": which})
