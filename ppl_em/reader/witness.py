"""PyMC's own log density of a site's rows. It shares no arithmetic with the compiled pass."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.ops import TypeCastingOp
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from ppl_em.algebra.arrays import compact
from ppl_em.reader.densities import open_density
from ppl_em.reader.operations import op_name
from ppl_em.reader.parts import split_arguments
from ppl_em.reader.substitution import substituted
from ppl_em.reader.tracer import Tracer
from ppl_em.reader.units import Group
from ppl_em.reader.variables import Site, Variables

# For each family, which argument may be exactly zero or one in some state.
_CHANCES = {"bernoulli": 0, "categorical": 0, "poisson": 0, "binomial": 1, "multinomial": 1}


def constants(variables: Variables) -> dict[Any, Any]:
    """The data as they were when the model was read."""
    return {v: v.type.filter_variable(pt.constant(np.asarray(data, v.dtype))) for v, data in variables.data.items()}


def scored_rows(site: Site, group: Group) -> np.ndarray:
    """Which of a site's flat rows hold data and belong to the group."""
    unit = group.unit[site]
    return unit >= 0 if site.missing is None else (unit >= 0) & ~site.missing.reshape(len(unit), -1).all(axis=1)


def row_density(
    site: Site, rows: np.ndarray, given: Mapping[Any, Any], variables: Variables, state: Tracer | None = None
) -> Any:
    """The log density of some flat rows. With the `state` that `given` puts all units in, the graph is leaner."""
    node, everything = site.distribution.owner, len(rows) == np.prod(site.batch)
    if not isinstance(site.op, RandomVariable):
        density = pt.broadcast_to(variables.log_density(site.distribution, site.values, given), site.batch).ravel()
        return density if everything else density[pt.constant(rows)]
    index = np.unravel_index(rows, site.batch) if site.batch else ()
    *arguments, value = substituted([*node.inputs[2:], pt.as_tensor(site.values)], given)
    for place, core in enumerate(site.op.ndims_params):
        argument = arguments[place]
        if state is not None:
            traced = state.symbolic(node.inputs[2 + place])
            lengths = compact(traced.nodes, core).shape[: traced.ndim - core]
            argument = _leading(argument, pt.constant([0])) if lengths[:1] == (1,) else argument
            argument = argument[tuple(slice(0, 1) if length == 1 else slice(None) for length in lengths)]
            argument = pt.specify_shape(argument, lengths + traced.shape[traced.ndim - core :])
        if _CHANCES.get(site.op.name) == place and (state is None or np.isin(traced.numbers, (0, 1)).any()):
            argument = _shielded(argument)
        arguments[place] = argument if everything else _picked(argument, index)
    if not everything:
        value = value[tuple(map(pt.constant, index))] if site.is_latent else pt.as_tensor(site.values[index])
    if site.missing is not None and site.op.name == "multivariate_normal":
        mu, cov = arguments
        return _partly_seen(value, mu, cov, site.missing if everything else site.missing[index]).ravel()
    operands = [pt.as_tensor(operand) for operand in (value, *arguments)]
    stand_ins, density = open_density(site.op, *(operand.type for operand in operands))
    (density,) = substituted([density], dict(zip(stand_ins, operands, strict=True)))
    shape = site.batch if everything else rows.shape
    density = density if density.type.shape == shape else pt.broadcast_to(density, shape)
    return density if density.ndim == 1 else density.ravel()


def _shielded(chance: Any) -> Any:
    """The same values. A structural zero or one passes no gradient back, since that would be NaN."""
    return pt.switch(pt.eq(chance, 0), 0.0, pt.switch(pt.eq(chance, 1), 1.0, chance))


def _leading(variable: Any, rows: Any) -> Any:
    """`variable[rows]`, taken as early as possible: `cov[z]` for all the rows may not fit in memory."""
    node = variable.owner
    if variable.type.broadcastable[0]:
        return variable
    if node is not None and isinstance(node.op, Elemwise) and len(node.outputs) == 1:
        return node.op(*(_leading(operand, rows) for operand in node.inputs))
    if node is not None and isinstance(node.op, TypeCastingOp):
        return _leading(node.inputs[0], rows)
    if node is not None and op_name(node) == "Dot" and variable.ndim > 2:
        return node.op(*(_leading(operand, rows) for operand in node.inputs))
    if node is not None and isinstance(node.op, DimShuffle) and node.op.new_order[0] == 0:
        return node.op(_leading(node.inputs[0], rows))
    if node is not None and isinstance(node.op, Subtensor) and node.op.idx_list[:1] == (slice(None),):
        return node.op(_leading(node.inputs[0], rows), *node.inputs[1:])
    if node is not None and isinstance(node.op, AdvancedSubtensor) and node.op.idx_list == (0,):
        table, index = node.inputs
        return table[_leading(index, rows)] if index.ndim and index.dtype != "bool" else variable[rows]
    return variable[rows]


def _picked(argument: Any, index: tuple[np.ndarray, ...]) -> Any:
    """One row of the argument for each element of the index."""
    # PyTensor looks through an index that is a NumPy array one element at a time.
    distinct, back = np.unique(index[0], return_inverse=True)
    argument = _leading(argument, pt.constant(distinct))
    along = map(pt.constant, (back, *index[1:]))
    return argument[
        tuple(0 if flag else entry for flag, entry in zip(argument.type.broadcastable, along, strict=False))
    ]


def _partly_seen(value: Any, mu: Any, cov: Any, missing: np.ndarray) -> Any:
    """Make each missing cell an independent standard Normal at zero, then take its density out again."""
    either = missing[..., :, None] | missing[..., None, :]
    padded = pm.MvNormal.dist(pt.switch(missing, 0.0, mu), pt.switch(either, np.eye(missing.shape[-1]), cov))
    return pm.logp(padded, pt.switch(missing, 0.0, value), warn_rvs=False) + missing.sum(-1) * np.log(2 * np.pi) / 2


def table_density(group: Group, given: Mapping[Any, Any]) -> Any:
    """The log density of each table of counts: merging the cells of a Multinomial gives another."""
    (site,) = group.unit
    n, p, merging = split_arguments(group)
    n, p = substituted([n, p], given)
    totals = _shielded(pt.dot(p, merging.astype(float)))
    return pm.logp(pm.Multinomial.dist(n, totals), site.values, warn_rvs=False).ravel()
