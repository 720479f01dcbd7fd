"""A comparison as a document of seven sections."""

import platform
from collections.abc import Iterator
from importlib import metadata

import numpy as np

from ppl_em.analysis.compare import Comparison
from ppl_em.analysis.computing import computing
from ppl_em.report import em_work, model_section, posterior_figures, tables
from ppl_em.report.display import verdict_blocks
from ppl_em.report.document import Block, Document, Items, Text, attempted
from ppl_em.report.drawing import drawing
from ppl_em.report.fit_figures import fit_pictures

COMMAND = "To reproduce it"
_LIBRARIES = ("ppl-em", "pymc", "nutpie", "arviz", "numba", "numpy")


def comparison_document(comparison: Comparison) -> Document:
    fit = comparison.em
    with drawing(), computing():
        sections = {
            "The verdict": verdict_blocks(comparison),
            "The model": [
                *attempted("The equations", model_section.structure, fit),
                *attempted("The size", model_section.size, fit),
                *attempted("What was left out", model_section.left_out, fit),
            ],
            "The estimates": list(tables.estimates(comparison)),
            "The posterior": [
                *attempted("The posteriors", posterior_figures.marginals, comparison),
                *attempted("The intervals", posterior_figures.intervals, comparison),
                *attempted("The pairs", posterior_figures.pairs, comparison),
            ],
            "The fit": [
                *fit_pictures(comparison),
                *attempted("The goodness of fit", _goodness_of_fit, comparison),
                *attempted("The predictive check", tables.predictive, comparison),
                *attempted("The doubtful units", tables.doubtful, comparison),
            ],
            "EM's work": [
                *attempted("The summary", em_work.summary, fit),
                *attempted("The climbs", em_work.climbs, fit),
                *attempted("The E and M steps", em_work.steps, fit),
                *attempted("The derivation", model_section.derivation, fit),
            ],
            "The sampler and the run": [
                *attempted("The diagnostics", _diagnostics, comparison),
                *attempted("The chains", posterior_figures.traces, comparison),
                Text(_versions(comparison), title="Versions and seed"),
                Text(_python_call(comparison), "code", COMMAND),
            ],
        }
    return Document(fit.reading.variables.model.name or "EM and the posterior", sections)


def _goodness_of_fit(comparison: Comparison) -> Iterator[Block]:
    if (test := comparison.em.goodness_of_fit) is None:
        return
    text = f"X² = {test.pearson:.2f} and G² = {test.deviance:.2f} on {test.degrees_of_freedom:,} degree"
    text += " of freedom" if test.degrees_of_freedom == 1 else "s of freedom"
    if np.isfinite(test.p_value):
        text += f" (p = {test.p_value:.2g})."
    elif test.degrees_of_freedom > 0:
        text += ". There are too few cases for each cell to give a p-value."
    else:
        text += ". With none to spare, these counts cannot test the model."
    yield Text(text, title="Goodness of fit")


def _diagnostics(comparison: Comparison) -> Iterator[Block]:
    checks, table = comparison.sampled.convergence, comparison.table
    r_hat, ess = table["r_hat"], table["ess_bulk"]
    outcome = "The checks found trouble: see the findings." if checks.troubled else "The checks found no trouble."
    yield Items(
        [
            ("NUTS.", f"Chains: {checks.chains}, of {checks.draws:,} draws each. {outcome}"),
            ("Divergences.", f"{checks.divergences:,} of {checks.chains * checks.draws:,} draws."),
            (
                "R-hat.",
                f"At most {r_hat.max():.3f}, for {r_hat.idxmax()}. The limit is {checks.most_r_hat:.3g}.",
            ),
            ("Effective sample size.", f"At least {ess.min():,.0f}, for {ess.idxmin()}."),
        ]
    )


def _seed(comparison: Comparison) -> str:
    seed = comparison.seed
    return str(np.asarray(seed).tolist()) if isinstance(seed, int | np.integer | list | tuple) else ""


def _versions(comparison: Comparison) -> str:
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in _LIBRARIES)
    seed = (
        f"Seed {_seed(comparison)}."
        if _seed(comparison)
        else "No number was given as the seed, so another run will differ."
    )
    return f"{versions}, Python {platform.python_version()}. {seed}"


def _python_call(comparison: Comparison) -> str:
    source, checks = comparison.em.source, comparison.sampled.convergence
    lines, arguments = ["import ppl_em"], ["model"]
    if source is not None:
        package, _, module = str(getattr(source.function, "__module__", "")).rpartition(".")
        if package == "ppl_em.models":
            lines, arguments = [*lines, f"from {package} import {module}"], [f"{module}.model"]
        arguments.append("data=data")
        if source.options:
            options = (f"{name!r}: {_literal(value)}" for name, value in source.options.items())
            arguments.append(f"options={{{', '.join(options)}}}")
    if source is not None and source.weights is not None:
        arguments.append(f"weights={source.weights!r}")
    elif comparison.em.reading.frequencies is not None:
        arguments.append("weights=weights")
    arguments += [f"draws={checks.draws}", f"chains={checks.chains}", f"seed={_seed(comparison) or 'seed'}"]
    return "\n".join([*lines, "", f"comparison = ppl_em.compare({', '.join(arguments)})"])


def _literal(value: object) -> str:
    """An option as it would be typed. Paths and other objects stay private."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_literal, value))}]"
    value = value.item() if isinstance(value, np.generic) else value
    return repr(value) if value is None or isinstance(value, str | int | float) else "..."
