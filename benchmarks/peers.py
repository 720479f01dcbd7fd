"""Other packages' EM, each for a given number of iterations from a problem's start.

Each is timed on its fitting call alone: converting the data for it, starting R and scoring the result are left out.
"""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from problems import Problem


class Run(NamedTuple):
    seconds: float
    loglik: float


def _run(fit: Callable[[], Any], score: Callable[[Any], float]) -> Run:
    begun = time.perf_counter()
    fitted = fit()
    return Run(time.perf_counter() - begun, float(score(fitted)))


def scikit_learn(problem: Problem, iterations: int) -> Run:
    from sklearn.mixture import GaussianMixture

    init, y = problem.init, problem.y
    mixture = GaussianMixture(
        problem.states,
        covariance_type="spherical" if problem.kind == "normal" else "full",
        max_iter=iterations,
        tol=0,
        reg_covar=0,
        init_params="random_from_data",
        weights_init=init["weight"],
        means_init=init["mu"].reshape(problem.states, -1),
        precisions_init=init["sigma"] ** -2 if problem.kind == "normal" else np.linalg.inv(init["cov"]),
    )
    return _run(lambda: mixture.fit(y), lambda fitted: fitted.score(y) * len(y))


def hmmlearn(problem: Problem, iterations: int) -> Run:
    from hmmlearn.hmm import GaussianHMM

    init = problem.init
    hmm = GaussianHMM(
        4, n_iter=iterations, tol=-np.inf, init_params="", implementation="scaling", covars_prior=0, min_covar=0
    )
    hmm.startprob_, hmm.transmat_ = init["initial"], init["transition"]
    hmm.means_, hmm.covars_ = init["mu"][:, None], init["sigma"][:, None] ** 2
    return _run(lambda: hmm.fit(problem.y), lambda fitted: fitted.score(problem.y))


def stepmix(problem: Problem, iterations: int) -> Run:
    from stepmix.stepmix import StepMix

    class FromStart(StepMix):
        """StepMix has no argument for starting values."""

        def _initialize_parameters(self, *arguments: Any) -> None:
            super()._initialize_parameters(*arguments)
            self.weights_, self._mm.parameters["pis"] = problem.init["weight"], problem.init["p"]

    y = problem.y.astype(float)
    model = FromStart(problem.states, measurement="binary", max_iter=iterations, abs_tol=0, rel_tol=0, progress_bar=0)
    return _run(lambda: model.fit(y), lambda fitted: fitted.score(y) * len(y))


def _mixle_start(problem: Problem) -> tuple[Any, Any]:
    from mixle import stats

    init, rows = problem.init, problem.y[:, 0] if problem.y.shape[1] == 1 else problem.y
    if problem.kind == "classes":
        states = [stats.CompositeDistribution([stats.BernoulliDistribution(p) for p in row]) for row in init["p"]]
        rows = list(map(tuple, rows.astype(bool).tolist()))
    elif problem.kind == "multivariate":
        states = list(map(stats.MultivariateGaussianDistribution, init["mu"], init["cov"]))
    else:
        states = list(map(stats.GaussianDistribution, init["mu"], init["sigma"] ** 2))
    if problem.kind == "chain":
        return stats.HiddenMarkovModelDistribution(states, init["initial"], init["transition"], use_numba=True), [rows]
    return stats.MixtureDistribution(states, init["weight"]), rows


def mixle(problem: Problem, iterations: int, engine: str = "numpy") -> Run:
    from mixle import engines, stats
    from mixle.inference import jit_em_mixture, optimize

    if engine == "JAX":
        import_module("jax").config.update("jax_enable_x64", True)
    start, rows = _mixle_start(problem)
    encoded = stats.seq_encode(rows, model=start)
    settings = {"enc_data": encoded, "prev_estimate": start, "max_its": iterations, "delta": None}
    fits = {
        "numpy": lambda: optimize(None, start.estimator(), **settings),
        "fused": lambda: optimize(None, start.estimator(), engine=engines.FUSED_NUMPY_ENGINE, **settings),
        "JAX": lambda: jit_em_mixture(start, rows, max_its=iterations, engine=engines.JaxEngine(dtype="float64")),
    }
    return _run(fits[engine], lambda fitted: stats.seq_log_density_sum(encoded, fitted)[1])


def in_r(package: str, problem: Problem, iterations: int) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        for name, array in {"y": problem.y, **problem.init}.items():
            np.asarray(array, float).ravel().tofile(Path(folder, name))
        script = Path(__file__).with_name("peers.R")
        sizes = map(str, (*problem.y.shape, problem.states, iterations))
        done = subprocess.run(["Rscript", script, package, folder, *sizes], capture_output=True, text=True, check=True)
    return Run(*map(float, done.stdout.split()[-2:]))


@cache
def _r_has(package: str) -> bool:
    command = ["Rscript", "-e", f"library({package})"]
    return bool(shutil.which("Rscript")) and subprocess.run(command, capture_output=True).returncode == 0


def peers_for(problem: Problem) -> Iterator[tuple[str, Callable[[Problem, int], Run]]]:
    """Those that are installed."""
    mixtures, every = ("normal", "multivariate"), ("normal", "multivariate", "classes", "chain")
    for name, module, kinds, run in (
        ("scikit-learn", "sklearn", mixtures, scikit_learn),
        ("hmmlearn", "hmmlearn", ("chain",), hmmlearn),
        ("StepMix", "stepmix", ("classes",), stepmix),
        ("mixle", "mixle", every, mixle),
        ("mixle (fused)", "mixle", every, partial(mixle, engine="fused")),
        ("mixle (JAX)", "mixle", ("normal",), partial(mixle, engine="JAX")),
    ):
        if problem.kind in kinds and find_spec(module):
            yield name, run
    for package, kinds in (("mclust", mixtures), ("poLCA", ("classes",))):
        if problem.kind in kinds and _r_has(package):
            yield package, partial(in_r, package)
