import datetime
import json
import shutil
from dataclasses import replace
from pathlib import Path

import arviz
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal, assert_equal

import ppl_em
from ppl_em.analysis import folder as folders
from ppl_em.analysis.archive import packed, unpacked
from ppl_em.analysis.netcdf import as_netcdf, from_netcdf

# Written by the release that introduced format 1. Never write it again: it stands for the folders that users hold.
FORMAT_1 = Path(__file__).parent / "format_1"


def assert_same(ours, theirs):
    if isinstance(theirs, pd.DataFrame):
        pd.testing.assert_frame_equal(ours, theirs, check_exact=True)
    elif isinstance(theirs, xr.Dataset | xr.DataTree):
        xr.testing.assert_identical(ours, theirs)
    else:
        assert_equal(ours, theirs)


@pytest.mark.parametrize("name", ["four_outcomes", "three_coins", "awkward"])
def test_a_comparison_comes_back_whole(saved, name):
    original, loaded = saved(name).comparison, ppl_em.load(saved(name).folder)
    assert isinstance(loaded, ppl_em.Comparison) and isinstance(loaded.em, ppl_em.EMFit)
    for path in (
        *("table", "findings", "verdict", "predictive", "modes", "latent", "posterior", "seed", "doubtful_units()"),
        *("map.estimates", "map.log_posterior", "em.estimates", "em.standard_errors", "em.loglik", "em.bic"),
        *("em.n_parameters", "em.converged", "em.status", "em.passes", "em.trace", "em.latent", "em.most_likely"),
        *("em.identifiability", "em.findings", "em.table", "em.missing_information", "em.intervals()"),
        *("em.intervals(prob=0.9)", "em.explain()", "sampled.draws", "__repr__()", "_repr_html_()"),
    ):
        assert_same(eval(f"loaded.{path}"), eval(f"original.{path}"))
    assert loaded.loo().elpd == pytest.approx(original.loo().elpd)
    assert arviz.from_netcdf(saved(name).folder / "posterior.nc")["posterior"].sizes["draw"] == 100


def test_what_needs_the_model_says_so(saved):
    fit = ppl_em.load(saved("four_outcomes").folder).em
    for ask in (lambda: fit.intervals("profile"), lambda: fit.intervals(prob=0.123), lambda: fit.information):
        with pytest.raises(ppl_em.ModelError, match="needs the model"):
            ask()


def test_a_loaded_comparison_is_saved_again_with_all_its_pieces(saved, tmp_path):
    own = saved("awkward")
    loaded = ppl_em.load(own.folder)
    replace(loaded, pieces=loaded.pieces | {"later.bin": b"more"}).save(tmp_path)
    for name in ("report.html", "report.md", "table.csv", "table.tex"):
        assert (tmp_path / name).read_bytes() == (own.folder / name).read_bytes()
    again = ppl_em.load(tmp_path)
    assert_same(again.posterior, own.comparison.posterior)
    assert again.pieces["later.bin"] == b"more"
    page = again.save(tmp_path, title="A & B", command="ppl-em compare x").read_text(encoding="utf-8")
    assert "<h1>A &amp; B</h1>" in page and "<pre>ppl-em compare x</pre>" in page


def test_format_1_still_opens(tmp_path):
    loaded = ppl_em.load(FORMAT_1)
    record = json.loads((FORMAT_1 / "result.json").read_text())
    assert record["format"] == 1 and loaded.verdict == record["verdict"] and loaded.em.loglik == record["loglik"]
    assert float(loaded.em.estimates["theta"]) == pytest.approx(0.373525754058374)
    assert float(loaded.posterior["posterior"]["theta"].mean()) == pytest.approx(record["table"]["theta"]["mean"])
    assert loaded.em.goodness_of_fit.pearson == pytest.approx(77.3128, abs=1e-4)
    assert loaded.latent["z"].dims == ("fit", "z_dim_0") and "Poor fit." in str(loaded)
    assert "Observed and expected counts" in loaded.save(tmp_path).read_text(encoding="utf-8")


def rewritten(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("result.json", lambda path: rewritten(path, format=2), "format 2.*Upgrade"),
        ("result.json", lambda path: rewritten(path, kind="study"), "results of a study"),
        ("result.json", lambda path: path.write_text("{"), "result.json is damaged"),
        ("result.json", lambda path: path.write_text("[]"), "result.json is damaged"),
        ("result.json", Path.unlink, "holds no saved comparison"),
        ("posterior.nc", Path.unlink, "posterior.nc is missing"),
        ("archive.npz", lambda path: path.write_bytes(path.read_bytes()[:-9]), "archive.npz is damaged"),
    ],
)
def test_a_spoilt_folder_is_refused_clearly(tmp_path, name, spoil, message):
    spoil(shutil.copytree(FORMAT_1, tmp_path / "copy") / name)
    with pytest.raises(ppl_em.DataError, match=message):
        ppl_em.load(tmp_path / "copy")


def test_after_a_kill_the_earlier_results_load(saved, tmp_path, monkeypatch):
    def killed(source, folder):
        (folder / "posterior.nc").unlink()
        raise SystemExit

    folder = shutil.copytree(saved("three_coins").folder, tmp_path / "out")
    monkeypatch.setattr(folders, "_install", killed)
    monkeypatch.setattr(folders, "_settle", lambda _: None)
    with pytest.raises(SystemExit):
        ppl_em.load(FORMAT_1).save(folder)
    with pytest.warns(ppl_em.DataWarning, match="cut short"):
        assert_same(ppl_em.load(folder).table, saved("three_coins").comparison.table)


@pytest.mark.parametrize(
    "labels",
    [
        ["a/b", "a\0\udc80"],
        [True, False],
        np.fromiter([("a", 1), ("b", 2)], object),
        [1.5, np.nan],
        np.array([1, "1"], object),
        [datetime.time(9), datetime.datetime(2024, 1, 1, 12)],
        pd.date_range("2024-03-30", periods=2, tz="Europe/Paris"),
        pd.to_timedelta([1, 2], "D"),
        pd.period_range("2024-01", periods=2, freq="M"),
        pd.interval_range(0, 2),
    ],
    ids=range(10),
)
def test_odd_names_and_labels_survive_netcdf(labels):
    dims, values = ("chain", "-a"), np.arange(4.0).reshape(2, 2)
    dataset = xr.Dataset(dict.fromkeys(["x\ny", "x_y", " é."], (dims, values)), {"-a": labels}, {"none": None})
    contents, originals = as_netcdf(tree := xr.DataTree.from_dict({"posterior": dataset}))
    restored = from_netcdf(contents, unpacked(packed(originals)))
    xr.testing.assert_identical(restored, tree)
    assert_array_equal(restored["posterior"].dataset["x\ny"], values)
