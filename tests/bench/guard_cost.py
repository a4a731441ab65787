"""Time that --guard adds to a Gloo call of several ranks, beside TORCH_DISTRIBUTED_DEBUG=DETAIL.

The jobs take turns, and each counts as the median of its batches. The guard's figure includes all
else that lockstep does. `guard_cost.py RANKS ROUNDS` changes the size.
"""

import random
import statistics
import sys
import tempfile
from pathlib import Path

from bench.support.figures import report, spread
from bench.support.jobs import PROGRAMS, WITHOUT_SHIM, workers
from e2e.product import LOCKSTEP, PYTHON

CALLS_PER_BATCH = 100
PLAIN = {**WITHOUT_SHIM, "TORCH_FR_BUFFER_SIZE": 0, "TORCH_DISTRIBUTED_DEBUG": "OFF"}


def measure(folder, start, ranks, rounds):
    guarded = [LOCKSTEP, "run", "--guard", "--trace-dir", folder / "trace", "--"]
    configurations = {
        "bare": ([], PLAIN),
        "guard": (guarded, PLAIN),
        "detail": ([], {**PLAIN, "TORCH_DISTRIBUTED_DEBUG": "DETAIL"}),
    }
    jobs = {}
    for name, (prefix, settings) in configurations.items():
        command = [*prefix, PYTHON, PROGRAMS / "gloo_ranks.py", ranks, folder / f"{name}.store"]
        jobs[name] = start(command, folder / name, **settings)
        assert jobs[name].answer()["checked"] == (name == "detail")
        jobs[name].ask(CALLS_PER_BATCH)
    times = {name: [] for name in jobs}
    for _ in range(rounds):
        for name in random.sample(list(jobs), len(jobs)):
            times[name].append(jobs[name].ask(CALLS_PER_BATCH))
    for job in jobs.values():
        assert "unguarded" not in job.finish().stderr
    return times


def main(ranks=3, rounds=60):
    with tempfile.TemporaryDirectory() as folder, workers() as start:
        times = measure(Path(folder), start, ranks, rounds)
    bare = statistics.median(times["bare"])
    ours, detail = (statistics.median(times[name]) - bare for name in ("guard", "detail"))
    report(
        f"Gloo all_reduce of {ranks} ranks, bare",
        f"{bare:.0f} us",
        f"batches {spread(times['bare'], 0)}",
    )
    report("Added by TORCH_DISTRIBUTED_DEBUG=DETAIL", f"{detail:.0f} us")
    report(
        "Added by lockstep run --guard",
        f"{ours:.0f} us",
        f"ratio {ours / detail:.3f}",
        "at most 0.25",
        ours <= detail / 4,
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
