"""Apply a fit to rows: its own, or new ones."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import pandas as pd

from ppl_em import columns
from ppl_em.analysis.compare import Comparison
from ppl_em.analysis.computing import computing
from ppl_em.analysis.em_fit import EMFit
from ppl_em.analysis.latent import thinned
from ppl_em.analysis.precedent import Precedent
from ppl_em.analysis.prediction import by_row, by_unit
from ppl_em.analysis.source import is_partitioned
from ppl_em.errors import ModelError


def predict(
    result: EMFit | Comparison | str | PathLike[str],
    data: Any = None,
    *,
    model: Callable[..., Any] | None = None,
    keep: str | Sequence[str] | None = None,
) -> Any:
    """Class probabilities, the most likely class and the log density of each row.

    Parameters
    ----------
    result
        A fit, a comparison, or the folder of a saved one. A comparison adds columns averaged over the posterior.
    data
        The rows; by default those that were fitted. For a Dask DataFrame, the result is a lazy one too.
    model
        For a saved result of a model file of your own, that file's function. No code is run from a folder.
    keep
        Columns of the data to put first; by default, the identifiers.
    """
    fit = result.em if isinstance(result, Comparison) else result
    draws = result.sampled.values if isinstance(result, Comparison) else None
    if not isinstance(fit, EMFit):
        raise ModelError(f"`predict` needs a fit, a comparison or a saved one, not {type(result).__name__}.")
    if not fit.converged:
        raise ModelError(f"There are no predictions, because EM did not converge: {fit.status}.")
    with computing():
        if fit.source is None:
            if data is not None:
                raise ModelError("To predict other rows, fit a model function with `data=`, and not a finished model.")
            problem = fit.reading.problem
            return by_unit(fit.reading, problem, fit.values, None if draws is None else thinned(draws, problem.cost))
        source = fit.source if model is None else replace(fit.source, function=model)
        precedent = Precedent(source, fit.values)
        rows = next(table for table in (data, source.frame, source.table) if table is not None)
        draws = None if draws is None else thinned(draws, precedent.reading.problem.cost)
        if is_partitioned(rows):
            from ppl_em.analysis.partitioned.opening import by_partition, leading_rows

            return by_partition(precedent, rows, draws, _kept(precedent, leading_rows(rows), keep))
        return pd.concat([rows[_kept(precedent, rows, keep)], by_row(precedent, rows, draws)], axis=1)


def _kept(precedent: Precedent, rows: pd.DataFrame, keep: str | Sequence[str] | None) -> list[Any]:
    if keep is not None:
        return columns.chosen(rows, keep) if keep else []
    keys = [] if precedent.key is None else [columns.find(rows, precedent.key)]
    return list(dict.fromkeys([*columns.identifiers(rows), *keys]))
