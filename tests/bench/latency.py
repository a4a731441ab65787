"""From the call that proves a fault to the error on stderr, under `lockstep run`."""

import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from bench.support.figures import report
from e2e.product import LOCKSTEP, STEPS_SOURCE, compile_for_stand_in
from shim.harness import GPULESS

RUNS = 20
RANKS = 3


def measure(program, trace):
    command = [LOCKSTEP, "run", "--on-fault", "abort", "--trace-dir", trace, "--", GPULESS]
    # The job is held for a random time, so that the fault falls anywhere between two polls.
    delay_us = random.randrange(300_000, 400_000)
    command += [program, str(RANKS), "9", "skip", str(delay_us)]
    job = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    next(line for line in job.stderr if line.startswith("lockstep: error: rank 1 skipped"))
    printed_at = time.time()
    entered_at = min(float(line.split()[1]) for line in job.communicate()[0].splitlines())
    return 1000 * (printed_at - entered_at)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        program = compile_for_stand_in(STEPS_SOURCE, Path(folder))
        times = [measure(program, Path(folder, str(run))) for run in range(RUNS)]
    beside = f"median {statistics.median(times):.0f} ms of {RUNS} runs"
    worst = max(times)
    report("proven fault reported in at most", f"{worst:.0f} ms", beside, "250 ms", worst <= 250)
