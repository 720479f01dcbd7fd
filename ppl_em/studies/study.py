"""Compare methods in repeated use, on data drawn at known values."""

from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ppl_em.analysis import workers
from ppl_em.analysis.computing import computing
from ppl_em.analysis.fit import SEED, check_count
from ppl_em.analysis.source import Source
from ppl_em.errors import ModelError
from ppl_em.findings import listed
from ppl_em.progress import stage, tracked
from ppl_em.studies import journal
from ppl_em.studies.experiment import Experiment, Methods
from ppl_em.studies.methods import METHODS, Settings
from ppl_em.studies.opening import read_any
from ppl_em.studies.study_result import Study, summarise
from ppl_em.studies.template import Template
from ppl_em.studies.values import chosen_values

type Method = str | Callable[..., Any]


def study(
    model: Any,
    *,
    data: Any = None,
    options: Mapping[str, Any] | None = None,
    weights: Any = None,
    truth: Any = None,
    sizes: Iterable[int] | int | None = None,
    replications: int = 200,
    methods: Iterable[Method] | Mapping[str, Method] | Method = ("wald", "posterior"),
    prob: float = 0.95,
    starts: int | None = None,
    draws: int = 1000,
    chains: int = 4,
    bootstrap: int = 500,
    jobs: int | None = None,
    out: str | PathLike[str] | None = None,
    seed: int = SEED,
) -> Study:
    """Draw data sets at the truth, apply every method to each, and score the methods.

    Parameters
    ----------
    model, data, options, weights
        As for `simulate`. The table fixes the covariates, the levels and any priors that follow the data.
    truth
        A dict of every parameter's value, or a fit. By default, the estimate from the table.
    sizes
        Counted as in `simulate`. By default, the table's own.
    methods
        Any of "em", "plain_em", "wald", "profile", "bootstrap", "map" and "posterior", and functions of a table; in a
        dict, to name them. A function returns a dict of estimates, or three dicts: estimates, lower and upper bounds.
        If it has an argument `rng`, it gets a seeded generator.
    prob, starts, draws, chains, bootstrap
        The intervals' level, EM's starts, the posterior's draws and chains, and the bootstrap's replicates.
    jobs
        The number of workers, on which the results do not depend. By default those of `joblib.parallel_config` or,
        failing that, one a core if the work repays starting them.
    out
        A folder in which each replication is kept as it ends. The same call then goes on from there.
    """
    counts = {"replications": (replications, 2), "draws": (draws, 10), "chains": (chains, 1), "seed": (seed, 0)}
    for name, (count, least) in (
        counts | {"bootstrap": (bootstrap, 2), "starts": (1 if starts is None else starts, 1)}
    ).items():
        check_count(name, count, least)
    if not 0 < prob < 1:
        raise ValueError(f"`prob` must be between 0 and 1, not {prob!r}.")
    workers.check_jobs(jobs)
    named, settings = (
        _named(methods),
        Settings(float(prob), starts and int(starts), int(draws), int(chains), int(bootstrap)),
    )
    with computing():
        reading, source = read_any(model, data, options, weights)
        values, template = chosen_values(model, reading, truth), Template(reading, source)
        wanted = _sizes(template.size if sizes is None else sizes)
        experiments = [
            Experiment(template.design(size), size, values, named, settings, int(seed))
            for size in tracked(wanted, "Designs", len(wanted))
        ]
        paths = [None if out is None else Path(out, journal.FOLDER, f"size-{size}.jsonl") for size in wanted]
        journals = [
            journal.Journal(path, own.fingerprint() if path else {})
            for path, own in zip(paths, experiments, strict=True)
        ]
        _complete(experiments, journals, replications, jobs, source)
        records = [[own.records[index] for index in range(replications)] for own in journals]
        return summarise(experiments, records, template.unit, int(seed), source.notices if source else [])


def _sizes(sizes: Any) -> list[int]:
    sizes = list(sizes) if isinstance(sizes, Iterable) else [sizes]
    for size in sizes or [None]:
        check_count("sizes", size)
    return sorted(set(map(int, sizes)))


def _named(methods: Any) -> Methods:
    """Each method's function by its name; None for those built in."""
    items = [methods] if isinstance(methods, str) or callable(methods) else methods
    pairs = (
        items.items()
        if isinstance(items, Mapping)
        else [(m if isinstance(m, str) else getattr(m, "__name__", "own"), m) for m in items]
    )
    named: Methods = {}
    for name, method in pairs:
        if not callable(method) and (method not in METHODS or name != method):
            raise ModelError(
                f"{method!r} is not a method. Give a function, or one of {listed(METHODS, 9)} under its own name."
            )
        if name in named or (callable(method) and name in METHODS):
            raise ModelError(f"Two methods would have the name `{name}`. Name them in a dict.")
        named[name] = method if callable(method) else None
    if not named:
        raise ModelError("`methods` is empty.")
    return named


def _complete(
    experiments: list[Experiment],
    journals: list[journal.Journal],
    replications: int,
    jobs: int | None,
    source: Source | None,
) -> None:
    """Run what the journals lack. Replications that have the same data are fitted once."""
    waiting = []
    for experiment, own in zip(experiments, journals, strict=True):
        alike: dict[int, list[int]] = {}
        for index in range(replications) if np.setdiff1d(range(replications), list(own.records)).size else ():
            alike.setdefault(experiment.replicates.key(index), []).append(index)
        for indices in alike.values():
            lacking = [index for index in indices if index not in own.records]
            if len(lacking) == len(indices):
                waiting.append((experiment.replication, own, indices))
            elif lacking:
                own.add(lacking, own.records[next(index for index in indices if index in own.records)])
    total = replications * len(experiments)
    done = total - sum(len(indices) for *_, indices in waiting)
    with stage("Replications", total) as report:
        report(done)
        for place, record in workers.results([(work, indices[0]) for work, _, indices in waiting], jobs, source):
            _, own, indices = waiting[place]
            own.add(indices, record)
            report(done := done + len(indices))
