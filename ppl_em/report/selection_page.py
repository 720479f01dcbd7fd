"""A selection as a report, in a notebook, and as text."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from ppl_em.report.display import as_text
from ppl_em.report.document import Block, Document, Items, Picture, Table, Text, attempted
from ppl_em.report.drawing import MAP, colour_of, drawing, evenly, finished, panel, rows_panel
from ppl_em.report.page import fragment
from ppl_em.report.result_folder import noted, reproduced_by, spreadsheet, write_results
from ppl_em.report.study_tables import with_errors
from ppl_em.studies.criteria import CRITERIA
from ppl_em.studies.likelihood_ratio import LEVEL
from ppl_em.studies.selection_result import NAMES, Selection

_MOST_TICKS = 10
_COLUMNS = {
    "loglik": ("log likelihood", ".3f"),
    "n_parameters": ("parameters", "d"),
    **{name: (NAMES[name], ".2f") for name in CRITERIA},
    "entropy": ("entropy", ".3f"),
    "smallest_class": ("smallest class", ".1%"),
    "lrt": ("2 log LR", ".2f"),
    "lrt_p": ("p", ".3f"),
}
_DEFINITIONS = {
    "AIC": "is −2 log L + 2k, for k free parameters.",
    "BIC": "is −2 log L + k log n.",
    "Adjusted BIC": "is BIC with (n + 2)/24 in place of n.",
    "ICL": "is BIC less twice the log probability, given the data, that every unit is in its most likely class.",
    "Entropy": "is 1 + Σ p log p / (n log K), over the units' probabilities p of K classes. At 1, classes are certain.",
    "Smallest class": "is the least of the classes' mean probabilities.",
    "Reproduced": "is how many of EM's starts reached the best optimum.",
}
_ON_REQUEST = {
    "lrt": (
        "The bootstrap test",
        "draws {lrt:,} data sets from the candidate in the row above, and fits both to each. It chooses the first "
        f"candidate that is not rejected at {LEVEL:.0%}. It supposes that each is a special case of the next.",
    ),
    "loo": ("LOO", "is the expected log predictive density of a unit left out, summed, with its standard error."),
}


def _criteria(selection: Selection) -> list[Block]:
    table = selection.table
    cells = pd.DataFrame(index=table.index)
    for name, (label, form) in _COLUMNS.items():
        if name in table and table[name].notna().any():
            cells[label] = ["–" if pd.isna(value) else format(value, form) for value in table[name]]
    if "elpd_loo" in table:
        cells[NAMES["loo"]] = with_errors(table, "elpd_loo", "elpd_loo_se")
    for criterion, name in selection.best.items():
        if (label := "p" if criterion == "lrt" else NAMES[criterion]) in cells and name is not None:
            cells.at[name, label] = f"*{cells.at[name, label]}"
    rows = list(table.itertuples())
    cells["reproduced"] = ["–" if row.failure else f"{row.reproduced} of {row.starts}" for row in rows]
    cells["identified"] = [
        "–" if row.failure else "yes" if row.identified else f"{row.rank} of {row.n_parameters}" for row in rows
    ]
    if not table["converged"].all():
        cells["fit"] = ["failed" if row.failure else "converged" if row.converged else "not converged" for row in rows]
    # In one table these would run off the page.
    requested = [label for label in ("2 log LR", "p", NAMES["loo"]) if label in cells]
    tables = [cells.drop(columns=requested), *[cells[requested]] * bool(requested)]
    return [Table.of(own, caption="A star marks each criterion's choice.") for own in tables]


def _verdict(selection: Selection) -> list[Block]:
    agreed = len(set(selection.best.values())) == 1 and not selection.notes
    return [Text(selection.verdict.replace("`", ""), "good" if agreed else "caution"), *noted(selection.notes)]


def selection_text(selection: Selection) -> str:
    return as_text([*_criteria(selection), *_verdict(selection)])


def selection_fragment(selection: Selection) -> str:
    return fragment([*_criteria(selection), *_verdict(selection)])


def _figure(selection: Selection) -> Iterator[Picture]:
    table, option = selection.table, selection.settings["option"]
    scores = table[list(CRITERIA)].assign(**{"loo": -2 * table["elpd_loo"]} if "elpd_loo" in table else {})
    scores = scores.where(table["converged"])
    is_range = pd.api.types.is_numeric_dtype(table.index) and not pd.api.types.is_bool_dtype(table.index)
    panels, legend = [], []
    # The worst candidates would flatten the differences that decide, so a second panel shows those alone.
    for title, shown in (("criteria", scores), ("excess over the best", scores - scores.min())):
        axes = panel(title, option or "", height=2.5) if is_range else rows_panel(list(table.index), title, pitch=0.42)
        for place, name in enumerate(scores):
            at = (
                table.index.to_numpy()
                if is_range
                else np.arange(len(table)) + 0.14 * (place - (scores.shape[1] - 1) / 2)
            )
            points = np.array([at, shown[name].to_numpy(float)])[:: 1 if is_range else -1]
            points, chosen = (own[..., np.argsort(at)] for own in (points, table.index == selection.best[name]))
            axes.plot(*points, color=colour_of(place), marker="o", ms=3.5, lw=1.2 * is_range)
            axes.plot(
                *points[:, chosen],
                "o",
                color=colour_of(place),
                mfc="none",
                ms=8 + 1.5 * place * is_range,
                clip_on=False,
            )
            legend.append(("−2 × LOO" if name == "loo" else NAMES[name], str(colour_of(place)), "dot"))
        if is_range:
            axes.set_xticks(table.index[evenly(len(table), _MOST_TICKS)])
        if shown is not scores:
            top = max(float(np.nanmax(shown.to_numpy(float), initial=0)), 2.0)
            ticks = [0, *(10**power for power in range(int(np.log10(top)) + 2))]
            axis = "y" if is_range else "x"
            getattr(axes, f"set_{axis}scale")("symlog", linthresh=1, linscale=0.5)
            getattr(axes, f"set_{axis}ticks")(
                ticks, [f"{tick:,}" if tick < 1e4 else f"{tick:.0e}".replace("+0", "") for tick in ticks]
            )
            axes.set(**{f"{axis}lim": (-0.5, 1.6 * top)})
            axes.minorticks_off()
        panels.append(finished(axes))
    caption = "Lower is better. The second panel has each criterion less its least value, on a logarithmic scale."
    yield Picture("The criteria", caption, panels, [*dict.fromkeys(legend), ("its choice", MAP, "ring")])


def write_selection(selection: Selection, folder: Path, title: str, command: str) -> Path:
    settings = selection.settings
    extra = [(lead, text.format(**settings)) for name, (lead, text) in _ON_REQUEST.items() if name in selection.best]
    run = f"The candidates are fitted to the same data, with n = {settings['n']:,.10g} and the seed {settings['seed']}."
    with drawing():
        sections = {
            "The choice": _verdict(selection),
            "The candidates": [*_criteria(selection), *attempted("The criteria", _figure, selection)],
            "Definitions": [Items([*_DEFINITIONS.items(), *extra]), Text(run), *reproduced_by(command)],
        }
    files = {"table.csv": spreadsheet(selection.table)}
    return write_results(
        folder, Document(title or "Model selection", sections), files, "selection", selection.as_record()
    )
