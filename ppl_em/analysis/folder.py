"""Replace a folder's results as a whole, and touch nothing else in it.

The folder lists the files that are ours. New files are written aside, and the earlier ones are kept aside until the
new ones are all in place. At every moment our files in the folder are from one run, and one run is whole: in the
folder or, if the process was killed during the exchange, aside, where `whole_results` finds it.
"""

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

LIST = "ppl_em_files.json"
_DRAFT, _EARLIER = ".ppl_em_draft", ".ppl_em_earlier"


def write_folder(folder: Path, files: Mapping[str, str | bytes]) -> None:
    """`files` maps relative paths, with forward slashes, to their contents."""
    folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder):
        _settle(folder)
        check_folder(folder, files)
        try:
            for name, contents in {**files, LIST: json.dumps(list(files), indent=1) + "\n"}.items():
                _write(folder / _DRAFT / name, contents.encode() if isinstance(contents, str) else contents)
            _keep_earlier(folder)
            _install(folder / _DRAFT, folder)
            # From here on the new results stand.
            (folder / _EARLIER / LIST).unlink()
        finally:
            _settle(folder)


def check_folder(folder: Path, names: Iterable[str]) -> None:
    """Refuse a folder where writing these names would replace a file that is not ours, or results of another kind."""
    ours, names = _listed(folder), list(names)
    # Each kind of result has a record of its own name.
    if records := [name for name in ours if name.endswith(".json") and name not in names and (folder / name).exists()]:
        raise FileExistsError(f"{folder} holds results of another kind ({records[0]}). Choose another folder.")
    for name in names:
        path = folder / name
        if (name not in ours and os.path.lexists(path)) or path.is_dir():
            raise FileExistsError(
                f"{path} is not from an earlier run, and saving would overwrite it. Move it, or choose another folder."
            )


def whole_results(folder: Path) -> Path:
    """Where the last complete run's files are."""
    return folder / _EARLIER if (folder / _EARLIER / LIST).exists() else folder


def _listed(folder: Path) -> list[str]:
    """Our files. A list that was damaged claims none, and no list reaches outside its folder."""
    try:
        names = json.loads((folder / LIST).read_bytes())
        return [name for name in names if not Path(name).anchor and ".." not in Path(name).parts]
    except (FileNotFoundError, ValueError, TypeError):
        return []


def _write(path: Path, contents: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(contents)
        file.flush()
        os.fsync(file.fileno())


def _duplicate(source: Path, target: Path, folder: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, target)
    except OSError:
        # Some file systems have no links. A copy is made aside, so that it appears whole or not at all.
        (folder / _DRAFT).mkdir(exist_ok=True)
        shutil.copyfile(source, spare := folder / _DRAFT / ".copy")
        spare.replace(target)


def _keep_earlier(folder: Path) -> None:
    present = [name for name in _listed(folder) if (folder / name).is_file()]
    for name in present:
        _duplicate(folder / name, folder / _EARLIER / name, folder)
    # The list comes last, since it marks the copy as complete.
    _write(marker := folder / _EARLIER / f".{LIST}", (json.dumps(present, indent=1) + "\n").encode())
    _duplicate(marker, folder / _EARLIER / LIST, folder)


def _install(source: Path, folder: Path) -> None:
    """Each of our files in the folder is on the folder's list throughout."""
    for name in [*_listed(folder), LIST]:
        if not (path := folder / name).is_dir():
            path.unlink(missing_ok=True)
        if path.parent != folder:
            with suppress(OSError):
                path.parent.rmdir()
    if names := _listed(source):
        for name in [LIST, *names]:
            _duplicate(source / name, folder / name, folder)


def _settle(folder: Path) -> None:
    """Undo an exchange that was not finished, and clear away what was aside."""
    if (earlier := whole_results(folder)) != folder:
        _install(earlier, folder)
        (earlier / LIST).unlink()
    for name in (_DRAFT, _EARLIER):
        shutil.rmtree(folder / name, ignore_errors=True)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Two runs take turns, where the system can lock a folder."""
    with ExitStack() as stack:
        with suppress(ImportError, OSError):
            import fcntl

            handle = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, handle)
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield
