"""Progress bars, closed pipes and Ctrl-C."""

import io
import os
import signal
import subprocess
import sys

import pytest

from ppl_em.cli.feedback import progress_bars
from ppl_em.progress import stage, tracked

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and pipes")
COMMAND = [sys.executable, "-m", "ppl_em"]


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_only_on_a_terminal_and_is_erased(monkeypatch, capsys, is_terminal):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("FORCE_COLOR", "1")
    with progress_bars():
        with stage("[outer]") as report:
            assert list(tracked("ab", "inner", 2)) == ["a", "b"]
        report(1)
    shown = screen.getvalue()
    assert capsys.readouterr().out == ""
    if is_terminal:
        assert "[outer]" in shown and "inner" in shown and "outer" not in shown.rpartition("\x1b[2K")[2]
    else:
        assert shown == ""


@posix
@pytest.mark.parametrize("words", [["list"], ["--help"]])
def test_a_closed_pipe_is_quiet(words):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, *words], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@posix
@pytest.mark.parametrize(
    "body",
    [
        "wait()",
        "try: wait()\nexcept BaseException as error: raise ImportError from error",
        "class Slow:\n    __del__ = lambda self: wait()\nSlow()\ntime.sleep(60)",
    ],
    ids=["passed on", "turned into another error", "swallowed"],
)
def test_ctrl_c_during_an_import_gives_one_line(tmp_path, body):
    (tmp_path / "slow.py").write_text(f"import time\ndef wait():\n    print('ready'); time.sleep(60)\n{body}")
    with subprocess.Popen(
        [*COMMAND, "fit", tmp_path / "slow.py"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stderr.readline() == "ready\n"
        process.send_signal(signal.SIGINT)
        assert (process.wait(30), process.stderr.read()) == (130, "ppl-em: interrupted\n")
