"""Turn each site into factors: a family, its arguments by group and state, and the rows of data."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from pymc.distributions.mixture import _HurdleRV
from pytensor.tensor.random.op import RandomVariable

from ppl_em.algebra import linalg
from ppl_em.algebra.arrays import compact, distinct_rows, flat_rows
from ppl_em.algebra.store import ZERO
from ppl_em.algebra.symbolic import Graph, Symbolic
from ppl_em.errors import DataError, ModelError
from ppl_em.likelihood.factor import Factor
from ppl_em.likelihood.families import FAMILIES
from ppl_em.likelihood.families.base import Family, Tabulated
from ppl_em.likelihood.families.given import Given, Offset, StateProbability
from ppl_em.likelihood.families.multivariate_normal import MultivariateNormal
from ppl_em.likelihood.families.pooled import FEWEST_STATES, pooled
from ppl_em.reader.regressions import as_regression
from ppl_em.reader.tracer import Tracer
from ppl_em.reader.units import Group
from ppl_em.reader.variables import Site, Variables

# A change point that cannot be pooled takes about 2 kB for each row and state.
MOST_CELLS = 2_000_000


class _Branch(NamedTuple):
    """Distributions of one kind, one for each of some states. If `stacked`, they are one, along its last axis."""

    distributions: Sequence[Any]
    states: np.ndarray
    stacked: bool = False


def grouped(
    by_state: Sequence[Sequence[Symbolic]], cores: Sequence[int], batch: tuple[int, ...]
) -> tuple[Any, np.ndarray]:
    """Each argument as (groups, states, ...), and the group of each flat row. `by_state[argument][state]`."""
    tables, codes = [], []
    for arrays, core in zip(by_state, cores, strict=True):
        small = np.stack(np.broadcast_arrays(*(compact(array.nodes, core) for array in arrays)), axis=-1 - core)
        rows = small.reshape(-1, *small.shape[-1 - core :])
        first, code = distinct_rows(rows)
        tables.append(Symbolic(arrays[0].graph, rows[first]))
        codes.append(code.reshape(small.shape[: -1 - core]))
    joint = np.stack(np.broadcast_arrays(*codes), axis=-1)
    first, group = distinct_rows(joint.reshape(-1, len(codes)))
    chosen = joint.reshape(-1, len(codes))[first].T
    arguments = tuple(table[code] for table, code in zip(tables, chosen, strict=True))
    return arguments, flat_rows(group.reshape(joint.shape[:-1]) if len(first) > 1 else np.zeros((), np.int32), batch)


def table(name: str, family: Family, by_state: Sequence[Symbolic], batch: tuple[int, ...], unit: np.ndarray) -> Factor:
    """A factor that has no data, only a number for each row and state."""
    arguments, group = grouped([by_state], [0], batch)
    nothing = np.broadcast_to(0, unit.shape)
    return Factor(name, family, arguments, np.arange(len(by_state)), unit, group, nothing, observed=False)


def forbidding(name: str, graph: Graph, unit: np.ndarray, forbidden: np.ndarray) -> Factor:
    """Rule out the states where the (rows, states) mask is true."""
    by_state = [graph.lift(np.where(column, -np.inf, 0.0)) for column in forbidden.T]
    return table(name, Given(), by_state, unit.shape, unit)


def _rows(factor: Factor, keep: np.ndarray, key: np.ndarray | None = None) -> tuple[Factor, np.ndarray]:
    """Keep some rows and the groups that they use, split further by `key`. Also gives a row of each group."""
    if key is None and keep.all():
        return factor, np.zeros(0, int)
    rows = np.flatnonzero(keep)
    first, group = distinct_rows(factor.group[rows] if key is None else np.column_stack([factor.group, key])[rows])
    arguments = tuple(argument[factor.group[rows[first]]] for argument in factor.arguments)
    kept = replace(factor, arguments=arguments, unit=factor.unit[rows], group=group, values=factor.values[rows])
    return kept, rows[first]


def latent_factor(site: Site, group: Group, variables: Variables) -> Factor:
    """The prior of a latent."""
    if site.op.name not in ("bernoulli", "categorical"):
        density = variables.log_density(site.distribution, site.values)
        return table(
            site.name, Given(), [state.symbolic(density) for state in group.tracers], site.batch, group.unit[site]
        )
    chances = []
    for state in group.tracers:
        p = FAMILIES[site.op.name].probabilities(state.symbolic(site.distribution.owner.inputs[2]))  # type: ignore[attr-defined]
        value = compact(np.asarray(state(site.values).value))[..., None]
        nodes = compact(p.nodes, 1)[(None,) * (value.ndim - p.ndim)]
        chances.append(Symbolic(p.graph, np.take_along_axis(nodes, value, -1)[..., 0]))
    return table(site.name, StateProbability(), chances, site.batch, group.unit[site])


def observed_factors(site: Site, group: Group, variables: Variables) -> Iterator[Factor]:
    unit, states, graph = group.unit[site], np.arange(len(group.tracers)), group.tracers[0].graph
    missing = None if site.missing is None else site.missing.reshape(len(unit), -1)
    present = unit >= 0 if missing is None else (unit >= 0) & ~missing.all(axis=1)
    if missing is not None and missing[present].any() and site.op.name != MultivariateNormal.distribution:
        raise ModelError(
            f"`{site.describe_row(int((missing.any(axis=1) & present).argmax()))}` is partly missing, and only "
            "`pm.MvNormal` can sum out part of a row. Mark the whole row as missing, or drop it."
        )
    branches = [_Branch([site.distribution] * len(states), states)]
    if group.kind == "mixture":
        _, weights, *components = site.distribution.owner.inputs
        shares = group.tracers[0].symbolic(weights)
        yield _rows(table(site.name, StateProbability(), [shares[..., k] for k in states], site.batch, unit), present)[
            0
        ]
        kinds = np.array([str(component.owner.op._print_name) for component in components])
        alike = [np.flatnonzero(kinds == kind) for kind in dict.fromkeys(kinds)]
        branches = [_Branch([components[k] for k in own], own) for own in alike]
        if len(components) == 1:
            branches = [_Branch(components * len(states), states, stacked=True)]
    read = [_read_branch(site, branch, group, variables) for branch in branches]
    if group.kind == "mixture" and isinstance(site.op, _HurdleRV):
        read[1] = read[1][0], read[1][1] & (read[1][0].values != 0)
    outside = present & ~np.logical_or.reduce([allowed for _, allowed in read])
    if outside.any():
        row, factor = int(outside.argmax()), read[-1][0]
        raise DataError(
            f"`{site.describe_row(row)}` is {site.values.reshape(len(unit), -1)[row].squeeze()}, but "
            f"{branches[-1].distributions[0].owner.op._print_name[0]} allows only {factor.family.support} "
            f"({outside.sum()} of {present.sum()} values are outside that). Correct the data, mark the value as "
            f"missing, or give `{site.name}` another distribution."
        )
    for factor, allowed in read:
        if (ruled_out := present & ~allowed).any():
            mask = np.broadcast_to(np.isin(states, factor.states), (ruled_out.sum(), len(states)))
            yield forbidding(site.name, graph, unit[ruled_out], mask)
        for piece in _present_pieces(factor, present & allowed, missing) if (present & allowed).any() else ():
            yield _rewritten(piece, group)
            constant = piece.family.constant(piece.values) if len(piece.states) < len(states) else 0.0
            if isinstance(constant, np.ndarray):
                one = (graph.lift(np.ones((1, len(piece.states)))),)
                yield Factor(site.name, Offset(), one, piece.states, piece.unit, 0 * piece.group, constant, False)


def _rewritten(factor: Factor, group: Group) -> Factor:
    """With fewer groups, where that is possible."""
    factor = pooled(as_regression(factor, group.units), group.units)
    if group.units == 1 and len(factor.states) >= FEWEST_STATES and factor.groups * len(factor.states) > MOST_CELLS:
        raise ModelError(
            f"`{factor.name}` has {factor.groups} distinct rows to score in each of the {len(factor.states)} states of "
            f"`{group.name}`, and the limit is {MOST_CELLS:,} in all. Give `{group.name}` a narrower range or a "
            "coarser grid of values."
        )
    return factor


def _read_branch(site: Site, branch: _Branch, group: Group, variables: Variables) -> tuple[Factor, np.ndarray]:
    """A factor over all the rows, and which of them it allows."""
    op, unit = branch.distributions[0].owner.op, group.unit[site]
    tracers = [group.tracers[state] for state in branch.states]
    values = site.values.reshape(len(unit), *site.values.shape[len(site.batch) :])
    family = FAMILIES.get(op.name) if isinstance(op, RandomVariable) else None
    inputs = list(zip(*(distribution.owner.inputs[2:] for distribution in branch.distributions), strict=False))
    if family is not None and family.has_trials:
        (trials,), row_group = grouped([_by_state(inputs.pop(0), 0, tracers, branch.stacked)], [0], site.batch)
        if (trials.numbers == trials.numbers[:, :1]).all():
            values = family.with_trials(values, trials.numbers[row_group, 0].astype(int))
        else:
            family = None
    if family is None:
        scored = np.expand_dims(site.values, len(site.batch)) if branch.stacked else site.values
        densities = {d: variables.log_density(d, scored) for d in dict.fromkeys(branch.distributions)}
        family, inputs = Given(), [tuple(densities[distribution] for distribution in branch.distributions)]
    cores = family.core_ndims or (0,)
    by_state = [_by_state(own, core, tracers, branch.stacked) for own, core in zip(inputs, cores, strict=True)]
    arguments, row_group = grouped(by_state, cores, site.batch)
    allowed = family.allows(values, *arguments)
    if isinstance(family, Given):
        allowed &= ~(arguments[0].numbers == -np.inf).all(axis=1)[row_group]
    return Factor(site.name, family, arguments, branch.states, unit, row_group, values), allowed


def _by_state(variables: Sequence[Any], core: int, tracers: list[Tracer], stacked: bool) -> list[Symbolic]:
    if not stacked:
        return [tracer.symbolic(variable) for variable, tracer in zip(variables, tracers, strict=True)]
    array = tracers[0].symbolic(variables[0]).rearranged(np.moveaxis, -1 - core, 0)
    return [array[state % array.shape[0]] for state in range(len(tracers))]


def _present_pieces(factor: Factor, keep: np.ndarray, missing: np.ndarray | None) -> Iterator[Factor]:
    graph = factor.arguments[0].graph
    if isinstance(factor.family, MultivariateNormal):
        yield from _multivariate_pieces(
            factor, keep, np.broadcast_to(False, factor.values.shape) if missing is None else missing
        )
    elif isinstance(factor.family, Tabulated):
        piece, examples = _rows(factor, keep, key=factor.values)
        values = np.broadcast_to(factor.values[examples, None], piece.arguments[0].shape)
        yield replace(piece, arguments=(graph.lift(values), *piece.arguments))
    else:
        yield _rows(factor, keep)[0]


def _multivariate_pieces(factor: Factor, keep: np.ndarray, missing: np.ndarray) -> Iterator[Factor]:
    """Independent Normals if the covariance is diagonal; otherwise a factor for each number of cells seen."""
    mu, cov = factor.arguments
    dimension = mu.shape[-1]
    if (cov.nodes[..., ~np.eye(dimension, dtype=bool)] == ZERO).all():
        arguments = tuple(a.mT.reshape(-1, len(factor.states)) for a in (mu, linalg.diagonal(cov) ** 0.5))
        group = (factor.group[:, None] * dimension + np.arange(dimension)).ravel()
        cells = replace(factor, unit=np.repeat(factor.unit, dimension), group=group, values=factor.values.ravel())
        yield _rows(replace(cells, family=FAMILIES["normal"], arguments=arguments), (keep[:, None] & ~missing).ravel())[
            0
        ]
        return
    complete = not compact(missing).any()
    counts = np.broadcast_to(dimension, len(keep)) if complete else dimension - missing.sum(axis=1)
    for count in [dimension] if complete else np.unique(counts[keep]):
        rows = keep & (counts == count)
        piece, examples = _rows(factor, rows, key=None if count == dimension else missing)
        if count == dimension:
            seen = np.eye(dimension)[None]
        else:
            seen = np.eye(dimension)[np.nonzero(~missing[examples])[1].reshape(-1, count)]
            piece = replace(piece, values=piece.values[~missing[rows]].reshape(-1, count))
        picks = np.broadcast_to(seen[:, None], (piece.groups, len(piece.states), count, dimension))
        yield replace(piece, arguments=(*piece.arguments, mu.graph.lift(picks)))
