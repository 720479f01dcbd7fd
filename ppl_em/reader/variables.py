"""Sort a model's variables into parameters, latents, observations and derived quantities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import PartialObservedRV
from pytensor.graph.traversal import ancestors, walk
from pytensor.tensor.sharedvar import TensorSharedVariable

from ppl_em.algebra.symbolic import Graph
from ppl_em.distributions.markov_chain import MarkovChainRV
from ppl_em.errors import DataError, ModelError
from ppl_em.reader.operations import op_name
from ppl_em.reader.substitution import substituted
from ppl_em.reader.tracer import Traced, Tracer, is_random


@dataclass(frozen=True, eq=False)
class Site:
    """A distribution and the values that it scores.

    Attributes
    ----------
    shape
        The batch shape of the variable as the user wrote it.
    places
        Where the distribution's flat rows lie in `shape`, if PyMC has cut the missing ones out; else None.
    values
        An array, or for a latent the variable that holds them.
    missing
        Which values are missing, if the distribution still covers them; else None.
    """

    name: str
    distribution: Any
    shape: tuple[int, ...]
    places: np.ndarray | None = None
    values: Any = field(default=None, repr=False)
    missing: np.ndarray | None = None

    @property
    def op(self) -> Any:
        return self.distribution.owner.op

    @property
    def is_latent(self) -> bool:
        return not isinstance(self.values, np.ndarray)

    @property
    def batch(self) -> tuple[int, ...]:
        """The batch shape of the distribution."""
        return self.shape if self.places is None else self.places.shape

    def describe_row(self, row: int) -> str:
        index = np.unravel_index(row if self.places is None else self.places.flat[row], self.shape)
        return f"{self.name}[{', '.join(str(i) for i in index)}]" if index else self.name


@dataclass(frozen=True, eq=False)
class LatentVariable:
    """A discrete unknown. `known` holds the labels that were observed, masked elsewhere, or is None."""

    name: str
    variable: Any
    shape: tuple[int, ...]
    sites: tuple[Site, ...]
    known: Any = None


@dataclass
class Variables:
    """`data` holds the present value of each `pm.Data` and each observed variable."""

    model: Any
    parameters: list[Any] = field(default_factory=list)
    latents: list[LatentVariable] = field(default_factory=list)
    observations: list[Site] = field(default_factory=list)
    derived: list[Any] = field(default_factory=list)
    data: dict[Any, np.ndarray] = field(default_factory=dict)
    incomplete: dict[Any, Any] = field(default_factory=dict)
    _densities: dict[Any, Any] = field(default_factory=dict)

    def parents(self, outputs: Sequence[Any]) -> set[Any]:
        """The model's random variables whose values, and not just whose shapes, the outputs use."""
        named = {*self.model.basic_RVs, *self.incomplete}

        def inputs_of(variable: Any) -> Sequence[Any]:
            node = variable.owner
            if node is None or variable in named or op_name(node) in ("Shape", "Shape_i"):
                return ()
            return node.inputs[1:] if type(getattr(node.op, "scalar_op", None)).__name__ == "Second" else node.inputs

        return named.intersection(walk(outputs, inputs_of))

    def log_density(self, distribution: Any, value: Any, given: Mapping[Any, Any] | None = None) -> Any:
        """PyMC's log density of each row, in terms of the model's variables or of what is `given` for them."""
        key = (distribution, id(value))
        if key not in self._densities:
            self._densities[key] = (value, *self._open_density(distribution, value))
        _, density, stand_ins = self._densities[key]
        originals = substituted(list(stand_ins), given or {})
        return substituted([density], dict(zip(stand_ins.values(), originals, strict=True)))[0]

    def _open_density(self, distribution: Any, value: Any) -> tuple[Any, dict[Any, Any]]:
        """PyMC may copy the graph as it derives a density, so stand-ins hold the places of the model's variables."""
        node, named = distribution.owner, {*self.model.basic_RVs, *self.incomplete, *self.data}
        stand_ins = {v: v.type() for v in ancestors(node.inputs, blockers=named) if v in named}
        inputs = substituted(node.inputs, stand_ins)
        scored = node.clone_with_new_inputs(inputs, strict=False).outputs[distribution.index]
        value = pt.as_tensor(value)
        stand_ins[value] = value.type()
        try:
            return pm.logp(scored, stand_ins[value], warn_rvs=False), stand_ins
        except NotImplementedError as error:
            raise ModelError(
                f"`{distribution.name or node.op}` has no log density in PyMC. Give it a `logp`."
            ) from error

    def latents_of(self, site: Site) -> list[LatentVariable]:
        parents = self.parents(site.distribution.owner.inputs)
        return [latent for latent in self.latents if latent.variable in parents or site in latent.sites]


def sort_variables(model: Any) -> Variables:
    if not isinstance(model, pm.Model):
        raise ModelError(
            f"Expected a pm.Model, not {type(model).__name__}. With a model file's function, pass `data=` too."
        )
    found, numbers = Variables(model), Tracer(Graph(), {})
    for rv in model.basic_RVs:
        if not is_random(rv):
            raise ModelError(
                f"`{rv.name}` is not a plain PyMC distribution (it is made by {rv.owner.op}). Write it with the "
                "distributions in `pm`, on the whole data."
            )
    for variable in ancestors([*model.basic_RVs, *model.deterministics, *model.potentials]):
        if isinstance(variable, TensorSharedVariable):
            found.data[variable] = np.asarray(variable.get_value())
    split_off = _sort_incomplete(found, numbers)
    for rv in (rv for rv in model.basic_RVs if rv not in split_off):
        if rv in model.observed_RVs:
            values = found.data[rv] = _observed_values(model, rv, numbers)
            batch = values.shape[: values.ndim - rv.owner.op.ndim_supp]
            found.observations.append(Site(rv.name, rv, batch, values=values))
        elif rv.dtype.startswith("float"):
            found.parameters.append(rv)
        else:
            shape = numbers.shape_of(rv)
            found.latents.append(LatentVariable(rv.name, rv, shape, (Site(rv.name, rv, shape, values=rv),)))
    found.derived = [d for d in model.deterministics if d not in found.incomplete and _of_parameters(found, d)]
    _check_complete(found)
    return found


def _of_parameters(found: Variables, variable: Any) -> bool:
    parents = found.parents([variable])
    return bool(parents) and parents <= set(found.parameters)


def _observed_values(model: Any, rv: Any, numbers: Tracer) -> np.ndarray:
    variable = model.rvs_to_values[rv]
    values = np.asarray(numbers(variable).value)
    if variable.owner is not None and variable.dtype != variable.owner.inputs[0].dtype:
        # PyMC rounds `pm.Data` to the distribution's type without a word.
        original = np.asarray(numbers(variable.owner.inputs[0]).value)
        if original.shape == values.shape and (changed := np.argwhere(original != values)).size:
            raise DataError(f"`{rv.name}` takes whole numbers, but holds {original[tuple(changed[0])]}.")
    return values


def _sort_incomplete(found: Variables, numbers: Tracer) -> set[Any]:
    """Rejoin each variable that PyMC split in two over missing values, and return the halves."""
    model, halves = found.model, {}
    for joined in model.deterministics:
        seen, unseen = (model.named_vars.get(f"{joined.name}_{half}") for half in ("observed", "unobserved"))
        if seen in model.observed_RVs and unseen in model.free_RVs:
            halves[joined] = seen, unseen
            data = _observed_values(model, seen, numbers)
            marks = {seen: Traced(np.zeros_like(data)), unseen: Traced(np.ones((), unseen.dtype))}
            missing = Tracer(numbers.graph, marks)(joined).value == 1
            values = np.zeros(missing.shape, data.dtype)
            values[~missing] = data.ravel()
            found.incomplete[joined] = np.ma.masked_array(values, missing)
    wholes = {joined: _whole(seen) for joined, (seen, _) in halves.items()}
    others = [rv for rv in model.basic_RVs if not any(rv in pair for pair in halves.values())]
    used = found.parents([i for rv in (*others, *wholes.values()) for i in rv.owner.inputs] + model.potentials)
    for joined, (seen, unseen) in halves.items():
        name, values, whole = joined.name, found.incomplete[joined], wholes[joined]
        shape = values.shape[: values.ndim - whole.owner.op.ndim_supp]
        absent = values.mask.reshape(int(np.prod(shape)), -1).all(axis=1)
        if isinstance(whole.owner.op, MarkovChainRV):
            found.latents.append(
                LatentVariable(name, joined, values.shape, (Site(name, whole, values.shape, values=joined),), values)
            )
        elif joined not in used and whole is seen:
            found.observations.append(
                Site(name, seen, shape, np.flatnonzero(~absent), _observed_values(model, seen, numbers))
            )
        elif joined not in used:
            filled = values.filled(values.compressed()[0] if values.count() else 0)
            found.observations.append(Site(name, whole, shape, values=filled, missing=values.mask))
        elif joined.dtype.startswith("float") or whole.owner.op.ndim_supp:
            raise ModelError(
                f"`{name}` has missing values and other variables depend on it, so they cannot be summed out. "
                "Drop the rows where it is missing, or model it jointly with them as one `pm.MvNormal`."
            )
        else:
            pieces = [(seen, np.flatnonzero(~absent)), (unseen, np.flatnonzero(absent))]
            sites = [Site(name, rv, shape, places, joined.ravel()[places]) for rv, places in pieces if len(places)]
            if whole is not seen:
                sites = [Site(name, whole, shape, values=joined)]
            found.latents.append(LatentVariable(name, joined, shape, tuple(sites), values))
    return {half for pair in halves.values() for half in pair}


def _whole(seen: Any) -> Any:
    return seen.owner.inputs[0] if isinstance(seen.owner.op, PartialObservedRV) else seen


def _check_complete(found: Variables) -> None:
    for potential in found.model.potentials:
        if others := sorted(rv.name for rv in found.parents([potential]) - set(found.parameters)):
            raise ModelError(
                f"The potential `{potential.name}` depends on `{others[0]}`, so it is part of the likelihood, and "
                "a likelihood written as a Potential cannot be read. Write it as a distribution with `observed=`; "
                "give known labels as a latent that is partly observed, and frequencies as `weights=`."
            )
    if not found.observations:
        potentials = "".join(f" The potential `{p.name}` counts as part of the prior." for p in found.model.potentials)
        raise ModelError(
            f"The model has no observed variable.{potentials} Write the likelihood as a distribution with "
            "`observed=`; `pm.CustomDist` takes any log density."
        )
    if not found.parameters:
        raise ModelError("The model has no continuous free variable, so there is nothing to estimate.")
    for site in found.observations:
        if not site.values.size or (site.missing is not None and site.missing.all()):
            raise DataError(f"`{site.name}` has no observed values. Give it data, or leave it out of the model.")
