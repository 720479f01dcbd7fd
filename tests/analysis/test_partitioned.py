"""Fits on a real cluster of two worker processes, against the same fits in memory."""

import gc
import json
import os
import signal
import subprocess
import sys
import tracemalloc

import dask
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import psutil
import pymc as pm
import pytest
import xarray as xr
from distributed import Client, LocalCluster, get_task_stream
from distributed.spill import SpillBuffer
from numpy.testing import assert_allclose
from ppl_em.models import four_outcomes, hidden_markov, latent_class, mixture, raters, regression_mixture
from scipy.special import expit

import ppl_em
from ppl_em.analysis.partitioned.asking import Partitions
from ppl_em.analysis.partitioned.partition import Plan, prepared
from ppl_em.analysis.precedent import Precedent
from ppl_em.analysis.source import Source
from ppl_em.cli.cluster import joined
from ppl_em.cli.main import main

# One process runs them all, so that one cluster serves.
pytestmark = [pytest.mark.xdist_group("cluster"), pytest.mark.filterwarnings("ignore::ppl_em.DataWarning")]


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    """As with large data, most rows are not in the sample."""
    monkeypatch.setattr("ppl_em.analysis.partitioned.frames._SAMPLED_ROWS", 150)
    monkeypatch.setattr("ppl_em.analysis.partitioned.frames._MOST_LEVELS", 20)


def clusters():
    rng = np.random.default_rng(0)
    y = rng.normal(rng.choice([0, 3, 7], (9000, 1)), size=(9000, 2))
    return pd.DataFrame({"id": np.arange(1, 9001), "a": np.sort(y[:, 0]), "b": y[np.argsort(y[:, 0]), 1]})


def survey():
    """Sorted, so that most partitions lack levels of an item and of a covariate."""
    rng = np.random.default_rng(1)
    x, region = rng.normal(size=1500), rng.choice(["north", "south", "west"], 1500)
    keen = rng.random(1500) < expit(x + (region == "west") - 0.5)
    answers = {f"q{n}": np.where(rng.random(1500) < np.where(keen, 0.85, 0.2), "yes", "no") for n in range(4)}
    data = pd.DataFrame(answers | {"x": x, "region": region})
    data.loc[::50, "q3"], data.loc[7, "x"] = np.nan, np.nan
    return data.sort_values(["region", "q0"], ignore_index=True)


def series():
    """In order of time, so that every sequence has steps in every partition."""
    rng = np.random.default_rng(2)
    y = rng.normal(3.0 * (np.cumsum(rng.random((30, 40)) < 0.15, axis=0) % 2))
    return pd.DataFrame({"who": np.tile([f"p{n}" for n in range(40)], 30), "y": y.ravel()})


def assert_same_fit(function, data, **options):
    shared = ppl_em.fit_em(function, data=dd.from_pandas(data, npartitions=3), **options)
    alone = ppl_em.fit_em(function, data=data, **options)
    assert shared.converged and (shared.loglik, shared.bic) == pytest.approx((alone.loglik, alone.bic), abs=1e-8)
    xr.testing.assert_allclose(shared.estimates, alone.estimates, rtol=0, atol=1e-8)
    xr.testing.assert_allclose(shared.standard_errors, alone.standard_errors, rtol=0, atol=1e-8)
    return shared, alone


@pytest.mark.parametrize(
    ("module", "table", "options"),
    [
        (mixture, clusters, {"components": 3}),
        (latent_class, survey, {"covariates": ["x", "region"]}),
        (hidden_markov, series, {"sequence": "who", "initial": "stationary"}),
    ],
)
def test_the_fit_and_its_predictions_are_those_in_memory(client, module, table, options):
    shared, alone = assert_same_fit(module.model, table(), options=options)
    lazy = ppl_em.predict(shared)
    assert lazy.npartitions == 3
    pd.testing.assert_frame_equal(lazy.compute().sort_index(), ppl_em.predict(alone), check_dtype=False, atol=1e-7)


@pytest.mark.parametrize("sampled", [30, 150])
def test_a_regression_adds_up_whether_or_not_the_sample_is_read_as_one(client, monkeypatch, sampled):
    monkeypatch.setattr("ppl_em.analysis.partitioned.frames._SAMPLED_ROWS", sampled)
    shared, _ = assert_same_fit(regression_mixture.model, regression_mixture.example().sort_values("x"))
    assert (shared.problem.parts[0].factors[-1].covariates is None) == (sampled == 30)


@pytest.mark.parametrize(
    ("module", "table", "options", "during"),
    [
        (regression_mixture, regression_mixture.example, {}, "expect"),
        (latent_class, survey, {"covariates": ["x", "region"]}, "sums"),
    ],
)
def test_losing_a_worker_changes_nothing(client, monkeypatch, module, table, options, during):
    frame, ask, asked = dd.from_pandas(table(), npartitions=4), Partitions.ask, []
    calm = ppl_em.fit_em(module.model, data=frame, options=options, starts=4)

    def ask_and_kill(self, method, *arguments):
        asked.append(method)
        if method == during and asked.count(during) == 4:
            holder = max(client.has_what().items(), key=lambda item: len(item[1]))[0]
            os.kill(client.run(os.getpid)[holder], signal.SIGKILL)
        return ask(self, method, *arguments)

    monkeypatch.setattr(Partitions, "ask", ask_and_kill)
    troubled = ppl_em.fit_em(module.model, data=frame, options=options, starts=4)
    assert asked.count(during) > 4 and troubled.passes == calm.passes
    assert_allclose(troubled.values, calm.values, rtol=1e-12)


def test_a_client_need_not_be_the_default(client):
    table = mixture.example()
    with Client(client.scheduler.address, set_as_default=False) as other, dask.config.set(scheduler=other):
        fit = ppl_em.fit_em(mixture.model, data=dd.from_pandas(table, npartitions=2))
        assert fit.problem.partitions._client is other
        assert fit.loglik == pytest.approx(ppl_em.fit_em(mixture.model, data=table).loglik, abs=1e-8)


def own_model(data, *, centred=False, lagged=False, distinct=False):
    data = data.drop_duplicates() if distinct else data
    x = data["x"].shift(int(lagged), fill_value=0) - centred * data["x"].mean()
    with pm.Model() as model:
        z = pm.Bernoulli("z", pm.Beta("share", 3, 2), shape=len(data))
        line = pm.Normal("a", 5, 3, shape=2)[z] + pm.Normal("b", 0, 1, shape=2)[z] * x.to_numpy()
        pm.Normal("y", line, pm.Gamma("sigma", 2, 1), observed=data["y"])
    return model


def test_a_users_own_function_with_weights_and_priors(client):
    data = regression_mixture.example().assign(n=np.arange(200) % 3)
    assert_same_fit(own_model, data, weights="n", objective="posterior", init={"a": [1, 12], "b": [2, 0]})


def test_an_items_ratings_are_brought_together(client):
    assert_same_fit(raters.model, raters.example().sort_values("rater", ignore_index=True))


@pytest.mark.parametrize(
    ("call", "function", "data", "options", "cause"),
    [
        ("fit_em", own_model, regression_mixture.example(), {"centred": True}, "centres or scales"),
        ("fit_em", own_model, regression_mixture.example(), {"lagged": True}, "by its neighbours"),
        ("fit_em", own_model, regression_mixture.example(), {"distinct": True}, "repeated rows"),
        ("fit_em", hidden_markov.model, hidden_markov.example(), {}, "one series"),
        ("fit_em", four_outcomes.model, four_outcomes.example(), {}, "table of counts"),
        ("compare", mixture.model, mixture.example(), {}, "all the data in memory"),
    ],
)
def test_what_cannot_be_assured_is_refused(client, call, function, data, options, cause):
    with pytest.raises(ValueError, match=cause):
        getattr(ppl_em, call)(function, data=dd.from_pandas(data, npartitions=2), options=options)


def test_with_no_cluster_dask_is_not_imported():
    code = (
        "import sys, ppl_em; from ppl_em.models import mixture as m;"
        "ppl_em.predict(ppl_em.fit_em(m.model, data=m.example())); assert 'dask' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_replications_run_on_the_cluster(client):
    fit = ppl_em.fit_em(mixture.model, data=mixture.example())
    alone = fit.intervals("bootstrap", replicates=40)
    with joblib.parallel_config("dask"), get_task_stream() as stream:
        shared = fit.intervals("bootstrap", replicates=40, jobs=-1)
    assert len(stream.data) >= 2
    xr.testing.assert_allclose(alone, shared, rtol=1e-10)


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_the_command_line_takes_many_files(client, kind, tmp_path, capsys):
    data = survey().drop(columns=["x", "region"]).fillna("NA")
    for number in range(11):
        getattr(data[number::11], f"to_{kind}")(tmp_path / f"part{number}.{kind}", index=False)
    records = []
    for words in ([str(tmp_path)], [f"{tmp_path}/*.{kind}", "--scheduler", client.scheduler.address]):
        assert main(["fit", "latent_class", "--json", "--data", *words]) == 0
        records.append(json.loads(capsys.readouterr().out))
    alone = ppl_em.fit_em(latent_class.model, data=data.replace("NA", np.nan))
    assert [record["loglik"] for record in records] == pytest.approx([alone.loglik] * 2, abs=1e-8)


def test_a_local_cluster_listens_on_loopback_alone(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 1)
    with joined("local"):
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        listening = [c.laddr.ip for process in processes for c in process.net_connections() if c.status == "LISTEN"]
        assert set(listening) == {"127.0.0.1"}


def test_a_study_and_a_selection_give_the_same_tables_on_the_cluster(client):
    def tables():
        study = ppl_em.study(four_outcomes.model, truth={"theta": 0.3}, replications=20, methods=["wald"])
        over = {"components": [1, 2]}
        return study.table, ppl_em.select(mixture.model, data=mixture.example(), over=over, starts=2, lrt=19).table

    with joblib.parallel_config("dask", n_jobs=-1), get_task_stream() as stream:
        shared = tables()
    assert len(stream.data) >= 4
    for ours, theirs in zip(shared, tables(), strict=True):
        pd.testing.assert_frame_equal(ours, theirs, rtol=1e-8)


def test_a_partition_that_is_moved_to_disk_leaves_memory(tmp_path):
    """With no help from the collector, which a busy worker seldom runs."""
    source = Source(mixture.model, {}, clusters()[["a", "b"]][:200])
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(300_000, 2)), columns=["a", "b"])
    spilled = SpillBuffer(str(tmp_path), target=1)
    spilled["partition"] = prepared(source.pickled(Plan(Precedent(source), None, False, [])), rows, 0)
    gc.disable()
    tracemalloc.start()
    try:
        assert all(spilled["partition"].summary().rows == len(rows) for _ in range(5))
        assert tracemalloc.get_traced_memory()[0] < rows.to_numpy().nbytes
    finally:
        tracemalloc.stop()
        gc.enable()
