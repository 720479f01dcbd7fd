"""The log likelihood of each unit at each draw, for leave-one-out cross-validation.

A unit of a choice has all its observations joined and its latent summed out, and a unit of a table is one case. A chain
of many sequences has them as its units. In a chain of few, a unit is a step, scored given all the other steps.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ppl_em.likelihood.latents.chain import Chain
from ppl_em.likelihood.latents.part import Coefficients, Part, log_sum
from ppl_em.likelihood.problem import Problem

MANY_SEQUENCES = 20
# The most numbers held at once.
BLOCK = 8_000_000


class _Units(NamedTuple):
    """A part's distinct units: the frequency of each, and which of them each of the user's units is, in order."""

    frequency: np.ndarray
    kind: np.ndarray


def _by_sequence(part: Part) -> bool:
    """A step cannot be left out by dividing by its evidence if that may be zero."""
    return isinstance(part, Chain) and (
        int((part.move < 0).sum()) >= MANY_SEQUENCES or part.observations_rule_out_states
    )


def _units(part: Part) -> _Units:
    if isinstance(part, Chain):
        frequency = np.ones((part.move < 0).sum()) if _by_sequence(part) else 1.0 * part.informative
        return _Units(frequency, np.flatnonzero(frequency))
    kind = part.for_users(np.arange(part.units))
    repeats = np.ones(len(kind)) if part.frequencies is None else part.frequencies
    return _Units(np.bincount(kind, repeats), kind if repeats.sum() > BLOCK else np.repeat(kind, repeats.astype(int)))


def _scores(part: Part, at: Coefficients, constants: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    if not isinstance(part, Chain):
        return log_sum(part.log_evidence(at, chosen)) + constants[chosen]
    shares, smoothed = part.posterior(at)
    if _by_sequence(part):
        return np.add.reduceat(shares + constants, np.flatnonzero(part.move < 0))[chosen]
    return constants[chosen] - log_sum(np.log(smoothed[chosen]) - part.log_evidence(part.of_observations(at), chosen))


def blocks(problem: Problem, draws: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For some distinct units at a time: their log likelihoods, (chains, draws, units), and their frequencies."""
    flat = draws.reshape(-1, draws.shape[-1])
    for index, part in enumerate(problem.parts):
        frequency, constants = _units(part).frequency, part.constants()
        counted = np.flatnonzero(frequency)
        for chosen in np.array_split(counted, -(-len(counted) * len(flat) // BLOCK)):
            rows = [_scores(part, problem.coefficients(values)[index], constants, chosen) for values in flat]
            yield np.reshape(rows, (*draws.shape[:2], -1)), frequency[chosen]


def unit_order(problem: Problem) -> np.ndarray | None:
    """Each unit's column among those of all the `blocks`, repeated by its frequency; None if those are not whole."""
    order, used = [], 0
    for frequency, kind in map(_units, problem.parts):
        if len(kind) != frequency.sum():
            return None
        order.append(used + np.cumsum(frequency > 0)[kind] - 1)
        used += int((frequency > 0).sum())
    return np.concatenate(order)
