"""Run nutpie's NUTS on the fused model from a mode, in coordinates that its curvature has whitened."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ppl_em.bayes.density import Density
from ppl_em.bayes.fused_model import fused_model, logp_functions
from ppl_em.bayes.modes import Mode
from ppl_em.progress import stage

# Chains take turns in Python unless the pass, which runs free of the interpreter's lock, is most of the work.
_PARALLEL_FROM_COST = 2e5
_STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "logp": "lp",
    "depth": "tree_depth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "mean_tree_accept": "acceptance_rate",
}


class Effort(NamedTuple):
    tune: int
    target_accept: float
    thin: int


class Chains(NamedTuple):
    """`values` is (chains, draws, parameters), and each statistic (chains, draws)."""

    values: np.ndarray
    statistics: dict[str, np.ndarray]


def run_chains(
    density: Density, mode: Mode, draws: int, chains: int, effort: Effort, rng: np.random.Generator
) -> Chains:
    # It takes seconds to import, which a script that only runs EM should not pay.
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    size, whitened = len(mode.position), mode.whitened(density)

    def start(seed: Any) -> np.ndarray:
        """A draw from the Normal approximation, drawn in towards the mode where that approximation is poor."""
        point, top = np.random.default_rng(seed).normal(size=size), whitened(np.zeros(size))[0]
        return next(
            (p for p in point * 0.5 ** np.arange(40)[:, None] if whitened(p)[0] > top - 2 * size - 5), 0 * point
        )

    def expanding(*seeds: Any) -> Callable[[np.ndarray], dict[str, np.ndarray]]:
        return lambda point: {"point": np.array(point)}

    logps = logp_functions(fused_model(whitened, size))
    model = from_pyfunc(size, logps, expanding, [np.dtype(float)], [(size,)], ["point"], make_initial_point_fn=start)
    # PyTensor's functions keep their working storage, so two threads cannot share one.
    in_parallel = density.problem.cost > _PARALLEL_FROM_COST and not density.problem.space.graph.externals
    with stage("Sampling", chains * (effort.tune + draws * effort.thin)) as report:
        trace = nutpie.sample(
            model,
            draws=draws * effort.thin,
            tune=effort.tune,
            chains=chains,
            cores=None if in_parallel else 1,
            target_accept=effort.target_accept,
            seed=int(rng.integers(2**62)),
            progress_bar=False,
            save_warmup=False,
            progress_callback=lambda states: report(sum(state.finished_draws for state in states)),
        )
    if trace["posterior"].sizes["draw"] < draws * effort.thin or np.isnan(trace["posterior"]["point"]).any():
        # nutpie answers Ctrl-C by returning the draws that it has so far.
        raise KeyboardInterrupt
    points = trace["posterior"]["point"].values[:, effort.thin - 1 :: effort.thin].reshape(-1, size)
    positions = mode.position + mode.whitening.moves(points)
    runs = {name: trace["sample_stats"][own].values.reshape(chains, draws, -1) for own, name in _STATISTICS.items()}
    statistics = {name: run[..., -1] for name, run in runs.items()} | {"diverging": runs["diverging"].any(axis=-1)}
    return Chains(density.values(positions).reshape(chains, draws, -1), statistics)
