"""Apply a fit to rows: its own, or new ones."""

from collections.abc import Callable, Sequence
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from ppl_em import columns
from ppl_em.analysis.compare import Comparison
from ppl_em.analysis.computing import computing
from ppl_em.analysis.em_fit import EMFit
from ppl_em.analysis.latent import thinned
from ppl_em.analysis.precedent import Precedent
from ppl_em.analysis.prediction import by_row, by_unit
from ppl_em.analysis.row_checks import check_order
from ppl_em.analysis.saved import SavedComparison, load
from ppl_em.analysis.saved_source import restored_source, total_density
from ppl_em.analysis.source import Source, is_partitioned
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
    result = load(result) if isinstance(result, str | PathLike) else result
    fit = result.em if isinstance(result, Comparison) else result
    draws = result.sampled.values if isinstance(result, Comparison) else None
    if not isinstance(fit, EMFit):
        raise ModelError(f"`predict` needs a fit, a comparison or a saved one, not {type(result).__name__}.")
    if not fit.converged:
        raise ModelError(f"There are no predictions, because EM did not converge: {fit.status}.")
    with computing():
        if isinstance(result, SavedComparison):
            source, precedent, known = _restored(result, model)
        elif fit.source is not None:
            source, precedent, known = fit.source, Precedent(fit.source, fit.values), fit.source.identifiers
        elif data is None:
            problem = fit.reading.problem
            return by_unit(fit.reading, problem, fit.values, None if draws is None else thinned(draws, problem.cost))
        else:
            raise ModelError("To predict other rows, fit a model function with `data=`, and not a finished model.")
        check_order(precedent)
        rows = next(table for table in (data, source.frame, source.table) if table is not None)
        draws = None if draws is None else thinned(draws, precedent.reading.problem.cost)
        if is_partitioned(rows):
            from ppl_em.analysis.partitioned.opening import by_partition, leading_rows

            return by_partition(precedent, rows, draws, _kept(precedent, leading_rows(rows), keep, known))
        return pd.concat([rows[_kept(precedent, rows, keep, known)], by_row(precedent, rows, draws)], axis=1)


def _restored(saved: SavedComparison, function: Callable[..., Any] | None) -> tuple[Source, Precedent, list[Any]]:
    if saved.source is None:
        raise ModelError(
            "These results hold no rows to predict with: they are of a table of counts, or of a finished model and "
            "not of a function with `data=`. See `latent`."
        )
    source = restored_source(*saved.source, function)
    precedent = Precedent(source, saved.em.values)
    if not np.isclose(total_density(precedent.reading.problem, precedent.values), saved.source[0]["density"], 1e-9):
        raise ModelError("The model function does not give the saved log likelihood, so it is not the one fitted.")
    return source, precedent, saved.source[0]["identifiers"]


def _kept(precedent: Precedent, rows: pd.DataFrame, keep: str | Sequence[str] | None, known: list[Any]) -> list[Any]:
    """A few rows cannot show that a column is an identifier, so those `known` from the fitted data count too."""
    if keep is not None:
        return columns.chosen(rows, keep) if keep else []
    named = [
        columns.find(rows, name) for name in (*known, precedent.key) if name is not None and columns.has(rows, name)
    ]
    return [name for name in rows.columns if name in named or name in columns.identifiers(rows[[name]])]
