"""Map standard Normal coordinates to moves from a mode, at a cost that grows with the size and not with its square."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

# With fewer coordinates, a product with the whole root costs less than the rest of a gradient.
_FEWEST = 400
_LINKED_FROM, _LARGEST_BLOCK = 0.25, 32
# NUTS hardly notices a variance that is wrong by this factor.
_TOLERATED = 1.5


class Whitening:
    """Nearly `root`: small blocks of correlated coordinates, and a correction in the directions that those misjudge."""

    def __init__(self, root: np.ndarray) -> None:
        self._blocks: np.ndarray | sparse.csr_array = root
        self._directions, self._excess = np.zeros((0, len(root))), np.zeros(0)
        if len(root) >= _FEWEST:
            blocks = _block_root(root @ root.T)
            left = np.linalg.solve(blocks, root)
            variances, directions = np.linalg.eigh(left @ left.T)
            misjudged = np.abs(np.log(variances)) > np.log(_TOLERATED)
            if variances.min() > 0 and misjudged.mean() < 1 / 3:
                self._blocks, self._directions = sparse.csr_array(blocks), directions.T[misjudged]
                self._excess = np.sqrt(variances[misjudged]) - 1
        self._transposed = self._blocks.T

    def _corrected(self, rows: np.ndarray) -> np.ndarray:
        return rows + rows @ self._directions.T * self._excess @ self._directions if len(self._excess) else rows

    def moves(self, normal: np.ndarray) -> np.ndarray:
        """For a vector, or for each row of a matrix."""
        return (self._blocks @ self._corrected(normal).T).T

    def pullback(self, gradient: np.ndarray) -> np.ndarray:
        return self._corrected(self._transposed @ gradient)


def _block_root(covariance: np.ndarray) -> np.ndarray:
    """A root of the covariance within each small set of coordinates that correlations link."""
    sd = np.sqrt(covariance.diagonal())
    correlation, root = covariance / sd / sd[:, None], np.diag(sd)
    count, block = connected_components(sparse.csr_array(np.abs(correlation) > _LINKED_FROM), directed=False)
    for members in (np.flatnonzero(block == own) for own in range(count)):
        if 1 < len(members) <= _LARGEST_BLOCK:
            variances, directions = np.linalg.eigh(correlation[np.ix_(members, members)])
            root[np.ix_(members, members)] = sd[members, None] * directions * np.sqrt(variances.clip(1e-12))
    return root
