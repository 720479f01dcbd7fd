"""Name states, columns and levels after the coords of the parameters that describe them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ppl_em.likelihood.quantities import Quantities, scalar_labels


class Axis(NamedTuple):
    dim: str
    labels: list[str]


class Names:
    def __init__(self, quantities: Quantities) -> None:
        self._quantities = quantities
        self._homes: dict[int, tuple[str, tuple[int, ...]]] = {}
        for name, nodes in quantities.split(quantities.expressions.nodes).items():
            for index, node in np.ndenumerate(nodes):
                self._homes.setdefault(int(node), (name, index))

    def _located(self, nodes: np.ndarray) -> tuple[str, np.ndarray] | None:
        """The one variable that holds all these expressions, and the index of each."""
        homes = [home for node in nodes.flat if (home := self._homes.get(int(node)))]
        if len(homes) < nodes.size or len({name for name, _ in homes}) != 1:
            return None
        return homes[0][0], np.array([index for _, index in homes], int)

    def along(self, candidates: Iterable[np.ndarray]) -> Axis | None:
        """From the first vector of expressions that runs along one axis which the user has named."""
        for nodes in candidates:
            if (found := self._located(nodes)) and len(varying := np.flatnonzero(np.ptp(found[1], axis=0))) == 1:
                name, positions = found[0], found[1][:, varying[0]]
                dim, labels = list(self._quantities.axes(name).items())[varying[0]]
                if len(set(positions)) == len(positions) and not dim.startswith(f"{name}_dim_"):
                    return Axis(dim, [str(labels[position]) for position in positions])
        return None

    def common(self, nodes: np.ndarray) -> str | None:
        """What the expressions' labels share, such as `confusion[A]`."""
        if (found := self._located(nodes)) is None:
            return None
        axes = zip(self._quantities.axes(found[0]).values(), found[1].T, strict=True)
        return scalar_labels(found[0], [[labels[index[0]]] for labels, index in axes if not np.ptp(index)])[0]
