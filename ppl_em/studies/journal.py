"""Keep each finished replication on disk, so that a study can go on from where it was stopped."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ppl_em.errors import ModelError
from ppl_em.findings import listed

FOLDER = "journal"
# Kernels that were just compiled and kernels from the cache differ in the last digits.
_SAME_NUMBER = 1e-7


class Journal:
    """A file of JSON lines: what the replications depend on, and then one line for each. It is only ever added to."""

    def __init__(self, path: Path | None, settings: dict[str, Any]) -> None:
        self._path, self._settings = path, json.loads(json.dumps(settings))
        self.records: dict[int, Any] = {}
        text = path.read_bytes() if path is not None and path.exists() else b""
        # A kill may have cut the last line short. It is ended before more is added, and never read.
        self._torn, lines = text[-1:] not in (b"", b"\n"), list(_whole_lines(text.split(b"\n")))
        self._is_new = not lines
        if text and (lines or not _OPENING.startswith(text[: len(_OPENING)])):
            self._check(lines[0] if lines else {})
        self.records = {line["index"]: line["record"] for line in lines if line.keys() == {"index", "record"}}

    def _check(self, first: dict[str, Any]) -> None:
        found = first.get("settings", {})
        if differing := [name for name, ours in self._settings.items() if not _same(ours, found.get(name))]:
            cause = f"is from a study that differs in its {listed(differing)}" if found else "is not a study's journal"
            raise ModelError(f"{self._path} {cause}. Choose another folder, or delete that file to start again.")

    def add(self, indices: Iterable[int], record: Any) -> None:
        lines = [{"index": index, "record": record} for index in indices]
        self.records |= {line["index"]: record for line in lines}
        if self._path is not None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            opening = [{"settings": self._settings}] * self._is_new
            with self._path.open("a", encoding="ascii") as file:
                file.write("\n" * self._torn + "".join(json.dumps(line) + "\n" for line in opening + lines))
            self._torn = self._is_new = False


_OPENING = b'{"settings"'


def _whole_lines(lines: list[bytes]) -> Iterable[dict[str, Any]]:
    for line in lines:
        with suppress(ValueError):
            if isinstance(parsed := json.loads(line), dict):
                yield parsed


def _same(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, list):
        return isinstance(theirs, list) and len(ours) == len(theirs) and all(map(_same, ours, theirs))
    if isinstance(ours, float) and isinstance(theirs, float):
        return bool(np.isclose(ours, theirs, rtol=_SAME_NUMBER, atol=1e-10, equal_nan=True))
    return bool(ours == theirs)
