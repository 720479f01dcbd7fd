"""ArviZ figures of the posterior, with EM's and the MAP's points on them."""

from collections.abc import Iterator
from typing import Any

import arviz_plots as az
import numpy as np
import xarray as xr
from arviz_base.labels import MapLabeller
from matplotlib.lines import Line2D

from ppl_em.analysis.compare import Comparison
from ppl_em.em.climb import Status
from ppl_em.report.drawing import EM, MAP, POSTERIOR, Picture, picture, shortened

_MOST_PANELS, _PANELS_ACROSS = 24, 3
_MOST_PAIRED, _MOST_TRACED, _MOST_DOTS = 4, 6, 1500


def _most_telling(comparison: Comparison, most: int) -> list[int]:
    """Rows of the table: some of every variable, those where EM is furthest from the posterior first."""
    table = comparison.table.reset_index(drop=True)
    shapes = comparison.em.reading.quantities.summarised.shapes
    table["variable"] = np.repeat(np.arange(len(shapes)), [int(np.prod(shape)) for shape in shapes.values()])
    table = table[table["r_hat"].notna()].drop_duplicates(["variable", "mean", "sd"])
    turn = table["gap"].abs().groupby(table["variable"]).rank(method="first", ascending=False)
    return sorted(turn.sort_values(kind="stable").index[:most])


def _plotted(plot: Any, comparison: Comparison, rows: list[int], every: int = 1, **options: Any) -> Any:
    draws = comparison.sampled.draws[:, ::every]
    coords = {"chain": range(draws.shape[0]), "draw": range(draws.shape[1])}
    tree = xr.DataTree.from_dict(
        {"posterior": xr.Dataset({f"q{row}": (tuple(coords), draws[..., row]) for row in rows}, coords)}
    )
    labeller = MapLabeller({f"q{row}": shortened(comparison.table.index[row]) for row in rows})
    return plot(tree, labeller=labeller, backend="matplotlib", **options)


def _grid(panels: int, height: float) -> dict[str, Any]:
    across = 2 if panels == 4 else min(panels, _PANELS_ACROSS)
    size = (5.0 if panels == 1 else 9.0, 0.4 + height * -(-panels // across))
    return {"col_wrap": across, "figure_kwargs": {"figsize": size, "layout": "constrained"}}


def marginals(comparison: Comparison) -> Picture:
    rows, table = _most_telling(comparison, _MOST_PANELS), comparison.table
    visuals = {
        "dist": {"color": POSTERIOR},
        "credible_interval": {"color": POSTERIOR, "width": 3},
        "point_estimate": False,
        "point_estimate_text": False,
    }
    plots = _plotted(
        az.plot_dist,
        comparison,
        rows,
        kind="kde",
        ci_prob=0.95,
        ci_kind="eti",
        visuals=visuals,
        **_grid(len(rows), 2.0),
    )
    for row in rows:
        axes, own = plots.viz["plot"][f"q{row}"].item(), table.iloc[row]
        top = axes.get_ylim()[1]
        if own["em_se"] > 0:
            steps = np.linspace(-3.5, 3.5, 141)
            curve = np.exp(-(steps**2) / 2) / (own["em_se"] * np.sqrt(2 * np.pi))
            near = np.abs(own["em"] + steps * own["em_se"] - own["mean"]) < max(
                6 * own["sd"], abs(own["em"] - own["mean"])
            )
            axes.plot((own["em"] + steps * own["em_se"])[near], curve[near], color=EM, linewidth=0.9, linestyle=":")
            top = min(max(top, 1.05 * curve.max()), 2 * top)
        axes.axvline(own["em"], color=EM, linewidth=2)
        axes.axvline(own["map"], color=MAP, linewidth=1.2, linestyle="--")
        axes.set_ylim(top=top)
        axes.locator_params(axis="x", nbins=5)
    figure = plots.viz["figure"].item()
    styles: dict[str, Any] = {
        "posterior": (POSTERIOR, "-"),
        "EM": (EM, "-"),
        "EM's Normal curve": (EM, ":"),
        "MAP": (MAP, "--"),
    }
    figure.legend(
        [Line2D([], [], color=c, linestyle=s) for c, s in styles.values()],
        list(styles),
        loc="outside upper center",
        ncols=4,
    )
    scope = ""
    if len(rows) == _MOST_PANELS < len(table):
        scope = f" Shown are {len(rows)} of {len(table)} quantities, chosen where EM is furthest from the posterior."
    caption = (
        "The bar under each posterior is its 95% interval. The dotted curve is what EM's estimate and standard error "
        "imply."
    )
    return picture(figure, "Each posterior, with EM and the MAP", caption + scope)


def ridge(comparison: Comparison) -> Iterator[Picture]:
    """Where EM's starts ended, over the draws of quantities that are not identified."""
    fit, labels = comparison.em, list(comparison.table.index)
    found = fit.identifiability
    chosen = [*found.undetermined[: _MOST_PAIRED - 1], *found.determined[-1:]]
    if found.identified or len(chosen) < 2:
        return
    rows = [labels.index(label) for label in chosen]
    best = [
        end.values
        for end in fit.search.ends
        if end.status == Status.CONVERGED and end.objective > fit.search.best.objective - 1e-3
    ]
    ends = fit.reading.quantities.summarised.program.each(np.array(best or [fit.values]))
    every = -(-comparison.sampled.draws[..., 0].size // _MOST_DOTS)
    dots = {"color": POSTERIOR, "alpha": 0.2, "size": 7, "width": 0, "rasterized": True}
    plots = _plotted(
        az.plot_pair,
        comparison,
        rows,
        every,
        marginal_kind="kde",
        visuals={"scatter": dots, "dist": {"color": POSTERIOR}},
        figure_kwargs={"figsize": (7.5, 6.8) if len(rows) > 2 else (5, 4.5), "layout": "constrained"},
    )
    panels = plots.viz["plot"].values
    for axes in panels.diagonal():
        axes.set_ylim(bottom=0)
    for down, across in zip(*np.tril_indices(len(rows), -1), strict=True):
        marks = panels[down, across].scatter(
            ends[:, rows[across]], ends[:, rows[down]], s=26, color=EM, edgecolor="white", zorder=3
        )
    figure = plots.viz["figure"].item()
    cloud = Line2D([], [], color=POSTERIOR, alpha=0.5, marker=".", linestyle="")
    figure.legend(
        [cloud, marks], ["posterior draws", f"EM's end points from {len(ends)} starts"], loc="outside upper right"
    )
    level = f" They all give the same {found.determined[-1]}." if found.determined else ""
    yield picture(
        figure,
        "EM's end points on the ridge",
        f"Every red point has the same, highest likelihood: the start decides where EM stops.{level}",
    )


def traces(comparison: Comparison) -> Picture:
    table = comparison.table.reset_index(drop=True)
    rows = sorted(table["r_hat"].dropna().nlargest(_MOST_TRACED).index)
    plots = _plotted(
        az.plot_trace,
        comparison,
        rows,
        visuals={"trace": {"width": 0.4, "alpha": 0.7, "rasterized": True}},
        **_grid(len(rows), 1.8),
    )
    caption = (
        "The draws in order, a colour for each chain, for the quantities with the highest R-hat. Chains that mix "
        "overlap throughout."
    )
    return picture(plots.viz["figure"].item(), "The chains", caption)
