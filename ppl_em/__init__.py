"""EM, MAP and the posterior from one generative PyMC model, with a verdict on the point estimate."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ppl_em.errors import DataError, DataWarning, EstimateWarning, ModelError
from ppl_em.findings import Finding

if TYPE_CHECKING:
    from ppl_em.analysis.compare import Comparison, compare
    from ppl_em.analysis.em_fit import EMFit
    from ppl_em.analysis.fit import fit_em
    from ppl_em.analysis.posterior import MAPFit, fit_map, sample_posterior
    from ppl_em.analysis.predict import predict
    from ppl_em.analysis.saved import load
    from ppl_em.distributions.markov_chain import MarkovChain
    from ppl_em.distributions.merged import Merged
    from ppl_em.reader.reading import marginal_model
    from ppl_em.studies.selection import select
    from ppl_em.studies.simulation import simulate
    from ppl_em.studies.study import study
    from ppl_em.tables.reading import read_table

# PyMC takes seconds to import, so each of these loads when it is first used.
_HOMES = {
    "Comparison": "analysis.compare",
    "EMFit": "analysis.em_fit",
    "MAPFit": "analysis.posterior",
    "MarkovChain": "distributions.markov_chain",
    "Merged": "distributions.merged",
    "compare": "analysis.compare",
    "fit_em": "analysis.fit",
    "fit_map": "analysis.posterior",
    "load": "analysis.saved",
    "marginal_model": "reader.reading",
    "predict": "analysis.predict",
    "read_table": "tables.reading",
    "sample_posterior": "analysis.posterior",
    "select": "studies.selection",
    "simulate": "studies.simulation",
    "study": "studies.study",
}

__all__ = [
    "Comparison",
    "DataError",
    "DataWarning",
    "EMFit",
    "EstimateWarning",
    "Finding",
    "MAPFit",
    "MarkovChain",
    "Merged",
    "ModelError",
    "compare",
    "fit_em",
    "fit_map",
    "load",
    "marginal_model",
    "predict",
    "read_table",
    "sample_posterior",
    "select",
    "simulate",
    "study",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ppl_em' has no attribute '{name}'")
    return getattr(import_module(f"ppl_em.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
