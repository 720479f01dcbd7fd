"""ArviZ's figures of the posterior, with EM's and the MAP's points on them."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import Any

import arviz_plots as az
import numpy as np
import xarray as xr

from ppl_em.analysis.compare import Comparison
from ppl_em.em.climb import Status
from ppl_em.em.search import SAME
from ppl_em.report.document import Picture, some_of
from ppl_em.report.drawing import (
    DATA,
    EM,
    MAP,
    POSTERIOR,
    colour_of,
    evenly,
    finished,
    in_panels,
    panel,
    rows_panel,
)
from ppl_em.report.tables import CHOSEN, most_telling

_MOST_MARGINALS, _MOST_INTERVALS, _MOST_PAIRS, _MOST_TRACED = 12, 36, 3, 3
_MOST_DOTS, _MOST_TRACED_DRAWS, _MOST_CORRELATED = 500, 250, 600
# Weaker correlations show little, and stronger ones are identities.
_TRADE_OFF = (0.4, 0.9999)


def _plotted(plot: Callable[..., Any], draws: np.ndarray, panels: Sequence[Any], **options: Any) -> None:
    """Have ArviZ draw each quantity of (chains, draws, quantities) on its own panel."""
    names, coords = [f"q{number}" for number in range(len(panels))], {"chain": range(len(draws))}
    posterior = xr.Dataset({name: (("chain", "draw"), draws[..., n]) for n, name in enumerate(names)}, coords)
    targets = xr.Dataset({name: ((), np.array(axes, object)) for name, axes in zip(names, panels, strict=True)})
    plots = az.PlotCollection(
        posterior, xr.DataTree.from_dict({"plot": targets}), backend="matplotlib", **options.pop("aesthetics", {})
    )
    plot(xr.DataTree.from_dict({"posterior": posterior}), plot_collection=plots, backend="matplotlib", **options)


def marginals(comparison: Comparison) -> Iterator[Picture]:
    table, rows = comparison.table, most_telling(comparison, _MOST_MARGINALS)
    panels = [panel(table.index[row], height=1.8) for row in rows]
    visuals = {
        "dist": {"color": POSTERIOR},
        "credible_interval": {"color": POSTERIOR, "width": 4},
        **dict.fromkeys(("point_estimate", "point_estimate_text", "title"), False),
    }
    draws = comparison.sampled.draws[..., rows]
    _plotted(az.plot_dist, draws, panels, kind="kde", ci_prob=0.95, ci_kind="eti", visuals=visuals)
    for axes, (_, own) in zip(panels, table.iloc[rows].iterrows(), strict=True):
        top = axes.get_ylim()[1]
        if own["em_se"] > 0:
            steps = np.linspace(-3.5, 3.5, 71)
            at, curve = own["em"] + steps * own["em_se"], np.exp(-(steps**2) / 2) / (own["em_se"] * np.sqrt(2 * np.pi))
            near = np.abs(at - own["mean"]) < max(6 * own["sd"], abs(own["em"] - own["mean"]))
            axes.plot(at[near], curve[near], color=EM, linewidth=1.1, linestyle=":")
            top = min(max(top, 1.05 * curve.max()), 2 * top)
        axes.axvline(own["em"], color=EM, linewidth=2)
        axes.axvline(own["map"], color=MAP, linewidth=1.2, linestyle="--")
        axes.set(ylim=(-0.04 * top, top), yticks=[])
    caption = (
        "The bar under each posterior is its 95% interval. The dotted curve is what EM's estimate and standard error "
        "imply."
    ) + (some_of(len(rows), len(table), CHOSEN) if len(rows) == _MOST_MARGINALS else "")
    legend = [
        ("posterior", POSTERIOR, "line"),
        ("EM", EM, "line"),
        ("EM's Normal curve", EM, "dotted"),
        ("MAP", MAP, "dashed"),
    ]
    yield Picture("Each posterior, with EM and the MAP", caption, list(map(finished, panels)), legend)


def intervals(comparison: Comparison) -> Iterator[Picture]:
    table = comparison.table.iloc[most_telling(comparison, _MOST_INTERVALS)]
    columns = ["em", "em_lower", "em_upper", "map", "mean", "lower", "upper"]
    standard = table[columns].sub(table["mean"], axis=0).div(table["sd"], axis=0)
    reach = min(max(np.nanmax(np.abs(standard)), 2.5), 8) * 1.08
    standard, panels = standard.clip(-reach, reach), []
    for rows in in_panels(len(table), 6 if len(table) <= 18 else 12):
        own, places = standard.iloc[rows], np.arange(len(rows))
        axes = rows_panel(list(own.index), across="posterior sds", pitch=0.27, widest=24)
        axes.axvline(0, color=DATA, linewidth=0.6)
        for point, low, high, shift, colour in (
            ("mean", "lower", "upper", -0.17, POSTERIOR),
            ("em", "em_lower", "em_upper", 0.17, EM),
        ):
            axes.hlines(places + shift, own[low], own[high], color=colour, linewidth=1.8)
            axes.plot(own[point], places + shift, "o", color=colour, markersize=4, clip_on=False)
        axes.plot(own["map"], places - 0.17, "o", color=MAP, markersize=6, markerfacecolor="none", clip_on=False)
        axes.set_xlim(-reach, reach)
        panels.append(finished(axes))
    caption = (
        "The 95% intervals, measured from the posterior mean in posterior sds so that all share one scale. A red dot "
        "with no line has no standard error."
    ) + (some_of(len(table), len(comparison.table), CHOSEN) if len(table) == _MOST_INTERVALS else "")
    legend = [("posterior", POSTERIOR, "line"), ("EM", EM, "line"), ("MAP", MAP, "ring")]
    yield Picture("The intervals side by side", caption, panels, legend)


def _pair(comparison: Comparison, across: int, up: int, points: np.ndarray, title: str = "") -> str:
    """The draws of two quantities, under some of EM's (points, quantities)."""
    draws = comparison.sampled.draws[..., [across, up]].reshape(-1, 2)
    draws, labels = draws[None, evenly(len(draws), _MOST_DOTS)], comparison.table.index
    axes = panel(title, labels[across], labels[up], height=2.7)
    dots = {"color": POSTERIOR, "alpha": 0.3, "size": 9, "width": 0}
    focus = xr.DataArray(draws[..., 1], dims=("chain", "draw"), name="focus")
    visuals = {"scatter": dots, "xlabel": False, "ylabel": False}
    _plotted(az.plot_pair_focus, draws[..., :1], [axes], focus_var=focus, visuals=visuals)
    axes.plot(points[:, across], points[:, up], "o", color=EM, markeredgecolor="white", markersize=7, zorder=5)
    return finished(axes)


def pairs(comparison: Comparison) -> Iterator[Picture]:
    if comparison.em.identifiability.identified:
        yield from _trade_offs(comparison)
    else:
        yield from _ridge(comparison)


def _trade_offs(comparison: Comparison) -> Iterator[Picture]:
    """The most correlated parameters, each in at most one pair."""
    table, space = comparison.table, comparison.em.reading.space
    places = np.concatenate([parameter.index.ravel() for parameter in space.parameters])
    rows = [row for row in most_telling(comparison, _MOST_CORRELATED) if row < len(places)]
    if len(rows) < 2:
        return
    correlation = np.corrcoef(comparison.sampled.draws[..., rows].reshape(-1, len(rows)).T)
    strength = np.abs(np.nan_to_num(correlation))
    twins = strength > _TRADE_OFF[1]
    # Shares that must add up to one trade off whatever the data.
    atoms = np.where(space.on_simplex, space.atom, -1 - np.arange(space.size))[places[rows]]
    strength[twins | (atoms[:, None] == atoms)], panels = 0, list[str]()
    while len(panels) < _MOST_PAIRS and strength.max() > _TRADE_OFF[0]:
        first, second = sorted(np.unravel_index(strength.argmax(), strength.shape))
        title = f"correlation {correlation[first, second]:.2f}"
        panels.append(_pair(comparison, rows[first], rows[second], table["em"].to_numpy()[None], title))
        used = twins[first] | twins[second]
        strength[used], strength[:, used] = 0, 0
    if panels:
        caption = "The most correlated pairs. The data pin down a combination of the two better than either alone."
        legend = [("posterior draws", POSTERIOR, "dot"), ("EM", EM, "dot")]
        yield Picture("Parameters that trade off", caption, panels, legend)


def _ridge(comparison: Comparison) -> Iterator[Picture]:
    """Where EM's starts ended, over the draws of quantities that are not identified."""
    fit, labels = comparison.em, list(comparison.table.index)
    found = fit.identifiability
    varying = [labels[row] for row in most_telling(comparison, len(labels))]
    loose = [label for label in found.undetermined if label in varying][:3]
    firm = [label for label in found.determined if label in varying][-1:]
    chosen = [*combinations(loose, 2)][-2 if firm else 0 :] + [(loose[0], own) for own in firm if loose]
    if not chosen:
        return
    best = [
        end.values
        for end in fit.search.ends
        if end.status == Status.CONVERGED and end.objective > fit.search.best.objective - SAME
    ]
    ends = fit.reading.quantities.summarised.program.each(np.array(best or [fit.values]))
    panels = [_pair(comparison, labels.index(across), labels.index(up), ends) for across, up in chosen]
    caption = "Every red point has the same, highest likelihood: the start decides where EM stops."
    caption += "".join(f" They all give the same {label}." for label in firm)
    legend = [("posterior draws", POSTERIOR, "dot"), (f"EM's end points from {len(ends)} starts", EM, "dot")]
    yield Picture("EM's end points on the ridge", caption, panels, legend)


def traces(comparison: Comparison) -> Iterator[Picture]:
    table, draws = comparison.table.reset_index(drop=True), comparison.sampled.draws
    rows = sorted(table["r_hat"].iloc[most_telling(comparison, len(table))].nlargest(_MOST_TRACED).index)
    every = -(-draws.shape[1] // _MOST_TRACED_DRAWS)
    panels = [panel(comparison.table.index[row], "draw", height=1.9) for row in rows]
    colours = list(map(str, colour_of(range(len(draws)))))
    _plotted(
        az.plot_trace,
        draws[:, ::every, rows],
        panels,
        aesthetics={"aes": {"color": ["chain"]}, "color": colours},
        visuals={
            "trace": {"width": 0.5, "alpha": 0.75},
            **dict.fromkeys(("title", "xlabel", "ticklabels", "divergence"), False),
        },
    )
    for axes in panels:
        axes.xaxis.set_major_formatter(lambda place, _: f"{place * every:g}")
    caption = "The draws in order, a colour for each chain, where R-hat is highest. Chains that mix overlap throughout."
    caption += f" One draw in {every} is shown." if every > 1 else ""
    yield Picture("The chains", caption, list(map(finished, panels)))
