"""Find the latent units: which latents are enumerated together, and which unit each observation belongs to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, product
from math import prod
from typing import Any

import numpy as np
from pymc.distributions.mixture import _BaseMixtureRV
from pymc.distributions.truncated import TruncatedRV
from pytensor.tensor.random.op import RandomVariable

from ppl_em.algebra.arrays import flat_rows
from ppl_em.distributions.markov_chain import MarkovChainRV
from ppl_em.distributions.merged import MergedRV
from ppl_em.errors import ModelError
from ppl_em.findings import listed
from ppl_em.likelihood.latents.part import Latent
from ppl_em.reader import owners
from ppl_em.reader.tracer import Traced, Tracer
from ppl_em.reader.variables import LatentVariable, Site, Variables

MOST_STATES = 4096
# A latent with no more elements than this, such as a pair of change points, may be one unit.
_SMALL = 3
_FIXED_SUPPORT = ("bernoulli", "categorical", "markov_chain")
_COUNTS = ("poisson", "negative_binomial", "geometric", "binomial", "beta_binomial")


@dataclass
class Group:
    """Units that share latent states.

    Attributes
    ----------
    kind
        "choice", "chain", "split", "mixture" (the choice that an observed mixture implies) or "plain".
    tracers
        One for each joint state, with every unit in that state.
    unit
        For each site that is scored, the unit of each flat row; negative for a row that is in another group.
    """

    kind: str
    units: int
    tracers: list[Tracer]
    unit: dict[Site, np.ndarray] = field(default_factory=dict)
    variables: list[LatentVariable] = field(default_factory=list)
    latents: list[Latent] = field(default_factory=list)
    weights: np.ndarray | None = None

    @property
    def name(self) -> str:
        """Of the first latent or, with none, of the first observed variable."""
        return self.variables[0].name if self.variables else next(iter(self.unit)).name


def find_groups(variables: Variables, tracer: Tracer) -> list[Group]:
    groups, free = [], []
    for members, sites in _linked(variables):
        if not members:
            free += sites
        elif any(isinstance(site.op, MergedRV) for site in sites):
            groups.append(_split(members, sites, tracer))
        else:
            group = _enumerated(members, sites, variables, tracer)
            groups += [group, *_left_over(group)]
    free.sort(key=lambda site: not is_mixture(site))
    for site in free:
        if isinstance(site.op, MergedRV):
            raise ModelError(f"`{site.name}` must merge a latent `pm.Multinomial` variable, given to it directly.")
        _place_free(site, groups, tracer)
    return groups


def is_mixture(site: Site) -> bool:
    return isinstance(site.op, _BaseMixtureRV) and (site.missing is None or site.op.ndim_supp == 0)


def _linked(variables: Variables) -> list[tuple[list[LatentVariable], list[Site]]]:
    """Latents that some variable depends on together, with the sites that involve them."""
    clusters: list[tuple[set[LatentVariable], list[Site]]] = []
    for site in [*(site for latent in variables.latents for site in latent.sites), *variables.observations]:
        members, sites = set(variables.latents_of(site)), [site]
        for cluster in [cluster for cluster in clusters if cluster[0] & members]:
            clusters.remove(cluster)
            members, sites = members | cluster[0], cluster[1] + sites
        clusters.append((members, sites))
    return [([latent for latent in variables.latents if latent in members], sites) for members, sites in clusters]


def _split(members: list[LatentVariable], sites: list[Site], tracer: Tracer) -> Group:
    merged, latent = next(site for site in sites if isinstance(site.op, MergedRV)), members[0]
    counts = merged.distribution.owner.inputs[2]
    if len(sites) > 2 or counts is not latent.variable or latent.sites[0].op.name != "multinomial":
        raise ModelError(
            f"`{merged.name}` must merge a latent `pm.Multinomial` variable that is given to it directly and that "
            f"nothing else uses, but {listed([f'`{site.name}`' for site in sites])} are tied together. Give each "
            "table a Multinomial of its own, or one row of a batch."
        )
    return _by_row(merged, Group("split", merged.shape[0] if merged.shape else 1, [tracer], variables=[latent]))


def _by_row(site: Site, group: Group) -> Group:
    """Add a site whose leading axis runs over the group's units."""
    group.unit[site] = _index_along(site, 0) if site.shape else np.zeros(1, np.int32)
    return group


def _index_along(site: Site, axis: int) -> np.ndarray:
    index = np.arange(site.shape[axis], dtype=np.int32).reshape(-1, *(1,) * (len(site.shape) - axis - 1))
    rows = flat_rows(index, site.shape)
    return rows if site.places is None else rows[site.places]


def _place_free(site: Site, groups: list[Group], tracer: Tracer) -> None:
    """A site with no latent joins units that are as many as its rows, so that they share weights."""
    rows = site.shape[0] if site.shape else 1
    if is_mixture(site):
        states = np.shape(tracer(site.distribution.owner.inputs[1]).value)[-1]
        size, latent = prod(site.shape), Latent(site.name, site.shape, None, np.arange(states))
        unit = np.arange(size, dtype=np.int32) if site.places is None else site.places
        groups.append(Group("mixture", size, [tracer] * states, {site: unit}, latents=[latent]))
    elif site.op.name == "multinomial" and site.missing is None and site.places is None:
        groups.append(_by_row(site, Group("split", rows, [tracer])))
    elif host := next((g for g in groups if g.units == rows > 1 and g.kind not in ("split", "mixture")), None):
        _by_row(site, host)
    else:
        groups.append(_by_row(site, Group("plain", rows, [tracer])))


def _supports(members: Sequence[LatentVariable], base: Tracer) -> list[np.ndarray]:
    supports: list[np.ndarray] = []
    for latent in members:
        supports.append(_support(latent, members, supports, base))
    return supports


def _support(
    latent: LatentVariable, members: Sequence[LatentVariable], earlier: list[np.ndarray], base: Tracer
) -> np.ndarray:
    """Every value that an element of the latent can take, whatever values the earlier latents have."""
    found = []
    for setting in islice(product(*earlier), MOST_STATES):
        values = zip(members, (*setting, *[0] * len(members)), strict=False)
        filled = {m.variable: np.broadcast_to(np.array(value, m.variable.dtype), m.shape) for m, value in values}
        tracer = Tracer(base.graph, {variable: Traced(array) for variable, array in filled.items()}, base)
        found += [np.ravel(end) for site in latent.sites for end in _ends(site.distribution, tracer)]
        if latent.sites[0].op.name in _FIXED_SUPPORT:
            break
    ends = np.concatenate(found)
    if not np.isfinite(ends).all():
        raise ModelError(
            f"The latent `{latent.name}` ({latent.sites[0].op._print_name[0]}) has no fixed, finite set of values "
            "to sum over. Use Bernoulli, Categorical, Binomial, DiscreteUniform or `ppl_em.MarkovChain`, give it "
            "an upper bound with `pm.Truncated`, or split counts with `ppl_em.Merged`."
        )
    return np.arange(int(ends.min()), int(ends.max()) + 1)


def _ends(distribution: Any, tracer: Tracer) -> list[Any]:
    """Values among which lie the least and the greatest that a discrete distribution can give."""
    op, inputs = distribution.owner.op, distribution.owner.inputs

    def fixed(bound: Any) -> Any:
        return np.inf if tracer.number(bound) is None else tracer.number(bound)

    if op.name in ("categorical", "markov_chain"):
        return [0, np.shape(tracer(inputs[2]).value)[-1] - 1]
    if op.name in ("bernoulli", "binomial", "beta_binomial"):
        return [0, 1 if op.name == "bernoulli" else fixed(inputs[2])]
    if isinstance(op, TruncatedRV) and op.base_rv_op.name in _COUNTS:
        return [np.maximum(fixed(inputs[-2]), 0), fixed(inputs[-1])]
    if op.name == "discrete_uniform" or isinstance(op, TruncatedRV):
        return [fixed(bound) for bound in inputs[-2:]]
    return [np.inf]


def _layouts(members: Sequence[LatentVariable]) -> Iterator[tuple[int, list[int | None]]]:
    """Ways to cut the latents into units, finest first: the number of units, and each latent's axis of units."""
    sizes = {prod(latent.shape) for latent in members}
    if len(sizes) == 1:
        yield min(sizes), [None] * len(members)
    for length in dict.fromkeys(members[0].shape):
        axes = [[axis for axis, n in enumerate(latent.shape) if n == length] for latent in members]
        if sizes != {length}:
            yield from ((length, list[int | None](choice)) for choice in product(*axes))


def _enumerated(members: list[LatentVariable], sites: list[Site], variables: Variables, tracer: Tracer) -> Group:
    chains = [latent for latent in members if isinstance(latent.sites[0].op, MarkovChainRV)]
    names = listed([f"`{latent.name}`" for latent in members])
    if chains and len(members) > 1:
        raise ModelError(
            f"The latents {names} are tied together, but a MarkovChain must be the one latent of its steps. Fold "
            "the others into its states, or write them as an observed `pm.Mixture`."
        )
    supports = _supports(members, tracer)
    failure = f"The latents {names} have shapes with no axis of units in common"
    for attempt, (units, axes) in enumerate([*_layouts(members), *_as_one_unit(members, chains)]):
        slots = [_slot(latent, axis) for latent, axis in zip(members, axes, strict=True)]
        states = prod(len(support) ** prod(slot) for support, slot in zip(supports, slots, strict=True))
        if states > MOST_STATES:
            if attempt == 0:
                raise ModelError(
                    f"A unit of {names} has {states} joint states, and the limit is {MOST_STATES}. Use fewer "
                    "latents on a unit, or fewer values."
                )
            continue
        group = _in_states(members, supports, units, axes, slots, tracer)
        tangled = [site for site in sites if not _assign_units(site, group, variables)]
        if not tangled:
            group.kind = "chain" if chains else "choice"
            return group
        failure = f"An element of `{tangled[0].name}` depends on more than one unit of {names}"
    raise ModelError(
        f"{failure}, so the latent cannot be summed out unit by unit. Let each observation depend on one unit, "
        "as in `mu[z]` or `mu[z[item]]`; for states that follow one another use `ppl_em.MarkovChain`."
    )


def _as_one_unit(members: Sequence[LatentVariable], chains: list[LatentVariable]) -> list[tuple[int, list[int | None]]]:
    small = not chains and sum(prod(latent.shape) for latent in members) <= _SMALL
    return [(1, [Latent.WHOLE] * len(members))] if small else []


def _slot(latent: LatentVariable, axis: int | None) -> tuple[int, ...]:
    """The shape of what one unit holds."""
    return () if axis is None else tuple(n for index, n in enumerate(latent.shape) if index != axis)


def _in_states(
    members: list[LatentVariable],
    supports: list[np.ndarray],
    units: int,
    axes: list[int | None],
    slots: list[tuple[int, ...]],
    tracer: Tracer,
) -> Group:
    columns = [support for support, slot in zip(supports, slots, strict=True) for _ in range(prod(slot))]
    joint = np.split(np.array(list(product(*columns))), np.cumsum([prod(slot) for slot in slots])[:-1], axis=1)
    latents = [
        Latent(member.name, member.shape, axis, values.reshape(len(values), *slot).astype(member.variable.dtype))
        for member, axis, slot, values in zip(members, axes, slots, joint, strict=True)
    ]
    numbers, givens = np.arange(units, dtype=np.int32), list[dict[Any, Traced]]({} for _ in joint[0])
    for member, latent, slot in zip(members, latents, slots, strict=True):
        owner = latent.arranged(np.broadcast_to(numbers.reshape(-1, *(1,) * len(slot)), (units, *slot)))
        for given, value in zip(givens, latent.by_state, strict=True):
            given[member.variable] = Traced(latent.arranged(np.broadcast_to(value, (units, *slot))), owner)
    return Group("choice", units, [Tracer(tracer.graph, given, tracer) for given in givens], {}, members, latents)


def _assign_units(site: Site, group: Group, variables: Variables) -> bool:
    """Record the unit of each of the site's rows, unless some row has several."""
    if isinstance(site.op, MarkovChainRV):
        return True
    owner = owners.combined(_row_owners(site, state, variables) for state in group.tracers)
    unit = flat_rows(np.array(owners.NOBODY) if owner is None else owner, site.batch)
    if unit.min() == owners.SEVERAL:
        return False
    if unit.min() == owners.NOBODY:
        # A row that no latent reaches goes with the unit that it is in line with, if there is one.
        along = (_index_along(site, axis) for axis, n in enumerate(site.shape) if n == group.units)
        unit = next((index for index in along if ((unit == index) | (unit == owners.NOBODY)).all()), unit)
    group.unit[site] = unit
    return True


def _row_owners(site: Site, tracer: Tracer, variables: Variables) -> owners.Owner:
    if not isinstance(site.op, RandomVariable):
        return tracer(variables.log_density(site.distribution, site.values)).owner
    arguments = zip(site.op.dist_params(site.distribution.owner), site.op.ndims_params, strict=True)
    found = [owners.over(tracer(argument).owner, range(-core, 0)) for argument, core in arguments]
    return owners.combined([*found, tracer(site.values).owner if site.is_latent else None])


def _left_over(group: Group) -> Iterator[Group]:
    """The rows that belong to no unit, each as a unit with no latent."""
    for site, unit in group.unit.items():
        if (loose := unit == owners.NOBODY).any():
            own = np.where(loose, np.cumsum(loose) - 1, owners.NOBODY)
            yield Group("plain", int(loose.sum()), group.tracers[:1], {site: own})
