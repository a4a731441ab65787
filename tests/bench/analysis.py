"""`lockstep analyze` against torchfrtrace, on the same calls with the same fault."""

import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.support.figures import report
from e2e.product import LOCKSTEP
from shim.harness import BUILD

CALLS = 2000
RUNS = 5  # Before the peer's run and after it, since the machine's speed drifts.
FRAMES = [{"name": "train", "filename": "/job/train.py", "line": line} for line in (22, 200, 300)]


def entry(index, size):
    return {
        "record_id": index,
        "pg_id": 0,
        "process_group": ("0", "default_pg"),
        "collective_seq_id": index + 1,
        "p2p_seq_id": 0,
        "op_id": index + 1,
        "is_p2p": False,
        "profiling_name": "nccl:all_reduce",
        "input_sizes": [[size]],
        "output_sizes": [[size]],
        "input_dtypes": ["Float"],
        "output_dtypes": ["Float"],
        "frames": FRAMES,
        "state": "completed",
        "retired": True,
        "timeout_ms": 600000,
        "time_created_ns": index * 10**7,
        "time_discovered_started_ns": None,
        "time_discovered_completed_ns": index * 10**7 + 500000,
        "thread_id": "1",
        "thread_name": "python",
    }


def write_dumps(folder, ranks):
    group = {"name": "0", "desc": "default_pg", "ranks": str(list(range(ranks)))}
    entries = [entry(index, 1024) for index in range(CALLS)]
    for rank in range(ranks):
        if rank == ranks - 1:
            entries[-1] = entry(CALLS - 1, 2048)
        dump = {"version": "2.10", "pg_config": {"0": group}, "pg_status": {}, "entries": entries}
        (folder / f"rank_{rank}").write_bytes(pickle.dumps(dump, 2))


def run(command, expected):
    """Seconds and peak megabytes."""
    with tempfile.TemporaryFile("w+") as output:
        began = time.perf_counter()
        child = subprocess.Popen(command, stdout=output, stderr=output)
        usage = os.wait4(child.pid, 0)[2]
        seconds = time.perf_counter() - began
        output.seek(0)
        assert expected in (text := output.read()), text[-2000:]
    return seconds, usage.ru_maxrss * 1024 / 1e6


def measure(ranks):
    with tempfile.TemporaryDirectory() as trace, tempfile.TemporaryDirectory() as dumps:
        load = [BUILD / "tests/bin/load", "write", trace, str(ranks), str(CALLS)]
        subprocess.run(load, check=True)
        analyze = [LOCKSTEP, "analyze", trace], f"rank {ranks - 1} passed"
        ours = [run(*analyze) for _ in range(RUNS)]
        write_dumps(Path(dumps), ranks)
        torchfrtrace = Path(sys.executable).with_name("torchfrtrace")
        theirs = run([torchfrtrace, dumps, "--prefix", "rank_"], f"Culprit rank {ranks - 1}")
        ours += [run(*analyze) for _ in range(RUNS)]
    ours = statistics.median_high(ours)
    what = f"analyze {ranks} ranks of {CALLS} calls"
    speed, thrift = theirs[0] / ours[0], theirs[1] / ours[1]
    beside = f"torchfrtrace {theirs[0]:.1f} s; {speed:.0f} times faster"
    report(f"{what}, time", f"{ours[0]:.3f} s", beside, "300 times", speed >= 300)
    beside = f"torchfrtrace {theirs[1]:.0f} MB; 1/{thrift:.0f}"
    report(f"{what}, memory", f"{ours[1]:.0f} MB", beside, "1/20", thrift >= 20)


if __name__ == "__main__":
    for ranks in (26, 256):
        measure(ranks)
