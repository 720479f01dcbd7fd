import csv
import html
import io
import json
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from ppl_em.models import four_outcomes

import ppl_em
from ppl_em.report import display, em_work, posterior_figures, tables
from ppl_em.report.escaping import folded, for_markdown, shortened, width_of
from ppl_em.report.numbers import rounded
from ppl_em.report.page import report_files
from ppl_em.report.saving import document_of

SECTIONS = ["verdict", "model", "estimates", "posterior", "fit", "work", "run"]


def words_in(saved, figure):
    return [text.text for text in ElementTree.parse(saved.folder / "report_figures" / figure).iter() if text.text]


@pytest.mark.parametrize("name", ["four_outcomes", "three_coins", "awkward"])
def test_a_report_is_whole_and_private(saved, name):
    page, markdown = saved(name).read("report.html"), saved(name).read("report.md")
    assert [heading.split()[-1] for heading in re.findall("<h2>(.*)</h2>", page)] == SECTIONS
    assert "could not be shown" not in page
    assert all(source.startswith(("data:", "#")) for source in re.findall(r'(?:src|href)="([^"]*)"', page))
    figures = re.findall(r"\]\((report_figures/.*)\)", markdown)
    assert sorted(saved(name).folder / figure for figure in figures) == sorted(saved(name).folder.glob("*/*"))
    assert all(str(path) not in page for path in (saved(name).folder, ppl_em.__path__[0]))


def test_four_outcomes(saved):
    own = saved("four_outcomes")
    markdown = own.read("report.md")
    assert "fits these counts badly" in markdown and "X² = 77.31 and G² = 84.87 on 2 degrees" in markdown
    assert "z ~ Multinomial(197, [1 − theta, 1, 1 − theta, theta, 1, theta] / 4)" in markdown
    assert "y ~ Merged(z[0] + z[1], z[2], z[3] + z[4], z[5])" in markdown
    assert {"125", "80.1", "18.4"} <= set(words_in(own, "observed_and_expected_counts_of_y.svg"))
    assert {"theta", "EM", "MAP"} <= set(words_in(own, "each_posterior_with_em_and_the_map.svg"))


def test_the_python_call_reproduces_the_results(saved):
    own, names = saved("four_outcomes"), {"data": four_outcomes.example()}
    exec(html.unescape(re.findall("<pre>(.*?)</pre>", own.read("report.html"), re.DOTALL)[-1]), names)
    pd.testing.assert_frame_equal(names["comparison"].table, own.comparison.table)


def test_the_steps_are_plain_em_by_hand(saved):
    (table,) = em_work.steps(saved("four_outcomes").comparison.em)
    theta = 0.5
    for row in (dict(zip(table.header, row, strict=True)) for row in table.rows[1:]):
        z0, z3 = 125 * (1 - theta) / (2 - theta), 20 * theta / (1 + theta)
        theta = (z3 + 34) / (z3 + 34 + z0 + 18)
        assert [float(row[name]) for name in ("E: z[0]", "E: z[3]", "M: theta")] == pytest.approx([z0, z3, theta], 1e-5)
    assert len(table.rows) == 8


def test_three_coins(saved):
    own = saved("three_coins")
    assert "1 of 3 directions is identified" in own.read("report.html")
    assert "EM's end points from 16 starts" in words_in(own, "ems_end_points_on_the_ridge.svg")
    (table,) = em_work.steps(own.comparison.em)
    pi, p, q = map(float, table.rows[0][3:6])
    tails, heads = pi * (1 - p) / (1 - pi * p - (1 - pi) * q), pi * p / (pi * p + (1 - pi) * q)
    share = 0.4 * tails + 0.6 * heads
    by_hand = [tails, heads, share, 0.6 * heads / share, 0.6 * (1 - heads) / (1 - share)]
    assert list(map(float, table.rows[1][1:6])) == pytest.approx(by_hand, 1e-4)


def test_what_was_left_out_is_said(saved):
    assert "said ~ Categorical(p[z])  " in saved("awkward").read("report.md")
    page = saved("awkward").read("report.html")
    assert "does not use remark." in page and "3 of 80 in said" in page and "2 of 80 rows have a weight of zero" in page


def test_users_labels_stay_text(saved):
    own = saved("awkward")
    for text in (own.read("report.html"), own.comparison._repr_html_()):
        assert "<script>" not in text and "&lt;script&gt;" in text and "很满意" in text
    assert "<script>" not in own.read("report.md") and r"\$\\x\$\|[a]\(b)\_%" in own.read("report.md")
    assert {"said = 很满意", "said = très bien", "said = $\\x$|[a](b)_%"} <= set(
        words_in(own, "profiles_of_the_states.svg")
    )
    assert r"\$\textbackslash{}x\$\textbar{}{[}a{]}(b)\_\%" in own.read("table.tex")
    _, first, *rest = csv.reader(io.StringIO(own.read("table.csv")))
    assert first[0].startswith("'=share[") and [row[0] for row in rest[1:]] == list(own.comparison.table.index[2:])
    assert float(first[1]) == own.comparison.table["em"].iloc[0]
    assert json.loads(own.read("result.json"))["coords"]["day"][0].startswith("2024-01-01")


def test_a_figure_that_fails_does_not_cost_the_results(saved, tmp_path, monkeypatch):
    def fail(*_):
        raise RuntimeError("/home/someone/secret")

    monkeypatch.setattr(posterior_figures, "_plotted", fail)
    page = saved("four_outcomes").comparison.save(tmp_path).read_text(encoding="utf-8")
    assert "The posteriors could not be shown" in page and "secret" not in page
    assert ppl_em.load(tmp_path).verdict == saved("four_outcomes").comparison.verdict


def test_each_mode_is_summarised(saved):
    comparison = saved("four_outcomes").comparison
    assert not list(tables.by_mode(comparison))
    one = comparison.modes.loc[0]
    modes = pd.concat({0: one.assign(mass=0.7), 1: one.assign(mass=0.3, mean=0.9)}, names=["mode", "quantity"])
    text = str(replace(comparison, sampled=replace(comparison.sampled, modes=modes)))
    assert re.search(r"Mode 0, with 70% .*Mode 1, with 30% .*theta +0\.900", text, re.DOTALL)


def test_500_parameters_make_a_short_page():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 0.1, shape=500), observed=np.random.default_rng(0).poisson(30, (4, 500)))
    comparison = ppl_em.compare(model, draws=20, chains=1)
    page = report_files(document_of(comparison))["report.html"]
    assert len(page.encode()) < 5e6 and "could not be shown" not in page and "rate[499]" in page
    assert page.count("<img") < 40 and re.sub("<details>.*</details>", "", page, flags=re.DOTALL).count("<tr>") < 50
    assert len(str(comparison).splitlines()) < 80


def test_fits_print_and_display(saved):
    comparison = saved("four_outcomes").comparison
    assert re.search(r"theta +0\.3735 +0\.0537", display.fit_text(comparison.em))
    assert re.search(r"theta +0\.3735", display.fit_text(comparison.map))
    assert "<td>0.0537</td>" in display.fit_html(comparison.em) and "<td>0.3735" in display.fit_html(comparison.map)
    assert "Poor fit." in str(comparison)


@pytest.mark.parametrize(
    "label", ["满" * 60, "a" * 60, "a long question that no one would want to read whole", "a\0\nb"]
)
def test_long_labels_fit(label):
    assert width_of(shortened(label, 20)) <= 20 and shortened(label).isprintable()
    assert all(width_of(line) <= 20 for line in folded(label, 20).splitlines())


def test_a_long_label_keeps_its_index():
    assert shortened("p_How satisfied are you with the service?[2, agree]", 24) == "p_How satisfi…[2, agree]"


def test_markdown_leaves_ordinary_labels_readable():
    assert for_markdown("p_votes[0, yes]") == "p_votes[0, yes]"
    assert for_markdown("_a_ ![b](http://c)") == r"\_a\_ !\[b]\(http\://c)"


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
