"""How a command's words become models and options, shown on a command that fits nothing."""

import shlex
import sys

import click
import cloudpickle
import pytest

from ppl_em import DataWarning
from ppl_em.analysis.source import Source
from ppl_em.cli import options
from ppl_em.cli.commands import ppl_em
from ppl_em.cli.main import main
from ppl_em.cli.model_command import ModelCommand

OWN = """
from typing import Literal

def model(data, *, seed: int = 1, K: int = 2, cuts: list[float] = [], tied: bool = True, side: Literal["a", "b"] = "a"):
    return len(data) * K
"""


@pytest.fixture
def parse(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(OWN)
    (tmp_path / "t.csv").write_text('a,b,"c, d"\n1,2,3\n')

    def parse(line, **settings):
        runs = []

        @click.command("probe", cls=ModelCommand, **settings)
        @options.table
        @options.seed
        @options.as_json
        def probe(run):
            runs.append(run)

        monkeypatch.setitem(ppl_em.commands, "probe", probe)
        assert main(["probe", "--data", "t.csv", *shlex.split(line)]) == 0
        return runs[0]

    return parse


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("mixture", {}),
        ("mixture --columns a b", {"columns": ["a", "b"]}),
        ("--columns a,b mixture", {"columns": ["a", "b"]}),
        ("--columns=a b --json mixture --columns raters", {"columns": ["a", "b", "raters"]}),
        ("--columns raters mixture --components=3", {"columns": ["raters"], "components": 3}),
        ("--weights raters mixture", {}),
        ("mixture --columns a 'c, d'", {"columns": ["a", "c, d"]}),
        (r"mixture --columns 'a,c\, d'", {"columns": ["a", "c, d"]}),
        ("zero_inflated --zero-covariates", {"zero_covariates": []}),
        ("--no-tied own.py --cuts -1.5 2,3 --K 4 --side B", {"tied": False, "cuts": [-1.5, 2, 3], "K": 4, "side": "b"}),
    ],
)
def test_only_the_options_given_reach_the_model(parse, line, expected):
    assert parse(line).inputs()["options"] == expected


def test_a_models_option_with_the_name_of_the_commands(parse, capsys):
    inputs = parse("own.py --seed 5 --model-seed 7").inputs()
    assert (inputs["seed"], inputs["options"], capsys.readouterr().err) == (5, {"seed": 7}, "")
    assert parse("own.py --seed 5").inputs()["options"] == {} and "--model-seed" in capsys.readouterr().err


def test_several_models_and_a_range(parse):
    run = parse("latent_class mixture --classes 1-6 --components 2 --columns a", several=True, ranges=True)
    assert {model.name: run.inputs(model)["options"] for model in run.models} == {
        "latent_class": {"classes": range(1, 7), "columns": ["a"]},
        "mixture": {"components": 2, "columns": ["a"]},
    }


def test_the_command_line_repeats_the_run(parse):
    assert parse("mixture --columns 'c, d'").command_line == "ppl-em probe --data t.csv mixture --columns 'c, d'"


def test_notices_about_the_file_are_kept_with_the_result(parse, tmp_path):
    (tmp_path / "t.csv").write_text("Our survey\na,b\n1,2\n")
    with pytest.warns(DataWarning):
        inputs = parse("own.py").inputs()
    notices = Source(inputs["model"], {}, inputs["data"]).build(inputs["data"])[1]
    assert len(notices) == 1 and "Our survey" in notices[0]


def test_a_users_model_can_be_sent_to_a_worker(parse, monkeypatch):
    inputs = parse("own.py").inputs()
    sent = cloudpickle.dumps(inputs["model"])
    with monkeypatch.context() as worker:
        worker.delitem(sys.modules, "ppl_em_user_own")
        assert cloudpickle.loads(sent)(inputs["data"], K=3) == 3


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("compaer", "Did you mean 'compare'"),
        ("fit", "Name a model"),
        ("fit mixture --componets 2", "'--components'"),
        ("fit mixture --components 1-6", "not a valid integer"),
        ("fit mixture --fail-on poorfit", "poor_fit"),
        ("fit linkage --data 125 18 20 34", "after --values"),
        ("fit linkage --data 1,2 --values 1 2", "not both"),
        ("fit linkage --sheet 2", "--sheet is for reading a file"),
    ],
)
def test_mistakes_in_the_arguments(capsys, line, cause):
    assert main(line.split()) == 2
    out, err = capsys.readouterr()
    assert out == "" and cause in err
