"""Take a model in any of the forms that the calls of this package accept."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd
import pymc as pm

from ppl_em.analysis.em_fit import EMFit
from ppl_em.analysis.source import Source, opened
from ppl_em.errors import ModelError
from ppl_em.reader.reading import Reading


def is_function(model: Any) -> bool:
    return callable(model) and not isinstance(model, pm.Model)


def beside(function: Callable[..., Any], name: str) -> Callable[..., Any] | None:
    """A function of this name in the file that defines a model's function."""
    function = inspect.unwrap(function)
    function = inspect.unwrap(getattr(function, "func", function))
    found = getattr(function, "__globals__", {}).get(name)
    return found if callable(found) else None


def call_with(function: Callable[..., Any], options: Mapping[str, Any], *arguments: Any) -> Any:
    """Call a function with those of the options that it names."""
    wanted = inspect.signature(function).parameters
    return function(*arguments, **{name: value for name, value in options.items() if name in wanted})


def table_for(model: Any, data: Any, options: Mapping[str, Any] | None) -> pd.DataFrame | None:
    """The data given or, for a model file's function with none, the file's example."""
    if data is None and is_function(model) and (example := beside(model, "example")) is not None:
        return call_with(example, options or {})
    return data


def read_any(model: Any, data: Any, options: Mapping[str, Any] | None, weights: Any) -> tuple[Reading, Source | None]:
    """Read a `pm.Model` or a model file's function, or take the model that an `EMFit` was made with."""
    if not isinstance(model, EMFit):
        return opened(model, table_for(model, data, options), weights, options)
    if data is not None or options or weights is not None:
        raise ModelError("A fit brings its own data, options and weights. To change them, pass the model instead.")
    if not model.problem.in_memory:
        raise ModelError("This needs all the data in memory, but the fit was made on partitions. Fit a sample instead.")
    return model.reading, model.source
