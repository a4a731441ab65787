"""`lockstep analyze` against grep, on logs of LOG_MB megabytes (1,000) with a hang at the end."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

from bench.support.figures import report
from e2e.product import LOCKSTEP
from logs.printing import nccl_call, nccl_init
from logs.stories import SILENT

MEGABYTES = int(os.environ.get("LOG_MB", "1000"))
PHRASES = "Watchdog caught|Traceback|NCCL WARN|exitcode|Timed out"


def progress(step):
    return [
        f"[2025-03-01 08:{step % 60:02}:00,123] rank {rank} step {step} | loss {9 / step:.5f}"
        f" | lr 3.0e-04 | grad norm 0.{step % 997} | tokens/s {40000 + step % 911} | memory 61 GiB"
        for rank in range(8)
    ]


def calls(step):
    set_up = [nccl_init(rank, 8) for rank in range(8)] if step == 1 else []
    return set_up + [nccl_call(rank, 8, step - 1, count=1024 + step % 7) for rank in range(8)]


def write(path, lines_of, megabytes):
    with path.open("w") as log:
        size = step = 0
        while size < megabytes * 10**6:
            step += 1
            size += log.write("\n".join(lines_of(step)) + "\n")
        log.write("\n".join(SILENT) + "\n")


def measure(command, expected):
    """The least seconds of three runs, and the peak memory in MB."""
    seconds = []
    for _ in range(3):
        begin = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        output = process.stdout.read()
        _, _, usage = os.wait4(process.pid, 0)
        seconds.append(time.perf_counter() - begin)
        assert expected in output, output
    return min(seconds), usage.ru_maxrss / 1024


if __name__ == "__main__":
    for name, lines_of in ("training output", progress), ("NCCL's calls", calls):
        with tempfile.TemporaryDirectory() as folder:
            log = Path(folder) / "job.log"
            analyze = [LOCKSTEP, "analyze", log], "rank 5 probably did not arrive"
            write(log, lines_of, MEGABYTES / 10)
            _, memory_of_tenth = measure(*analyze)
            write(log, lines_of, MEGABYTES)
            seconds, memory = measure(*analyze)
            grep, _ = measure(["grep", "-E", PHRASES, log], "Watchdog caught")
        what = f"analyze a log of {MEGABYTES} MB of {name}"
        report(f"{what}, time", f"{seconds:.2f} s", f"grep -E for five phrases {grep:.2f} s")
        beside = f"{memory_of_tenth:.0f} MB for a tenth of it"
        report(f"{what}, memory", f"{memory:.0f} MB", beside, "flat", memory < memory_of_tenth + 5)
