"""Exceptions that end a process are reported, and nothing else about its end changes."""

import importlib.util
import json

import pytest

PRELUDE = """\
import os, sys, probe
if os.environ["WATCH"]: assert probe.library.probe_watch()
def load(path):
    for index in [3]:
        [][index]
"""
EMPTY_SAMPLE = ("IndexError", "list index out of range")

# As in PyTorch 2.1, which opens no file and so raises the fewest audit events.
SPAWN = """
    import sys, traceback
    def _wrap(fn, i, args):
        try:
            fn(*args)
        except KeyboardInterrupt:
            pass
        except Exception:
            traceback.format_exc()
            sys.exit(1)
"""


def reports(python, body, *options, stdin=""):
    job = python.write("job.py", PRELUDE + body)
    plain = python.run(*options, job, stdin=stdin, WATCH="")
    watched = python.run(*options, job, stdin=stdin, WATCH="1")
    assert (watched.returncode, watched.stderr) == (plain.returncode, plain.stderr)
    return [json.loads(line) for line in watched.stdout.splitlines()]


def summaries(found):
    return [(report["type"], report["message"]) for report in found]


def test_an_uncaught_exception_has_its_traceback_and_labels(python):
    # The hook never returns to Python, like a teardown that hangs.
    body = "sys.excepthook = lambda *_: os._exit(9)\ntry: load('a.bin')\nfinally: pass\n"
    (report,) = reports(python, body)
    assert summaries([report]) == [EMPTY_SAMPLE]
    assert [(frame["function"], frame["line"]) for frame in report["frames"]] == [
        ("load", 5),
        ("<module>", 7),
    ]
    assert report["labels"] == [[0, "index", 3], [0, "path", "a.bin"]]
    assert report["spawn_index"] is None


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("import signal; signal.raise_signal(signal.SIGINT)", ("KeyboardInterrupt", "")),
        ("raise ValueError('é' * 5000)", ("ValueError", "é" * 1024)),
        ("class Mute(Exception): __str__ = None\nraise Mute", ("Mute", "")),
    ],
    ids=["interrupt", "long", "unprintable"],
)
def test_awkward_exceptions(python, body, expected):
    assert summaries(reports(python, body)) == [expected]


def test_exceptions_that_do_not_end_the_process_are_ignored(python):
    body = """
import ctypes, threading, traceback
try: load("handled")
except IndexError: traceback.print_exc()
thread = threading.Thread(target=load, args=("thread",))
thread.start()
thread.join()
ctypes.pythonapi.PyRun_SimpleString(b"load('printed by an extension')")
sys.exit(3)
"""
    assert reports(python, body) == []


def test_errors_at_the_interactive_prompt_are_ignored(python):
    assert reports(python, "", "-i", stdin="load('typed')\n") == []


def test_the_jobs_own_audit_hook_still_hears_of_the_exception(python):
    body = """
sys.addaudithook(lambda event, _: event == "sys.excepthook" and print("heard", file=sys.stderr))
load("a.bin")
"""
    assert summaries(reports(python, body)) == [EMPTY_SAMPLE]


def test_workers_report_what_their_wrappers_catch(python):
    python.write_torch("multiprocessing/spawn.py", SPAWN)
    body = """
import multiprocessing
from torch.multiprocessing.spawn import _wrap
def work(method, target, *args):
    worker = multiprocessing.get_context(method).Process(target=target, args=args)
    worker.start()
    worker.join()
    print(worker.exitcode, file=sys.stderr)
if __name__ == "__main__":
    work("spawn", _wrap, load, 2, ["a.bin"])
    work("fork", load, "b.bin")
    work("fork", _wrap, sys.exit, 0, [4])
"""
    wrapped, plain = reports(python, body)
    assert summaries([wrapped, plain]) == [EMPTY_SAMPLE] * 2
    assert [frame["function"] for frame in wrapped["frames"]] == ["load", "_wrap"]
    assert [frame["function"] for frame in plain["frames"]] == ["load", "run", "_bootstrap"]
    assert (wrapped["spawn_index"], plain["spawn_index"]) == (2, None)


def test_a_worker_of_the_real_torch_spawn(current_python):
    if importlib.util.find_spec("torch") is None:
        pytest.skip("PyTorch is not installed")
    body = """
import torch.multiprocessing
def work(rank):
    if rank == 1: load("a.bin")
if __name__ == "__main__":
    torch.multiprocessing.start_processes(work, nprocs=2, start_method="fork")
"""
    result = current_python.run(current_python.write("job.py", PRELUDE + body), WATCH="1")
    worker, parent = map(json.loads, result.stdout.splitlines())
    assert (summaries([worker]), worker["spawn_index"]) == ([EMPTY_SAMPLE], 1)
    assert [name for _, name, _ in worker["labels"]] == ["index", "path"]
    assert (parent["type"], parent["spawn_index"]) == ("ProcessRaisedException", None)
