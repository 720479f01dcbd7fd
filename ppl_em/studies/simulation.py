"""Draw a table from a model."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ppl_em.analysis.computing import computing
from ppl_em.analysis.fit import SEED, check_count
from ppl_em.analysis.source import Source
from ppl_em.errors import DataWarning
from ppl_em.progress import stage
from ppl_em.studies.design import Design, written
from ppl_em.studies.latent_columns import with_latents
from ppl_em.studies.opening import read_any
from ppl_em.studies.template import OtherParameters, Template
from ppl_em.studies.values import chosen_values, parameter_labels, prior_values


def simulate(
    model: Any,
    *,
    data: Any = None,
    options: Mapping[str, Any] | None = None,
    weights: Any = None,
    values: Any = None,
    size: int | None = None,
    latent: bool = False,
    seed: Any = SEED,
) -> pd.DataFrame:
    """A table drawn from the model, in the layout that the model reads.

    Parameters
    ----------
    model
        A model file's function, a `pm.Model` or an `EMFit`.
    data, options, weights
        As for `fit_em`. The table, by default the file's `example()`, supplies the layout, labels, covariates, empty
        cells and censoring.
    values
        A dict of every parameter's value, a fit, or "prior" for one draw from the prior. By default, the estimate
        from the table.
    size
        The number of rows; of items, for long data; of sequences, if there are several; or the total of a table of
        counts. By default, that of the table.
    latent
        Whether to add the latents as columns.

    Returns
    -------
    The table. Its `attrs` hold the parameter `values` by name, and the `labels` of their elements.

    Raises
    ------
    ModelError
        If the model, built on the simulated table, would not observe exactly what was drawn, with the same density.
    """
    if size is not None:
        check_count("size", size)
    for_prior, for_data, for_latent = np.random.default_rng(seed).spawn(3)
    with computing(), stage("Simulating"):
        reading, source = read_any(model, data, options, weights)
        from_prior = isinstance(values, str) and values == "prior"
        flat = prior_values(reading, for_prior) if from_prior else chosen_values(model, reading, values)
        design, rows, notices = _design(Template(reading, source), size)
        draw = design.draw(flat, for_data)
        writer, relabelled = design.writer_for(draw, flat)
        table = with_latents(design, writer, draw, flat, for_latent) if latent else written(writer, draw)
    for notice in notices or relabelled:
        warnings.warn(notice, DataWarning, stacklevel=2)
    table = with_frequencies(table if rows is None else table[rows].reset_index(drop=True), source)
    table.attrs = {"values": {p.name: flat[p.index].tolist() for p in reading.space.parameters}}
    table.attrs["labels"] = parameter_labels(reading)
    return table


def _design(template: Template, size: int | None) -> tuple[Design, np.ndarray | None, list[str]]:
    """A design, the rows of it to keep if not all, and notices. A size too small for the model is cut from a larger."""
    try:
        return template.design(size), None, []
    except OtherParameters as error:
        if size is None or (rows := template.some_rows(design := template.design(None), size)) is None:
            raise
        return design, rows, [f"The simulated table may be too small for this model to be fitted to it. {error}"]


def with_frequencies(table: pd.DataFrame, source: Source | None) -> pd.DataFrame:
    """Equal rows joined under the column of frequencies, if the table given had one."""
    if source is None or source.weights is None:
        return table
    return (
        table.groupby(list(table.columns), dropna=False, observed=True, sort=False)
        .size()
        .reset_index(name=source.weights)
    )
