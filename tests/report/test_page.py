import base64
import html
import re

import numpy as np
import pandas as pd
import pytest
from ppl_em.models import four_outcomes, hidden_markov, latent_class, three_coins

import ppl_em
from ppl_em.report.numbers import rounded


def report(model, folder):
    page = ppl_em.compare(model, draws=300).save(folder).read_text(encoding="utf-8")
    figures = {
        title: base64.b64decode(data).decode() for data, title in re.findall(r'base64,([^"]+)"[^>]*alt="([^"]+)"', page)
    }
    return page, {html.unescape(title): svg for title, svg in figures.items()}


def test_four_outcomes(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    page, figures = report(four_outcomes.model(four_outcomes.example()), tmp_path)
    assert "posterior agree" in page and "fits these counts badly" in page
    assert all(f">{name}<" in figures["Each posterior, with EM and the MAP"] for name in ("theta", "EM", "MAP"))
    assert "Observed and expected counts" in figures
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)"', page))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["notes.txt", "report.html"]


def test_three_coins(tmp_path):
    page, figures = report(three_coins.model(three_coins.example()), tmp_path)
    assert "1 of 3 directions is identified" in page and "The data determine heads" in page
    assert "end points from 16 starts" in figures["EM's end points on the ridge"]


def test_a_chain_is_pictured_with_its_states(tmp_path):
    _, figures = report(hidden_markov.model(hidden_markov.example()), tmp_path)
    assert all(f">{name}<" in figures["The series and the states of z"] for name in ("EM", "posterior", "state 1"))


def test_users_labels_stay_text(tmp_path):
    data = latent_class.example().replace({"yes": "<script>$\\x$", "no": "否"})
    page, figures = report(latent_class.model(data), tmp_path)
    assert "<script>" not in page and "&lt;script&gt;" in page
    assert "&lt;script&gt;$\\x$" in figures["Each posterior, with EM and the MAP"]


@pytest.mark.parametrize(
    ("estimate", "error", "written"),
    [
        (0.37352575, 0.05365, "0.3735"),
        (1e9 + 0.123456, 0.07, "1000000000.1235"),
        (5.04321e-8, 7e-10, "5.0432e-08"),
        (1e-15, np.nan, "0.0000"),
    ],
)
def test_digits_follow_the_uncertainty(estimate, error, written):
    assert rounded(pd.DataFrame({"em": [estimate], "em_se": [error]}))["EM"][0] == written
