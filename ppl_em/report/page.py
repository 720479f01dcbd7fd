"""One HTML page that opens offline."""

from importlib import metadata, resources
from pathlib import Path

import jinja2

from ppl_em.analysis.compare import Comparison
from ppl_em.analysis.computing import computing
from ppl_em.report import fit_figures, posterior_figures
from ppl_em.report.drawing import drawing
from ppl_em.report.files import write_atomically
from ppl_em.report.numbers import rounded


def write_report(comparison: Comparison, folder: Path, title: str) -> Path:
    fit = comparison.em
    with drawing(), computing():
        sections = {
            "The posterior": [*posterior_figures.ridge(comparison), posterior_figures.marginals(comparison)],
            "The fit": [*fit_figures.counts(fit), *fit_figures.chain_states(comparison)],
            "The work of EM and of the sampler": [*fit_figures.climbs(fit), posterior_figures.traces(comparison)],
        }
    source = resources.files("ppl_em.report").joinpath("report.html").read_text(encoding="utf-8")
    page = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True).render(
        title=title or fit.reading.variables.model.name or "EM and the posterior",
        comparison=comparison,
        fit=fit,
        table=rounded(comparison.table),
        sections=sections,
        sampler=comparison.sampled.convergence,
        versions={name: metadata.version(name) for name in ("ppl-em", "pymc", "nutpie", "arviz", "numba")},
    )
    write_atomically(folder / "report.html", page)
    return folder / "report.html"
