"""What a model says of an observed variable within each latent state, for pictures of the fit."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pymc.distributions.distribution import support_point
from pymc.distributions.mixture import _HurdleRV
from pytensor.graph.traversal import walk
from pytensor.tensor.random.op import RandomVariable

from ppl_em.algebra.arrays import flat_rows
from ppl_em.algebra.program import Program
from ppl_em.algebra.symbolic import Symbolic
from ppl_em.reader import interpreted
from ppl_em.reader.equations import arguments_of
from ppl_em.reader.operations import op_name
from ppl_em.reader.reading import Reading
from ppl_em.reader.tracer import is_random
from ppl_em.reader.units import Group
from ppl_em.reader.variables import Site

_INDEXING = ("Subtensor", "AdvancedSubtensor", "Alloc", "Reshape")
_MOST_COVARIATES = 30


class Conditional:
    """A site's distribution in each of a group's states, at some parameter values. `rows` are its flat rows.

    Attributes
    ----------
    is_known
        Whether the arguments and densities can be had. They cannot for a distribution made of others, unless it is
        a plain mixture whose components are the states, or a censored one, whose uncensored part is then described.
    is_alike
        Whether the family is the same in every state.
    """

    def __init__(self, reading: Reading, site: Site, group: Group, values: np.ndarray) -> None:
        self._reading, self._site, self._tracers, self._values = reading, site, group.tracers, values
        inputs, self._stacked = site.distribution.owner.inputs, False
        self._distributions = [inputs[0] if isinstance(site.op, CensoredRV) else site.distribution] * len(group.tracers)
        if group.kind == "mixture" and site.name == group.latents[0].name and not isinstance(site.op, _HurdleRV):
            self._stacked = len(inputs) == 3
            self._distributions = list(inputs[2:]) * (len(group.tracers) if self._stacked else 1)
        self.is_known = all(map(_is_simple, set(self._distributions)))
        self.is_alike = len({distribution.owner.op.name for distribution in self._distributions}) == 1

    def family(self, state: int = 0) -> str:
        return self._distributions[state].owner.op.name

    def expressions(self, state: int, rows: np.ndarray) -> list[Symbolic]:
        """Each argument, with a leading axis over the rows."""
        node, tracer, found = self._distributions[state].owner, self._tracers[state], []
        for argument, core in zip(arguments_of(node), node.op.ndims_params, strict=True):
            with interpreted.interpreting():
                symbolic = tracer.symbolic(argument)
            nodes = symbolic.nodes
            if self._stacked and nodes.ndim > core:
                nodes = np.take(nodes, state, axis=-1 - core, mode="wrap")
            found.append(Symbolic(symbolic.graph, flat_rows(nodes, self._site.batch, core)[rows]))
        return found

    def arguments(self, state: int, rows: np.ndarray) -> list[np.ndarray]:
        return [Program(argument)(self._values) for argument in self.expressions(state, rows)]

    def _distribution(self, state: int, rows: np.ndarray, cell: int) -> Any:
        node, arguments = self._distributions[state].owner, self.arguments(state, rows)
        if self.family(state) == "multivariate_normal":
            return pm.Normal.dist(arguments[0][:, cell], np.sqrt(arguments[1][:, cell, cell]))
        typed = [
            pt.constant(own.astype(like.dtype if like.dtype.startswith("int") else float))
            for own, like in zip(arguments, arguments_of(node), strict=True)
        ]
        if isinstance(node.op, RandomVariable):
            return node.op.make_node(pt.random.shared_rng(seed=0), None, *typed).default_output()
        return node.op.rv_op(*typed)

    def density(self, state: int, rows: np.ndarray, cell: int, grid: np.ndarray) -> np.ndarray:
        """(grid, rows), for one cell of each row."""
        with interpreted.interpreting():
            return np.exp(_evaluated(pm.logp(self._distribution(state, rows, cell), grid[:, None])))

    def cumulative(self, state: int, rows: np.ndarray, cell: int, grid: np.ndarray) -> np.ndarray:
        """As `density`, for the chance of a value at or below each point."""
        with interpreted.interpreting():
            return np.exp(_evaluated(pm.logcdf(self._distribution(state, rows, cell), grid[:, None])))

    def centre(self, state: int, rows: np.ndarray, cell: int) -> np.ndarray:
        """Each row's mean or, for a distribution that need not have one, PyMC's typical value."""
        family = self.family(state)
        if family in _MEANS:
            return _MEANS[family](*self.arguments(state, rows))
        with interpreted.interpreting():
            return np.broadcast_to(_evaluated(support_point(self._distribution(state, rows, cell))), rows.shape)

    def censoring(self) -> np.ndarray | None:
        """For each row, 1 if the true value lies above the recorded one, -1 if below, and 0 if it was seen."""
        site = self._site
        if not isinstance(site.op, CensoredRV):
            return None
        with interpreted.interpreting():
            lower, upper = (self._tracers[0].symbolic(limit) for limit in site.distribution.owner.inputs[1:3])
        above, below = site.values >= Program(upper)(self._values), site.values <= Program(lower)(self._values)
        return (above.astype(int) - below).ravel()

    def covariates(self) -> Iterator[tuple[str, np.ndarray]]:
        """Known numbers that vary by row and enter the distribution: the name of each, if any, and its values."""
        site, seen = self._site, list[np.ndarray]()
        for variable in self._known_inputs():
            with interpreted.interpreting():
                table = np.asarray(self._reading.layout.tracer(variable).value)
            if not site.shape or site.shape[0] not in table.shape or table.size > _MOST_COVARIATES * site.shape[0]:
                continue
            table = np.moveaxis(table, table.shape.index(site.shape[0]), 0).reshape(site.shape[0], -1)
            for place, column in enumerate(table.T.astype(float)):
                if np.isfinite(column).all() and np.ptp(column) and not any((column == own).all() for own in seen):
                    seen.append(column)
                    name = variable.name or ""
                    yield f"{name}[:, {place}]" if name and table.shape[1] > 1 else name, column

    def _known_inputs(self) -> Iterator[Any]:
        """The constants and data that the arguments use as numbers, and not as indices or shapes."""
        variables = self._reading.variables
        named = {*variables.model.basic_RVs, *variables.incomplete}

        def inputs_of(variable: Any) -> Sequence[Any]:
            node = variable.owner
            if node is None or variable in named or op_name(node) in ("Shape", "Shape_i"):
                return ()
            if is_random(variable):
                return arguments_of(node)
            return node.inputs[:1] if op_name(node) in _INDEXING else node.inputs

        starts = [own for each in dict.fromkeys(self._distributions) for own in arguments_of(each.owner)]
        if self.family() in ("binomial", "beta_binomial", "multinomial"):
            starts = starts[1:]
        return (v for v in walk(starts, inputs_of) if v in variables.data or (v.owner is None and v.ndim))


# PyMC's typical value of a count is a whole number.
_MEANS: dict[str, Any] = {
    "bernoulli": lambda p: p,
    "binomial": lambda n, p: n * p,
    "poisson": lambda mean: mean,
    "negative_binomial": lambda n, p: n * (1 - p) / p,
    "categorical": lambda p: p @ np.arange(p.shape[-1]),
}


def _is_simple(distribution: Any) -> bool:
    op = distribution.owner.op
    if isinstance(op, RandomVariable):
        return op.ndim_supp == 0 or op.name == "multivariate_normal"
    return op.ndim_supp == 0 and bool(op.signature) and hasattr(op, "rv_op") and not _wraps_another(distribution)


def _wraps_another(distribution: Any) -> bool:
    return any(is_random(argument) and not argument.name for argument in distribution.owner.inputs)


def _evaluated(variable: Any) -> np.ndarray:
    return interpreted.function([], [variable])()[0]
