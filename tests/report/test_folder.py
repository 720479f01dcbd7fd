"""However a save ends, one run is whole, and nothing else in the folder is touched."""

import itertools
import json
import os
import shutil
from functools import partial

import pytest

from ppl_em.analysis.folder import LIST, whole_results, write_folder

OLD = {"report.html": "old", "table.csv": "old", "figures/a.svg": "old", "figures/stale.svg": "old"}
NEW = {"report.html": "new", "table.csv": "new", "figures/a.svg": "new", "fresh.nc": "new"}
THEIRS = {"notes.txt": "mine", "figures/mine.svg": "mine"}
_CHANGES = ("link", "unlink", "mkdir", "rmdir", "fsync", "replace")


def contents(folder, hidden=False):
    paths = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    return {name: path.read_text() for name, path in paths.items() if name != LIST and (hidden or name[0] != ".")}


def prepared(folder):
    write_folder(folder, OLD)
    for name, text in THEIRS.items():
        (folder / name).write_text(text)
    return folder


def around_each_change(monkeypatch, act):
    """Call `act` before and after each call that changes the file system."""
    busy = False

    def watched(call, *arguments, **options):
        nonlocal busy
        if busy:
            return call(*arguments, **options)
        busy = True
        try:
            act()
            result = call(*arguments, **options)
            act()
            return result
        finally:
            busy = False

    for name in _CHANGES:
        monkeypatch.setattr(os, name, partial(watched, getattr(os, name)))


@pytest.fixture(params=["links", "no links"], autouse=True)
def file_system(request, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "fsync", lambda _: None)
    if request.param == "no links":
        monkeypatch.setattr(os, "link", refuse)


def test_a_save_replaces_our_files_alone(tmp_path):
    write_folder(prepared(tmp_path), NEW)
    assert contents(tmp_path, hidden=True) == NEW | THEIRS


def test_an_interrupt_at_any_point_leaves_one_run(tmp_path, monkeypatch):
    outcomes = []
    for stop in itertools.count():
        folder, calls = prepared(tmp_path / str(stop)), itertools.count()

        def interrupt(stop=stop, calls=calls):
            if next(calls) == stop:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            around_each_change(patch, interrupt)
            try:
                write_folder(folder, NEW)
                break
            except KeyboardInterrupt:
                outcomes.append(contents(folder))
    assert OLD | THEIRS in outcomes and all(outcome in (OLD | THEIRS, NEW | THEIRS) for outcome in outcomes)


@pytest.mark.parametrize("earlier", [True, False])
def test_a_kill_at_any_point_leaves_one_run_and_the_next_save_works(tmp_path, monkeypatch, earlier):
    folder, left = prepared(tmp_path / "out") if earlier else tmp_path / "out", []
    folder.mkdir(exist_ok=True)
    theirs = THEIRS if earlier else {}
    with monkeypatch.context() as patch:
        # A killed process leaves the folder just as it is at that moment.
        around_each_change(patch, lambda: left.append(shutil.copytree(folder, tmp_path / str(len(left)))))
        write_folder(folder, NEW)
    assert any(whole_results(copy) != copy for copy in left)
    for copy in left:
        assert not {"old", "new"} <= set(contents(copy).values())
        ours = {name: text for name, text in contents(whole_results(copy)).items() if text != "mine"}
        assert ours in (OLD if earlier else {}, NEW)
        write_folder(copy, {"report.html": "next"})
        assert contents(copy, hidden=True) == {"report.html": "next"} | theirs


def test_a_users_file_with_one_of_our_names_is_not_overwritten(tmp_path):
    (tmp_path / "table.csv").write_text("mine")
    with pytest.raises(FileExistsError, match=r"table\.csv is not from an earlier run"):
        write_folder(tmp_path, NEW)
    assert [path.name for path in tmp_path.iterdir()] == ["table.csv"] and contents(tmp_path) == {"table.csv": "mine"}


def test_the_list_cannot_claim_files_outside_the_folder(tmp_path):
    (outside := tmp_path / "outside.txt").write_text("mine")
    (prepared(tmp_path / "out") / LIST).write_text(json.dumps([*OLD, "../outside.txt", str(outside)]))
    write_folder(tmp_path / "out", NEW)
    assert outside.read_text() == "mine"
