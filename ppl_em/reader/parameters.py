"""Read the parameters' supports, orderings and priors."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.distributions.distribution import support_point
from pymc.logprob.transforms import CircularTransform, IntervalTransform
from pytensor.tensor.random.op import RandomVariable

from ppl_em.algebra import forms
from ppl_em.algebra.linalg import symmetric_index
from ppl_em.algebra.program import Program
from ppl_em.algebra.symbolic import Graph, Symbolic
from ppl_em.likelihood.prior import CONJUGATE, JACOBIANS, Prior, Unconstrained
from ppl_em.likelihood.space import Box, Mapped, Parameter, Simplex, Space
from ppl_em.likelihood.terms import Numerical, Term
from ppl_em.reader.densities import open_centre, open_density
from ppl_em.reader.operations import broadcast
from ppl_em.reader.tracer import Traced, Tracer
from ppl_em.reader.variables import Variables

_MATRICES = {"CholeskyCovTransform": "symmetric", "CholeskyCovPacked": "cholesky"}


def _links(transform: Any) -> list[Any]:
    if isinstance(transform, transforms.ChainedTransform):
        return [link for member in transform.transform_list for link in _links(member)]
    return [] if transform is None else [transform]


def _transform(model: Any, rv: Any) -> Any:
    """The user's transform or, if it was switched off, the one that keeps the variable in its support."""
    return model.rvs_to_transforms[rv] or transforms._default_transform(rv.owner.op, rv)


def _through(method: Callable[..., Any], rv: Any, value: Symbolic) -> Symbolic:
    """Apply one of a transform's methods to expressions."""
    placeholder = pt.tensor(dtype="float64", shape=value.shape)
    return Tracer(value.graph, {placeholder: Traced(value)}).symbolic(method(placeholder, *rv.owner.inputs))


def _bounds(link: Any, rv: Any, numbers: Tracer) -> tuple[Any, Any] | None:
    if isinstance(link, IntervalTransform):
        lower, upper, *_ = link.get_a_and_b(rv.owner.inputs)
        return numbers.number(pt.as_tensor(lower)), numbers.number(pt.as_tensor(upper))
    if isinstance(link, CircularTransform):
        return -np.pi, np.pi
    if isinstance(link, transforms.Ordered):
        return 0.0 if link.positive else -np.inf, np.inf
    return {"log": (0.0, np.inf), "log_exp_m1": (0.0, np.inf), "logodds": (0.0, 1.0)}.get(link.name)


def _read_parameter(model: Any, rv: Any, begin: int, numbers: Tracer) -> Parameter:
    shape, transform = numbers.shape_of(rv), _transform(model, rv)
    links = _links(transform) + _links(transforms._default_transform(rv.owner.op, rv))
    matrix = next((_MATRICES[name] for link in links if (name := type(link).__name__) in _MATRICES), "")
    index = np.arange(int(np.prod(shape))).reshape(shape)
    if matrix == "symmetric":
        triangle = symmetric_index(shape[-1])
        index = index[..., :1, :1] // triangle.size * (triangle.max() + 1) + triangle
    bounds = [_bounds(link, rv, numbers) for link in links]
    support: Box | Simplex | Mapped
    positive: Any = False
    if any(link.name in ("simplex", "sumto1") for link in links):
        support, positive = Simplex(shape[-1]), True
    elif None not in bounds:
        lower, upper = np.full(shape, -np.inf), np.full(shape, np.inf)
        for least, most in filter(None, bounds):
            lower, upper = np.maximum(lower, least), np.minimum(upper, most)
        circular = any(isinstance(link, CircularTransform) for link in links)
        support, positive = Box(np.ravel(lower), np.ravel(upper), circular), lower >= 0
    else:
        first = np.unique(index, return_index=True)[1]
        free = _through(transform.forward, rv, numbers.graph.parameters(begin + index))
        support = Mapped(
            lambda x: _through(transform.backward, rv, x.reshape(*free.shape)).reshape(-1)[first],
            free.reshape(-1),
            matrix,
        )
    return Parameter(rv.name, begin + index, support, numbers.graph.parameters(begin + index, positive))


def read_parameters(variables: Variables, graph: Graph) -> list[Parameter]:
    parameters: list[Parameter] = []
    numbers = Tracer(graph, {})
    for rv in variables.parameters:
        parameters.append(_read_parameter(variables.model, rv, sum(len(p.places) for p in parameters), numbers))
    return parameters


def read_space(variables: Variables, parameters: list[Parameter], tracer: Tracer) -> Space:
    slacks = [forms.slacks(tracer.symbolic(potential)) for potential in variables.model.potentials]
    for rv, parameter in zip(variables.parameters, parameters, strict=True):
        for link in _links(variables.model.rvs_to_transforms[rv]):
            if isinstance(link, transforms.Ordered):
                rises = parameter.symbol[..., 1:] - parameter.symbol[..., :-1]
                slacks.append(rises if link.ascending else -rises)
    return Space(tracer.graph, parameters, tracer.graph.flatten(slacks))


def _log_prior(rv: Any, variables: Variables, tracer: Tracer) -> Symbolic:
    if not isinstance(rv.owner.op, RandomVariable):
        return tracer.symbolic(variables.log_density(rv, rv))
    operands = [rv, *rv.owner.op.dist_params(rv.owner)]
    return _traced(open_density, rv, operands, tracer)


def _traced(opened: Callable[..., Any], rv: Any, operands: list[Any], tracer: Tracer) -> Symbolic:
    stand_ins, result = opened(rv.owner.op, *(operand.type for operand in operands))
    return Tracer(tracer.graph, dict(zip(stand_ins, map(tracer, operands), strict=True))).symbolic(result)


def read_prior(variables: Variables, space: Space, tracer: Tracer) -> Prior:
    densities = [tracer.symbolic(potential) for potential in variables.model.potentials]
    terms: list[Term] = [Numerical(density) for density in densities]
    for rv, parameter in zip(variables.parameters, space.parameters, strict=True):
        densities.append(_log_prior(rv, variables, tracer))
        if conjugate := CONJUGATE.get(rv.owner.op.name):
            arguments = (tracer.symbolic(argument) for argument in rv.owner.op.dist_params(rv.owner))
            terms += conjugate(parameter.symbol, *(broadcast(a, parameter.symbol.shape) for a in arguments))
        else:
            terms.append(Numerical(parameter.symbol))
    return Prior(tracer.graph.flatten(densities).sum(), tuple(terms))


def read_unconstrained(variables: Variables, space: Space) -> Unconstrained:
    graph, used = space.graph, 0
    forward, values, jacobians, by_values, terms = [], [], [], [], list[Term]()
    for rv, parameter in zip(variables.parameters, space.parameters, strict=True):
        transform = _transform(variables.model, rv)
        forward.append(_through(transform.forward, rv, parameter.symbol) if transform else parameter.symbol)
        free = graph.parameters(used + np.arange(forward[-1].size).reshape(forward[-1].shape))
        used += free.size
        value = _through(transform.backward, rv, free) if transform else free
        values.append(value.reshape(-1)[np.unique(parameter.index, return_index=True)[1]])
        jacobians.append(_through(transform.log_jac_det, rv, free) if transform else np.zeros(0))
        by_values.append(_through(transform.log_jac_det, rv, forward[-1]) if transform else np.zeros(0))
        known, ones = JACOBIANS.get(type(transform).__name__), graph.lift(np.ones(parameter.symbol.shape))
        terms += known(parameter.symbol, ones) if known else [Numerical(graph.lift(by_values[-1]))]
    backward = graph.flatten([*values, graph.flatten(jacobians).sum()])
    log_jacobian = graph.flatten(by_values).sum(), tuple(terms)
    return Unconstrained(Program(graph.flatten(forward)), Program(backward), log_jacobian)


def central_values(variables: Variables, space: Space) -> np.ndarray:
    """A point inside the support, from which starts are derived: the user's `initval`, or the prior's centre."""
    values, numbers = np.zeros(space.size), Tracer(space.graph, {})
    for rv, parameter in zip(variables.parameters, space.parameters, strict=True):
        initial = variables.model.rvs_to_initial_values[rv]
        try:
            if initial is not None and not isinstance(initial, str):
                values[parameter.index] = numbers.number(pt.as_tensor(initial))
            elif isinstance(rv.owner.op, RandomVariable):
                values[parameter.index] = _traced(open_centre, rv, rv.owner.inputs[1:], numbers).numbers
            else:
                values[parameter.index] = numbers.number(support_point(rv))
        except NotImplementedError:
            values[parameter.index] = np.nan
    x = space.to_coordinates(space.clipped(values))
    return space.at(np.where(np.isfinite(x), x, 1.0))
