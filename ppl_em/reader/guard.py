"""Check the derived complete-data log density against PyMC's own, so that a misread model is an error."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from pymc.logprob.utils import ParameterValueError
from pymc.pytensorf import rewrite_pregrad
from scipy.special import logsumexp

from ppl_em.distributions.markov_chain import step_logp
from ppl_em.errors import ModelError
from ppl_em.findings import listed
from ppl_em.likelihood.latents.chain import Chain
from ppl_em.likelihood.latents.part import Coefficients, Part
from ppl_em.likelihood.latents.split import Split
from ppl_em.likelihood.problem import Problem
from ppl_em.reader import interpreted
from ppl_em.reader.layout import Layout
from ppl_em.reader.parts import chain_arguments
from ppl_em.reader.substitution import substituted
from ppl_em.reader.units import Group
from ppl_em.reader.witness import constants, row_density, scored_rows, table_density

# PyMC factorises a covariance for each row that is checked, so wide rows are fewer.
_FEWEST_UNITS, _MOST_UNITS, _CHECKED_ACROSS = 40, 200, 1000
_TOLERANCE = 1e-7


class _Check:
    """The comparison for one group, on a sample of its units if it has many."""

    def __init__(self, layout: Layout, group: Group, part: Part, rng: np.random.Generator) -> None:
        self.group, self.part, variables = group, part, layout.variables
        widest = max(
            (site.values.size // len(unit) for site, unit in group.unit.items() if not site.is_latent), default=1
        )
        most = int(np.clip(_CHECKED_ACROSS // widest, _FEWEST_UNITS, _MOST_UNITS))
        self.units = np.arange(group.units if group.kind == "split" else min(group.units, most))
        if group.units > len(self.units) and group.kind != "chain":
            self.units = np.sort(rng.choice(group.units, len(self.units), replace=False))
        self.latents = {v.variable: v for g in layout.groups if g.kind != "split" for v in g.variables}
        self.inputs = {variable: variable.type() for variable in (*variables.parameters, *self.latents)}
        given = constants(variables) | self.inputs
        is_checked = np.zeros(group.units + 1, bool)
        is_checked[self.units] = True
        self.terms: list[tuple[str, np.ndarray, Any]] = []
        for site, unit in group.unit.items():
            rows = np.flatnonzero(scored_rows(site, group) & is_checked[unit])
            if len(rows):
                density = (
                    table_density(group, given) if group.kind == "split" else row_density(site, rows, given, variables)
                )
                self.terms.append((site.name, np.searchsorted(self.units, unit[rows]), density))
        if group.kind == "chain":
            probabilities, lengths = chain_arguments(group)
            initial, transition = substituted(probabilities, given)
            begun = lengths[np.cumsum(lengths) - lengths < len(self.units)]
            path = self.inputs[group.variables[0].variable][: len(self.units)]
            self.terms.append((group.latents[0].name, self.units, step_logp(path, initial, transition, begun)))

    def _function(self, rewrite: Callable[[Any], Any]) -> Callable[..., list[np.ndarray]]:
        with interpreted.interpreting():
            return interpreted.function(list(self.inputs.values()), [rewrite(density) for *_, density in self.terms])

    @cached_property
    def _plain(self) -> Callable[..., list[np.ndarray]]:
        return self._function(lambda density: density)

    def _density(self, at: Coefficients, choose: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """States chosen from the evidence, and each unit's log density in them."""
        part, group = self.part, self.group
        if isinstance(part, Split):
            cases = part.for_users(part.posterior(at)[0]).reshape(part.counts.shape)
            tables = (part.counts * np.where(part.counts > 0, cases, 0)).sum(axis=-1) + part.table_constants()
            return self.units[:0], np.bincount(self.terms[0][1], np.ravel(tables))
        kinds, back = np.unique(self.units if part.kind is None else part.kind[self.units], return_inverse=True)
        evidence = (part.log_evidence(at, kinds) + part.constants(kinds)[:, None])[back]
        if not group.variables:
            return self.units[:0], logsumexp(evidence, axis=1)
        states = choose(evidence)
        density = evidence[np.arange(len(states)), states]
        if isinstance(part, Chain):
            move = part.move[: len(states)]
            moves = part.log_transition(at)[move, np.roll(states, 1), states]
            density += np.where(move < 0, 0, np.where(moves < -1e150, -np.inf, moves))
        return states, density

    def run(
        self,
        parameters: list[np.ndarray],
        at: Coefficients,
        nudged: Callable[[], Coefficients],
        draw: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        states, ours = self._density(at, draw)
        latents = {variable: np.broadcast_to(0, latent.shape) for variable, latent in self.latents.items()}
        for variable, latent in zip(self.group.variables, self.group.latents, strict=False):
            by_unit = np.repeat(latent.by_state[:1], self.group.units, axis=0)
            by_unit[self.units] = latent.by_state[states]
            latents[variable.variable] = latent.arranged(by_unit)
        values = [*parameters, *latents.values()]
        if self._disagreement(self._plain, values, ours, 0.0) is None:
            return
        # PyMC's graph as written may overflow, and a nearly singular covariance magnifies rounding.
        noise = np.nan_to_num(
            [np.abs(self._density(nudged(), lambda _: states)[1] - ours) for _ in range(4)], posinf=0
        ).max(axis=0)
        if (problem := self._disagreement(self._function(rewrite_pregrad), values, ours, 100 * noise)) is not None:
            raise ModelError(problem)

    def _disagreement(
        self, function: Callable[..., list[np.ndarray]], values: list[Any], ours: np.ndarray, noise: Any
    ) -> str | None:
        names = listed([f"`{name}`" for name in dict.fromkeys(name for name, *_ in self.terms)])
        try:
            densities = function(*values)
        except ParameterValueError as error:
            return (
                f"PyMC rejects the arguments of {names}: it needs {str(error).splitlines()[0]}. Write them so that "
                "this holds at every parameter value; for instance, divide probabilities by their sum."
            )
        theirs, size = np.zeros(len(ours)), np.ones(len(ours))
        for (_, unit, _), density in zip(self.terms, densities, strict=True):
            theirs += np.bincount(unit, density, len(ours))
            size += np.bincount(unit, np.nan_to_num(np.abs(density), posinf=0), len(ours))
        with np.errstate(invalid="ignore"):
            agree = (np.abs(theirs - ours) <= _TOLERANCE * size + 1e-12 * self._rounding + noise) | (theirs == ours)
        if agree.all() and np.isfinite(ours).any():
            return None
        worst = int(agree.argmin())
        return (
            f"The log density derived for {names} is {ours[worst]:.9g} in unit {self.units[worst]}, where PyMC gives "
            f"{theirs[worst]:.9g}, so the model has been misread and no estimate is given. Write the arguments "
            "more plainly, as in `mu[z]`, with named variables only."
        )

    @cached_property
    def _rounding(self) -> float:
        """Large counts make log densities the small difference of large terms."""
        counts = (site.values for site in self.group.unit if not site.is_latent and site.values.dtype.kind == "i")
        return max((float(values.max()) for values in counts), default=0.0)


class Guard:
    def __init__(self, layout: Layout, problem: Problem) -> None:
        self._problem, self._rng = problem, np.random.default_rng(0)
        self._checks = [_Check(layout, *pair, self._rng) for pair in zip(layout.groups, problem.parts, strict=True)]

    def __call__(self, values: np.ndarray, likely: bool = False) -> None:
        """Compare at these values, in latent states drawn evenly or, if `likely`, by their evidence."""
        parameters = [values[parameter.index] for parameter in self._problem.space.parameters]

        def draw(evidence: np.ndarray) -> np.ndarray:
            return (np.where(likely | np.isinf(evidence), evidence, 0) + self._rng.gumbel(size=evidence.shape)).argmax(
                axis=1
            )

        def nudged(index: int) -> Coefficients:
            return self._problem.coefficients(values * (1 + 4e-16 * self._rng.normal(size=len(values))))[index]

        for index, (check, at) in enumerate(zip(self._checks, self._problem.coefficients(values), strict=True)):
            check.run(parameters, at, partial(nudged, index), draw)
