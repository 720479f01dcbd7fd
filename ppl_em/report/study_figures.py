"""Each measure of a study against the sample size."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator, PercentFormatter

from ppl_em.report.document import Picture, some_of
from ppl_em.report.drawing import EM, MAP, POSTERIOR, colour_of, evenly, finished, panel
from ppl_em.report.study_tables import costs
from ppl_em.studies.study_result import Study

_MOST_PANELS, _MOST_TICKS = 9, 6
_COLOURS = {
    "em": "#8c6d31",
    "plain_em": "#8d99ae",
    "wald": EM,
    "profile": "#e69f00",
    "bootstrap": "#009e73",
    "map": MAP,
    "posterior": POSTERIOR,
}
# Among the states' colours, those that no method built in has.
_SPARE = (6, 3, 4, 5)
_BARS = " Bars reach two Monte Carlo errors each way."
_MEASURES = {
    "coverage": ("Coverage", "The dashed line is the nominal level. A failed fit or a missing interval is a miss."),
    "width": ("Interval width", "Width is the mean over the intervals that were given and have two ends."),
    "bias": ("Bias", "Bias is the mean estimate less the truth, over the fits that did not fail."),
    "rmse": ("RMSE", "RMSE is the root mean square error of the fits that did not fail."),
}


def _colours(study: Study) -> dict[str, str]:
    own = [method for method in study.settings["methods"] if method not in _COLOURS]
    return _COLOURS | {method: str(colour_of(_SPARE[place % len(_SPARE)])) for place, method in enumerate(own)}


def _legend(study: Study, table: pd.DataFrame) -> list[tuple[str, str, str]]:
    shown = table.index.unique("method")
    return [(method, _colours(study)[method], "dot") for method in study.settings["methods"] if method in shown]


def _against_size(study: Study, table: pd.DataFrame, name: str, title: str) -> Any:
    axes, sizes, methods = panel(title, study.unit), np.array(study.settings["sizes"]), study.settings["methods"]
    span = max(np.log(sizes[-1] / sizes[0]), 0.5)
    axes.set(xscale="log", xlim=(sizes[0] * np.exp(-0.1 * span), sizes[-1] * np.exp(0.1 * span)))
    for method, own in table.groupby("method", sort=False):
        # Methods that agree would hide one another.
        shift = np.exp(span * min(0.02, 0.12 / len(methods)) * (methods.index(method) - (len(methods) - 1) / 2))
        at, bars = own.index.get_level_values("size") * shift, 2 * own[f"{name}_mcse"].fillna(0)
        axes.errorbar(at, own[name], bars, color=_colours(study)[method], marker="o", ms=3.5, lw=1.2, elinewidth=0.9)
    ticks = sizes[evenly(len(sizes), _MOST_TICKS)]
    axes.set_xticks(ticks, [f"{size:,}" for size in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    return axes


def _telling(table: pd.DataFrame) -> pd.Index:
    """Some quantities of every variable, those with the poorest coverage or the most bias first."""
    badness = (
        (-table["coverage"]).fillna((table["bias"] / table["rmse"]).abs() - 2).groupby("quantity", sort=False).max()
    )
    turn = (
        badness.fillna(-np.inf)
        .groupby(badness.index.str.partition("[").get_level_values(0).to_numpy())
        .rank(method="first", ascending=False)
    )
    return badness.index[np.sort(np.argsort(turn.to_numpy(), kind="stable")[:_MOST_PANELS])]


def _measure_panel(study: Study, table: pd.DataFrame, name: str, title: str) -> str:
    axes = _against_size(study, table, name, title)
    if name in ("coverage", "bias"):
        axes.axhline(study.settings["prob"] * (name == "coverage"), color="#8d99ae", lw=1, ls="--", zorder=0)
    else:
        axes.set_ylim(bottom=0)
    if name == "coverage":
        axes.set_ylim(top=min(axes.get_ylim()[1], 1 + 0.03 * (1 - axes.get_ylim()[0])))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return finished(axes)


def accuracy(study: Study) -> Iterator[Picture]:
    """Two pictures for one quantity; for several, a picture for each measure."""
    if (table := study.table[study.table["identified"]]).empty:
        return
    chosen = _telling(table)
    some = some_of(len(chosen), len(table.index.unique("quantity")), "quantities, the worst served of each variable")
    layout = {_MEASURES[name][0]: [name] for name in _MEASURES}
    if len(chosen) == 1:
        layout = {f"Intervals for {chosen[0]}": ["coverage", "width"], f"Estimates of {chosen[0]}": ["bias", "rmse"]}
    for title, names in layout.items():
        panels = [
            _measure_panel(study, own, name, _MEASURES[name][0] if len(chosen) == 1 else quantity)
            for name, quantity in product(names, chosen)
            if len(own := table.xs(quantity, level="quantity").dropna(subset=name))
        ]
        if panels:
            caption = " ".join(_MEASURES[name][1] for name in names) + _BARS + some
            yield Picture(title, caption, panels, _legend(study, table.dropna(subset=names, how="all")))


def cost(study: Study) -> Iterator[Picture]:
    table, panels = costs(study), []
    for name, title in (("passes", "passes over the data"), ("time", "milliseconds a fit")):
        if len(given := table[table[name] > 0]):
            axes = _against_size(study, given, name, title)
            low, high = given[name].min() / 2, given[name].max() * 2
            axes.set(yscale="log", ylim=(low, high))
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
            axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
            axes.yaxis.set_minor_locator(NullLocator())
            panels.append(finished(axes))
    axes = _against_size(study, table, "failure_rate", "failures")
    axes.set_ylim(-0.03 * (top := max(axes.get_ylim()[1] * bool(table["failure_rate"].any()), 0.05)), top)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    caption = (
        "Passes are those of EM's starts and, for the posterior, of its kept draws. Time is all of a method's work."
    )
    yield Picture("Passes, time and failures", caption + _BARS, [*panels, finished(axes)], _legend(study, table))
