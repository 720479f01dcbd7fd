"""A selection's results: one table, each criterion's choice, and what to beware of."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from ppl_em.analysis.em_fit import EMFit
from ppl_em.findings import listed
from ppl_em.studies.criteria import CRITERIA
from ppl_em.studies.likelihood_ratio import LEVEL
from ppl_em.studies.plain import rows_of

NAMES = {
    "aic": "AIC",
    "bic": "BIC",
    "adjusted_bic": "adjusted BIC",
    "icl": "ICL",
    "lrt": "the bootstrap test",
    "loo": "LOO",
}
_COUNTS = ("n_parameters", "reproduced", "starts", "rank", "lrt_failed", "loo_doubtful")
# Criteria within this are tied, and the candidate with fewer parameters wins.
_TIE = 1e-6


@dataclass(frozen=True)
class Selection:
    """
    Attributes
    ----------
    table
        A row for each candidate: `loglik`, `n_parameters`, `aic`, `bic`, `adjusted_bic`, `icl`, `entropy`,
        `smallest_class`, `reproduced` of `starts`, `rank`, `identified`, `converged`, and the cause of any `failure`.
        On request also `lrt`, `lrt_p`, `lrt_p_mcse`, `lrt_failed`, `elpd_loo`, `elpd_loo_se`, `p_loo`, `loo_doubtful`.
    best
        Each criterion's choice among the candidates that converged; None if it has none.
    fits
        The `EMFit` of each candidate that has one.
    """

    table: pd.DataFrame
    best: dict[str, Any]
    fits: dict[Any, EMFit] = field(repr=False)
    notes: list[str]
    settings: dict[str, Any]

    @property
    def verdict(self) -> str:
        by_choice: dict[Any, list[str]] = {}
        for criterion in sorted(self.best, key=lambda criterion: criterion != "bic"):
            if self.best[criterion] is not None:
                by_choice.setdefault(self.best[criterion], []).append(NAMES[criterion])
        sentences = [
            f"{listed(own)} choose{'s' * (len(own) == 1)} {described(self.settings['option'], name)}."
            for name, own in by_choice.items()
        ]
        return (
            " ".join(text[0].upper() + text[1:] for text in sentences) or "No candidate converged, so none is chosen."
        )

    def as_record(self) -> dict[str, Any]:
        """Plain data for JSON."""
        return self.settings | {
            "best": self.best,
            "verdict": self.verdict,
            "notes": self.notes,
            "table": rows_of(self.table),
        }

    def save(self, folder: str | PathLike[str], title: str = "", command: str = "") -> Path:
        """Write the report as HTML and Markdown, with CSV and JSON files, and return the page's path."""
        from ppl_em.report.selection_page import write_selection

        return write_selection(self, Path(folder), title, command)

    def _repr_html_(self) -> str:
        from ppl_em.report.selection_page import selection_fragment

        return selection_fragment(self)

    def __repr__(self) -> str:
        from ppl_em.report.selection_page import selection_text

        return selection_text(self)


def described(option: str | None, name: Any) -> str:
    return f"`{name}`" if option is None else f"{option} = {name}"


def tabulated(table: pd.DataFrame, fits: dict[Any, EMFit], notes: list[str], settings: dict[str, Any]) -> Selection:
    failure = table.pop("failure").fillna("") if "failure" in table else ""
    types = {name: "Int64" for name in _COUNTS if name in table} | {"identified": "boolean"}
    table = table.astype(types).assign(converged=table["converged"].eq(True), failure=failure)
    usable = table[table["converged"]].sort_values("n_parameters", kind="stable")
    scores = {name: usable[name] for name in CRITERIA} | ({"loo": -usable["elpd_loo"]} if "elpd_loo" in table else {})
    best = {name: next(iter(own.index[own <= own.min() + _TIE].tolist()), None) for name, own in scores.items()}
    if settings["lrt"]:
        best["lrt"] = _first_not_rejected(table)
    return Selection(table, best, fits, [*_notes(table, best, fits, settings["option"]), *notes], settings)


def _first_not_rejected(table: pd.DataFrame) -> Any:
    """Move on from each candidate for as long as its test against the next one rejects it."""
    names = table.index.tolist()
    for name, p in zip(names, table.get("lrt_p", pd.Series(float("nan"), table.index)).iloc[1:], strict=False):
        if not p <= LEVEL:
            return None if pd.isna(p) else name
    return names[-1]


def _notes(table: pd.DataFrame, best: dict[str, Any], fits: dict[Any, EMFit], option: str | None) -> Iterator[str]:
    is_range = option is not None and pd.api.types.is_integer_dtype(table.index) and len(table) > 1
    for name, row in table.iterrows():
        own, chosen = described(option, name), name in best.values()
        if row["failure"]:
            yield f"With {own} there is no fit. {row['failure']}"
            continue
        if not row["converged"]:
            yield f"With {own}, EM did not converge: {fits[name].status}. It is not ranked."
        elif row["reproduced"] == 1 and row["starts"] > 1:
            yield f"With {own}, one start in {row['starts']} reached the best optimum. Raise `starts` to check it."
        if not row["identified"]:
            consequence = (
                "It is chosen, but its estimates depend on the start" if chosen else "The criteria count them all"
            )
            yield f"With {own}, the data determine {row['rank']} of {row['n_parameters']} parameters. {consequence}."
        if is_range and row["loglik"] < table["loglik"][table.index < name].max() - 1e-3:
            yield f"With {own}, the likelihood is lower than with fewer. If they are nested, raise `starts`."
    if is_range and (edge := [NAMES[criterion] for criterion, name in best.items() if name == table.index.max()]):
        yield f"The choice of {listed(edge)} is the largest value tried, so a larger one may be better."
