"""A regression's share of a pass. A point is its covariates, of which the leading one is one, and then its response.

`row` holds one state's natural parameters or expected statistics, as `families/regression.py` lays them out.
"""

import numpy as np

from ppl_em.compiled import inline_kernel, vector_kernel
from ppl_em.likelihood.tiles import visit_products


@vector_kernel
def visit_lines(
    points: np.ndarray, begin: int, coefficients: np.ndarray, line: np.ndarray, row: np.ndarray, collect: bool
) -> None:
    """Add the residuals' evidence to `line` or, if collecting, the statistics weighted by `line` to `row`."""
    count, residuals = len(coefficients), np.empty(len(line))
    last, response, level = count * (count + 1) // 2, points[count, begin:], coefficients[0]
    for i in range(len(line)):
        residuals[i] = response[i] - level
    for j in range(1, count):
        covariate, slope = points[j, begin:], coefficients[j]
        for i in range(len(line)):
            residuals[i] -= slope * covariate[i]
    if not collect:
        bend = row[last + count]
        for i in range(len(line)):
            line[i] += bend * residuals[i] ** 2
        return
    squares = 0.0
    for i in range(len(line)):
        squares += line[i] * residuals[i] ** 2
        residuals[i] *= line[i]
    row[last + count] += squares
    for j in range(count):
        covariate, total = points[j, begin:], 0.0
        for i in range(len(line)):
            total += residuals[i] * covariate[i]
        row[last + j] += total
    visit_products(points, begin, np.zeros(count), line, row, (0,))


@inline_kernel
def visit_row(row: np.ndarray, anchor: np.ndarray, point: np.ndarray, count: int, own: float, collect: bool) -> float:
    """One point of `count` covariates. `own` is its unit's weight or evidence so far, and is returned up to date."""
    residual, last = point[count], count * (count + 1) // 2
    for j in range(count):
        residual -= anchor[j] * point[j]
    if not collect:
        return own + row[0] + row[last + count] * residual**2
    for j in range(count):
        weighted, products = own * point[j], row[j * (j + 1) // 2 :]
        for m in range(j + 1):
            products[m] += weighted * point[m]
        row[last + j] += weighted * residual
    row[last + count] += own * residual**2
    return own
