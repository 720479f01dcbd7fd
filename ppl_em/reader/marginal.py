"""The marginal model: the user's parameters and priors, with the latents summed out in PyTensor."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph.replace import clone_replace, graph_replace, vectorize_graph
from pytensor.graph.traversal import ancestors

from ppl_em.reader.layout import Layout
from ppl_em.reader.parts import chain_arguments, ruled_out
from ppl_em.reader.tracer import Tracer
from ppl_em.reader.units import Group
from ppl_em.reader.variables import Variables
from ppl_em.reader.witness import constants, row_density, scored_rows, table_density

# Up to this many states each get a graph of their own; more share one with an axis of states.
_UNROLLED = 12
# Finite, so that gradients through a forbidden move are zero and not NaN.
_NEVER = -1e100


def build_marginal(layout: Layout, labelled: bool = True) -> Any:
    """Labels can be left out, since PyMC cannot make results with some kinds of them."""
    variables, source = layout.variables, layout.variables.model
    # Replacing data would copy the parameters whose priors use them, so stand-ins hold their places meanwhile.
    stand_ins = {rv: rv.type() for rv in variables.parameters}
    given = constants(variables) | stand_ins
    for group in layout.groups:
        # Rows that no latent reaches may still be written in terms of one.
        given |= _in_state(group, 0)
    likelihoods = {
        _name(group, index): _log_likelihood(group, given, variables) for index, group in enumerate(layout.groups)
    }
    kept = [*variables.parameters, *variables.derived, *source.potentials]
    frozen = graph_replace(kept, {v: given[v] for v in given if v not in stand_ins}, strict=False)
    frozen += graph_replace(
        list(likelihoods.values()), dict(zip(stand_ins.values(), frozen, strict=False)), strict=False
    )
    copies = dict(zip([*kept, *likelihoods], clone_replace(frozen), strict=True))
    coords = {dim: labels for dim, labels in source.coords.items() if labels is not None and labelled}
    with pm.Model(coords=coords, model=None) as model:
        for rv in variables.parameters:
            dims = source.named_vars_to_dims.get(rv.name)
            named = dims if labelled and dims and None not in dims else None
            model.register_rv(
                copies[rv],
                rv.name,
                dims=named,
                default_transform=source.rvs_to_transforms[rv],
                initval=source.rvs_to_initial_values[rv],
            )
        for quantity in variables.derived:
            dims = source.named_vars_to_dims.get(quantity.name)
            pm.Deterministic(
                quantity.name, copies[quantity], dims=dims if dims and set(dims) <= set(model.coords) else None
            )
        for potential in source.potentials:
            pm.Potential(potential.name, copies[potential])
        for name in likelihoods:
            pm.Potential(name, copies[name])
    return model


def _name(group: Group, index: int) -> str:
    site = next((site for site in reversed(group.unit) if not site.is_latent), None)
    return f"{(site or group.variables[0]).name}_loglik" + (f"_{index}" if index else "")


def _in_state(group: Group, state: int) -> dict[Any, Any]:
    variables = [latent.variable for latent in group.variables if group.kind != "split"]
    return {v: v.type.filter_variable(pt.constant(np.array(group.tracers[state](v).value))) for v in variables}


def _log_likelihood(group: Group, given: Mapping[Any, Any], variables: Variables) -> Any:
    """Each unit's log density times its frequency; for a chain, the total."""
    if group.kind == "split":
        (unit,) = group.unit.values()
        by_unit = _added_by_unit(table_density(group, given), unit, group.units)
    elif not group.variables:
        by_unit = _complete(group, given, variables, group.tracers[0])
    elif group.kind == "chain":
        return _forward(group, _evidence(group, given, variables), given)
    else:
        by_unit = pt.logsumexp(_evidence(group, given, variables), axis=0)
    if group.weights is None:
        return by_unit
    counted = np.flatnonzero(group.weights)
    return by_unit[pt.constant(counted)] * group.weights[counted]


def _added_by_unit(density: Any, unit: np.ndarray, units: int) -> Any:
    if len(unit) % units == 0 and np.array_equal(unit, np.repeat(np.arange(units), len(unit) // units)):
        return density if len(unit) == units else density.reshape((units, -1)).sum(axis=1)
    return pt.zeros(units)[pt.constant(unit)].inc(density)


def _complete(group: Group, given: Mapping[Any, Any], variables: Variables, state: Tracer | None) -> Any:
    total = pt.zeros(group.units)
    for site, unit in group.unit.items():
        rows = np.flatnonzero(scored_rows(site, group))
        total += _added_by_unit(row_density(site, rows, given, variables, state), unit[rows], group.units)
    return total


def _evidence(group: Group, given: Mapping[Any, Any], variables: Variables) -> Any:
    """(states, units): the complete-data log density."""
    settings = [_in_state(group, state) for state in range(len(group.tracers))]
    if len(settings) <= _UNROLLED:
        pairs = zip(settings, group.tracers, strict=True)
        evidence = pt.stack([_complete(group, {**given, **setting}, variables, state) for setting, state in pairs])
    else:
        stand_ins = {variable: variable.type() for variable in settings[0]}
        single = _checks_as_switches(_complete(group, {**given, **stand_ins}, variables, None))
        stacked = {stand_ins[v]: pt.constant(np.stack([setting[v].data for setting in settings])) for v in settings[0]}
        evidence = vectorize_graph(single, stacked)
    for variable, latent in zip(group.variables, group.latents, strict=True):
        if variable.known is not None:
            evidence += np.where(ruled_out(variable, latent, group.units).T, -np.inf, 0.0)
    return evidence


def _checks_as_switches(density: Any) -> Any:
    """PyMC's checks of arguments cannot take a batch axis."""
    while checks := [v for v in ancestors([density]) if v.owner and isinstance(v.owner.op, CheckParameterValue)]:
        value, *conditions = checks[0].owner.inputs
        holds = pt.all([pt.as_tensor(c.owner.inputs[0] if c.owner else c) for c in conditions])
        density = graph_replace(density, {checks[0]: pt.switch(holds, value, -np.inf)})
    return density


def _safe_log(probability: Any) -> Any:
    return pt.switch(pt.eq(probability, 0), _NEVER, pt.log(pt.switch(pt.eq(probability, 0), 1.0, probability)))


def _forward(group: Group, evidence: Any, given: Mapping[Any, Any]) -> Any:
    """The forward recursion as a product of one matrix a step, taken pairwise so that it needs no scan.

    Every row of the matrix that starts a sequence is the initial distribution, which sums out the one before.
    """
    probabilities, lengths = chain_arguments(group)
    initial, transition = map(_safe_log, graph_replace(probabilities, dict(given), strict=False))
    steps, states = group.units, len(group.tracers)
    moves = pt.broadcast_to(transition, (steps, states, states))[np.cumsum(lengths) - lengths].set(initial[:, None, :])
    product = moves + pt.maximum(evidence, _NEVER).T[:, None, :]
    while steps > 1:
        even = steps - steps % 2
        paired = pt.logsumexp(product[0:even:2, :, :, None] + product[1:even:2, None, :, :], axis=2)
        product = pt.concatenate([paired, product[even:]]) if steps % 2 else paired
        steps = (steps + 1) // 2
    return pt.logsumexp(product[0, 0])
