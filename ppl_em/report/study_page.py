"""A study as a report, in a notebook, and as text."""

from collections.abc import Iterator
from pathlib import Path

from ppl_em.findings import listed
from ppl_em.report import study_figures, study_tables
from ppl_em.report.display import as_text
from ppl_em.report.document import Block, Document, Items, Table, Text, attempted, some_of
from ppl_em.report.drawing import drawing
from ppl_em.report.page import fragment
from ppl_em.report.result_folder import noted, reproduced_by, spreadsheet, write_results
from ppl_em.studies.parity import RULE
from ppl_em.studies.study_result import Study

TABLES = ("table", "times", "parity", "failures")
_MOST_SHOWN, _MOST_ROWS, _MOST_CAUSES = 60, 3000, 10
_KEY = "Monte Carlo errors are in brackets. A failed fit or a missing interval counts against coverage."
_ACCOUNTS = {
    "em": "Accelerated EM, from its usual starts.",
    "plain_em": "EM with no acceleration, from the same starts.",
    "wald": "Accelerated EM, with Wald's {prob:.0%} interval kept inside the support.",
    "profile": "Accelerated EM, with the {prob:.0%} profile likelihood interval.",
    "bootstrap": "Accelerated EM, with the {prob:.0%} percentile interval of {bootstrap:,} refits.",
    "map": "The posterior mode, found by EM with the priors.",
    "posterior": "The mean and the {prob:.0%} interval of equal tails, from {chains} chains of {draws:,} draws.",
}


def _verdict(study: Study) -> list[Block]:
    settled = study.as_good_from.values()
    style = "plain" if not settled else "good" if all(settled) and not study.notes else "caution"
    return [Text(study.verdict, style), *noted(study.notes)]


def _measures(study: Study, most: int) -> Table:
    cells = study_tables.measures(study)
    rest = some_of(most, len(cells), "rows, and the full table has them all")
    return Table.of(cells.head(most), caption=_KEY + rest, shown=_MOST_SHOWN)


def _brief(study: Study) -> list[Block]:
    return [_measures(study, _MOST_SHOWN), Table.of(study_tables.cost_cells(study)), *_verdict(study)]


def study_text(study: Study) -> str:
    return as_text(_brief(study))


def study_fragment(study: Study) -> str:
    return fragment(_brief(study))


def _failures(study: Study) -> Iterator[Block]:
    causes = study.failures.groupby(["method", "cause"]).size().sort_values(ascending=False, kind="stable")
    if len(causes):
        items = [(f"{method}, {count:,}:", f"{cause}.") for (method, cause), count in causes.head(_MOST_CAUSES).items()]
        yield Items(items, "Why fits failed")


def _design(study: Study) -> Iterator[Block]:
    settings = study.settings
    sizes = listed([f"{size:,}" for size in settings["sizes"]], 20)
    yield Text(
        f"{settings['replications']:,} data sets were drawn at each of {sizes} {study.unit}, with the seed "
        f"{settings['seed']}. Every method was applied to the same ones, and its labels were then aligned with the "
        "truth's. Covariates, levels and priors are the same in all the data sets of a size."
    )
    yield Items(
        [(f"{name}:", _ACCOUNTS.get(name, "Your own function.").format(**settings)) for name in settings["methods"]]
    )


def write_study(study: Study, folder: Path, title: str, command: str) -> Path:
    gaps = "The gap is EM's coverage less the posterior's, and the ratio is of their mean widths. " + RULE
    parity = [Table.of(study_tables.parity_cells(study), caption=gaps)] if len(study.parity) else []
    with drawing():
        sections: dict[str, list[Block]] = {
            "The verdict": [*_verdict(study), *parity],
            "Accuracy": attempted("The measures", study_figures.accuracy, study),
            "Cost": [
                *attempted("The costs", study_figures.cost, study),
                Table.of(study_tables.cost_cells(study), "The cost of one fit"),
                *_failures(study),
            ],
            "All the measures": [_measures(study, _MOST_ROWS)],
            "The design": [*_design(study), *reproduced_by(command)],
        }
    files = {f"{name}.csv": spreadsheet(getattr(study, name)) for name in TABLES}
    return write_results(folder, Document(title or "Simulation study", sections), files, "study", study.as_record())
