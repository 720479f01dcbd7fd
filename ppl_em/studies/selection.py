"""Choose among models, or among the values of one option, fitted to the same data."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ppl_em.analysis import workers
from ppl_em.analysis.computing import computing
from ppl_em.analysis.em_fit import EMFit
from ppl_em.analysis.fit import SEED, check_count, run_em
from ppl_em.analysis.loo import loo as leave_one_out
from ppl_em.analysis.posterior import Groundwork
from ppl_em.errors import DataError, ModelError
from ppl_em.progress import reporting_to, tracked
from ppl_em.studies.criteria import measures
from ppl_em.studies.likelihood_ratio import FEWEST_REPLICATES, RatioTest
from ppl_em.studies.opening import is_function, read_any, table_for
from ppl_em.studies.replicates import UNVERIFIED
from ppl_em.studies.same_data import Opened, check_same_data
from ppl_em.studies.selection_result import Selection, described, tabulated

# A model, and the options that are its own.
type Candidate = tuple[Any, Mapping[str, Any]]
# A candidate's name, and something to say of it.
type Remark = tuple[Any, str]


def select(
    model: Any,
    *,
    data: Any = None,
    options: Mapping[str, Any] | None = None,
    weights: Any = None,
    over: Mapping[str, Iterable[Any]] | None = None,
    starts: int | None = None,
    lrt: int = 0,
    loo: bool = False,
    draws: int = 1000,
    chains: int = 4,
    jobs: int | None = None,
    seed: int = SEED,
) -> Selection:
    """Fit several candidates by maximum likelihood, and rank them.

    Parameters
    ----------
    model
        With `over`, a model file's function. Otherwise a dict of candidates by name: each a function, a pair of a
        function and its own options, a `pm.Model` or an `EMFit`.
    data, options, weights, starts
        As for `fit_em`, and shared by the candidates.
    over
        One option and its values, as in `{"classes": range(1, 7)}`.
    lrt
        The number of replicates for a bootstrap likelihood-ratio test of each candidate against the one before it.
    loo, draws, chains
        Whether to sample each posterior for leave-one-out cross-validation, and how much.
    jobs
        The workers for the bootstrap, as in `study`.

    Raises
    ------
    DataError
        If two candidates are fitted to different rows, or observe different values.
    ModelError
        If no candidate can be fitted. Any one that cannot is a row with its cause.
    """
    for name, count, least in (
        ("starts", 1 if starts is None else starts, 1),
        ("draws", draws, 10),
        ("chains", chains, 1),
        ("seed", seed, 0),
    ):
        check_count(name, count, least)
    if lrt:
        check_count("lrt", lrt, FEWEST_REPLICATES)
    workers.check_jobs(jobs)
    option, candidates = _candidates(model, over, dict(options or {}))
    data = next((table for own, more in candidates.values() if (table := table_for(own, data, more)) is not None), None)
    failures: dict[Any, Exception] = {}
    with computing():
        opened = _each(candidates, "Reading", failures, lambda name: _open(*candidates[name], data, weights))
        check_same_data(opened)
        fits = _each(opened, "Fitting", failures, lambda name: _fit(candidates[name][0], opened[name], starts, seed))
        sizes = {fit.n_units for fit in fits.values()}
        rows = _each(fits, "Measuring", failures, lambda name: measures(fits[name], min(sizes)))
        if not rows:
            name, error = next(iter(failures.items()))
            kind = DataError if isinstance(error, DataError) else ModelError
            raise kind(f"No candidate could be fitted. With `{name}`: {_cause(error)}") from error
        fits = {name: fits[name] for name in rows}
        notes = list(dict.fromkeys(notice for fit in fits.values() if fit.source for notice in fit.source.notices))
        if len(sizes) > 1:
            notes.append(
                f"The candidates count their units differently. The criteria take n = {min(sizes):,.10g} for all."
            )
        remarks = list[Remark]()
        if lrt:
            remarks += _add_ratio_tests(rows, list(candidates), fits, lrt, starts, jobs, seed)
        if loo:
            remarks += _add_loo(rows, fits, draws, chains, seed)
    notes += [f"With {described(option, name)}, {remark}." for name, remark in remarks]
    causes = {name: {"failure": _cause(error)} for name, error in failures.items()}
    table = pd.DataFrame(
        [(rows | causes)[name] for name in candidates],
        pd.Index(list(candidates), name=option or "model", tupleize_cols=False),
    )
    return tabulated(
        table,
        fits,
        notes,
        {"option": option, "n": size if (size := min(sizes)) % 1 else int(size), "lrt": int(lrt), "seed": int(seed)},
    )


def _candidates(model: Any, over: Any, options: dict[str, Any]) -> tuple[str | None, dict[Any, Candidate]]:
    """The option that varies, if one does, and the candidates by name."""
    if over is not None:
        if not is_function(model) or not isinstance(over, Mapping) or len(over) != 1:
            raise ModelError(
                '`over` takes a model file\'s function and one of its options, as in `over={"classes": range(1, 7)}`.'
            )
        ((option, values),) = over.items()
        if isinstance(values, str) or not isinstance(values, Iterable) or not (values := list(values)):
            raise ModelError(f"`over` must give `{option}` a list or a range of values.")
        return option, {_label(value): (model, options | {option: value}) for value in values}
    if not isinstance(model, Mapping) or not model:
        raise ModelError('Give a dict of models by name, or a function and `over={"classes": range(1, 7)}`.')
    pairs = {name: own if isinstance(own, tuple) else (own, {}) for name, own in model.items()}
    return None, {
        name: (own, (options if is_function(own) else {}) | dict(more)) for name, (own, more) in pairs.items()
    }


def _label(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return " + ".join(map(str, value)) or "none"
    return value.item() if isinstance(value, np.generic) else "none" if value is None else value


def _each[T](
    names: Mapping[Any, Any], doing: str, failures: dict[Any, Exception], work: Callable[[Any], T]
) -> dict[Any, T]:
    """The results for the candidates that give one. The others' errors go into `failures`."""
    done = {}
    for name in tracked(names, doing, len(names)):
        try:
            with reporting_to(None):
                done[name] = work(name)
        except Exception as error:
            failures[name] = error
    return done


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, ModelError | DataError) else f"{type(error).__name__}: {error}"


def _open(model: Any, options: Mapping[str, Any], data: Any, weights: Any) -> Opened:
    if isinstance(model, EMFit) and model.objective != "likelihood":
        raise ModelError('The criteria need the maximum likelihood, but this fit has `objective="posterior"`.')
    return read_any(model, data if is_function(model) else None, options, None if isinstance(model, EMFit) else weights)


def _fit(model: Any, opened: Opened, starts: int | None, seed: int) -> EMFit:
    """As `fit_em` gives it with this seed."""
    if isinstance(model, EMFit):
        return model
    fit = run_em(opened[0], "likelihood", np.random.default_rng(seed), [], starts)
    fit.source = opened[1]
    return fit


def _add_ratio_tests(
    rows: dict[Any, dict[str, Any]],
    names: Sequence[Any],
    fits: dict[Any, EMFit],
    count: int,
    starts: int | None,
    jobs: int | None,
    seed: int,
) -> Iterator[Remark]:
    before = {name: (place, last) for place, (last, name) in enumerate(pairwise(names)) if name in fits}
    failures: dict[Any, Exception] = {}

    def prepared(name: Any) -> RatioTest:
        place, last = before[name]
        if last not in fits or not (fits[last].converged and fits[name].converged):
            raise ModelError("it, or the candidate before it, has no fit that converged")
        return RatioTest.between(fits[last], fits[name], starts, (seed, place))

    tests = _each(before, "Preparing tests", failures, prepared)
    tasks, ratios = [(test, index) for test in tests.values() for index in range(count)], np.empty((len(tests), count))
    for place, ratio in tracked(
        workers.results(tasks, jobs, next(iter(fits.values())).source), "Bootstrap", len(tasks)
    ):
        ratios.flat[place] = ratio
    for (name, test), own in zip(tests.items(), ratios, strict=True):
        rows[name] |= test.outcome(own)
        if failed := rows[name]["lrt_failed"]:
            left = "too few are left" if count - failed < FEWEST_REPLICATES else "its p-value is from the rest"
            yield name, f"{failed} of the bootstrap test's {count} replicates failed, and {left}"
        if not test.is_verified:
            yield name, f"in the bootstrap test, {UNVERIFIED[0].lower()}{UNVERIFIED[1:-1]}"
    yield from ((name, f"there is no bootstrap test: {_cause(error).rstrip('.')}") for name, error in failures.items())


def _loo(fits: dict[Any, EMFit], draws: int, chains: int, seed: int, name: Any) -> tuple[Any, bool]:
    reading = fits[name].reading
    with warnings.catch_warnings(action="ignore"):
        posterior = Groundwork(reading, seed).posterior(draws, chains)
    efficiency = np.nanmean(posterior.convergence.ess_bulk) / (draws * chains)
    return leave_one_out(reading.problem, posterior.values, efficiency), posterior.convergence.troubled


def _add_loo(
    rows: dict[Any, dict[str, Any]], fits: dict[Any, EMFit], draws: int, chains: int, seed: int
) -> Iterator[Remark]:
    failures: dict[Any, Exception] = {}
    results = _each(fits, "Sampling", failures, partial(_loo, fits, draws, chains, seed))
    yield from ((name, f"there is no LOO: {_cause(error).rstrip('.')}") for name, error in failures.items())
    if len({result.n_data_points for result, _ in results.values()}) > 1:
        for name, (result, _) in results.items():
            yield (
                name,
                f"LOO would be over {result.n_data_points:,} units, unlike another candidate's, and is not given",
            )
        return
    for name, (result, troubled) in results.items():
        doubtful = round(float((result.pareto_k > result.good_k) @ result.pareto_k["frequency"]))
        rows[name] |= {"elpd_loo": result.elpd, "elpd_loo_se": result.se, "p_loo": result.p, "loo_doubtful": doubtful}
        if doubtful or troubled:
            signs = [f"Pareto's k is too high for {doubtful:,} of its units"] * bool(doubtful) + [
                "its chains failed their checks"
            ] * troubled
            yield name, f"LOO is unreliable: {' and '.join(signs)}"
