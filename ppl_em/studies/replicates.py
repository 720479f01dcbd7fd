"""Data sets drawn from one design, each from a seed of its own, and read without repeating the design's checks."""

import hashlib
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ppl_em.errors import ModelError
from ppl_em.reader.reading import Reading
from ppl_em.reader.variables import Variables
from ppl_em.studies.cells import Unwritable
from ppl_em.studies.design import Design, Draw, Drawer, Writer

# Equal data sets are likely enough to look for among this few discrete values.
_MOST_RECURRING = 64
_FOR_DATA, _FOR_FITS, _FOR_PILOT = range(3)
UNVERIFIED = (
    "The simulated outcomes could not be traced to cells of the table, so whatever else the model computes from those "
    "cells, such as a scaling or a lag, stays as it is on the table given."
)


class Replicate(Reading):
    """The design's model on other outcomes. PyMC has already vouched for how that model is read."""

    def __init__(self, variables: Variables, centre: np.ndarray) -> None:
        super().__init__(variables)
        vars(self).update(guard=lambda *values, **settings: None, centre=centre)


class Replicates:
    """`entropy` is all that the draws depend on, besides their index. Only the model's variables are pickled."""

    def __init__(self, design: Design, values: np.ndarray, entropy: tuple[int, ...]) -> None:
        self.values, self._entropy = values, entropy
        self._variables = replace(design.reading.variables, _densities={})
        self.reading, self.draw = design.reading, design.draw

    def __getstate__(self) -> dict[str, Any]:
        return {"values": self.values, "_entropy": self._entropy, "_variables": replace(self._variables, _densities={})}

    @cached_property
    def reading(self) -> Reading:
        return Reading(self._variables)

    @cached_property
    def draw(self) -> Drawer:
        return Drawer(self.reading)

    def _seed(self, *key: int) -> np.random.SeedSequence:
        return np.random.SeedSequence(self._entropy[0], spawn_key=(*self._entropy[1:], *key))

    def drawn(self, index: int) -> Draw:
        return self.draw(self.values, np.random.default_rng(self._seed(_FOR_DATA, index)))

    def pilot(self, attempt: int = 0) -> tuple[Draw, np.random.Generator]:
        """A data set that is none of the replications, and a generator for fitting it."""
        rng = np.random.default_rng(self._seed(_FOR_PILOT, attempt))
        return self.draw(self.values, rng), rng

    def read(self, outcomes: np.ndarray) -> Reading:
        return Replicate(self.draw.variables(outcomes), self.reading.centre)

    @property
    def _recur(self) -> bool:
        return all(self.draw.outcomes.discrete) and len(self.draw.outcomes.values) <= _MOST_RECURRING

    def key(self, index: int, draw: Draw | None = None) -> int:
        """Equal for replications that have the same data, where that is likely to happen."""
        return digest((draw or self.drawn(index)).values.tobytes()) if self._recur else index

    def generator(self, key: int, purpose: str) -> np.random.Generator:
        """For fitting. It does not depend on what else is fitted, and equal data sets get equal fits."""
        return np.random.default_rng(self._seed(_FOR_FITS, key, digest(purpose.encode())))


def digest(contents: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(contents, digest_size=16).digest())


def verified_writer(design: Design, replicates: Replicates, needed: bool) -> Writer | None:
    """Refuse a design that new outcomes would change. None if no table can be written, and none is `needed`."""
    try:
        return design.writer_for(replicates.pilot()[0], replicates.values)[0]
    except Unwritable:
        if needed:
            raise
        return None


def cause_of(error: Exception) -> str:
    """A short account of why a fit failed."""
    text = str(error).partition("\n")[0].split(". ")[0].rstrip(".")[:200]
    return text if isinstance(error, ModelError) else f"{type(error).__name__}: {text}"
