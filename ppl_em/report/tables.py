"""The comparison's tables: as blocks of the report, as CSV and as LaTeX."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ppl_em.analysis.compare import Comparison
from ppl_em.report.document import Block, Table, some_of
from ppl_em.report.escaping import for_latex, for_spreadsheet
from ppl_em.report.numbers import BRIEF, rounded

_SHOWN_WHOLE, _MOST_TELLING, _MOST_ROWS, _MOST_BY_MODE = 60, 24, 3000, 12
_MOST_CHECKS, _MOST_DOUBTFUL, _ON_A_PAGE = 6, 5, 40
# A unit is worth listing if the two methods' probabilities for it differ by this much.
_DOUBTFUL_FROM = 0.05
CHOSEN = "quantities: of each variable, those where EM is furthest from the posterior"


def most_telling(comparison: Comparison, most: int) -> list[int]:
    """Rows of the table that vary: some of every variable, those where EM is furthest from the posterior first."""
    table = comparison.table.reset_index(drop=True)
    sizes = [draws[0, 0].size for draws in comparison.posterior["posterior"].data_vars.values()]
    table["variable"] = np.repeat(np.arange(len(sizes)), sizes)
    table = table[table["r_hat"].notna()].drop_duplicates(["variable", "mean", "sd"])
    table["distance"] = -table["gap"].abs()
    table["turn"] = table["distance"].groupby(table["variable"]).rank(method="first")
    return sorted(table.sort_values(["turn", "distance"]).index[:most])


def estimates(comparison: Comparison) -> Iterator[Block]:
    text = rounded(comparison.table)
    key = (
        f"EM maximises the {comparison.em.objective}. Its standard error is se, and its interval is Wald's, kept "
        "inside the support; a dash means that there is none, for a reason given in the findings. The columns from "
        "mean to ESS describe the posterior. The gap is EM less the posterior mean, in posterior sds."
    )
    if len(text) <= _SHOWN_WHOLE:
        yield Table.of(text, caption=key, shown=_SHOWN_WHOLE)
    else:
        rows = most_telling(comparison, _MOST_TELLING)
        yield Table.of(text.iloc[rows], caption=key + some_of(len(rows), len(text), CHOSEN))
        rest = some_of(_MOST_ROWS, len(text), "rows, and table.csv has them all")
        yield Table.of(text.head(_MOST_ROWS), "All the quantities", rest.strip(), shown=0)
    yield from by_mode(comparison)


def by_mode(comparison: Comparison) -> Iterator[Table]:
    modes = comparison.modes
    if (count := len(modes.index.unique("mode"))) < 2:
        return
    means, sds = (modes[name].to_numpy().reshape(count, -1) for name in ("mean", "sd"))
    apart = np.nan_to_num(np.ptp(means, axis=0) / np.maximum(sds.mean(axis=0), 1e-300))
    rows = np.sort(np.argsort(-apart, kind="stable")[:_MOST_BY_MODE])
    for mode, own in modes.groupby("mode"):
        caption = "The posterior within this mode alone." + some_of(
            len(rows), len(own), "quantities, those furthest apart"
        )
        title = f"Mode {mode}, with {own['mass'].iloc[0]:.0%} of the mass"
        yield Table.of(rounded(own.droplevel("mode").iloc[rows]), title, caption)


def predictive(comparison: Comparison) -> Iterator[Table]:
    if len(checks := comparison.predictive.head(_MOST_CHECKS)):
        text = checks[["observed", "lowest", "highest"]].map(lambda value: f"{value:.4g}")
        caption = (
            "Statistics of the data beside their range in data simulated from the posterior. The surprise is the "
            "distance from the simulations' mean, in their sds."
        ) + some_of(len(checks), len(comparison.predictive), "statistics, the most surprising")
        yield Table.of(text.assign(surprise=checks["surprise"].map("{:.1f}".format)), "Predictive check", caption)


def doubtful(comparison: Comparison) -> Iterator[Table]:
    units = comparison.doubtful_units(_MOST_DOUBTFUL)
    if len(units := units[(units["em"] - units["posterior"]).abs() >= _DOUBTFUL_FROM]):
        text = units[["em", "posterior"]].map("{:.2f}".format).rename(columns={"em": "EM"})
        text.insert(0, "state", units["state"])
        caption = "The units whose probability of a state changes most when the parameters' uncertainty is allowed for."
        yield Table.of(text, "Doubtful units", caption)


def as_csv(table: pd.DataFrame) -> str:
    """At full precision. The byte order mark tells Excel that the labels are UTF-8."""
    return "\ufeff" + table.rename(index=for_spreadsheet).to_csv(index_label="quantity", lineterminator="\n")


def as_latex(table: pd.DataFrame) -> str:
    text = rounded(table[BRIEF])
    rows = [
        [for_latex(label), *(for_latex(cell).replace("-", "$-$") if cell != "–" else "--" for cell in cells)]
        for label, *cells in text.itertuples(name=None)
    ]
    header, *body = (" & ".join(cells) + r" \\" for cells in (["", *map(for_latex, text.columns)], *rows))
    # A tabular cannot break across pages.
    kind, packages = ("tabular", "booktabs") if len(rows) <= _ON_A_PAGE else ("longtable", "booktabs,longtable")
    lines = [rf"% Needs \usepackage{{{packages}}}", rf"\begin{{{kind}}}{{l{'r' * len(text.columns)}}}", r"\toprule"]
    lines += [header, r"\midrule", *[r"\endhead"] * (kind == "longtable"), *body, r"\bottomrule", rf"\end{{{kind}}}"]
    return "\n".join(lines) + "\n"
