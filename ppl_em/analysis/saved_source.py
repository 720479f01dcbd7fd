"""What a saved comparison keeps so that it can predict: the model's name and options, and the columns that it uses."""

import inspect
import io
from collections.abc import Callable
from importlib import import_module, util
from typing import Any

import numpy as np
import pandas as pd

from ppl_em.analysis.archive import packed, unpacked
from ppl_em.analysis.em_fit import EMFit
from ppl_em.analysis.source import Source
from ppl_em.errors import ModelError
from ppl_em.likelihood.latents.split import Split
from ppl_em.likelihood.problem import Problem

ROWS = "rows.parquet"
_SHIPPED = "ppl_em.models."


def total_density(problem: Problem, values: np.ndarray) -> float:
    """The log likelihood with every unit counted once, by which a model is known again."""
    pairs = zip(problem.parts, problem.coefficients(values), strict=True)
    return float(sum(part.for_users(part.posterior(at)[0] + part.constants()).sum() for part, at in pairs))


def stored_source(fit: EMFit) -> tuple[dict[str, Any], bytes] | None:
    """A record for the archive, and the rows. None if there is nothing to predict with."""
    if fit.source is None or any(isinstance(part, Split) for part in fit.problem.parts):
        return None
    table, home = fit.source.table[fit.source.used_columns], getattr(fit.source.function, "__module__", "")
    is_shipped = home.startswith(_SHIPPED) and inspect.unwrap(fit.source.function) is import_module(home).model
    record = {
        "model": home.removeprefix(_SHIPPED) if is_shipped else None,
        # What comes back as something else, such as a function, has to be given again.
        "options": {name: own for name, own in fit.source.options.items() if repr(unpacked(packed(own))) == repr(own)},
        "columns": list(table.columns),
        "identifiers": fit.source.identifiers,
        "density": total_density(fit.reading.problem, fit.values),
    }
    # Parquet takes only text for names, and one type for a column.
    mixed = [name for name in table if pd.api.types.infer_dtype(table[name]).startswith("mixed")]
    table = table.astype(dict.fromkeys(mixed, "string")).set_axis(list(map(str, range(table.shape[1]))), axis=1)
    table.attrs = {}
    return record, table.to_parquet(index=False)


def restored_source(record: dict[str, Any], rows: bytes, function: Callable[..., Any] | None) -> Source:
    name = record["model"]
    if function is None and not (name and name.isidentifier() and util.find_spec(_SHIPPED + name)):
        raise ModelError(
            "These results are of a model file of your own, and no code is run from a folder. Name the file again: "
            "`ppl-em predict my_model.py --from FOLDER`, or `model=` in Python."
        )
    table = pd.read_parquet(io.BytesIO(rows)).set_axis(record["columns"], axis=1)
    return Source(function or import_module(_SHIPPED + name).model, record["options"], table)
