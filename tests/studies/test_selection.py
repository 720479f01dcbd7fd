"""Selections, against published fits and criteria worked out by hand."""

import itertools

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from oracle import needs_reference, reference_case, reference_table
from ppl_em.models import hidden_markov, latent_class, mixture, regression_mixture, three_coins
from scipy import special, stats

import ppl_em
from ppl_em.studies.likelihood_ratio import RatioTest


def polished(estimates, data):
    """Each row's joint probability with each class. ICL is of first order in what the reference left unconverged."""
    yes = (data[list(estimates["item_probs"])].to_numpy() == 2)[:, :, None]
    weights, chances = estimates["weights"], np.array(list(estimates["item_probs"].values()))[..., 1]
    for _ in range(2000):
        joint = np.where(yes, chances, 1 - chances).prod(axis=1) * weights
        shares = joint / joint.sum(axis=1, keepdims=True)
        weights, chances = shares.mean(axis=0), (yes[..., 0].T @ shares / shares.sum(axis=0)).clip(0, 1)
    return joint


@needs_reference
def test_bic_picks_three_classes_for_the_carcinoma_ratings():
    data = reference_table("carcinoma")
    selection = ppl_em.select(latent_class.model, data=data, over={"classes": range(1, 5)})
    assert selection.best["bic"] == 3
    for classes in (2, 3, 4):
        case, row = reference_case(f"carcinoma_{classes}"), selection.table.loc[classes]
        joint = polished(case["estimates"], data)
        shares, deviance, free = joint / joint.sum(axis=1, keepdims=True), -2 * case["loglik"], case["n_params"]
        expected = {
            "loglik": case["loglik"],
            "n_parameters": free,
            "aic": deviance + 2 * free,
            "bic": deviance + free * np.log(118),
            "adjusted_bic": deviance + free * np.log(5),
            "icl": free * np.log(118) - 2 * np.log(joint.max(axis=1)).sum(),
            "entropy": 1 - stats.entropy(shares, base=classes, axis=1).mean(),
            "smallest_class": min(case["estimates"]["weights"]),
        }
        assert row[list(expected)].to_dict() == pytest.approx(expected, abs=1e-4)


def test_a_chains_icl_is_that_of_its_best_path():
    y, options = np.array([1, 0, 2, 4, 7, 5, 3, 6, 1, 2]), {"family": "poisson", "initial": "uniform"}
    selection = ppl_em.select(hidden_markov.model, data=pd.DataFrame({"y": y}), options=options, over={"states": [2]})
    rate, move = (selection.fits[2].estimates[name].values for name in ("rate", "transition"))
    paths = np.array(list(itertools.product(range(2), repeat=len(y))))
    joint = stats.poisson.logpmf(y, rate[paths]).sum(1) + np.log(move[paths[:, :-1], paths[:, 1:]]).sum(1) - np.log(2)
    assert selection.table.loc[2, "icl"] == pytest.approx(4 * np.log(10) - 2 * joint.max())


def test_frequencies_are_the_same_data_as_repeated_rows():
    rows, options = mixture.example(family="poisson"), {"family": "poisson"}
    counted = ppl_em.fit_em(mixture.model, data=rows.value_counts().reset_index(), weights="count", options=options)
    table = ppl_em.select({"counted": counted, "repeated": mixture.model(rows, **options)}).table
    columns = ["loglik", "bic", "adjusted_bic", "icl", "entropy", "smallest_class"]
    assert table.loc["counted", columns].to_dict() == pytest.approx(table.loc["repeated", columns].to_dict())


def test_failed_unconverged_and_unidentified_candidates_are_marked(tmp_path):
    data = three_coins.example(tosses=2)
    with pytest.warns(ppl_em.EstimateWarning):
        stopped = ppl_em.fit_em(three_coins.model, data=data, options={"tosses": 2}, max_passes=1)
    models = {"broken": lambda data: 1 / 0, "stopped": stopped, "coins": (three_coins.model, {"tosses": 2})}
    selection = ppl_em.select(models, data=data)
    assert set(selection.best.values()) == {"coins"} and selection.table["converged"].tolist() == [False, False, True]
    assert "ZeroDivisionError" in selection.table.loc["broken", "failure"]
    assert selection.table.loc["coins", "rank"] == 2 and not selection.table.loc["coins", "identified"]
    page = selection.save(tmp_path).read_text()
    assert all(word in page for word in ("failed", "not converged", "2 of 3", "<img")) and "could not be" not in page
    with pytest.raises(ppl_em.ModelError, match=r"No candidate could be fitted.*division by zero"):
        ppl_em.select({"broken": models["broken"]}, data=data)


def normal(y, mean=None):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 10) if mean is None else mean, pm.HalfNormal("sigma", 5), observed=y)
    return model


@pytest.mark.filterwarnings("ignore::ppl_em.DataWarning")
def test_different_data_are_not_ranked():
    data = regression_mixture.example().assign(w=np.r_[np.nan, np.arange(199.0) % 7])
    with pytest.raises(ppl_em.DataError, match=r"200 and 199 values.*left out"):
        ppl_em.select(regression_mixture.model, data=data, over={"covariates": [["x"], ["x", "w"]]})
    y = np.array([1.0, 2, 2, 5])
    for other in (np.log(y), y[[0, 1, 3, 3]]):
        with pytest.raises(ppl_em.DataError, match="other values"):
            ppl_em.select({"a": normal(y), "b": normal(other)})
    with pytest.raises(ppl_em.DataError, match=r"probabilities.*densities"):
        ppl_em.select(mixture.model, data=pd.DataFrame({"y": y}), over={"family": ["normal", "poisson"]})
    pairs = np.array([[0.0, 0], [0, 0], [1, 1], [1, 1]])
    with pytest.raises(ppl_em.DataError, match="other values"):
        ppl_em.select({"a": normal(pairs), "b": normal(np.c_[pairs[:, 0], pairs[::-1, 1]])})
    assert ppl_em.select({"a": normal(y), "reversed": normal(y[::-1])}).best["bic"] == "a"


def test_the_bootstrap_test_agrees_with_students_t():
    y = np.array([0.3, -1.1, 1.9, 0.8, 0.4, 1.0])
    row = ppl_em.select({"zero": normal(y, 0.0), "free": normal(y)}, lrt=249, jobs=1).table.loc["free"]
    exact = stats.ttest_1samp(y, 0)
    assert row["lrt"] == pytest.approx(6 * np.log1p(exact.statistic**2 / 5)) and row["lrt_failed"] == 0
    assert abs(row["lrt_p"] - exact.pvalue) < 5 * np.sqrt(exact.pvalue * (1 - exact.pvalue) / 199)


def test_the_bootstrap_test_rejects_one_class_for_two_clear_ones():
    data, options = mixture.example(family="poisson").value_counts().reset_index(), {"family": "poisson"}
    selection = ppl_em.select(
        mixture.model,
        data=data,
        weights="count",
        options=options,
        over={"components": [1, 2]},
        lrt=24,
        starts=2,
        jobs=1,
    )
    row = selection.table.loc[2]
    assert row["lrt_p"] == 1 / (25 - row["lrt_failed"]) and selection.best["lrt"] == 2


def test_failed_replicates_are_counted_and_too_few_others_give_no_p_value():
    test, ratios = RatioTest(None, None, None, 3.0, True), np.r_[np.nan, 5, 3, -1, np.ones(16)]
    assert (test.outcome(ratios)["lrt_p"], test.outcome(ratios)["lrt_failed"]) == (3 / 20, 1)
    assert np.isnan(test.outcome(ratios[:-1])["lrt_p"])


def test_loo_agrees_with_the_exact_predictive_density():
    y = np.repeat([1, 0], [45, 15])

    def model(data, *, lean=1):
        with pm.Model() as own:
            pm.Bernoulli("y", pm.Beta("p", 1, lean), observed=data["y"])
        return own

    selection = ppl_em.select(model, data=pd.DataFrame({"y": y}), over={"lean": [60, 1]}, loo=True, draws=500, chains=2)
    for lean in (1, 60):
        exact = (special.betaln(46, 15 + lean) - special.betaln(46 - y, 14 + lean + y)).sum()
        # Five errors, at 300 effective draws, of a log likelihood whose posterior sd is at most 4.
        assert selection.table.loc[lean, "elpd_loo"] == pytest.approx(exact, abs=5 * 4 / np.sqrt(300))
    assert selection.best["loo"] == 1
