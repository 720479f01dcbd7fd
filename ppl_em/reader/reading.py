"""Read a model: the one way into this package from the layers above."""

from functools import cached_property
from typing import Any

import numpy as np

from ppl_em.algebra.program import Program
from ppl_em.algebra.symbolic import Graph
from ppl_em.errors import DataError, ModelError
from ppl_em.likelihood.latents.part import Part
from ppl_em.likelihood.prior import Unconstrained
from ppl_em.likelihood.problem import Problem
from ppl_em.likelihood.quantities import Labelling, Quantities
from ppl_em.reader import parameters, refusals
from ppl_em.reader.external import is_elementwise
from ppl_em.reader.guard import Guard
from ppl_em.reader.layout import Layout, evaluating
from ppl_em.reader.marginal import build_marginal
from ppl_em.reader.parts import build_part
from ppl_em.reader.simulation import Sampler, build_sampler, layered, with_draws
from ppl_em.reader.tracer import Tracer
from ppl_em.reader.variables import Variables, sort_variables

MOST_PARAMETERS = 50_000


def marginal_model(model: Any, *, weights: Any = None) -> Any:
    """The model with its latents summed out, made of PyMC's own densities only.

    It has the same parameters, priors and derived quantities. The likelihood is in potentials, whose elements
    are the units' log densities times their `weights`. `pm.sample` and `pm.find_MAP` run on it as it is.
    """
    variables, graph = sort_variables(model), Graph()
    with evaluating(variables):
        symbols, used = {}, 0
        for rv in variables.parameters:
            shape = Tracer(graph, {}).shape_of(rv)
            symbols[rv] = graph.parameters(used + np.arange(int(np.prod(shape))).reshape(shape))
            used += symbols[rv].size
        return build_marginal(Layout(variables, graph, symbols, weights))


class Reading:
    """A model as EM sees it. Whatever only some calls need is derived when first asked for."""

    def __init__(self, variables: Variables, weights: Any = None) -> None:
        self.variables, graph = variables, Graph()
        refusals.check_priors(variables)
        with evaluating(variables):
            free = parameters.read_parameters(variables, graph)
            if (size := sum(len(parameter.places) for parameter in free)) > MOST_PARAMETERS:
                raise ModelError(f"The model has {size} parameter values, and the limit is {MOST_PARAMETERS}.")
            self._symbols = {rv: parameter.symbol for rv, parameter in zip(variables.parameters, free, strict=True)}
            self.layout = Layout(variables, graph, self._symbols, weights)
            self.frequencies = None if weights is None else np.array(weights, float).ravel()
            self.space = parameters.read_space(variables, free, self.layout.tracer)
            self.problem = Problem(self.space, [build_part(group, variables) for group in self.layout.groups])
            refusals.check_potentials_hold_no_data(variables, self.space, self.layout.tracer)
            refusals.check_non_centred(variables, self.problem, self.layout.tracer)

    @cached_property
    def guard(self) -> Guard:
        with evaluating(self.variables):
            return Guard(self.layout, self.problem)

    @cached_property
    def centre(self) -> np.ndarray:
        with evaluating(self.variables):
            return parameters.central_values(self.variables, self.space)

    @cached_property
    def quantities(self) -> Quantities:
        model = self.variables.model
        with evaluating(self.variables):
            derived = {variable.name: self.layout.tracer.symbolic(variable) for variable in self.variables.derived}
        return Quantities(self.space, derived, Labelling(model.named_vars_to_dims, model.coords))

    @cached_property
    def posterior(self) -> Problem:
        """The problem whose objective includes the priors."""
        with evaluating(self.variables):
            return self.problem.with_prior(parameters.read_prior(self.variables, self.space, self.layout.tracer))

    @cached_property
    def unconstrained(self) -> Unconstrained:
        with evaluating(self.variables):
            return parameters.read_unconstrained(self.variables, self.space)

    @property
    def has_special_functions(self) -> bool:
        return any(is_elementwise(external) for external, _ in self.space.graph.externals.values())

    @cached_property
    def potentials(self) -> dict[str, Program]:
        return {
            p.name: Program(self.layout.tracer.symbolic(p).reshape(-1).sum()[None])
            for p in self.variables.model.potentials
        }

    def check_potentials(self, values: np.ndarray) -> None:
        """Refuse an estimate that a potential rules out, by a condition that was not understood as a constraint."""
        for name, potential in self.potentials.items():
            if not potential(values)[0] > -np.inf:
                raise ModelError(
                    f"The potential `{name}` is minus infinity at the best estimate found. Write its "
                    "condition as inequalities that must all hold, as in `pt.switch(a < b, 0, -np.inf)`."
                )

    def marginal(self, labelled: bool = True) -> Any:
        with evaluating(self.variables):
            return build_marginal(self.layout, labelled)

    def sampler(self, rng: np.random.Generator) -> Sampler:
        return build_sampler(self.variables, self.space, rng)

    def simulated(
        self, values: np.ndarray, rng: np.random.Generator, with_prior: bool = False, weighted: bool = False
    ) -> Problem | None:
        """The same problem on data drawn at these values, or None if there are no such data.

        Each unit is drawn once or, if `weighted`, as often as its frequency says.
        """
        draw, frequencies = self.sampler(rng), self.frequencies if weighted else None
        rounds = [draws for _ in range(1 if frequencies is None else int(frequencies.max())) if (draws := draw(values))]
        if len(rounds) < (1 if frequencies is None else frequencies.max()):
            return None
        layers = (
            [(rounds[0], None)] if frequencies is None else list(layered(self.layout, rounds, frequencies.astype(int)))
        )
        try:
            reading = Reading(with_draws(self.variables, layers[0][0]), layers[0][1])
            parts = [part for draws, weights in layers[1:] for part in reading._parts_for(draws, weights)]
        except DataError:
            # A draw can round to a value outside its own support, such as a Gamma's zero.
            return None
        problem = Problem(reading.space, [*reading.problem.parts, *parts]) if parts else reading.problem
        return problem.with_prior(reading.posterior.prior if with_prior else None)

    def _parts_for(self, draws: list[np.ndarray], weights: Any) -> list[Part]:
        """Further data, in terms of the same parameters."""
        variables = with_draws(self.variables, draws)
        with evaluating(variables):
            layout = Layout(variables, self.space.graph, self._symbols, weights)
            return [build_part(group, variables) for group in layout.groups]


def read(model: Any, weights: Any = None) -> Reading:
    return Reading(sort_variables(model), weights)
