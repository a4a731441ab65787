"""How long `lockstep attach` takes over a hung job, beside `py-spy dump` on each of its ranks."""

import argparse
import resource
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from attach.jobs import Nursery, await_report
from bench.support.figures import report, spread
from e2e.product import LOCKSTEP, PYTHON, descendants

JOB = Path(__file__).parent / "programs/hung_after_training.py"
PY_SPY = Path(PYTHON).parent / "py-spy"


def measure(commands):
    """Seconds on the clock, and of CPU."""
    start, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
    for command in commands:
        subprocess.run([str(word) for word in command], stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return time.monotonic() - start, cpu


def compare(launcher, runs):
    ranks = descendants(launcher)
    tools = {
        "lockstep attach": [[LOCKSTEP, "attach", launcher]],
        "py-spy dump": [[PY_SPY, "dump", "--pid", pid] for pid in ranks],
        "py-spy dump --native": [[PY_SPY, "dump", "--native", "--pid", pid] for pid in ranks],
    }
    for name, commands in tools.items():
        seconds, cpu = zip(*(measure(commands) for _ in range(runs)))
        beside = f"{spread(seconds)}, with {statistics.median(cpu):.2f} s of CPU"
        target = "3 s" if name == "lockstep attach" else ""
        median = statistics.median(seconds)
        report(f"{name}, {len(ranks)} ranks", f"{median:.2f} s", beside, target, median <= 3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=8)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    nursery = Nursery()
    try:
        with tempfile.TemporaryDirectory() as folder:
            launcher = nursery.start(JOB, options.ranks, Path(folder))
            await_report(
                lambda it: it["verdict"] == "suspect" and it["collectives"] >= 1999 * options.ranks,
                launcher,
            )
            compare(launcher, options.runs)
    finally:
        nursery.close()
