"""A collector's memory and disk at one and at ten times the length, as jobs and groups come and go.

Short jobs run a few at a time in the GPU stand-in's null mode. Beside them runs a long job, which
makes and destroys groups all the time. Every job raises a warning that recurs in each of its steps.
"""

import signal
import time

from bench.support.commands import commands
from bench.support.figures import report
from bench.support.jobs import PROGRAMS
from bench.support.usage import anonymous_bytes
from e2e.product import LOCKSTEP, PYTHON
from shim.harness import GPULESS, wait_for

# The collector holds the 16 newest jobs, and older ones until they have been quiet for 6 s.
JOBS = 20
QUIET_S = 7
AT_ONCE = 4
LONGER = 10
GROUPS_PER_JOB = 40
ENDLESS = 10**9
TRACE_MB = 1
MOST_GROWTH = 1.5


def bytes_in(folder, pattern):
    return sum(file.stat().st_size for file in folder.glob(pattern))


def main():
    with commands() as (folder, start):
        socket, trace = folder / "collector", folder / "trace"
        address = f"ipc://{socket}"
        collect = [LOCKSTEP, "collect", "--listen", address, "--trace-dir", trace]
        collector = start(*collect, LOCKSTEP_TRACE_MB=TRACE_MB)
        wait_for(socket.exists)

        def start_job(name, groups):
            job = [GPULESS, PYTHON, PROGRAMS / "short_job.py", groups]
            wrapper = [LOCKSTEP, "run", "--collector", address, "--"]
            return start(*wrapper, *job, GPULESS_NULL=1, LOCKSTEP_JOB=name)

        def sizes_after(numbers):
            for first in numbers[::AT_ONCE]:
                names = [f"short{first + offset}" for offset in range(AT_ONCE)]
                for job in [start_job(name, GROUPS_PER_JOB) for name in names]:
                    job.finish()
            time.sleep(QUIET_S)
            return {
                "Collector's memory": anonymous_bytes(collector.process.pid),
                "Trace folder": bytes_in(trace, "*"),
                "findings.jsonl": bytes_in(trace, "findings*"),
            }

        long_job = start_job("long", ENDLESS)
        short = sizes_after(range(JOBS))
        long = sizes_after(range(JOBS, LONGER * JOBS))
        assert long_job.process.poll() is None, long_job.stderr
        assert "warning" in collector.stderr and "error" not in collector.stderr, collector.stderr
        collector.signal(signal.SIGTERM).finish()

    for what, before in short.items():
        ratio = long[what] / before
        sizes = f"{before / 1e6:.2f} MB after {JOBS} jobs, "
        sizes += f"{long[what] / 1e6:.2f} MB after {LONGER * JOBS}"
        target = f"at most {MOST_GROWTH}" if "memory" in what else ""
        what = f"{what} at {LONGER} times the length"
        report(what, f"{ratio:.2f} times", sizes, target, ratio <= MOST_GROWTH)


if __name__ == "__main__":
    main()
