"""Simulated tables, checked by arithmetic on the tables themselves."""

from importlib import import_module

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.distributions.transforms import ordered
from scipy import stats

import ppl_em
from ppl_em.cli.model_files import catalogue
from ppl_em.studies.blocks import apportioned
from ppl_em.studies.censoring import _filled

TWO = {"share": 0.3, "mu": [0.0, 50.0]}


def shipped(name):
    return import_module(f"ppl_em.models.{name}")


def agrees(values, mean, sd):
    """Six standard errors, which any draws meet."""
    return abs(np.mean(values) - mean) < 6 * sd / np.sqrt(len(values))


def two_normals(y):
    with pm.Model() as model:
        z = pm.Bernoulli("z", pm.Beta("share", 1, 1), shape=len(y))
        pm.Normal("y", pm.Normal("mu", 0, 100, shape=2)[z], 1.0, observed=np.asarray(y))
    return model


def measured(rows=30):
    rng = np.random.default_rng(0)
    return pd.DataFrame({"id": [f"p{n}" for n in range(rows)], "age": rng.random(rows), "y": rng.gamma(4, size=rows)})


@pytest.mark.filterwarnings("ignore::ppl_em.DataWarning")
@pytest.mark.parametrize("name", catalogue())
def test_every_shipped_model_gives_a_table_of_its_own_layout(name):
    example = shipped(name).example()
    table = ppl_em.simulate(shipped(name).model, values="prior", size=53)
    assert list(table.columns) == list(example.columns)
    assert (
        table["count"].sum() if "count" in table else table["item"].nunique() if "item" in table else len(table)
    ) == 53
    for column in example.select_dtypes(exclude="number"):
        assert set(table[column]) <= set(example[column])


def test_counts_follow_the_cell_probabilities_and_the_latent_adds_up_to_them():
    table = ppl_em.simulate(shipped("four_outcomes").model, values={"theta": 0.3}, size=10**8, latent=True)
    np.testing.assert_allclose(table["count"] / 1e8, np.array([1.7, 0.7, 1.3, 0.3]) / 4, atol=6 * 0.5e-4)
    assert table.filter(like="z[").sum(axis=1).tolist() == table["count"].tolist()
    assert table.attrs["values"] == {"theta": 0.3}


@pytest.mark.parametrize(
    ("data", "weights"),
    [
        (pd.DataFrame({"phenotype": ["O", "AB", "B", "A"], "count": [9, 9, 9, 9]}), None),
        (pd.DataFrame({"phenotype": ["O", "A", "B"], "count": [5, 4, 2]}), None),
        (pd.DataFrame({"phenotype": ["O", "A", "B", "AB"], "people": [5, 4, 2, 1]}), "people"),
    ],
)
def test_counts_keep_their_labels_in_any_order_and_layout(data, weights):
    values = {"frequency": [0.5, 0.2, 0.3]}
    table = ppl_em.simulate(shipped("abo").model, data=data, weights=weights, values=values, size=20_000)
    shares = table.set_index("phenotype")[data.columns[1]] / 20_000
    np.testing.assert_allclose(shares[["A", "B", "AB", "O"]], [0.55, 0.16, 0.2, 0.09], atol=6 * 0.5 / np.sqrt(20_000))


def test_rows_that_the_model_sorts_drops_and_transforms_are_traced():
    def model(data):
        return two_normals(np.log10(data.dropna().sort_values("age")["y"]) - 1)

    data = measured()
    data.loc[3, "age"] = np.nan
    table = ppl_em.simulate(model, data=data, values=TWO, size=1000, latent=True)
    assert len(table) == 1000 and table["id"].is_unique and set(table["age"]) == set(data["age"].dropna())
    noise = np.log10(table["y"]) - 1 - 50 * table["z"]
    assert agrees(table["z"], 0.3, 0.46) and agrees(noise, 0, 1) and agrees(noise**2, 1, np.sqrt(2))


def test_interleaved_sequences_are_copied_whole_and_keep_their_gaps():
    data = pd.DataFrame({"who": np.tile(["b", "a"], 20), "y": np.r_[np.arange(39.0) % 7, np.nan]})
    values = {"transition": [[0.9, 0.1], [0.1, 0.9]], "rate": [1, 500]}
    options = {"sequence": "who", "family": "poisson", "initial": "uniform"}
    table = ppl_em.simulate(shipped("hidden_markov").model, data=data, options=options, values=values, size=100)
    assert set(table.groupby("who").size()) == {20} and table["who"].nunique() == 100 and table["y"].isna().sum() == 50
    high = table.dropna().assign(y=lambda own: 1 * (own["y"] > 100))
    assert agrees(high.groupby("who")["y"].diff().dropna().abs(), 0.1, 0.3)


def test_long_data_have_one_latent_for_each_item():
    values = {"share": [0.2, 0.3, 0.5], "confusion": np.eye(3)[[1, 2, 0]]}
    table = ppl_em.simulate(shipped("raters").model, values=values, size=450, latent=True)
    assert set(table.groupby("item").size()) == {5} and set(table.groupby("item")["z"].nunique()) == {1}
    assert (table["label"] == np.array(["dog", "fox", "cat"])[table["z"]]).all()


def test_a_common_censoring_limit_applies_to_every_row():
    table = ppl_em.simulate(shipped("censored_regression").model, values={"coef": [14, 0], "sigma": 2}, size=2000)
    assert table["y"].max() == 13 and ((table["y"] == 13) == (table["event"] == 0)).all()
    assert agrees(table["event"], stats.norm.cdf(-0.5), 0.5)


def test_hidden_limits_follow_the_censoring_distribution():
    rng = np.random.default_rng(0)
    times, limits = rng.exponential(size=20_000), rng.uniform(0, 2, 20_000)
    values = np.minimum(times, limits)
    filled = _filled(values, np.where(times < limits, np.inf, values), rng)
    assert (filled >= values).all() and stats.kstest(filled, stats.uniform(0, 2).cdf).statistic < 0.05


def test_an_implicit_latent_and_a_plain_model():
    with pm.Model() as model:
        pm.NormalMixture("y", pm.Dirichlet("w", np.ones(2)), pm.Normal("mu", shape=2), 1.0, observed=np.arange(500.0))
    table = ppl_em.simulate(model, values={"w": [0.7, 0.3], "mu": [0, 50]}, latent=True)
    assert ((table["y"] > 25) == table["y_state"]).all() and agrees(table["y_state"], 0.3, 0.46)
    with pytest.raises(ppl_em.ModelError, match="fixed size"):
        ppl_em.simulate(model, values="prior", size=10)


def test_a_level_that_does_not_occur_shifts_no_label():
    data = pd.DataFrame({"a": list("xyz") * 5, "b": list("uuv") * 5})
    values = {"p_a": [0, 0, 1], "p_b": [0.5, 0.5]}
    with pytest.warns(ppl_em.DataWarning, match="some level of `y_a` does not occur"):
        table = ppl_em.simulate(shipped("latent_class").model, data=data, options={"classes": 1}, values=values)
    assert set(table["a"]) == {"z"}
    with pytest.warns(ppl_em.DataWarning, match="too small"):
        table = ppl_em.simulate(shipped("latent_class").model, data=data, options={"classes": 1}, values=values, size=1)
    assert table["a"].tolist() == ["z"]


def test_the_seed_alone_decides_the_draws():
    fit = ppl_em.fit_em(shipped("mixture").model, data=shipped("mixture").example())
    plain, full, other = ppl_em.simulate(fit), ppl_em.simulate(fit, latent=True), ppl_em.simulate(fit, seed=1)
    assert plain["y"].equals(full["y"]) and not plain["y"].equals(other["y"])
    np.testing.assert_allclose(plain.attrs["values"]["mu"], fit.estimates["mu"])


def test_the_prior_is_drawn_within_its_constraints():
    def built(potential):
        with pm.Model() as model:
            mu = pm.Normal("mu", 0, 1, shape=3, transform=ordered, initval=[-1, 0, 1])
            pm.Potential("lean", potential(mu))
            pm.Normal("y", mu, 1, observed=np.zeros(3))
        return model

    mu = ppl_em.simulate(built(lambda mu: pt.switch(mu[2] < 1, 0, -np.inf)), values="prior").attrs["values"]["mu"]
    assert mu[0] < mu[1] < mu[2] < 1
    with pytest.raises(ppl_em.ModelError, match="`lean` reweights"):
        ppl_em.simulate(built(lambda mu: -(mu[0] ** 2)), values="prior")


def lagged(data):
    y = data["y"].to_numpy()
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("slope") * np.r_[0, y[:-1]], 1, observed=y)
    return model


@pytest.mark.parametrize(
    ("model", "values", "words"),
    [
        (lambda data: two_normals((data["y"] - data["y"].mean()) / data["y"].std()), TWO, "other values of `y`"),
        (lambda data: two_normals(data["y"] / data["age"]), TWO, r"Define `simulated_table"),
        (lagged, {"slope": 0.5}, "lagged response"),
        (lambda data: two_normals(data["y"]), {"share": 0.5}, r"lacks `mu` of the shape \(2,\)"),
        (lambda data: two_normals(data["y"]), TWO | {"share": 1.5}, "`share` outside its support"),
        (lambda data: two_normals(data["y"]), TWO | {"mu": [1, 2, 3]}, "`mu` as numbers of the shape"),
        (lambda data: two_normals(data["y"]), TWO | {"nu": 1}, "names `nu`"),
    ],
)
def test_what_cannot_be_assured_is_refused(model, values, words):
    with pytest.raises(ppl_em.ModelError, match=words):
        ppl_em.simulate(model, data=measured(), values=values)


@pytest.mark.parametrize("written", ["draws['y'] * data['age']", "draws['y']"])
def test_hooks_in_the_model_file_are_used_and_verified(written):
    file = {"two_normals": two_normals}
    exec(
        "def model(data): return two_normals(data['y'] / data['age'])\n"
        f"def simulated_table(data, draws): return data.assign(y={written}, z=draws['z'])\n"
        "def resized_table(data, size): return data.iloc[[0] * size]",
        file,
    )
    if "age" not in written:
        with pytest.raises(ppl_em.ModelError, match="other values of `y`"):
            ppl_em.simulate(file["model"], data=measured(), values=TWO)
        return
    table = ppl_em.simulate(file["model"], data=measured(), values=TWO, size=40, latent=True)
    assert table["age"].nunique() == 1 and (table["y"] / table["age"] - 50 * table["z"]).abs().max() < 7
    assert "z" not in ppl_em.simulate(file["model"], data=measured(), values=TWO)


def test_parameters_that_grow_with_the_table_keep_it_from_being_resized():
    def model(data):
        with pm.Model() as own:
            pm.Normal("y", pm.Normal("mu", shape=len(data)), 1, observed=data["y"])
        return own

    with pytest.raises(ppl_em.ModelError, match="resized_table"):
        ppl_em.simulate(model, data=measured(), values={"mu": 0}, size=50)


@pytest.mark.parametrize("total", [1, 7, 100, 10**9 + 1])
def test_apportioning_keeps_the_total_and_the_proportions(total):
    shares = np.random.default_rng(total).integers(0, 9, 40).astype(float)
    counts = apportioned(shares, total)
    assert counts.sum() == total and (np.abs(counts - total * shares / shares.sum()) < 1).all()


def test_numbers_stored_as_text_can_take_new_values():
    data, values = pd.DataFrame({"y": list("31415926")}), {"rate": 500}
    options = {"family": "poisson", "components": 1}
    table = ppl_em.simulate(shipped("mixture").model, data=data, options=options, values=values)
    assert agrees(table["y"].map(int), 500, np.sqrt(500))
