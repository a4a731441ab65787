"""CPU that lockstep adds to a PyTorch call, beside what PyTorch's own recorders add.

A process's memory layout moves its time by about as much as lockstep does. So each configuration
has several processes, which take turns on one core, and counts as the median of their best batches.
"""

import json
import os
import random
import statistics
import tempfile
from pathlib import Path

from bench.support.figures import report, spread
from bench.support.jobs import PROGRAMS, WITHOUT_SHIM, workers
from e2e.product import PYTHON, analyze

ROUNDS = 40
BATCHES_PER_TURN = 5
# Enough to go once round the ring, whose pages fault when they are first written.
WARM_UP_BATCHES = 200
# Flight Recorder is on by default, for Gloo too, and an empty buffer turns it off.
PLAIN = {"TORCH_FR_BUFFER_SIZE": 0, "TORCH_DISTRIBUTED_DEBUG": "OFF"}
CONFIGURATIONS = {
    "bare": (5, {**PLAIN, **WITHOUT_SHIM}),
    "lockstep": (5, PLAIN),
    "flight": (3, {**PLAIN, **WITHOUT_SHIM, "TORCH_FR_BUFFER_SIZE": 2000}),
    "detail": (1, {**PLAIN, **WITHOUT_SHIM, "TORCH_DISTRIBUTED_DEBUG": "DETAIL"}),
}


def take_turns(jobs):
    """Each job's best microseconds per call."""
    core = max(os.sched_getaffinity(0))
    for job in jobs:
        for thread in Path(f"/proc/{job.pid}/task").iterdir():
            os.sched_setaffinity(int(thread.name), {core})
    times = {job: [] for job in jobs}
    for _ in range(ROUNDS):
        for job in random.sample(jobs, len(jobs)):
            times[job].append(job.ask(BATCHES_PER_TURN) / 1000)
    return {job: min(turns) for job, turns in times.items()}


def check_who_recorded(name, job, calls):
    torch_did = json.loads(job.finish().stdout)
    assert torch_did["flight_recorded"] == (calls if name == "flight" else 0), torch_did
    assert torch_did["checked"] == (name == "detail"), torch_did
    assert job.trace.exists() == (name == "lockstep")
    if name == "lockstep":
        assert analyze(job.trace)["collectives"] == calls


def check_detail_of_record(job, batch):
    """After the first batch, while the trace is short enough to read in full."""
    last = job.await_rank(lambda rank: len(rank.all("finished")) == batch).calls[-1]
    python_frames = sum(frame["file"].endswith(".py") for frame in last["stack"]["frames"])
    assert (last["shape"], python_frames) == ([2, 4], 30)
    labels = {name: str(value) for name, value in last["labels"].items()}
    assert (labels["name"], labels["_step"]) == ("loss", str(batch - 1)), labels


def measure(folder, start):
    command = [PYTHON, PROGRAMS / "gloo_batches.py"]
    jobs = {
        name: [start(command, folder / f"{name}{i}", **settings) for i in range(processes)]
        for name, (processes, settings) in CONFIGURATIONS.items()
    }
    everyone = [job for alike in jobs.values() for job in alike]
    (batch,) = {job.answer() for job in everyone}
    for job in everyone:
        job.ask(1)
    check_detail_of_record(jobs["lockstep"][0], batch)
    for job in jobs["lockstep"]:
        job.ask(WARM_UP_BATCHES)
    best = take_turns(everyone)
    for name, alike in jobs.items():
        batches = 1 + ROUNDS * BATCHES_PER_TURN + (WARM_UP_BATCHES if name == "lockstep" else 0)
        for job in alike:
            check_who_recorded(name, job, batches * batch)
    return {name: [best[job] for job in alike] for name, alike in jobs.items()}


def main():
    with tempfile.TemporaryDirectory() as folder, workers() as start:
        times = measure(Path(folder), start)
    bare = statistics.median(times["bare"])
    added = {name: [each - bare for each in alike] for name, alike in times.items()}
    ours, flight, detail = (
        statistics.median(added[name]) for name in ("lockstep", "flight", "detail")
    )
    report("Gloo all_reduce, bare", f"{bare:.2f} us", f"processes {spread(times['bare'])}")
    report("Added by Flight Recorder", f"{flight:.2f} us", f"processes {spread(added['flight'])}")
    report("Added by TORCH_DISTRIBUTED_DEBUG=DETAIL", f"{detail:.2f} us")
    report(
        "Added by lockstep, with shape, stack and labels",
        f"{ours:.2f} us",
        f"processes {spread(added['lockstep'])}; Flight Recorder {flight:.2f} us; "
        f"ratio {ours / flight:.3f}",
        "at most 0.15",
        ours <= 0.15 * flight,
    )


if __name__ == "__main__":
    main()
