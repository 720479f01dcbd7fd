"""The model: its equations, its diagram, the size of its data, and what was left out."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ppl_em.analysis.em_fit import EMFit
from ppl_em.analysis.source import Source
from ppl_em.findings import listed
from ppl_em.reader.arrays_held import fingerprint
from ppl_em.reader.equations import statements
from ppl_em.report.diagram import diagram, shape_text
from ppl_em.report.document import Block, Equations, Items, Text, some_of

_MOST_OF_A_ROLE, _MOST_EXPLAINED = 12, 40
_RELATIONS = {"derived": "=", "potential": "adds to the log prior"}


def structure(fit: EMFit) -> Iterator[Block]:
    every, lines = statements(fit.reading), []
    for role in dict.fromkeys(statement.role for statement in every):
        for own in [statement for statement in every if statement.role == role][:_MOST_OF_A_ROLE]:
            remark = f"{role}, shape {shape_text(own.shape)}" if own.shape else role
            lines.append((own.name, _RELATIONS.get(role, "~"), own.definition, remark))
    yield Equations(lines, "Equations")
    note = (
        "data⟨n⟩ stands for n known numbers, such as covariates." if any("data⟨" in line[2] for line in lines) else ""
    )
    if note := note + some_of(len(lines), len(every), "statements"):
        yield Text(note.strip(), "note")
    yield diagram(every)


def size(fit: EMFit) -> Iterator[Block]:
    sites, found = fit.reading.variables.observations, fit.identifiability
    values = sum(site.values.size - (0 if site.missing is None else int(site.missing.sum())) for site in sites)
    data = f"{values:,} observed values in {listed([site.name for site in sites], 4)}; {fit.n_units:,.10g} units."
    if fit.source is not None:
        rows, columns = fit.source.table.shape
        data += f" The model was given a table of {rows:,} × {columns:,} cells."
    if fit.reading.frequencies is not None:
        data += " Each row counts as often as its weight says."
    parameters = f"{fit.n_parameters:,} free, " + (
        "and identified." if found.identified else f"of which {found.rank} can be identified."
    )
    measures = f"Log likelihood {fit.loglik:.6f}; BIC {fit.bic:.2f}."
    yield Items([("Data.", data), ("Parameters.", parameters), ("At EM's estimate.", measures)], "Size")


def left_out(fit: EMFit) -> Iterator[Block]:
    items = list(_omissions(fit))
    yield (
        Items(items, "Left out")
        if items
        else Text("Nothing: the model was given no missing cell and no weight of zero.", title="Left out")
    )


def _omissions(fit: EMFit) -> Iterator[tuple[str, str]]:
    variables, frequencies = fit.reading.variables, fit.reading.frequencies
    if fit.source is not None:
        yield from (("Notice.", notice) for notice in fit.source.notices)
        if unused := unused_columns(fit.source, variables.model):
            yield "Columns.", f"The model does not use {listed(list(map(str, unused)), 20)}."
    observed = {site.name for site in variables.observations}
    gaps = [
        f"{int(cells.mask.sum()):,} of {cells.size:,} in {own.name}"
        for own, cells in variables.incomplete.items()
        if own.name in observed
    ]
    if gaps:
        yield (
            "Missing cells.",
            f"{listed(gaps, 8)}. They are summed out as missing at random, and the rest of their rows counts.",
        )
    if frequencies is not None and (zeros := int(np.sum(frequencies == 0))):
        yield "Zero weights.", f"{zeros:,} of {len(frequencies):,} rows have a weight of zero, so they do not count."


def unused_columns(source: Source, model: Any) -> list[Any]:
    """Those that the function never asks for by name, provided that it builds the same model without them."""
    asked: set[Any] = set()

    class Watched(pd.DataFrame):
        @property
        def _constructor(self) -> Any:
            return Watched

        def __getitem__(self, key: Any) -> Any:
            if isinstance(key, list | str | int):
                asked.update(key if isinstance(key, list) else [key])
            return super().__getitem__(key)

    if len(source.table.columns) < 2:
        return []
    try:
        source.build(Watched(source.table))
        unasked = [column for column in source.table.columns if column not in asked]
        is_same = unasked and fingerprint(source.build(source.table.drop(columns=unasked))[0]) == fingerprint(model)
        return unasked if is_same else []
    except Exception:
        # The function is the user's, and may fail in any way without a column that it needs.
        return []


def derivation(fit: EMFit) -> Iterator[Block]:
    lines = fit.explain().splitlines()
    if len(lines) > _MOST_EXPLAINED:
        half = _MOST_EXPLAINED // 2
        lines = [*lines[:half], f"  … {len(lines) - 2 * half} more lines, which `explain()` gives …", *lines[-half:]]
    yield Text("\n".join(lines), "code", "What was derived from the model")
