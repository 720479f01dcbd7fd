"""Run EM from many starts, and keep the best end that did not collapse."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ppl_em.em.climb import Climb, Engine, Status
from ppl_em.em.collapse import Watch
from ppl_em.em.m_step import MStep
from ppl_em.em.starts import Starts
from ppl_em.likelihood.problem import Problem
from ppl_em.progress import stage

MAX_PASSES = 10_000
FEWEST_STARTS, MOST_STARTS = 16, 240
_FEWEST_WITH_NO_LATENT = 4
_STARTS_PER_OPTIMUM = 30
# Where starts take a while, a best that is reached this often ends the search sooner.
_OFTEN = 4
# So it does after this many starts on this many distinct units. Few units can favour a rarely reached optimum.
_AMPLE_STARTS, _AMPLE_UNITS = 64, 2000
# No further starts are begun past this cost, a few seconds' work, once there are `FEWEST_STARTS`.
_BUDGET = 3e9
# Starts are screened to this squared distance, and ends closer than `SAME` in the objective are one optimum.
_LOOSE, SAME = 1e-6, 1e-3
_SCREENING_PASSES = 250
# Where a pass costs more than this, every start gets a few, and the leaders alone get more.
_COSTLY, _BRIEFEST, _LEADERS = 3e5, 8, 4
_BURSTS_AHEAD, _WITHIN_REACH = 10, 20.0
# With more distinct units than this, starts are screened on a sample.
_LARGE, _SAMPLE = 12_000, 3000


@dataclass(frozen=True)
class Search:
    """
    Attributes
    ----------
    best
        The winning run, or the one that got furthest if all failed.
    ends
        The run from every start, on the data that it was screened on.
    finalists
        The runs on all the data, best first, one for each optimum that they reached.
    """

    engine: Engine
    best: Climb
    ends: list[Climb]
    finalists: list[Climb]
    passes: int

    @cached_property
    def optima(self) -> list[list[Climb]]:
        """The ends that converged, grouped by optimum, best first."""
        return by_optimum([end for end in self.ends if end.status == Status.CONVERGED])


def by_optimum(climbs: list[Climb]) -> list[list[Climb]]:
    groups: list[list[Climb]] = []
    for climb in sorted(climbs, key=lambda climb: -climb.objective):
        if groups and groups[-1][0].objective - climb.objective < SAME:
            groups[-1].append(climb)
        else:
            groups.append([climb])
    return groups


def engine_for(problem: Problem, accelerate: bool = True) -> Engine:
    return Engine(problem, MStep(problem), Watch(problem), accelerate, spikes_collapse=problem.prior is None)


def starts_for(engine: Engine, centre: Callable[[], np.ndarray], rng: np.random.Generator) -> Starts:
    """Starts for a problem, drawn from a sample of its units if it has many."""
    problem = engine.problem
    values_a_unit = sum(f.values.size for part in problem.parts for f in part.factors if f.observed) / problem.size
    size = max(_SAMPLE, int(45 * problem.space.n_free / max(values_a_unit, 3)))
    is_large = sum(part.units for part in problem.parts) > max(_LARGE, 2 * size) and not _grows_with_data(problem)
    if is_large or not problem.in_memory:
        sample = problem.sample(size, rng)
        shared = sample.shares_expressions(problem)
        engine = replace(engine, problem=sample) if shared else engine_for(sample, engine.accelerate)
    return Starts(engine, centre, rng)


def _grows_with_data(problem: Problem) -> bool:
    """Whether a sample could miss all the units that inform some parameter."""
    has_rare = any(
        len(own) for p in problem.parts for own in (p.design.sparse, p.design.sparse_normals, p.design.pieces)
    )
    return has_rare and problem.space.n_free > _SAMPLE / 4


def search(engine: Engine, starts: Starts, given: list[np.ndarray], count: int | None, max_passes: int) -> Search:
    """Climb from the `given` values and from drawn starts: `count` in all or, if None, as many as seem needed."""
    runs = [Climb(engine, values) for values in given]
    for run in runs:
        run.run(max_passes, None if count == len(given) else _LOOSE)
    drawn = _screened(starts, None if count is None else count - len(given), min(max_passes, _SCREENING_PASSES))
    ends, finalists = runs + drawn, list(runs)
    if starts.engine.problem is engine.problem:
        finalists += drawn
    else:
        finalists += _on_all_data(engine, drawn, max_passes)
    best = _polished(finalists, max_passes)
    if best.status == Status.CONVERGED and _states_coincide(best):
        # With two states alike, EM can never tell them apart, and may have stopped on a saddle.
        parted = [Climb(engine, starts.around(best.values, noise)) for noise in (0.5, 0.9)]
        for run in parted:
            run.run(max_passes)
        finalists += parted
        if higher := [run for run in parted if run.objective > best.objective + 1e-6]:
            best = max(higher, key=lambda run: (run.usable, run.objective))
    distinct = [group[0] for group in by_optimum([run for run in finalists if run.usable and run is not best])]
    others = [run for run in distinct if best.objective - run.objective >= SAME]
    passes = starts.passes + sum(run.passes for run in {*ends, *finalists})
    return Search(engine, best, ends, [best, *others], passes)


def _screened(starts: Starts, count: int | None, max_passes: int) -> list[Climb]:
    engine, ends, work = starts.engine, list[Climb](), 0.0
    fewest, m_step = FEWEST_STARTS, engine.m_step
    if all(part.states == 1 for part in engine.problem.parts):
        count = 1 if count is None and not m_step.has_numerical else count
        fewest = FEWEST_STARTS if m_step.general.sum() > 2 else _FEWEST_WITH_NO_LATENT
    cost = engine.problem.cost * (4 if m_step.has_numerical else 1)
    is_costly, units = engine.problem.cost > _COSTLY, sum(part.units for part in engine.problem.parts)
    patient = 0 if is_costly else _AMPLE_STARTS if units >= _AMPLE_UNITS else MOST_STARTS
    brief = min(max(int(_BUDGET / 3 / FEWEST_STARTS / cost), _BRIEFEST), max_passes) if is_costly else max_passes
    with stage("EM's starts", count) as report:
        while len(ends) < count if count is not None else len(ends) < fewest or _wants_more(ends, work, patient):
            ends.append(Climb(engine, starts.draw(len(ends))))
            ends[-1].run(brief, _LOOSE)
            work += ends[-1].passes * cost
            _lighten(ends)
            report(len(ends))
        for leading, passes in ((_LEADERS, min(4 * brief, max_passes)), (2, max_passes)) if brief < max_passes else ():
            for end in sorted((end for end in ends if end.usable), key=lambda end: -end.objective)[:leading]:
                if end.status == Status.OUT_OF_PASSES:
                    end.run(passes, _LOOSE)
    return ends


def _lighten(ends: list[Climb]) -> None:
    """With many parameters, the memories of hundreds of runs would fill gigabytes, and few runs are taken further."""
    leaders = sorted((end for end in ends if end.usable), key=lambda end: -end.objective)
    for end in leaders[_LEADERS:]:
        if end.objective < leaders[0].objective - SAME:
            end.forget()


def _wants_more(ends: list[Climb], work: float, patient: int) -> bool:
    """The more optima have turned up, the likelier a better one is still to be found.

    From `patient` starts on, a best that is reached often is enough.
    """
    optima = by_optimum([end for end in ends if end.usable])
    reproduced = bool(optima) and len(optima[0]) >= 2
    enough = reproduced and len(ends) >= _STARTS_PER_OPTIMUM * (len(optima) - 1)
    enough |= len(ends) >= patient and reproduced and len(optima[0]) >= max(_OFTEN, len(ends) / 8)
    return not enough and len(ends) < MOST_STARTS and work < _BUDGET


def _on_all_data(engine: Engine, screened: list[Climb], max_passes: int) -> list[Climb]:
    """Carry the sample's best optima over to all the data, if they are not far behind there."""
    optima = by_optimum([end for end in screened if end.usable])
    runs = [Climb(engine, group[0].values) for group in optima[:6]] or [
        Climb(engine, end.path[0]) for end in screened[:4]
    ]
    runs.sort(key=lambda run: -run.objective)
    # An optimum of the sample falls short by about half a unit for each parameter, scaled up to all the data.
    margin = 2 * engine.problem.space.n_free * engine.problem.size / screened[0].engine.problem.size if screened else 0
    ahead = [run for run in runs if run.objective > runs[0].objective - margin or not optima][:3]
    for place, run in enumerate(ahead):
        _chase(run, max((other.objective for other in ahead[:place] if other.usable), default=-np.inf), max_passes)
    return runs


def _chase(run: Climb, leader: float, max_passes: int) -> None:
    """Climb in bursts, for as long as their gains might lead to within reach of the leader."""
    while run.status in (Status.RUNNING, Status.OUT_OF_PASSES) and run.passes < max_passes:
        before = run.objective
        run.run(min(run.passes + _BRIEFEST, max_passes) if leader > -np.inf else max_passes, _LOOSE)
        if run.objective + _BURSTS_AHEAD * (run.objective - before) < leader - _WITHIN_REACH:
            break


def _polished(runs: list[Climb], max_passes: int) -> Climb:
    """Finish the leading runs, until the one in the lead is finished."""
    finished: set[Climb] = set()
    while True:
        usable = [run for run in runs if run.usable]
        if not usable:
            return max(runs, key=lambda run: (run.status == Status.COLLAPSED, len(run.path)))
        top = max(run.objective for run in usable)
        # Of the runs that tie, the earliest that converged wins, so that a given start keeps its labels.
        tied = [run for run in usable if run.objective > top - 10 * _LOOSE]
        leader = max(tied, key=lambda run: run.status == Status.CONVERGED)
        if leader in finished:
            return leader
        if leader.status != Status.CONVERGED or leader.distance > 0:
            leader.run(max_passes)
        finished.add(leader)


def _states_coincide(climb: Climb) -> bool:
    """Whether the data of the first few units do nothing to tell some two states apart."""
    problem = climb.engine.problem
    for part, at in zip(problem.parts, problem.coefficients(climb.values), strict=True):
        if part.latents and part.states <= 64 and (observed := part.of_observations(at)).natural.any():
            evidence = part.log_evidence(observed, np.arange(min(part.units, 200)))
            if np.isclose(evidence[:, :, None], evidence[:, None, :], 0, 1e-6).all(axis=0).sum() > part.states:
                return True
    return False
