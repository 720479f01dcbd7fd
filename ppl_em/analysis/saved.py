"""A comparison as files, and back again with no refit and no pickle.

`result.json` states the format and the checksum of each piece. To add a piece, put it among those that `pieces_of`
gives, and read it from `SavedComparison.pieces`, allowing for folders that lack it. Adding a piece or a key keeps the
format's number. Any other change needs a new number, and `load` must go on reading the old ones.
"""

import hashlib
import json
import warnings
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import cached_property
from importlib import metadata
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ppl_em.analysis.archive import packed, unpacked
from ppl_em.analysis.compare import Comparison
from ppl_em.analysis.computing import computing
from ppl_em.analysis.em_fit import EMFit
from ppl_em.analysis.folder import whole_results
from ppl_em.analysis.intervals import wanted_names
from ppl_em.analysis.netcdf import as_netcdf, from_netcdf
from ppl_em.analysis.posterior import MAPFit, Posterior
from ppl_em.analysis.records import as_json, comparison_record
from ppl_em.analysis.saved_source import ROWS, stored_source
from ppl_em.bayes.convergence import Convergence
from ppl_em.errors import DataError, DataWarning, ModelError
from ppl_em.findings import Finding, listed
from ppl_em.uncertainty.goodness import GoodnessOfFit
from ppl_em.uncertainty.identifiability import Identifiability

FORMAT = 1
RESULT, DRAWS, ARCHIVE = "result.json", "posterior.nc", "archive.npz"
WALD_PROBS = (0.5, 0.8, 0.89, 0.9, 0.95, 0.99)
_FIT_VALUES = (
    "objective",
    "loglik",
    "n_parameters",
    "n_units",
    "passes",
    "values",
    "estimates",
    "standard_errors",
    "missing_information",
    "weakly_identified",
    "trace",
    "most_likely",
    "table",
)


class NeedsModel(ModelError, AttributeError):
    """A loaded result was asked for something that only the model can give."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"{what} needs the model, which saved results do not hold. Fit the model again, with the command in the "
            "report's last section."
        )


class SavedFit(EMFit):
    """An `EMFit` whose results are all filled in, and which has no model to compute more from."""

    def __init__(self, stored: dict[str, Any], latent: xr.Dataset) -> None:
        self._stored, goodness = stored, stored["goodness_of_fit"]
        self.__dict__ |= {name: stored[name] for name in _FIT_VALUES} | {
            "latent": latent.isel(fit=0, drop=True, missing_dims="ignore"),
            "identifiability": Identifiability(**stored["identifiability"]),
            "goodness_of_fit": goodness and GoodnessOfFit(**goodness),
            "findings": [Finding(**finding) for finding in stored["findings"]],
        }

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name) if name.startswith("_") and not hasattr(EMFit, name) else NeedsModel(f"`{name}`")

    @property
    def status(self) -> str:
        return self._stored["status"]

    @property
    def converged(self) -> bool:
        return self._stored["converged"]

    def intervals(
        self, method: str = "wald", prob: float = 0.95, *, var_names: Any = None, **bootstrap: Any
    ) -> xr.Dataset:
        """Wald's intervals, at the usual probabilities."""
        saved = self._stored["wald"]
        if not self.converged:
            return super().intervals(method, prob, **bootstrap)
        if method != "wald" or prob not in saved:
            raise NeedsModel(f"Wald's intervals were saved at {listed(list(map(str, saved)))}. Any other interval")
        return saved[prob][wanted_names(var_names, list(saved[prob].data_vars))].copy(deep=True)

    def explain(self) -> str:
        return self._stored["explanation"]


@dataclass(frozen=True, repr=False)
class SavedComparison(Comparison):
    """`pieces` are the files that it was loaded from, and `report` is the record of the report's document."""

    pieces: dict[str, bytes] = field(default_factory=dict)
    report: dict[str, Any] = field(default_factory=dict)
    source: tuple[dict[str, Any], bytes] | None = None
    saved_latent: xr.Dataset = field(default_factory=xr.Dataset)

    @cached_property
    def latent(self) -> xr.Dataset:
        return self.saved_latent

    def loo(self) -> Any:
        import arviz_stats

        if "log_likelihood" not in self.posterior:
            raise NeedsModel("With too many units, or weights that are not whole, `loo()`")
        return arviz_stats.loo(self.posterior, pointwise=True, reff=self.relative_efficiency)


def result_files(comparison: Comparison, report: dict[str, Any]) -> dict[str, bytes]:
    """All that `load` reads. Pieces that a loaded comparison came with are passed on, known to us or not."""
    with computing():
        source = comparison.source if isinstance(comparison, SavedComparison) else stored_source(comparison.em)
    pieces = (comparison.pieces if isinstance(comparison, SavedComparison) else {}) | pieces_of(
        comparison, report, source
    )
    record = {
        "format": FORMAT,
        "kind": "comparison",
        "ppl_em": metadata.version("ppl-em"),
        **comparison_record(comparison),
        "model": source and source[0]["model"],
        "pieces": {name: hashlib.sha256(contents).hexdigest() for name, contents in pieces.items()},
    }
    return {RESULT: f"{as_json(record)}\n".encode(), **pieces}


def pieces_of(comparison: Comparison, report: dict[str, Any], source: Any) -> dict[str, bytes]:
    draws, originals = as_netcdf(comparison.posterior)
    sampled, seed = comparison.sampled, comparison.seed
    stored = {
        "em": _stored_fit(comparison.em),
        "map": {name: getattr(comparison.map, name) for name in ("estimates", "log_posterior", "values")},
        "table": comparison.table,
        "findings": list(map(asdict, comparison.findings)),
        "verdict": comparison.verdict,
        "predictive": comparison.predictive,
        "seed": seed,
        "latent": comparison.latent,
        "modes": sampled.modes,
        "convergence": asdict(sampled.convergence),
        "sampling_findings": list(map(asdict, sampled.findings)),
        "sampled_values": sampled.values,
        "posterior": originals,
        "report": report,
        "source": source and source[0],
    }
    return {DRAWS: draws, ARCHIVE: packed(stored)} | ({ROWS: source[1]} if source else {})


def _stored_fit(fit: EMFit) -> dict[str, Any]:
    with computing():
        return {name: getattr(fit, name) for name in _FIT_VALUES} | {
            "status": fit.status,
            "converged": fit.converged,
            "identifiability": asdict(fit.identifiability),
            "goodness_of_fit": fit.goodness_of_fit and asdict(fit.goodness_of_fit),
            "findings": list(map(asdict, fit.findings)),
            "wald": dict(_wald_intervals(fit)),
            "explanation": fit.explain(),
        }


def _wald_intervals(fit: EMFit) -> Iterator[tuple[float, xr.Dataset]]:
    probs = fit._stored["wald"] if isinstance(fit, SavedFit) else WALD_PROBS
    return ((prob, fit.intervals("wald", prob)) for prob in probs if fit.converged)


def load(folder: str | PathLike[str]) -> Comparison:
    """Read back what `Comparison.save` wrote. Nothing is fitted again, and no code from the folder is run.

    Raises
    ------
    DataError
        If the folder holds no comparison, a file is missing or damaged, or a newer release wrote it.
    """
    home = whole_results(folder := Path(folder))
    if home != folder:
        warnings.warn(f"A save into {folder} was cut short. These are the results from before it.", DataWarning, 2)
    pieces = _checked_pieces(home)
    try:
        return _restored(pieces)
    except (KeyError, TypeError, ValueError, OSError) as error:
        raise DataError(f"The results in {folder} are damaged ({error!r}). Save them again.") from error


def _checked_pieces(home: Path) -> dict[str, bytes]:
    if not (home / RESULT).is_file():
        raise DataError(f"{home} holds no saved comparison: it has no {RESULT}. Name a folder that `save` wrote.")
    try:
        record = json.loads((home / RESULT).read_bytes())
        is_newer = record["format"] > FORMAT
        checksums = {} if is_newer or record["kind"] != "comparison" else dict(record["pieces"])
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(f"{home / RESULT} is damaged, or is not a comparison that ppl_em saved.") from error
    if is_newer:
        raise DataError(
            f"The results in {home} have format {record['format']}, and this release reads up to format {FORMAT}. "
            "Upgrade ppl_em."
        )
    if not checksums:
        raise DataError(f"{home} holds the results of a {record['kind']}, and `load` reads comparisons.")
    pieces = {}
    for name, checksum in checksums.items():
        if Path(name).name != name or not (home / name).is_file():
            raise DataError(f"{name} is missing from {home}. Restore it, or save the results again.")
        pieces[name] = (home / name).read_bytes()
        if hashlib.sha256(pieces[name]).hexdigest() != checksum:
            raise DataError(f"{home / name} is damaged, or is from another run. Restore it, or save the results again.")
    return pieces


def _restored(pieces: dict[str, bytes]) -> Comparison:
    stored = unpacked(pieces[ARCHIVE])
    tree = from_netcdf(pieces[DRAWS], stored["posterior"])
    values = stored["sampled_values"]
    draws = np.concatenate(
        [np.reshape(own.data, (*values.shape[:2], -1)) for own in tree["posterior"].data_vars.values()], axis=-1
    )
    findings = [Finding(**finding) for finding in stored["sampling_findings"]]
    return SavedComparison(
        em=SavedFit(stored["em"], stored["latent"]),
        map=MAPFit(**stored["map"]),
        posterior=tree,
        table=stored["table"],
        findings=[Finding(**finding) for finding in stored["findings"]],
        verdict=stored["verdict"],
        predictive=stored["predictive"],
        seed=stored["seed"],
        sampled=Posterior(tree, values, draws, Convergence(**stored["convergence"]), findings, stored["modes"]),
        pieces=pieces,
        report=stored["report"],
        source=stored["source"] and (stored["source"], pieces[ROWS]),
        saved_latent=stored["latent"],
    )
