"""Derive the M step: a closed form for each value that has one, and Newton's method for the rest."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ppl_em.algebra import forms
from ppl_em.em.closed_forms import CLOSED_FORMS
from ppl_em.em.newton import Newton
from ppl_em.likelihood.problem import Problem
from ppl_em.likelihood.terms import Numerical


@dataclass
class Memory:
    """What one run of EM carries from one M step to the next. `shortfall` is the last one's unrealised gain."""

    newtons: dict[bytes, Newton] = field(default_factory=dict)
    shortfall: float = 0.0


class MStep:
    """A round of conditional maximisations, each of which climbs.

    A value has a closed form if every term that holds it is of one kind, and holds it in that kind's form.
    """

    def __init__(self, problem: Problem, also_numerical: Any = False) -> None:
        self.space = space = problem.space
        terms = [*problem.likelihood_terms, *(problem.prior.terms if problem.prior else ())]
        by_kind = {kind: [term for term in terms if isinstance(term, kind)] for kind in CLOSED_FORMS}
        updates = [update(space, by_kind[kind]) for kind, update in CLOSED_FORMS.items() if by_kind[kind]]
        claims = sum((space.tied_to(update.claimed) for update in updates), np.zeros(space.size, int))
        arguments = [
            [t.argument for t in terms if isinstance(t, Numerical) and t.general == general]
            for general in (False, True)
        ]
        numerical, general = (forms.parameters_of(space.graph.flatten(own)) for own in arguments)
        spoiled = [
            numerical,
            general,
            np.flatnonzero((claims > 1) | also_numerical),
            *(update.spoiled for update in updates),
        ]
        self.numerical, self.general = space.tied_to(np.concatenate(spoiled)), space.tied_to(general)
        self.updates = [update for update in updates if not self.numerical[update.claimed].all()]
        for update in self.updates:
            update.prepare(~self.numerical)
        self.has_numerical = bool(self.numerical.any())

    def __call__(self, problem: Problem, values: np.ndarray, context: np.ndarray, memory: Memory) -> np.ndarray:
        space, moves, memory.shortfall = problem.space, self.numerical, 0.0
        for update in self.updates:
            updated = values.copy()
            update.update(updated, problem.summed(update, self.numerical, values, context))
            updated = space.clipped(updated)
            if space.slack is None or space.allows(updated) or not np.isfinite(updated).all():
                values = updated
            else:
                moves = moves | space.tied_to(np.concatenate([update.claimed, space.slack.inputs]))
        if self.has_numerical or moves is not self.numerical:
            newton = memory.newtons.setdefault(moves.tobytes(), Newton(space, moves))
            values, memory.shortfall = newton.step(lambda trial: problem.surrogate(trial, context), values)
        return values

    def method_of(self, place: int) -> str:
        if self.numerical[place]:
            return "general (Newton steps on PyMC's own log density)" if self.general[place] else "Newton"
        owner = next((update for update in self.updates if self.space.tied_to(update.claimed)[place]), None)
        return "none: the objective does not depend on it" if owner is None else f"closed form ({owner.description})"
