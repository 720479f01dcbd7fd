"""What we tell users about an estimate."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

# Most important first.
KINDS = (
    "not_converged",
    "not_identified",
    "degenerate",
    "poor_fit",
    "multimodal",
    "sampler_trouble",
    "ambiguous_labels",
    "boundary",
    "local_optima",
    "prior_sensitive",
    "skewed",
)


@dataclass(frozen=True)
class Finding:
    """One reason for caution: its kind, a plain account with the evidence, and the quantities concerned."""

    kind: str
    message: str
    quantities: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


def ranked(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: KINDS.index(finding.kind))


def listed(names: Sequence[str], most: int = 6) -> str:
    """Join names into a phrase, counting those past `most`."""
    names = list(names)
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
