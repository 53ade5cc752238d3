"""Odd things that a run does, which must neither end its worker nor make it wait for ever."""

import errno
import os
import signal
import sys
import time
from types import SimpleNamespace

import pytest

from sentlm.sweep.script import process
from sentlm.sweep.store import artifacts
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.settings import Resources
from sentlm.sweep.worker import failures
from sentlm.sweep.worker.messages import AssignedRun, Assignment, Setup
from sentlm.sweep.worker.ranks import Ranks


def test_death_by_a_signal_that_has_no_name():
    assert failures.from_exit(-40)["summary"] == "crashed with signal 40"
    assert failures.from_exit(-signal.SIGSEGV)["summary"] == "crashed with SIGSEGV"


@pytest.mark.parametrize(
    ("status", "said"), [(255, "exited with status 255 and no result"), (139, "crashed with SIGSEGV")]
)
def test_the_exit_status_of_a_rank(tmp_path, status, said):
    assignment = Assignment(Setup(target="s", resources=Resources()), [AssignedRun("a1", attempt=1)])
    ranks = Ranks(Store(tmp_path), assignment, ["sh", "-c", f"exit {status}"], ())
    answer = None
    while answer is None:
        answer = ranks.poll(0.1)
    assert answer.ending["summary"] == said


@pytest.mark.parametrize(
    "error", [OSError(errno.ENOSPC, "No space left on device"), UnicodeEncodeError("ascii", "é", 0, 1, "not ASCII")]
)
def test_a_program_goes_on_when_its_output_cannot_be_logged(tmp_path, monkeypatch, error):
    def refuse(text):
        raise error

    monkeypatch.setattr(process, "sys", SimpleNamespace(stdout=SimpleNamespace(write=refuse)))
    more_than_a_pipe_holds = "for _ in range(2000): print('x' * 200)"
    program = process.Process([sys.executable, "-S", "-c", more_than_a_pipe_holds], tmp_path, "chatty")
    deadline = time.monotonic() + 60
    assert program.wait(lambda: time.monotonic() > deadline, lambda: None) == 0


def test_a_named_pipe_in_an_artifact(tmp_path):
    (tmp_path / "vectors").write_bytes(b"1234")
    os.mkfifo(tmp_path / "pipe")
    assert artifacts.seal(tmp_path) == artifacts.Size(files=2, bytes=4)
