"""A study's results: its tables, its verdict, and what to beware of."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ppl_em.findings import listed
from ppl_em.studies import parity
from ppl_em.studies.experiment import Experiment
from ppl_em.studies.methods import EM_INTERVALS, METHODS
from ppl_em.studies.plain import rows_of
from ppl_em.studies.replicates import UNVERIFIED
from ppl_em.studies.scores import Sample, mean_and_error, scores

_PARITY_COLUMNS = ["verdict", "quantity", "coverage_gap", "coverage_gap_mcse", "width_ratio", "width_ratio_mcse"]
# A few replications look mislabelled by chance where states overlap.
_NOTED_FROM = {"troubled": 0.0, "unaligned": 0.0, "mislabelled": 0.1}
_CAUTIONS = {
    "troubled": "the chains failed their checks. They are scored all the same",
    "unaligned": "it did not give every parameter, so its labels could not be aligned with the truth's",
    "mislabelled": "the states look exchanged, and no symmetry of the model undoes that. Its errors include this",
}


@dataclass(frozen=True)
class Study:
    """
    Attributes
    ----------
    table
        By `size`, `method` and `quantity`: `truth`, `identified`, `bias`, `rmse`, `coverage`, `coverage_if_given`,
        `width`, `no_interval`, `unbounded`, `failure_rate` and `passes`, each measure with its `..._mcse`. A failure
        or a missing interval counts against `coverage`, and is left out of `coverage_if_given`.
    times
        By `size` and `method`: the `seconds` of one fit, and `seconds_mcse`. They alone differ from run to run.
    parity
        By `method` and `size`: whether that EM interval is "as good" as the posterior's, "worse" or "undecided".
    results
        By `size`, `method`, `replication` and `quantity`: `estimate`, `lower` and `upper`, under the truth's labels.
    failures
        By `size`, `method` and `replication`: the `cause` of each failure.
    """

    table: pd.DataFrame
    times: pd.DataFrame
    parity: pd.DataFrame
    results: pd.DataFrame = field(repr=False)
    failures: pd.DataFrame
    notes: list[str]
    unit: str
    settings: dict[str, Any]

    def _verdicts(self) -> dict[str, pd.Series]:
        return {
            str(name): own.droplevel("method") for name, own in self.parity["verdict"].groupby("method", sort=False)
        }

    @property
    def as_good_from(self) -> dict[str, int | None]:
        """For each EM interval, the least size from which it is as good as the posterior's; None if there is none."""
        return {method: parity.as_good_from(own) for method, own in self._verdicts().items()}

    @property
    def verdict(self) -> str:
        sentences = [parity.sentence(method, own, self.unit) for method, own in self._verdicts().items()]
        return " ".join(sentences) or (
            "No intervals are ranked. That takes the posterior, an EM interval, and a quantity that is identified."
        )

    def as_record(self) -> dict[str, Any]:
        """Plain data for JSON."""
        tables = {name: rows_of(getattr(self, name)) for name in ("table", "times", "parity", "failures")}
        return (
            self.settings
            | {"unit": self.unit, "verdict": self.verdict, "as_good_from": self.as_good_from, "notes": self.notes}
            | tables
        )

    def save(self, folder: str | PathLike[str], title: str = "", command: str = "") -> Path:
        """Write the report as HTML and Markdown, with CSV and JSON files, and return the page's path."""
        from ppl_em.report.study_page import write_study

        return write_study(self, Path(folder), title, command)

    def _repr_html_(self) -> str:
        from ppl_em.report.study_page import study_fragment

        return study_fragment(self)

    def __repr__(self) -> str:
        from ppl_em.report.study_page import study_text

        return study_text(self)


def summarise(
    experiments: Sequence[Experiment], records: Sequence[list[dict[str, Any]]], unit: str, seed: int, notices: list[str]
) -> Study:
    """`records` has, for each experiment, each replication's record by method."""
    replication = experiments[0].replication
    samples = {
        (experiment, name): Sample.of([record[name] for record in own], experiment.truth)
        for experiment, own in zip(experiments, records, strict=True)
        for name in replication.methods
    }
    tables, results, times, failures = {}, {}, {}, {}
    for (experiment, name), sample in samples.items():
        alike = [own for (_, other), own in samples.items() if other == name]
        given = np.any([~np.isnan(own.estimate).all(axis=0) for own in alike], axis=0)
        # A user's method is scored on the quantities that it ever gave.
        kept = experiment.scored & (given | (name in METHODS) | (not given.any()))
        bounded = np.any([own.has_interval.any(axis=0) for own in alike], axis=0) | (
            name in (*EM_INTERVALS, "posterior")
        )
        columns = {"truth": sample.truth, "identified": experiment.identified} | scores(
            sample, experiment.identified, bounded
        )
        key, labels = (experiment.size, name), pd.Index(experiment.labels, name="quantity")
        tables[key] = pd.DataFrame(columns, labels)[kept]
        results[key] = pd.DataFrame(
            {part: getattr(sample, part)[:, kept].ravel() for part in ("estimate", "lower", "upper")},
            pd.MultiIndex.from_product([range(len(sample.records)), labels[kept]], names=["replication", "quantity"]),
        )
        times[key] = tuple(map(float, mean_and_error(sample.records["seconds"].to_numpy(float))))
        failures[key] = sample.records.query("failure != ''")["failure"].rename_axis("replication").to_frame("cause")
    names = ["size", "method"]
    settings = {"sizes": [own.size for own in experiments], "methods": list(replication.methods), "seed": seed}
    return Study(
        pd.concat(tables, names=names),
        pd.DataFrame(times.values(), pd.MultiIndex.from_tuples(times, names=names), ["seconds", "seconds_mcse"]),
        _parity(samples, replication.settings.prob),
        pd.concat(results, names=names),
        pd.concat(failures, names=names),
        [*notices, *_notes(experiments, samples)],
        unit,
        settings | {"replications": len(records[0])} | asdict(replication.settings),
    )


def _parity(samples: dict[tuple[Experiment, str], Sample], prob: float) -> pd.DataFrame:
    rows = [
        {"method": name, "size": experiment.size} | parity.judged(sample, posterior, prob, which, experiment.labels)
        for method in EM_INTERVALS
        for (experiment, name), sample in samples.items()
        if name == method
        and (posterior := samples.get((experiment, "posterior"))) is not None
        and (which := experiment.scored & experiment.identified).any()
    ]
    return pd.DataFrame(rows, columns=["method", "size", *_PARITY_COLUMNS]).set_index(["method", "size"])


def _notes(experiments: Sequence[Experiment], samples: dict[tuple[Experiment, str], Sample]) -> Iterator[str]:
    if loose := list(dict.fromkeys(own.labels[i] for own in experiments for i in np.flatnonzero(~own.identified))):
        yield f"Data of this design cannot determine {listed(loose)}, so no method is scored there."
    if not all(own.is_verified for own in experiments):
        yield UNVERIFIED
    for name in experiments[0].replication.methods:
        records = pd.concat([sample.records for (_, own), sample in samples.items() if own == name])
        if len(causes := records.query("failure != ''")["failure"]):
            yield f"`{name}` failed in {len(causes):,} of {len(records):,} replications. One cause: {causes.mode()[0]}."
        for caution, account in _CAUTIONS.items():
            if (count := int((records["caution"] == caution).sum())) > _NOTED_FROM[caution] * len(records):
                yield f"In {count:,} of {len(records):,} replications of `{name}`, {account}."
