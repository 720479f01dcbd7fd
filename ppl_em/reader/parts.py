"""Build the likelihood's parts from the groups of units."""

from typing import Any

import numpy as np

from ppl_em.algebra.arrays import distinct_rows
from ppl_em.distributions.markov_chain import check_shapes
from ppl_em.errors import DataError, ModelError
from ppl_em.likelihood.factor import Factor
from ppl_em.likelihood.families.given import StateProbability
from ppl_em.likelihood.latents.chain import Chain
from ppl_em.likelihood.latents.choice import Choice
from ppl_em.likelihood.latents.part import Latent, Part
from ppl_em.likelihood.latents.split import Split
from ppl_em.reader.factors import forbidding, latent_factor, observed_factors, table
from ppl_em.reader.units import Group
from ppl_em.reader.variables import LatentVariable, Variables


def build_part(group: Group, variables: Variables) -> Part:
    if group.kind == "split":
        return _split(group)
    graph, factors = group.tracers[0].graph, list[Factor]()
    for site in group.unit:
        factors += (
            [latent_factor(site, group, variables)] if site.is_latent else observed_factors(site, group, variables)
        )
    for variable, latent in zip(group.variables, group.latents, strict=False):
        if variable.known is not None:
            forbidden = ruled_out(variable, latent, group.units)
            labelled = np.flatnonzero(forbidden.any(axis=1))
            factors += [forbidding(latent.name, graph, labelled, forbidden[labelled])] if len(labelled) else []
    if group.kind == "chain":
        return _chain(group, factors)
    return Choice(graph, group.latents, len(group.tracers), factors, group.units, group.weights)


def ruled_out(variable: LatentVariable, latent: Latent, units: int) -> np.ndarray:
    """(units, states): which states contradict the known labels."""
    values = latent.by_state.reshape(len(latent.by_state), -1)
    known = variable.known
    if latent.unit_axis not in (None, Latent.WHOLE):
        known = known.transpose(latent.unit_axis, *(axis for axis in range(known.ndim) if axis != latent.unit_axis))
    forbidden = (known.reshape(units, 1, -1) != values).filled(False).any(axis=2)
    if (impossible := forbidden.all(axis=1)).any():
        raise DataError(
            f"Unit {impossible.argmax()} of `{latent.name}` has the label "
            f"{known.reshape(units, -1)[impossible.argmax()]}, but its values run from {values.min()} to "
            f"{values.max()}. Correct the label, or mark it as missing."
        )
    return forbidden


def chain_arguments(group: Group) -> tuple[list[Any], np.ndarray]:
    """The variables `initial` and `transition`, and the lengths of the sequences."""
    *probabilities, lengths = group.variables[0].sites[0].distribution.owner.inputs[2:]
    return probabilities, np.asarray(group.tracers[0](lengths).value)


def _chain(group: Group, factors: list[Factor]) -> Chain:
    tracer, latent = group.tracers[0], group.latents[0]
    probabilities, lengths = chain_arguments(group)
    initial, transition = map(tracer.symbolic, probabilities)
    check_shapes(initial.shape, transition.shape, lengths)
    first = np.cumsum(lengths) - lengths
    by_state = [initial[:, state] for state in range(initial.shape[1])]
    distinct, move = distinct_rows(transition.nodes)
    move = np.array(np.broadcast_to(move, group.units))
    move[first] = -1
    start = table(latent.name, StateProbability(), by_state, first.shape, first)
    return Chain(latent, [*factors, start], transition[distinct], move)


def split_arguments(group: Group) -> tuple[Any, Any, np.ndarray]:
    """The variables `n` and `p` of a table's Multinomial, and its (cells, totals) matrix of merges."""
    (site,) = group.unit
    n, p = (group.variables[0].variable if group.variables else site.distribution).owner.inputs[2:]
    if not group.variables:
        return n, p, np.eye(site.values.shape[-1], dtype=int)
    merging = np.asarray(group.tracers[0](site.distribution.owner.inputs[3]).value)
    return n, p, merging.reshape(merging.shape[-2:])


def _split(group: Group) -> Split:
    (site,), tracer = group.unit, group.tracers[0]
    n, p, merging = split_arguments(group)
    latent, counts, trials, cells = (
        group.name,
        site.values,
        tracer.number(n),
        tracer.symbolic(p),
    )
    if site.missing is not None or site.places is not None:
        raise ModelError(
            f"`{site.name}` has missing counts. Merge the cells that were not told apart, or drop the table."
        )
    shape = (*site.shape, cells.shape[-1])
    if (
        counts.shape[-1] != merging.shape[1]
        or cells.shape[-1] != merging.shape[0]
        or (group.variables and group.variables[0].shape != shape)
    ):
        raise ModelError(
            f"`{site.name}` has counts of shape {counts.shape}, but `{latent}` has {cells.shape[-1]} cells and `into` "
            f"merges {merging.shape[0]} cells into {merging.shape[1]} totals. Give one count for each total, and one "
            f"row of `{latent}` for each table."
        )
    if (counts < 0).any():
        raise DataError(
            f"`{site.name}` holds the count {counts.min()}, but counts cannot be negative. Correct the data."
        )
    if trials is None or (wrong := np.ravel(counts.sum(axis=-1) != trials)).any():
        row = 0 if trials is None else int(wrong.argmax())
        raise DataError(
            f"The counts of `{site.describe_row(row)}` add up to {counts.sum(axis=-1).flat[row]}, which is not the "
            f"`n` of `{latent}`. Set `n` to the total of the counts."
        )
    repeats = np.ones(site.shape) if group.weights is None else group.weights[group.unit[site]].reshape(site.shape)
    cells = cells.rearranged(np.broadcast_to, shape)
    return Split(site.name, latent if group.variables else "", cells, merging.argmax(axis=1), counts, repeats)
