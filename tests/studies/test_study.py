"""Studies, against enumeration and closed forms."""

import itertools
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pandas.testing import assert_frame_equal
from ppl_em.models import four_outcomes, mixture, three_coins
from scipy import optimize, special, stats

import ppl_em
from ppl_em.studies import parity
from ppl_em.studies.scores import Sample

OFFSETS, SLOPES = np.array([2, 1, 1, 0]), np.array([-1, -1, 1, 1])
THETA = {"theta": 0.3}


def by_hand(counts):
    """The maximum likelihood estimate, and Wald's interval on the logit scale unless the estimate is on a bound."""

    def score(theta):
        return counts @ (SLOPES / (OFFSETS + SLOPES * theta))

    if score(1e-9) <= 0 or score(1 - 1e-9) >= 0:
        return float(score(1e-9) > 0), np.nan, np.nan
    theta = optimize.brentq(score, 1e-9, 1 - 1e-9)
    half = stats.norm.ppf(0.975) / np.sqrt(counts @ (OFFSETS + SLOPES * theta) ** -2.0) / (theta * (1 - theta))
    return theta, *special.expit(special.logit(theta) + np.array([-half, half]))


def test_a_study_agrees_with_the_enumeration_of_all_tables():
    size, replications = 10, 3000
    tables = np.array([[*own, size - sum(own)] for own in itertools.product(range(11), repeat=3) if sum(own) <= size])
    chance = stats.multinomial.pmf(tables, size, (OFFSETS + SLOPES * 0.3) / 4)
    estimate, lower, upper = np.array([by_hand(counts) for counts in tables]).T
    given, covers, square = ~np.isnan(lower), (lower <= 0.3) & (upper >= 0.3), (estimate - 0.3) ** 2
    exact = {
        "bias": chance @ estimate - 0.3,
        "rmse": np.sqrt(chance @ square),
        "coverage": chance @ covers,
        "coverage_if_given": chance @ covers / (chance @ given),
        "no_interval": chance @ ~given,
        "width": chance[given] @ (upper - lower)[given] / (chance @ given),
    }
    study = ppl_em.study(
        four_outcomes.model, truth=THETA, sizes=size, replications=replications, methods="wald", jobs=1
    )
    row = study.table.loc[size, "wald", "theta"]
    for name, value in exact.items():
        assert abs(row[name] - value) < 5 * row[f"{name}_mcse"], name
    spreads = {
        "bias": chance @ square - exact["bias"] ** 2,
        "coverage": exact["coverage"] * (1 - exact["coverage"]),
        "rmse": (chance @ square**2 - exact["rmse"] ** 4) / (4 * exact["rmse"] ** 2),
    }
    for name, variance in spreads.items():
        assert row[f"{name}_mcse"] == pytest.approx(np.sqrt(variance / replications), rel=0.2)
    assert row["failure_rate"] == 0


def quadrature(table):
    grid = (np.arange(2000) + 0.5) / 2000
    density = np.prod((OFFSETS + SLOPES * grid[:, None]) ** table["count"].to_numpy(), axis=1)
    lower, upper = np.interp([0.1, 0.9], np.cumsum(density) / density.sum(), grid)
    return {"theta": grid @ density / density.sum()}, {"theta": lower}, {"theta": upper}


def test_every_method_sees_the_same_data_and_gives_its_own_estimate(tmp_path):
    methods = ["em", "plain_em", "wald", "profile", "bootstrap", "map", "posterior", quadrature]
    methods.append(lambda table: {"theta": by_hand(table["count"].to_numpy())[0]})
    settings = {"prob": 0.8, "draws": 500, "chains": 2, "bootstrap": 300, "jobs": 1}
    study = ppl_em.study(four_outcomes.model, truth=THETA, sizes=[2000], replications=3, methods=methods, **settings)
    results = {name: own.to_numpy() for name, own in study.results.groupby("method")}
    for name in ("em", "plain_em", "wald", "profile", "bootstrap", "map"):
        np.testing.assert_allclose(results[name][:, 0], results["<lambda>"][:, 0], atol=1e-6)
    # The posterior sd is 0.018, so this is more than five errors of a quantile of 300 draws.
    for name in ("wald", "profile", "bootstrap", "posterior"):
        np.testing.assert_allclose(results[name], results["quadrature"], atol=0.012)
    passes = study.table["passes"].droplevel(["size", "quantity"])
    assert passes["plain_em"] > passes["em"] and (study.times["seconds"] > 0).all()
    assert study.as_good_from == dict.fromkeys(["wald", "profile", "bootstrap"])
    page = study.save(tmp_path).read_text()
    assert page.count("<img") == 7 and "could not be shown" not in page and "&lt;lambda&gt;" in study._repr_html_()


def test_labels_are_aligned_with_the_truth_whatever_its_order():
    def sorted_means(table):
        means = np.sort(table["y"].groupby(np.digitize(table["y"], [50, 150])).mean())
        return {"mu": means, "weight": np.full(3, 1 / 3), "sigma": 1}, {"mu": means - 9}, {"mu": means + 9}

    truth = {"weight": [0.3, 0.3, 0.4], "mu": [100, 200, 0], "sigma": [1, 2, 3]}
    data = pd.DataFrame({"y": np.linspace(0, 200, 20)})
    methods = ["wald", "map", sorted_means]
    study = ppl_em.study(
        mixture.model,
        data=data,
        options={"components": 3},
        truth=truth,
        sizes=150,
        replications=3,
        methods=methods,
        jobs=1,
    )
    means = study.results.query("quantity.str.startswith('mu')")
    assert np.nanmax(np.abs(means.to_numpy() - np.tile(truth["mu"], 9)[:, None])) < 15
    assert means["estimate"].notna().all() and not study.notes


def test_what_is_not_identified_is_flagged_and_not_scored():
    truth = {"pi": 0.4, "p": 0.8, "q": 0.3}
    study = ppl_em.study(three_coins.model, truth=truth, sizes=100, replications=3, methods="wald", jobs=1)
    table = study.table.loc[100, "wald"]
    assert table["identified"].to_dict() == {"pi": False, "p": False, "q": False, "heads": True}
    assert table.loc[["pi", "p", "q"], ["bias", "rmse", "coverage"]].isna().all(axis=None)
    assert table.loc["heads", "truth"] == pytest.approx(0.5) and table.loc["heads", "rmse"] < 0.3
    assert "cannot determine pi, p and q" in study.notes[0]


def test_failures_are_counted_and_count_against_coverage():
    failed = []

    def fragile(table, rng):
        failed.append(rng.random() < 0.5)
        if failed[-1]:
            raise ZeroDivisionError("no luck")
        return THETA, {"theta": 0}, {"theta": 1}

    study = ppl_em.study(four_outcomes.model, truth=THETA, sizes=10**7, replications=40, methods=fragile, jobs=1)
    row = study.table.iloc[0]
    assert (
        row["failure_rate"] == np.mean(failed) == pytest.approx(1 - row["coverage"]) and row["coverage_if_given"] == 1
    )
    assert study.failures["cause"].tolist() == ["ZeroDivisionError: no luck"] * sum(failed)
    assert f"failed in {sum(failed)} of 40" in repr(study)


def test_priors_that_follow_the_data_do_not_follow_the_replications():
    def model(data):
        with pm.Model() as own:
            pm.Normal("y", pm.Normal("mu", data["y"].mean(), 0.5), 1, observed=data["y"])
        return own

    data = pd.DataFrame({"y": [9.0, 10, 10, 11]})
    study = ppl_em.study(model, data=data, truth={"mu": 0}, replications=3, methods=["em", "map"], jobs=1)
    estimates = study.results["estimate"].unstack("method")
    np.testing.assert_allclose(estimates["map"], (estimates["em"] + 10) / 2, atol=1e-6)


SMALL = {"truth": THETA, "sizes": [8, 300], "replications": 30, "methods": ["wald"], "starts": 2}


@pytest.fixture(scope="module")
def alone():
    return ppl_em.study(four_outcomes.model, **SMALL, jobs=1)


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_workers_change_nothing(alone, backend):
    with joblib.parallel_config(backend, n_jobs=2):
        shared = ppl_em.study(four_outcomes.model, **SMALL)
    assert_frame_equal(shared.results, alone.results, rtol=1e-7)
    assert_frame_equal(
        shared.table.drop(columns=["passes", "passes_mcse"]),
        alone.table.drop(columns=["passes", "passes_mcse"]),
        rtol=1e-7,
    )


def test_a_replication_depends_on_its_seed_size_and_index_alone(alone):
    fewer = ppl_em.study(
        four_outcomes.model, **SMALL | {"sizes": 300, "replications": 5, "methods": ["em", "wald"]}, jobs=1
    )
    assert_frame_equal(fewer.results.sort_index().loc[300, "wald"], alone.results.loc[300, "wald"].head(5))


# The run stops adding to its journal at a known point, so that the kill comes half-way however fast the machine is.
KILLED = """
import time, ppl_em
from contextlib import nullcontext
from ppl_em.models import four_outcomes
from ppl_em.progress import reporting_to

def wait(done):
    if done >= 40:
        print(flush=True)
        time.sleep(600)

with reporting_to(lambda *stage: nullcontext(wait)):
    ppl_em.study(four_outcomes.model, **{settings}, jobs=1, out={folder!r})
"""


def test_a_killed_study_goes_on_to_the_same_table(alone, tmp_path):
    script = KILLED.format(settings=SMALL, folder=str(tmp_path))
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as child:
        assert child.stdout.readline()
        child.kill()
    journal = tmp_path / "journal" / "size-300.jsonl"
    kept = journal.read_bytes()[:-20]
    assert kept.count(b"\n") == 10
    journal.write_bytes(kept)
    for _ in range(2):
        resumed = ppl_em.study(four_outcomes.model, **SMALL, jobs=1, out=tmp_path)
        assert_frame_equal(resumed.table, alone.table, rtol=1e-7)
        # The opening line, the torn one, and each replication once.
        assert journal.read_bytes().startswith(kept) and journal.read_bytes().count(b"\n") == 32


def test_another_studys_journal_is_neither_used_nor_touched(tmp_path):
    def model(data, *, prior=1, sd=1):
        with pm.Model() as own:
            pm.Normal("y", pm.Normal("b", 0, prior) * data["x"].to_numpy(), sd, observed=data["y"])
        return own

    data = pd.DataFrame({"x": [1.0, 2, 3], "y": [0.5, 0.1, 4]})
    settings = {"data": data, "truth": {"b": 1}, "replications": 2, "methods": "em", "out": tmp_path}
    ppl_em.study(model, **settings)
    before = (journal := tmp_path / "journal" / "size-3.jsonl").read_bytes()
    changes = [{"seed": 1}, {"truth": {"b": 2}}, {"methods": "wald"}, {"prob": 0.9}]
    changes += [{"options": {"prior": 2}}, {"options": {"sd": 2}}, {"data": data.assign(x=[1.0, 2, 4])}]
    for change, word in zip(changes, ["seed", "truth", "methods", "prob", *["model or data"] * 3], strict=True):
        with pytest.raises(ppl_em.ModelError, match=f"differs in its {word}"):
            ppl_em.study(model, **settings | change)
    assert journal.read_bytes() == before
    journal.write_text("my notes")
    with pytest.raises(ppl_em.ModelError, match="not a study's journal"):
        ppl_em.study(model, **settings)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"methods": "walt"}, "not a method"),
        ({"methods": [quadrature, quadrature]}, "Two methods"),
        ({"methods": lambda table: 0.3}, "must return a dict"),
        ({"methods": lambda table: {"phi": 0.3}}, "names `phi`"),
        ({"sizes": [0]}, "`sizes`"),
        ({"prob": 95}, "`prob`"),
    ],
)
def test_mistakes_are_named(change, words):
    with pytest.raises(ValueError, match=words):
        ppl_em.study(four_outcomes.model, **SMALL | change)


def intervals(replications, coverage, width):
    lower = np.where(np.arange(replications) < coverage * replications, -width / 2, 1.0)[:, None]
    return Sample(np.zeros(1), lower, lower, lower + width, pd.DataFrame())


@pytest.mark.parametrize(
    ("replications", "em", "posterior", "verdict"),
    [
        (1000, (0.95, 1.05), (0.95, 1), "as good"),
        (20, (0.95, 1), (0.95, 1), "undecided"),
        (1000, (0.92, 1), (0.95, 1), "undecided"),
        (1000, (0.85, 1), (0.95, 1), "worse"),
        (1000, (0.95, 1.2), (0.95, 1), "worse"),
        (1000, (0.95, 1), (1.0, 1), "as good"),
        (1000, (0.95, 2), (0.5, 1), "as good"),
    ],
)
def test_the_rule_allows_for_monte_carlo_error(replications, em, posterior, verdict):
    samples = (intervals(replications, *own) for own in (em, posterior))
    assert parity.judged(*samples, 0.95, np.ones(1, bool), ["x"])["verdict"] == verdict


def test_the_size_named_is_followed_by_no_worse_verdict():
    verdicts = pd.Series(["as good", "worse", "undecided", "as good", "as good"], [5, 10, 20, 40, 80])
    assert parity.as_good_from(verdicts) == 40 and parity.as_good_from(verdicts.head(3)) is None
    assert "from 40 rows" in parity.sentence("wald", verdicts, "rows")
