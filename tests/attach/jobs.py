"""Starts jobs without lockstep, and attaches to them."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

from e2e.product import LOCKSTEP, PYTHON, descendants, free_port
from shim.harness import PATIENCE_S, wait_for

PROGRAMS = Path(__file__).parent / "programs"


def lockstep(*words, wrapper=()):
    command = [str(word) for word in (*wrapper, LOCKSTEP, *words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)


def attach(*words):
    """The JSON report, or None while there is no rank yet."""
    watch = [] if any(str(word).startswith("--watch=") for word in words) else ["--watch=200ms"]
    done = lockstep("attach", "--format", "json", *watch, *words)
    if "no rank runs" in done.stderr:
        return None
    assert done.stderr == ""
    report = json.loads(done.stdout)
    assert done.returncode == (report["verdict"] == "fault")
    return report


def await_report(condition, *words):
    return wait_for(lambda: (report := attach(*words)) and condition(report) and report)


def kill_tree(pid):
    for each in [pid, *descendants(pid)]:
        with contextlib.suppress(ProcessLookupError):
            os.kill(each, signal.SIGKILL)


class Nursery:
    """Starts PyTorch jobs that share one import."""

    def __init__(self, wrapper=()):
        variables = {**os.environ, "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
        self.process = subprocess.Popen(
            [*wrapper, PYTHON, PROGRAMS / "nursery.py"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=variables,
        )

    def start(self, script, ranks, folder, **variables):
        """Gives the launcher's pid."""
        folder.mkdir(parents=True, exist_ok=True)
        job = {"script": str(script), "ranks": ranks, "folder": str(folder), "port": free_port()}
        print(json.dumps({**job, "variables": variables}), file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline())

    def close(self):
        kill_tree(self.process.pid)
        self.process.communicate()
