"""Predictions against densities written out in SciPy."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from ppl_em.models import four_outcomes, hidden_markov, latent_class, raters, regression_mixture
from scipy import stats

import ppl_em
from ppl_em.cli.main import main


@pytest.fixture(scope="module")
def survey():
    data = latent_class.example()
    data.insert(0, "id", [f"r{n}" for n in range(len(data))])
    with pytest.warns(ppl_em.DataWarning, match="`id` is left out"):
        return data, ppl_em.compare(latent_class.model, data=data, draws=100)


def test_the_fitted_rows_get_the_fits_own_probabilities(survey):
    data, comparison = survey
    table = ppl_em.predict(comparison)
    assert table["id"].equals(data["id"]) and table["log_density"].sum() == pytest.approx(comparison.em.loglik)
    for prefix, method in (("", "em"), ("posterior_", "posterior")):
        own = comparison.latent["z"].sel(fit=method)
        assert_allclose(table[[f"{prefix}probability_0", f"{prefix}probability_1"]], own, atol=1e-12)
        assert (table[f"{prefix}most_likely"] == own.argmax("z_state")).all()


def test_one_new_row_keeps_the_fitted_levels(survey):
    row = pd.DataFrame({"ID": ["x"], "News": " Weekly", "votes": "yes", "donates": np.nan, "volunteers": "no"})
    estimates = survey[1].em.estimates
    joint = estimates["share"] * estimates["p_news"].sel(news_level="weekly")
    joint = joint * estimates["p_votes"][:, 1] * estimates["p_volunteers"][:, 0] * estimates["p_petitions"][:, 1]
    table = ppl_em.predict(survey[1].em, row.assign(petitions="yes"))
    assert list(table.columns) == ["ID", "most_likely", "probability_0", "probability_1", "log_density"]
    assert_allclose(table.iloc[0, 2:].astype(float), [*(joint / joint.sum()), np.log(joint.sum())])
    with pytest.raises(ppl_em.DataError, match="no column `petitions`"):
        ppl_em.predict(survey[1].em, row)
    with pytest.raises(ppl_em.DataError, match="Row 1 of the column `petitions` holds 'maybe'"):
        ppl_em.predict(survey[1].em, row.assign(petitions="maybe"))


def test_an_unseen_number_is_an_unseen_level():
    data = latent_class.example().iloc[:, :4].eq("yes").astype(int)
    with pytest.raises(ppl_em.DataError, match="Row 2 of the column `votes` holds '7'"):
        ppl_em.predict(ppl_em.fit_em(latent_class.model, data=data), data[:2].assign(votes=[1, 7]))


def lines(data, scaling):
    x = scaling(data["x"])
    with pm.Model() as model:
        z = pm.Bernoulli("z", pm.Beta("share", 1, 1), shape=len(data))
        line = pm.Normal("a", 0, 9, shape=2)[z] + pm.Normal("b", 0, 9, shape=2)[z] * x.to_numpy()
        pm.Normal("y", line, pm.HalfNormal("sigma", data["y"].std()), observed=data["y"])
    return model


@pytest.mark.parametrize(
    "scaled_like",
    [
        lambda x, fitted: (x - fitted.mean()) / fitted.std(),
        lambda x, fitted: np.log1p(x) - np.log1p(fitted).median(),
    ],
)
def test_a_users_own_scaling_stays_that_of_the_fitted_rows(scaled_like):
    data, new = regression_mixture.example(), pd.DataFrame({"x": [0.5, 30.0], "y": [2.0, 20.0]})
    fit = ppl_em.fit_em(lines, data=data, options={"scaling": lambda x: scaled_like(x, x)}, starts=4)
    share, a, b, sigma = (fit.estimates[name].values for name in ("share", "a", "b", "sigma"))
    means = a + b * scaled_like(new["x"], data["x"]).to_numpy()[:, None]
    joint = stats.norm.logpdf(new[["y"]], means, sigma) + np.log([1 - share, share])
    assert_allclose(ppl_em.predict(fit, new)["log_density"], np.logaddexp(*joint.T), rtol=1e-8)


@pytest.mark.parametrize("scaling", [lambda x: x.rank(), lambda x: x.shift(1, fill_value=0)])
def test_what_cannot_be_carried_to_other_rows_is_refused(scaling):
    fit = ppl_em.fit_em(lines, data=regression_mixture.example(), options={"scaling": scaling}, starts=2)
    with pytest.raises(ValueError, match=r"ranks|neighbours"):
        ppl_em.predict(fit, pd.DataFrame({"x": [0.5, 3.0], "y": [2.0, 5.0]}))


def test_a_row_with_no_covariate_keeps_its_place():
    data = regression_mixture.example()
    fit, new = ppl_em.fit_em(regression_mixture.model, data=data, starts=4), data[:4].assign(x=[1, np.nan, 3, 4])
    with pytest.warns(ppl_em.DataWarning, match="row 2"):
        table = ppl_em.predict(fit, new)
    assert table.iloc[1].isna().all()
    assert_allclose(table["log_density"].dropna(), ppl_em.predict(fit, new.dropna())["log_density"])


def test_ratings_in_any_order_get_their_items_class():
    data = raters.example()
    fit = ppl_em.fit_em(raters.model, data=data)
    table = ppl_em.predict(fit, data[data["item"].isin([7, 150])].sample(frac=1, random_state=0))
    assert_allclose(table["probability_dog"], fit.latent["z"].sel(item=table["item"].astype(str).to_numpy())[:, 1])


def test_new_steps_are_a_series_of_their_own():
    data = hidden_markov.example()
    fit = ppl_em.fit_em(hidden_markov.model, data=data)
    table = ppl_em.predict(fit, data)
    assert table["log_density"].sum() == pytest.approx(fit.loglik)
    assert (table["most_likely"] == fit.most_likely["z"]).all()
    woven = data.assign(person=np.tile(["b", "a", "c"], 100))
    fit = ppl_em.fit_em(hidden_markov.model, data=woven, options={"sequence": "person"})
    table = ppl_em.predict(fit)
    assert table["log_density"].sum() == pytest.approx(fit.loglik)
    assert_allclose(table["probability_1"][table["person"] == "a"], fit.latent["z"][100:200, 1], atol=1e-12)


def test_a_finished_model_predicts_its_own_units_and_counts_have_no_rows():
    fit = ppl_em.fit_em(hidden_markov.model(hidden_markov.example()))
    assert_allclose(ppl_em.predict(fit)["probability_0"], fit.latent["z"][:, 0])
    with pytest.raises(ppl_em.ModelError, match="`data=`"):
        ppl_em.predict(fit, hidden_markov.example())
    with pytest.raises(ppl_em.ModelError, match="table of counts"):
        ppl_em.predict(ppl_em.fit_em(four_outcomes.model, data=four_outcomes.example()))


def test_a_saved_result_predicts_and_holds_no_unused_column(survey, tmp_path, capsys):
    data, comparison = survey
    comparison.save(tmp_path / "saved")
    assert pd.read_parquet(tmp_path / "saved" / "rows.parquet").shape == (600, 5)
    ppl_em.load(tmp_path / "saved").save(tmp_path / "again")
    pd.testing.assert_frame_equal(ppl_em.predict(tmp_path / "again", data[:7]), ppl_em.predict(comparison, data[:7]))
    data[:7].assign(id=[f"=1+{n}" for n in range(7)]).to_csv(tmp_path / "new.csv", index=False)
    assert main(f"predict {tmp_path}/saved --data {tmp_path}/new.csv --json --out {tmp_path}/out".split()) == 0
    rows = pd.DataFrame(json.loads(capsys.readouterr().out)["predictions"])
    assert_allclose(rows["posterior_log_density"], ppl_em.predict(comparison)["posterior_log_density"][:7])
    assert pd.read_csv(tmp_path / "out" / "predictions.csv")["id"][0] == "'=1+0"
    assert main(f"predict {tmp_path}/saved --out {tmp_path}/saved".split()) == 1
    assert "results of another kind" in capsys.readouterr().err and ppl_em.load(tmp_path / "saved").em.converged
    assert "Rows in each state" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_a_saved_model_of_ones_own_must_be_named_and_be_the_same(tmp_path):
    data = regression_mixture.example()
    comparison = ppl_em.compare(lines, data=data, options={"scaling": np.sqrt}, draws=50)
    comparison.save(tmp_path)
    with pytest.raises(ppl_em.ModelError, match="no code is run from a folder"):
        ppl_em.predict(tmp_path, data)
    with pytest.raises(ppl_em.ModelError, match="saved log likelihood"):
        ppl_em.predict(tmp_path, data, model=partial(lines, scaling=np.log1p))
    table = ppl_em.predict(tmp_path, model=partial(lines, scaling=np.sqrt))
    assert table["log_density"].sum() == pytest.approx(comparison.em.loglik)


def test_a_gap_among_truth_values_is_a_gap():
    data = latent_class.example().iloc[:, :4].eq("yes")
    fit = ppl_em.fit_em(latent_class.model, data=data)
    new = pd.DataFrame({"votes": [None, True, False], "donates": False, "volunteers": False, "petitions": False})
    gap, yes, no = np.exp(ppl_em.predict(fit, new)["log_density"])
    assert gap == pytest.approx(yes + no)


@pytest.mark.parametrize(
    ("scaling", "x", "cause"),
    [
        (lambda x: x.astype("category").cat.codes, 99.0, "holds '99.0', where a level"),
        (lambda x: pd.Series(np.arange(11.0)[pd.factorize(x)[0]]), 99.0, "holds '99.0', where a level"),
        (lambda x: x.fillna(x.mean()), np.nan, "from other new rows"),
        (lambda x: x.ffill(), np.nan, "from other new rows"),
        (lambda x: x, np.nan, "Row 2 of the column `x` is empty"),
        (lambda x: x + np.arange(len(x)) / 100, 1.0, "by its place"),
    ],
)
def test_a_new_cell_never_takes_its_meaning_from_other_new_rows(scaling, x, cause):
    data = regression_mixture.example().round({"x": 0})
    fit = ppl_em.fit_em(lines, data=data, options={"scaling": scaling}, starts=2)
    with pytest.raises(ValueError, match=cause):
        ppl_em.predict(fit, pd.DataFrame({"x": [3.0, x], "y": [2.0, 5.0]}))


def test_every_row_given_has_its_line_and_its_identifier():
    data = latent_class.example().assign(Respondent=np.arange(600) + 1000, n=1 + np.arange(600) % 2)
    data.iloc[5] = np.nan
    with pytest.warns(ppl_em.DataWarning):
        fit = ppl_em.fit_em(latent_class.model, data=data, weights="n")
    table = ppl_em.predict(fit, keep=["Respondent", "n"])
    assert table.iloc[5].isna().all() and (table["n"] * table["log_density"]).sum() == pytest.approx(fit.loglik)
    assert ppl_em.predict(fit, data[:1])["Respondent"][0] == 1000
