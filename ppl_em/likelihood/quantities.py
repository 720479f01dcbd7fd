"""What is reported: the parameters and the quantities derived from them, with their labels."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from ppl_em.algebra.program import Program
from ppl_em.algebra.symbolic import Symbolic
from ppl_em.likelihood.space import Space

# A larger derived quantity is one for each row of data: it has an estimate, but no draws and no line in a table.
MOST_SUMMARISED = 2000


def scalar_labels(name: str, axes: Iterable[Iterable[Any]]) -> list[str]:
    return [f"{name}[{', '.join(map(str, index))}]" if index else name for index in product(*axes)]


class Labelling:
    """The dims and coords of a model's variables, with ArviZ's defaults."""

    def __init__(self, dims: Mapping[str, Sequence[str | None]], coords: Mapping[str, Any]) -> None:
        self._dims, self._coords = dict(dims), dict(coords)

    def axes(self, name: str, shape: tuple[int, ...]) -> dict[str, list[Any]]:
        axes: dict[str, list[Any]] = {}
        given = [*self._dims.get(name, ()), *[None] * len(shape)]
        for axis, (dim, length) in enumerate(zip(given, shape, strict=False)):
            labels = self._coords.get(dim or "")
            fits = labels is not None and len(labels) == length
            # xarray cannot hold one dim twice.
            own = (
                dim.replace("/", "_") if dim and dim not in axes and (fits or labels is None) else f"{name}_dim_{axis}"
            )
            axes[own] = list(labels if fits else range(length))  # type: ignore[arg-type]
        return axes


class Quantities:
    """Named arrays, laid end to end by `program`."""

    def __init__(self, space: Space, derived: Mapping[str, Symbolic], labelling: Labelling) -> None:
        self.space, self.labelling, self.derived = space, labelling, dict(derived)
        arrays = {parameter.name: parameter.symbol for parameter in space.parameters} | self.derived
        self.shapes = {name: array.shape for name, array in arrays.items()}
        self.expressions = space.graph.flatten(list(arrays.values()))
        self.program = Program(self.expressions)

    @cached_property
    def summarised(self) -> "Quantities":
        small = {name: array for name, array in self.derived.items() if array.size <= MOST_SUMMARISED}
        return self if len(small) == len(self.derived) else Quantities(self.space, small, self.labelling)

    def axes(self, name: str) -> dict[str, list[Any]]:
        return self.labelling.axes(name, self.shapes[name])

    def split(self, flat: np.ndarray) -> dict[str, np.ndarray]:
        """Cut the last axis into the named arrays."""
        ends = np.cumsum([int(np.prod(shape)) for shape in self.shapes.values()])
        pieces = zip(self.shapes.items(), np.split(flat, ends[:-1], axis=-1), strict=True)
        return {name: piece.reshape(flat.shape[:-1] + shape) for (name, shape), piece in pieces}

    @cached_property
    def labels(self) -> list[str]:
        """ArviZ's label for each scalar."""
        return [label for name in self.shapes for label in scalar_labels(name, self.axes(name).values())]

    def labels_of(self, places: np.ndarray) -> list[str]:
        """The labels of some of the parameter values."""
        index = np.concatenate([parameter.index.ravel() for parameter in self.space.parameters])
        return [self.summarised.labels[row] for row in np.unique(index, return_index=True)[1][np.unique(places)]]
