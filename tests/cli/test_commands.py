import io
import json
import shlex
import subprocess
import sys
import textwrap

import numpy as np
import openpyxl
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
        return main(shlex.split(line)), *capsys.readouterr()

    return run


def test_list_and_help_load_nothing_heavy():
    code = """if True:
        import sys
        from ppl_em.cli.main import main
        assert [main(words) for words in (["list"], ["--help"], ["compare", "--help"])] == [0, 0, 0]
        assert not {"pymc", "pandas", "numba", "numpy"} & set(sys.modules)
    """
    shown = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert {"four_outcomes", "linkage", "three_coins", "mixture", "hidden_markov", "Examples:"} < set(shown.split())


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


def test_standard_input(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("X ;g\r\n1,5;a\r\n2,25;b".encode("utf-16"))))
    record = json.loads(run("fit mixture --data - --columns x --components 1 --json")[1])
    assert record["estimates"]["mu"] == pytest.approx([1.875])


@pytest.mark.parametrize(
    ("line", "loglik"),
    [
        ("three_coins --data H,T,H", np.log(4 / 27)),
        ("three_coins --data 'h t h'", np.log(4 / 27)),
        ("--values 1 0 1 three_coins", np.log(4 / 27)),
        ("abo --values 186 38 13 284", -8.37263085),
        ("abo --data O=284,A=186,B=38,AB=13", -8.37263085),
        ("mixture --components 1 --values -1 1", -1 - np.log(2 * np.pi)),
    ],
)
def test_typed_values(run, line, loglik):
    assert json.loads(run(f"fit --json {line}")[1])["loglik"] == pytest.approx(loglik)


@pytest.mark.parametrize(("kinds", "expected"), [("any", 3), ("boundary,poor_fit", 3), ("", 3), ("boundary skewed", 0)])
def test_failing_on_findings_comes_after_the_results(run, tmp_path, kinds, expected):
    status, out, err = run(f"fit four_outcomes --data 125,18,20,34 --fail-on {kinds} --json --out kept")
    assert status == expected and ("poor_fit" in err) == bool(expected)
    assert json.loads(out) == json.loads((tmp_path / "kept" / "fit.json").read_text())
    assert json.loads(out)["estimates"]["theta"] == pytest.approx(0.3735, abs=1e-4)


def test_a_survey_in_a_spreadsheet_becomes_a_report(run, tmp_path):
    rng, book = np.random.default_rng(0), openpyxl.Workbook()
    for row in (["Member survey"], [], ["Respondent ID", "Timestamp", "Votes", "Gives", "Helps", "Signs", "Comments"]):
        book.active.append(row)
    for number in range(300):
        answers = np.where(rng.random(4) < (0.9 if number < 90 else 0.1), "Yes", "No ").tolist()
        answers[0] = None if number % 25 == 0 else answers[0]
        book.active.append([f"R{number}", "2024-03-01 10:00", *answers, "Too long" if number % 40 == 0 else None])
    book.save(tmp_path / "survey.xlsx")
    status, out, err = run("compare latent_class --data survey.xlsx --draws 200 --chains 2 --json")
    record = json.loads(out)
    assert "p_Votes" in (tmp_path / "reports" / "latent_class" / "report.html").read_text(encoding="utf-8")
    assert status == 0 and sorted(record["estimates"]["share"]) == pytest.approx([0.3, 0.7], abs=0.04)
    assert set(record["estimates"]) == {"share", "p_Votes", "p_Gives", "p_Helps", "p_Signs"}
    for left_out in ("Member survey", "Respondent ID", "Timestamp", "Comments"):
        assert err.count(left_out) == 1


def test_control_characters_do_not_reach_the_terminal(run, tmp_path):
    (tmp_path / "t.csv").write_text("q\x1b[2J,id\x9b\n" + "[red]a\x07,1\nb,2\n" * 3, encoding="utf-8")
    for options in ("--explain --classes 1", "--columns absent"):
        shown = "".join(run(f"fit latent_class --data t.csv --encoding utf-8 {options}")[1:])
        assert r"q\x1b[2J" in shown and not set("\x1b\x07\x9b") & set(shown)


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
    assert status == 0 and "1 of 5 rows are left out, having no value for `x`: row 3." in err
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
        ("", "fit mixture --data absent.csv", "absent.csv: no such file"),
        ("", "fit mixture --data valeus.csv", "Did you mean `values.csv`"),
        ("", "fit --components 2 mixtur", "Did you mean `mixture`"),
        ("", "fit onw.py", "Did you mean `own.py`"),
        ("Title\n\nx,y\n1,2\n,\n,3\n2,oops\n3,4\n", "fit regression_mixture --data t", "Row 7 of the column `y`"),
        ("", "fit abo --data A,B,C", "Row 3 of the column `value` holds 'C'"),
        ("", "fit own.py", "--data"),
        ("", "fit mixture --data values.csv --columns valu", "Did you mean `value`"),
        ("", "fit mixture --components 0", "`components` must be from 1"),
        ("", "fit own.py --data values.csv --column x", "own.py, line 10"),
        ("", "fit mixture --data values.csv --family poisson", "Row 2 of the column `value`"),
        ("", "fit mixture --data t", "is empty"),
        ("x\n", "fit mixture --data t", "no rows"),
        ("x\n1\noops\n", "fit mixture --data t", "Row 3 of the column `x` holds 'oops'"),
        ("x,y\n1,5,2\n2,5,3\n", "fit mixture --data t", "Row 2 has 3 cells"),
        ("x\n1,500\n2,250\n", "fit mixture --data t", "decimals or thousands"),
        ("125\n18\n20\n34\n", "fit linkage --data t", "Add a header"),
        ("count\n1\n2\n3\n", "fit linkage --data t", "needs 4 counts"),
        ("heads\n1\n5\n", "fit three_coins --data t --tosses 3", "Row 3 of the column `heads` holds '5'"),
        ("", "fit mixture --family exponential --data 1,-2", "Row 2 of the column `value`"),
        ("id\n1\n2\n", "fit mixture --data t", "`id` is an identifier"),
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
