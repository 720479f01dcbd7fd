"""Curvature by differences of an exact gradient, with steps that follow each coordinate's own scale."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ppl_em.errors import ModelError
from ppl_em.likelihood.space import Space

type Gradient = Callable[[np.ndarray], np.ndarray]

MOST_COORDINATES = 5000
_ATTEMPTS = 10
_MOST_GROWTH = 1e3


class Curvature(NamedTuple):
    """Minus the Hessian, and each coordinate's `scale`: how far it moves to lower the function by about a half."""

    matrix: np.ndarray
    scale: np.ndarray


def in_coordinates(gradient: Gradient, space: Space, x: np.ndarray, which: np.ndarray) -> Gradient:
    """Turn a gradient in the values into one in some of the coordinates, the others staying as in `x`."""

    def restricted(own: np.ndarray) -> np.ndarray:
        whole = x.copy()
        whole[which] = own
        values, tape = space.to_values.run(whole)
        return space.to_values.pullback(tape, gradient(space.clipped(values)), len(x))[which]

    return restricted


def differences(function: Gradient, x: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slopes of a vector function just ahead of and just behind `x`, a column for each coordinate."""
    here = function(x)
    slopes = np.empty((2, len(here), len(x)))
    for i, step in enumerate(np.maximum(steps, 4 * np.spacing(np.abs(x)))):
        for side, sign in enumerate((1, -1)):
            moved = x.copy()
            moved[i] += sign * step
            slopes[side, :, i] = (function(moved) - here) / (moved[i] - x[i])
    return slopes[0], slopes[1]


def probe(gradient: Gradient, x: np.ndarray, scale: np.ndarray | None = None, fraction: float = 1e-4) -> Curvature:
    """Step each coordinate by a `fraction` of its scale, which is found on the way from any first guess."""
    if len(x) > MOST_COORDINATES:
        raise ModelError(
            f"This needs the curvature in {len(x)} parameters at once, and the limit is {MOST_COORDINATES}. A larger "
            "model can have estimates from `fit_em`, if its updates are in closed form, but no errors, findings or "
            "posterior."
        )
    steps = fraction * (np.maximum(np.abs(x), 1e-2) if scale is None else scale)
    here, matrix = gradient(x), np.zeros((len(x), len(x)))
    for i, guess in enumerate(steps):
        step = guess
        for attempt in range(_ATTEMPTS):
            moved = x.copy()
            moved[i] += max(step, 4 * np.spacing(abs(x[i])))
            column = (here - gradient(moved)) / (moved[i] - x[i])
            if not np.isfinite(column).all():
                step /= _MOST_GROWTH
                continue
            matrix[i] = column
            wanted = min(fraction / np.sqrt(abs(column[i]) + 1e-300), _MOST_GROWTH * step)
            settled = 0.1 < wanted / step < 10
            # Later attempts meet half-way, since a sharply bending function sends the step to and fro.
            step = wanted if settled or attempt < 2 or wanted > 0.5 * _MOST_GROWTH * step else np.sqrt(step * wanted)
            if settled:
                break
        steps[i] = step if matrix[i, i] else guess
    return Curvature((matrix + matrix.T) / 2, steps / fraction)


def inverse_root(matrix: np.ndarray) -> np.ndarray:
    """`R` with `R @ R.T` the inverse of the matrix, after making its eigenvalues positive."""
    diagonal = np.abs(matrix.diagonal())
    scale = np.where(diagonal > 1e-200, diagonal, np.inf) ** -0.5
    eigenvalues, vectors = np.linalg.eigh(matrix * scale * scale[:, None])
    return scale[:, None] * vectors / np.sqrt(np.maximum(np.abs(eigenvalues), 1e-11))
