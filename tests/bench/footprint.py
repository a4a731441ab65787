"""All that lockstep uses beside a steady PyTorch training loop: CPU, memory and bytes.

The job's calls go to NCCL in the GPU stand-in's null mode. What the shim uses inside a rank is the
difference from the same job without lockstep, which runs beside it. `footprint.py CALLS` changes
the length of the long run.
"""

import signal
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.support.figures import report, spread
from bench.support.jobs import PROGRAMS, WITHOUT_SHIM, workers
from bench.support.relay import Relay
from bench.support.usage import anonymous_bytes, cpu_ns, ring_bytes
from e2e.product import LOCKSTEP, PYTHON, analyze, collector_of, free_port
from shim.harness import GPULESS, find_sender, wait_for

RANKS = 2
RATE = 1000
WINDOWS = 4
WARM_UP_CALLS = 2000
SHORT_RUN_CALLS = 15_000
LONG_RUN_CALLS = 10_000_000
LOOKS_AT_MEMORY = 50
# A rank samples itself less and less often until it is this old.
SETTLED_AFTER_S = 100
SHIM_THREADS = "lockstep", "lockstep-gpu"
# A quiet rank samples its stacks after 2, 8 and 16 seconds, and in the end once a minute.
BEFORE_SAMPLE_S = 7
AFTER_SAMPLE_S = 9.5
IDLE_S = 4
SAMPLE_EVERY_S = 60
TRAINING = [GPULESS, PYTHON, PROGRAMS / "paced_training.py"]
SETTINGS = {"GPULESS_NULL": 1, "TORCH_FR_BUFFER_SIZE": 0}


class Comparison:
    """The job under `lockstep run`, and the same job alone."""

    def __init__(self, start, trace):
        wrapper = [LOCKSTEP, "run", "--trace-dir", trace, "--"]
        whole_trace = {"LOCKSTEP_TRACE_MB": 1000, **WITHOUT_SHIM, **SETTINGS}
        self.watched = start([*wrapper, *TRAINING, RANKS], trace, **whole_trace)
        self.bare = start([*TRAINING, RANKS], None, **WITHOUT_SHIM, **SETTINGS)
        self.ranks, self.bare_ranks = self.watched.answer(), self.bare.answer()
        self.wrapper = [self.watched.pid, collector_of(self.watched)]
        self.calls = 0
        self.run(WARM_UP_CALLS)
        self.began = time.monotonic()
        self.senders = [find_sender(rank) for rank in self.ranks]
        # The process that forked the ranks has a shim and a sender too, as torchrun would.
        launcher = Path(f"/proc/{self.ranks[0]}/stat").read_text().rpartition(") ")[2].split()[1]
        self.hosts = [*self.ranks, int(launcher)]
        self.all_senders = [*self.senders, find_sender(int(launcher))]

    def run(self, calls, rate=0):
        """Returns the nanoseconds that lockstep added to the calls, over all ranks."""
        self.calls += calls
        for job in self.watched, self.bare:
            job.tell(calls, rate)
        return sum(self.watched.answer()) - sum(self.bare.answer())

    def run_alone(self, calls):
        """The twin rests, which halves the time. Whatever PyTorch grows by then counts as ours."""
        self.calls += calls
        self.watched.ask(calls, 0)

    def finish(self):
        self.bare.finish()
        seen = analyze(self.watched.finish().trace)
        assert (seen["verdict"], seen["collectives"]) == ("ok", RANKS * self.calls), seen

    def background_ns(self):
        return {
            "shim's threads": sum(
                cpu_ns(host, name) for host in self.hosts for name in SHIM_THREADS
            ),
            "sender": sum(map(cpu_ns, self.all_senders)),
            "collector": sum(map(cpu_ns, self.wrapper)),
        }

    def percent_of_core(self, activity):
        """Per rank, by part, while `activity` runs."""
        before, started = self.background_ns(), time.monotonic_ns()
        used = Counter({"in calls": activity() or 0})
        used.update(self.background_ns())
        used.subtract(before)
        elapsed = time.monotonic_ns() - started
        return {part: 100 * ns / elapsed / RANKS for part, ns in used.items()}

    def megabytes(self):
        def mean(measure, pids):
            return statistics.mean(map(measure, pids)) / 1e6

        return {
            "shim": mean(anonymous_bytes, self.ranks) - mean(anonymous_bytes, self.bare_ranks),
            "sender": mean(anonymous_bytes, self.senders),
            "shared ring, counted once": mean(ring_bytes, self.ranks),
        }


def listed(parts, digits):
    return ", ".join(f"{part} {value:.{digits}f}" for part, value in parts.items())


def report_cpu(what, windows, limit):
    totals = [sum(window.values()) for window in windows]
    parts = {part: statistics.mean(window[part] for window in windows) for part in windows[0]}
    total = statistics.mean(totals)
    beside = listed(parts, 3) + (f"; windows {spread(totals)}" if len(windows) > 1 else "")
    figure = f"{total:.3f}% of a core"
    report(f"CPU per rank, {what}", figure, beside, f"at most {limit}%", total <= limit)


def report_memory(jobs, long_run_calls):
    jobs.run(max(0, SHORT_RUN_CALLS - jobs.calls))
    parts = jobs.megabytes()
    what = f"Private memory per rank after {jobs.calls} calls"
    report(what, f"{sum(parts.values()):.1f} MB", listed(parts, 1))
    totals = []
    for looks_left in range(LOOKS_AT_MEMORY, 0, -1):
        jobs.run_alone((long_run_calls - jobs.calls) // looks_left)
        parts = jobs.megabytes()
        totals.append(sum(parts.values()))
    second_half = spread(totals[len(totals) // 2 :], 1)
    report(
        f"Private memory per rank, at most over {jobs.calls} calls",
        f"{max(totals):.1f} MB",
        f"in the second half {second_half}; at the end {listed(parts, 1)}",
        "under 16 MB",
        max(totals) < 16,
    )


def report_busy_cpu(jobs, when):
    for rate in RATE, RATE // 10:
        time.sleep(0.2)  # The calls before these are not to be counted.
        windows = [jobs.percent_of_core(lambda r=rate: jobs.run(r, r)) for _ in range(WINDOWS)]
        report_cpu(f"{rate} collectives a second, {when}", windows, 1)


def idle_cpu(jobs):
    """A stretch between two samples of the stacks, and one sample spread over its minute."""
    time.sleep(BEFORE_SAMPLE_S)
    sampling_s = AFTER_SAMPLE_S - BEFORE_SAMPLE_S
    sampling = jobs.percent_of_core(lambda: time.sleep(sampling_s))
    parts = jobs.percent_of_core(lambda: time.sleep(IDLE_S))
    return {**parts, "stack samples": sampling["shim's threads"] * sampling_s / SAMPLE_EVERY_S}


def report_bytes(start, folder):
    port = free_port()
    kept, own = folder / "collected", folder / "own"
    command = [LOCKSTEP, "collect", "--listen", f"tcp://127.0.0.1:{port}", "--trace-dir", kept]
    collector = start(command, kept, **WITHOUT_SHIM)
    relay = Relay(port)
    job = start([*TRAINING, 1], own, LOCKSTEP_COLLECTOR=f"tcp://127.0.0.1:{relay.port}", **SETTINGS)
    job.answer()
    wait_for(lambda: relay.bytes)

    def sizes_after(calls, rate):
        job.ask(calls, rate)
        time.sleep(0.3)  # For the last calls to be sent and written.
        on_disk = {"collector's trace": kept, "sender's trace": own}
        return Counter(wire=relay.bytes) + Counter(
            {
                name: sum(file.stat().st_size for file in trace.glob("*.lockstep"))
                for name, trace in on_disk.items()
            }
        )

    # The first calls bring their definitions, which take the sender a while.
    job.ask(100, 0)
    job.await_rank(lambda rank: len(rank.calls) == 100)
    # They are repeated over the next 80 batches, and then restated with each chapter. A stretch
    # has about one chapter at the higher rate, and too few calls for one at the lower.
    made, before = 1000, sizes_after(900, RATE // 10)
    for rate, calls in (RATE // 10, 300), (RATE, 20_000):
        after = sizes_after(calls, rate)
        each = {name: (after[name] - before[name]) / calls for name in after}
        assert len(each) == 3 and min(each.values()) > 0, each
        most = max(each.values())
        what = f"Bytes per call with labels, {rate} collectives a second"
        report(what, f"{most:.1f}", listed(each, 1), "at most 16", most <= 16)
        before, made = after, made + calls
    recorded = job.finish().rank().calls
    assert len(recorded) == made and {"_step", "_name"} <= recorded[-2]["labels"].keys()
    collector.process.send_signal(signal.SIGTERM)
    collector.finish()
    assert analyze(kept)["collectives"] == made


def main(long_run_calls=LONG_RUN_CALLS):
    with tempfile.TemporaryDirectory() as folder, workers() as start:
        jobs = Comparison(start, Path(folder) / "run")
        report_busy_cpu(jobs, "in the first seconds")
        with ThreadPoolExecutor() as meanwhile:
            idle = meanwhile.submit(idle_cpu, jobs)
            report_bytes(start, Path(folder))
        report_cpu("idle", [idle.result()], 0.1)
        report_memory(jobs, long_run_calls)
        time.sleep(max(0, jobs.began + SETTLED_AFTER_S - time.monotonic()))
        jobs.run(RATE, RATE)
        report_busy_cpu(jobs, f"after {SETTLED_AFTER_S} s")
        jobs.finish()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
