"""Each case is a script, since this process has TensorFlow and threads, and so never forks."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.support import read_all

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")

HEAD = """
import os, signal, sys, threading, time
from sparsefx.components.runtime import progress
from sparsefx.components.runtime.forking import can_fork, while_importing
from sparsefx.schemas.errors import SparsefxValueError
"""


def script(code, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", HEAD + code], **pipes, **options)


def printed(code, **options):
    out, log = (process := script(code, **options)).communicate(timeout=300)
    assert process.returncode == 0, log[-3000:]
    return out.splitlines()


def test_the_result_the_progress_and_every_kind_of_failure_come_back():
    code = """
class Printer(progress.Listener):
    def advanced(self, rows): print("advanced", rows)
class Unpicklable(Exception):
    def __init__(self, one, two): super().__init__("two parts")
def work():
    progress.listener().advanced(3)
    return os.getpid()
def fail(error): raise error
print("unflushed")
with progress.listening(Printer()):
    print(while_importing(["colorsys"], work) != os.getpid(), "colorsys" in sys.modules)
mistake = SparsefxValueError("a mistake")
for work in (lambda: fail(mistake), lambda: 1 / 0, lambda: fail(Unpicklable(1, 2))):
    try:
        while_importing([], work)
    except Exception as error:
        print(type(error).__name__, error, len(getattr(error, "__notes__", ())))
print(can_fork())
threading.Thread(target=time.sleep, args=[9], daemon=True).start()
print(can_fork())
"""
    assert printed(code) == [
        *("unflushed", "advanced 3", "True True", "SparsefxValueError a mistake 0"),
        *("ZeroDivisionError division by zero 1", "RuntimeError Unpicklable: two parts 1"),
        *("True", "False"),
    ]


def test_a_signal_to_the_copy_alone_is_an_error_that_names_it():
    code = """
from sparsefx.schemas import SparsefxError
signal.signal(signal.SIGHUP, signal.SIG_DFL)
signal.signal(signal.SIGUSR1, lambda *_: sys.exit(0))
for number in (signal.SIGTERM, signal.SIGKILL, signal.SIGHUP, signal.SIGUSR1):
    try:
        while_importing([], lambda: (os.kill(os.getpid(), number), time.sleep(60)))
    except SparsefxError as error:
        print(str(error).splitlines()[0].partition("was stopped by ")[2])
"""
    assert printed(code) == ["SIGTERM.", "SIGKILL, perhaps for lack of memory.", "SIGHUP.", "a signal."]


@pytest.mark.parametrize("how", ["ctrl-c", "interrupt", "kill"])
def test_the_copy_ends_with_its_parent(how):
    code = """
def work():
    try:
        print(os.getpid(), flush=True)
        # Python acts on a signal that comes just before a sleep only once that sleep ends.
        for _ in range(2000):
            time.sleep(0.1)
    finally:
        print("cleaned up", flush=True)
signal.signal(signal.SIGINT, signal.default_int_handler)
while_importing([], work)
"""
    process = script(code, start_new_session=True)
    copy = int(process.stdout.readline())
    while psutil.Process(process.pid).num_threads() < 2:
        time.sleep(0.01)
    (os.killpg if how == "ctrl-c" else os.kill)(
        process.pid, signal.SIGKILL if how == "kill" else signal.SIGINT
    )
    # The pipes end only when both processes have.
    out, log = process.communicate(timeout=60)
    if how != "kill":
        assert out == "cleaned up\n" and log.endswith("KeyboardInterrupt\n") and not psutil.pid_exists(copy)


def test_a_script_without_a_main_guard_runs_once_and_gets_its_warnings(tmp_path):
    (tmp_path / "rows.csv").write_text("x,y\n1,a\n,\n3,b\n")
    code = """
import warnings
from sparsefx.pipeline import run
print("started")
os.register_at_fork(after_in_parent=lambda: print("forked"))
with warnings.catch_warnings(record=True) as caught:
    run({"input": "rows.csv", "features": {"x": {"kind": "dense"}}}, "out", workers=2)
print(sum("skipped 1 blank row" in str(warning.message) for warning in caught))
"""
    assert printed(code, cwd=tmp_path) == ["started", "forked", "1"]
    assert read_all(tmp_path / "out")["x"].tolist() == [1, 3]
