"""The pictures follow the model's structure, and show the right numbers."""

import re
from importlib import import_module
from types import SimpleNamespace

import idioms
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

import ppl_em
from ppl_em.analysis.computing import computing
from ppl_em.reader.equations import statements
from ppl_em.report import em_work, model_section, value_figures
from ppl_em.report.document import Picture
from ppl_em.report.drawing import drawing
from ppl_em.report.fit_figures import fit_pictures
from ppl_em.report.observed import Observed

COUNTS, HISTOGRAM, PAIRS, LINES = "expected counts", "fitted distribution", "in pairs", "against its covariates"
CATALOGUE = {
    "abo": [COUNTS],
    "censored_regression": [LINES, "censoring"],
    "diagnostic_tests": ["Profiles", "patterns"],
    "hidden_markov": ["series", HISTOGRAM],
    "incomplete_normal": [PAIRS, HISTOGRAM],
    "latent_class": ["Profiles", "patterns"],
    "linkage": [COUNTS],
    "mixture": [HISTOGRAM],
    "raters": ["Confusion"],
    "regression_mixture": [LINES, HISTOGRAM],
    "zero_inflated": [LINES, HISTOGRAM],
}
USERS_OWN = {
    "change_point": ["latent", LINES, HISTOGRAM],
    "hurdle_lognormal": [HISTOGRAM],
    "long_data": ["Confusion"],
    "multivariate_mixture": [PAIRS, HISTOGRAM],
    "zero_inflated_poisson": [HISTOGRAM],
}


def fitted(name):
    if name in idioms.IDIOMS:
        return ppl_em.fit_em(idioms.built(name, 60)[0], starts=2)
    module = import_module(f"ppl_em.models.{name}")
    return ppl_em.fit_em(module.model, data=module.example(), starts=2)


def pictures(fit):
    # The pictures need no draws, so EM's states stand in for the posterior's.
    comparison = SimpleNamespace(em=fit, latent=xr.concat([fit.latent] * 2, "method"))
    with drawing(), computing():
        return list(fit_pictures(comparison))


@pytest.mark.parametrize(("name", "titles"), (CATALOGUE | USERS_OWN).items())
def test_each_structure_gets_its_pictures(name, titles):
    fit = fitted(name)
    for block, title in zip(pictures(fit), titles, strict=True):
        assert isinstance(block, Picture) and title in block.title
    assert isinstance(list(model_section.structure(fit))[-1], Picture)
    for steps in em_work.steps(fit):
        across = steps.header[-1] == "log likelihood"
        logliks = [float(cell) for cell in ([row[-1] for row in steps.rows] if across else steps.rows[-1][1:])]
        assert logliks == sorted(logliks) and logliks[0] < logliks[-1] < fit.loglik + 1e-6


def test_components_are_the_fitted_densities():
    fit = fitted("mixture")
    seen, grid, at = Observed(fit, 0), np.linspace(0, 30, 7), fit.estimates
    expected = 300 * at["weight"].values * stats.norm.pdf(grid[:, None], at["mu"], at["sigma"])
    assert_allclose(value_figures._expected(seen, seen.columns[0], grid).T, expected, rtol=1e-9)


def test_expected_patterns_are_those_of_the_goodness_of_fit():
    fit = fitted("latent_class")
    test, drawn = fit.goodness_of_fit, "".join(pictures(fit)[1].panels)
    for cell in np.argsort(-test.observed)[:8]:
        assert f">{test.expected[cell]:.1f}<" in drawn


def test_confusion_matrices_take_the_raters_and_the_labels_names():
    fit = fitted("raters")
    panel = pictures(fit)[0].panels[3]
    assert ">confusion[D]<" in panel and ">fox<" in panel
    assert re.findall(r">(\d\.\d\d)<", panel) == [
        f"{p:.2f}" for p in fit.estimates["confusion"].sel(rater="D").values.flat
    ]


def test_equations_say_what_the_model_says():
    written = {own.name: own for own in statements(fitted("diagnostic_tests").reading)}
    assert written["y"].definition == "Bernoulli(where(ill, sensitivity, 1 − specificity))"
    assert (written["y"].role, written["y"].shape) == ("observed", (800, 3))
    assert written["better_than_chance"].uses == ("youden",)
    assert statements(fitted("incomplete_normal").reading)[-1].definition == "cov / outer(sd, sd)"


def test_a_column_that_is_used_without_its_name_is_not_called_unused():
    def model(data):
        return import_module("ppl_em.models.mixture").model(pd.DataFrame({"y": data.to_numpy().sum(axis=1)}))

    table = pd.DataFrame({"a": idioms.clusters(60, np.random.default_rng(0)), "b": 1.0})
    fit = ppl_em.fit_em(model, data=table, starts=2)
    assert model_section.unused_columns(fit.source, fit.reading.variables.model) == []
