"""A Normal family whose mean is `covariates @ coefficients`, so that rows need no expressions of their own.

The anchor is the coefficients at the time of the pass, and `r` is a row's residual from it. The statistics are the
lower triangle of `v v'`, where `v` is the covariates followed by `r`. The leading covariate is one.
"""

import numpy as np

from ppl_em.algebra import linalg
from ppl_em.algebra.symbolic import Symbolic
from ppl_em.likelihood.families.base import Spread
from ppl_em.likelihood.families.gaussian import Gaussian
from ppl_em.likelihood.families.normal import Normal
from ppl_em.likelihood.terms import Location, Rate, Term


class Regression(Gaussian):
    """The arguments are the coefficients, (groups, states, covariates), and sigma.

    The covariates are measured from `origin`, but the arguments are as written, in which label symmetries are plain.
    """

    core_ndims = (1, 0)

    def __init__(self, errors: Normal, origin: np.ndarray) -> None:
        self._errors, self._origin = errors, origin

    @property
    def name(self) -> str:
        return self._errors.name

    def constant(self, values: np.ndarray) -> np.ndarray | float:
        return self._errors.constant(values)

    def points(self, values: np.ndarray) -> np.ndarray:
        return self._errors.points(values)

    def spread(self, values: np.ndarray, *arguments: Symbolic) -> Spread:
        return self._errors.spread(values, *arguments)

    def centre(self, *arguments: Symbolic) -> Symbolic:
        """The coefficients about the origin, with a zero for the response, since an anchor is as long as a point."""
        written = arguments[0]
        intercept = written.graph.dot(written, np.append(1.0, self._origin[1:]))
        return _followed_by(written.graph.concatenate([intercept[..., None], written[..., 1:]]), 0.0)

    def natural(self, *arguments: Symbolic) -> Symbolic:
        _, sigma, shift = arguments
        squares = _squared_residual(shift) * (-0.5 * sigma**-2)[..., None]
        height = squares[..., 0] - (sigma.log() + 0.5 * np.log(2 * np.pi))
        return sigma.graph.concatenate([height[..., None], squares[..., 1:]])

    def terms(self, expected: Symbolic, *arguments: Symbolic) -> list[Term]:
        _, sigma, shift = arguments
        graph, precision = sigma.graph, sigma**-2
        products = expected[..., linalg.symmetric_index(shift.shape[-1])][..., :-1, :]
        score = graph.dot(products, _residual(shift)[..., None, :]) * precision[..., None]
        scatter = graph.dot(expected, _squared_residual(shift))
        return [
            Location(self.centre(*arguments)[..., :-1], score, products[..., :-1] * precision[..., None, None]),
            Rate(precision, events=0.5 * expected[..., 0], exposure=0.5 * scatter),
        ]


def _followed_by(rows: Symbolic, number: float) -> Symbolic:
    return rows.graph.concatenate([rows, np.full((*rows.shape[:-1], 1), number)])


def _residual(shift: Symbolic) -> Symbolic:
    """The weights on `v` that give the residual from the coefficients themselves."""
    return _followed_by(-shift[..., :-1], 1.0)


def _squared_residual(shift: Symbolic) -> Symbolic:
    """The weights on the statistics that give its square."""
    weights, (rows, columns) = _residual(shift), np.tril_indices(shift.shape[-1])
    return weights[..., rows] * weights[..., columns] * np.where(rows == columns, 1.0, 2.0)
