import json
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from oracle import REFERENCE, needs_reference

from ppl_em.cli.main import main

OWN_MODEL = """
    import pymc as pm
    import pytensor.tensor as pt

    def model(data, *, spread: float = 1.0, shared: bool = False, column="value"):
        print("chatter")
        with pm.Model() as own:
            z = pm.Bernoulli("z", pm.Beta("share", 1, 1), shape=len(data))
            mu = pm.Normal("mu", 0, 20, shape=2)
            pm.Normal("y", mu[z], pm.HalfNormal("sigma", 5) if shared else spread, observed=data[column])
        return own
"""


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = np.random.default_rng(0).normal(np.repeat([0, 6], 60)).round(2)
    (tmp_path / "values.csv").write_text("value\n" + "\n".join(map(str, values)))
    (tmp_path / "own.py").write_text(textwrap.dedent(OWN_MODEL))

    def run(line):
        try:
            status = main(line.split())
        except SystemExit as exit:
            status = exit.code
        return status, *capsys.readouterr()

    return run


def test_list_shows_every_model_without_loading_pymc():
    code = "import sys; from ppl_em.cli.main import main; main(['list']); assert 'pymc' not in sys.modules"
    shown = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert {"four_outcomes", "linkage", "three_coins", "mixture", "hidden_markov"} < {
        line.split()[0] for line in shown.splitlines()
    }


def test_fit_prints_a_table_and_findings(run):
    status, out, _ = run("fit four_outcomes --explain")
    assert status == 0
    assert all(text in out for text in ("0.3735", "0.0537", "poor_fit", "theta: closed form", "6 cells merged into 4"))


def test_json_is_all_that_is_printed(run, tmp_path):
    status, out, _ = run("fit --json three_coins --tosses 2 --out kept")
    record = json.loads(out)
    assert status == 0 and record["converged"] and record["standard_errors"]["p"] is None
    assert record["findings"][0]["kind"] == "not_identified"
    assert json.loads((tmp_path / "kept" / "fit.json").read_text()) == record


def test_a_users_own_file_and_its_options(run, tmp_path):
    fixed, shared = (
        json.loads(run(f"fit own.py --data values.csv --json {options}")[1]) for options in ("--spread 2", "--shared")
    )
    assert (fixed["n_parameters"], shared["n_parameters"]) == (3, 4) and shared["loglik"] > fixed["loglik"] + 20
    status, out, _ = run("compare own.py --data values.csv --draws 300")
    assert status == 0 and "agree" in out and (tmp_path / "reports" / "own" / "report.html").exists()


def test_weights_column(run, tmp_path):
    (tmp_path / "table.csv").write_text("heads,count\n1,6\n0,4\n")
    record = json.loads(run("fit three_coins --data table.csv --weights count --json")[1])
    assert record["loglik"] == pytest.approx(-6.730116670093)


@pytest.mark.parametrize("options", ["", "--weights n"])
def test_counts_under_another_name(run, tmp_path, options):
    (tmp_path / "table.csv").write_text("phenotype,n\nO,284\nA,186\nB,38\nAB,13\n")
    assert json.loads(run(f"fit abo --data table.csv --json {options}")[1])["loglik"] == pytest.approx(-8.37263085)


@pytest.mark.parametrize(
    "text", ["x;g\n1.5;a\n2.25;b\n", "x;g\n1,5;a\n2,25;b\n", "x\n1,5\n2,25\n", "\ufeffX \tg\r\n1.5\ta\r\n2.25\tb"]
)
def test_dialects(run, tmp_path, text):
    (tmp_path / "table.csv").write_bytes(text.encode())
    record = json.loads(run("fit mixture --data table.csv --columns x --components 1 --json")[1])
    assert record["estimates"]["mu"] == pytest.approx([1.875])


def test_an_empty_row_is_nothing_or_a_gap(run, tmp_path):
    lines = (tmp_path / "values.csv").read_text().splitlines()
    (tmp_path / "gaps.csv").write_text("\n".join([*lines[:61], "", "", *lines[61:]]))

    def loglik(model, table):
        return json.loads(run(f"fit {model} --data {table}.csv --json")[1])["loglik"]

    assert loglik("own.py", "gaps") == loglik("own.py", "values")
    assert loglik("hidden_markov", "gaps") > loglik("hidden_markov", "values") + 0.5


def test_rows_with_no_covariate_are_left_out_aloud(run, tmp_path):
    (tmp_path / "line.csv").write_text("x,y\n1,2.1\n,5\n2,3.9\n3,6.2\n4,7.9\n")
    status, out, err = run("fit regression_mixture --data line.csv --components 1 --json")
    assert status == 0 and "1 of 5 rows are left out, having no value for `x`: rows 2." in err
    assert json.loads(out)["estimates"]["coef"][0] == pytest.approx(
        np.polyfit([1, 2, 3, 4], [2.1, 3.9, 6.2, 7.9], 1)[::-1]
    )


def test_help_shows_a_models_options(run):
    status, out, _ = run("fit mixture --help")
    assert status == 0 and "--components N" in out and "The number of components" in out


@needs_reference
def test_old_faithful(run):
    status, out, _ = run(f"compare mixture --data {REFERENCE}/faithful.csv --columns waiting --components 2 --json")
    record = json.loads(out)
    assert status == 0 and record["loglik"] == pytest.approx(-1034.001750, abs=1e-6)
    assert max(row["r_hat"] for row in record["table"].values()) < 1.01


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("", "fit mixtur", "Did you mean `mixture`"),
        ("", "fit mixture --data absent.csv", "absent.csv"),
        ("", "fit own.py", "--data"),
        ("", "fit mixture --data values.csv --columns valu", "Did you mean `value`"),
        ("", "fit mixture --components 0", "`components` must be from 1"),
        ("", "fit own.py --data values.csv --column x", "own.py, line 10"),
        ("", "fit mixture --data values.csv --family poisson", "Row 1 of the column `value`"),
        ("", "fit mixture --data t", "cannot be read"),
        ("x\n", "fit mixture --data t", "no rows"),
        ("x\n1\noops\n", "fit mixture --data t", "Row 2 of the column `x` holds 'oops'"),
        ("x,y\n1,5,2\n2,5,3\n", "fit mixture --data t", "as many cells"),
        ("x\n1,500\n2,250\n", "fit mixture --data t", "decimals or thousands"),
        ("125\n18\n20\n34\n", "fit linkage --data t", "Add a header"),
        ("count\n1\n2\n3\n", "fit linkage --data t", "needs 4 counts"),
        ("heads\n1\n5\n", "fit three_coins --data t --tosses 3", "`x[1]` is 5"),
        (
            "id,x\n" + "".join(f"{i},{i % 7}\n" for i in range(1, 30)),
            "fit mixture --data t",
            "`id` looks like an identifier",
        ),
        ("x = (", "fit t.py", "SyntaxError"),
        ("x = 1", "fit t.py", "no function `model`"),
        ("def model(data): pass", "fit t.py --data values.csv", "Expected a pm.Model"),
    ],
)
def test_errors_name_the_cause_and_show_no_traceback(run, tmp_path, text, line, cause):
    for name in ("t", "t.py"):
        (tmp_path / name).write_text(text)
    status, out, err = run(line)
    assert status == 1 and out == "" and cause in err and "Traceback" not in err
