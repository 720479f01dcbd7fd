"""A latent split of counts: each case in an observed total came from one of the cells that make it up."""

from functools import cached_property

import numpy as np
from scipy.special import gammaln

from ppl_em.algebra.arrays import distinct_rows
from ppl_em.algebra.symbolic import Symbolic
from ppl_em.likelihood.factor import Factor
from ppl_em.likelihood.families.given import StateProbability
from ppl_em.likelihood.latents.choice import Choice
from ppl_em.likelihood.latents.part import Coefficients


class Split(Choice):
    """A choice whose units are the totals, weighted by their counts, and whose states are their cells.

    Parameters
    ----------
    name, latent
        The observed variable and the split one. A plain table has no latent, and `into` merges nothing.
    cells
        (..., cells) probabilities.
    counts
        (..., totals).
    repeats
        How many times each table was seen.
    """

    def __init__(
        self, name: str, latent: str, cells: Symbolic, into: np.ndarray, counts: np.ndarray, repeats: np.ndarray
    ) -> None:
        self.name, self.latent, self.into, self.counts, self.repeats = name, latent, into, counts, repeats
        self.cell_state = np.array([(into[:cell] == total).sum() for cell, total in enumerate(into)])
        states = int(self.cell_state.max()) + 1
        padded = np.array(cells.graph.lift(np.zeros((*counts.shape, states))).nodes)
        padded[..., into, self.cell_state] = cells.nodes
        self.chances = Symbolic(cells.graph, padded).sum()
        first, group = distinct_rows(padded.reshape(-1, states))
        arguments = (Symbolic(cells.graph, padded.reshape(-1, states)[first]),)
        rows = np.arange(counts.size)
        factor = Factor(name, StateProbability(), arguments, np.arange(states), rows, group, 0 * rows, False)
        super().__init__(cells.graph, (), states, [factor], counts.size, (counts * repeats[..., None]).ravel())

    def table_constants(self) -> np.ndarray:
        """The logarithm of each table's multinomial coefficient."""
        return gammaln(self.counts.sum(axis=-1) + 1) - gammaln(self.counts + 1).sum(axis=-1)

    @cached_property
    def constant(self) -> float:
        return float((self.repeats * self.table_constants()).sum())

    def _resampled_weights(self, rng: np.random.Generator) -> np.ndarray:
        """Each table keeps its total."""
        cases = self.counts * self.repeats[..., None]
        sizes = cases.sum(axis=-1)
        drawn = rng.multinomial(sizes.round().astype(int), cases / np.maximum(sizes, 1e-300)[..., None])
        return np.bincount(self.for_users(np.arange(self.units)), drawn.ravel())

    def expected_counts(self, at: Coefficients) -> np.ndarray:
        """(..., cells)."""
        shares = self.for_users(self.posterior(at)[1]).reshape(*self.counts.shape, self.states)
        return (self.counts[..., None] * shares)[..., self.into, self.cell_state]
