import json
import shlex
from pathlib import Path

import pandas as pd
import pytest

from ppl_em.cli.main import main

OWN = """
import numpy as np
import pymc as pm

def model(data, *, groups: int = 2):
    with pm.Model() as own:
        z = pm.Categorical("z", np.ones(groups) / groups, shape=len(data))
        pm.Poisson("y", pm.Exponential("rate", 0.1, shape=groups)[z], observed=data["visits"] - 1)
    return own

def halves(table):
    print("chatter")
    return {"rate": table["visits"].groupby(table["visits"] > 15).mean() - 1}
"""


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("own.py").write_text(OWN)
    Path("visits.csv").write_text("visits\n1\n2\n3\n2\n30\n41\n35\n33\n")

    def run(line, status=0):
        assert main(shlex.split(line)) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out) if "--json" in line else out

    return run


def test_a_simulated_file_is_read_by_fit_and_a_fit_serves_as_the_truth(run):
    record = run("simulate own.py --data visits.csv --truth rate=2,40 --size 400 --out drawn --json")
    assert record["rows"] == 400 and Path(record["report"]).read_text().count("<img") == 1
    fit = run("fit own.py --data drawn/data.csv --out fitted --json")
    assert fit["estimates"]["rate"] == pytest.approx([2, 40], rel=0.3)
    record = run("simulate own.py --data visits.csv --truth fitted/fit.json rate[0]=7 --latent --json")
    assert record["values"]["rate"] == [7, pytest.approx(fit["estimates"]["rate"][1])]
    assert len(record["data"]) == 8 and record["columns"] == ["visits", "z"]
    assert sum(map(int, run("simulate linkage --prior --size 12").split()[1:])) == 12


def test_study_runs_a_function_from_a_file_and_writes_its_tables(run):
    line = "study own.py --data visits.csv --truth rate=60,1 --sizes 60 --replications 3 --methods wald own.py:halves"
    record = run(f"{line} --json")
    table = pd.read_csv("reports/own_study/table.csv")
    assert table["bias"].tolist() == pytest.approx([row["bias"] for row in record["table"]])
    assert table["method"].tolist() == ["wald", "wald", "halves", "halves"] and table["rmse"].max() < 10
    assert "differs in its seed" in run(f"{line} --seed 1", 1)


def test_select_takes_a_range_a_list_or_several_models(run):
    assert run("select own.py --data visits.csv --groups 1-2 --json")["best"]["bic"] == 2
    assert "covariance = tied" in run("select mixture --data 1,2,3,4,11,12,13,14 --over covariance=full,tied")
    record = run("select four_outcomes linkage --json")
    assert (
        record["best"]["bic"] == "linkage"
        and json.loads(Path("reports/four_outcomes_selection/selection.json").read_text())["best"] == record["best"]
    )


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("select mixture", "Give a range"),
        ("select mixture --components 1-2 --over family=normal,gamma", "Only one option"),
        ("select mixture --over colour=red", "--over"),
        ("simulate linkage --truth theta", "NAME=NUMBERS"),
        ("simulate linkage --truth theta=0.5 --prior", "not both"),
        ("simulate own.py --data visits.csv --out visits.csv", "would be lost"),
        ("study linkage --methods own.py:thirds", "no function `thirds`"),
    ],
)
def test_mistakes_in_the_arguments(run, line, words):
    assert words in run(line, 2)
