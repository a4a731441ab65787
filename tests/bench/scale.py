"""One collector with a job of up to 131,072 simulated ranks: see docs/performance.md.

scale.py                 every run, in about 20 minutes
scale.py RANKS SECONDS   the runs of one size, with the long one cut to SECONDS
"""

import json
import re
import signal
import socket
import statistics
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from bench.support.commands import commands
from bench.support.figures import report
from bench.support.usage import cpu_ns
from console.tmux import Tmux
from e2e.product import LOCKSTEP
from shim.harness import BUILD

SMALL, LARGE = 16_384, 131_072
STALL_AFTER_S = 8
# For a host to count as unreachable: 4 s of silence, and then 6 s of listening.
UNREACHABLE_AFTER_S = 10
# By then a sender has made too many batches to send them all again.
RESTART_AFTER_S = 20
BEHIND, CAUGHT_UP = "cannot keep up", "has caught up"


def until(condition, patience_s=400):
    """The time at which the condition first holds."""
    deadline = time.time() + patience_s
    while not condition():
        assert time.time() < deadline, "it did not come"
        time.sleep(0.01)
    return time.time()


class Run:
    def __init__(self, ranks, folder, start):
        self.ranks, self.folder, self.start = ranks, folder, start
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.address = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
        self.start_collector()
        # glibc's allocator would take a quarter of the load's time.
        load = BUILD / "tests/bin/large_job"
        self.load = start(load, self.address, ranks, LD_PRELOAD="libjemalloc.so.2")
        self.started_at = self.time_of("started")

    def start_collector(self):
        # With the default limit, the trace of the long run would take 30 GB.
        self.collector = self.start(
            *(LOCKSTEP, "collect", "--listen", self.address, "--trace-dir", "t"),
            *("--stall-after", f"{STALL_AFTER_S}s"),
            LOCKSTEP_TRACE_MB="8k",
        ).await_output("collecting on")

    def time_of(self, event):
        until(lambda: f"{event} at" in self.load.stdout)
        return float(re.search(rf"{event} at (\S+)", self.load.stdout)[1])

    def plant(self, fault):
        self.load.process.stdin.write(f"{fault}\n".encode())
        self.load.process.stdin.flush()
        return self.time_of(fault)

    def said(self, text):
        try:
            return until(lambda: text in self.collector.stderr, 60)
        except AssertionError:
            sys.exit(f"{text!r} was not said within a minute, but:\n{self.collector.stderr}")

    def catch_up(self, since):
        """Seconds until the collector last said that it has caught up. It says nothing below 5."""
        caught_up_at, times = since, 0
        while time.time() < max(since + 20, caught_up_at + 8):
            if self.collector.stderr.count(BEHIND) > times:
                times += 1
                caught_up_at = until(lambda n=times: self.collector.stderr.count(CAUGHT_UP) >= n)
            time.sleep(0.1)
        return f"{caught_up_at - since:.0f} s" if times else "less than 5 s"

    def memory_mb(self, field):
        status = Path(f"/proc/{self.collector.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s+(\d+)", status)[1]) * 1024 / 1e6

    def cores_over(self, seconds):
        """Those of the collector and of the load."""
        pids = self.collector.process.pid, self.load.process.pid
        before = [cpu_ns(pid) for pid in pids]
        time.sleep(seconds)
        return [
            (cpu_ns(pid) - used) / 1e9 / seconds for pid, used in zip(pids, before, strict=True)
        ]

    def row(self, what, *rest):
        report(f"{self.ranks} ranks, {what}", *rest)

    def fault_row(self, fault, latency, beside=""):
        self.row(f"{fault} named in", f"{latency:.2f} s", beside, "1 s", latency <= 1)

    def errors(self):
        """Ends the collector, and gives the kind and the culprits of every error that it raised."""
        self.collector.signal(signal.SIGTERM)
        until(lambda: self.collector.process.poll() is not None)
        lines = (self.folder / "t/findings.jsonl").read_text().splitlines()
        findings = [json.loads(line) for line in lines]
        return {(f["kind"], *f["culprits"]) for f in findings if f["severity"] == "error"}


@contextmanager
def run_of(ranks):
    with commands() as (folder, start):
        yield Run(ranks, folder, start)


def time_key(console, keys, text, is_shown=True):
    began = time.time()
    console.press(*keys)
    return until(lambda: (text in console.screen()) == is_shown, 30) - began


def watch(run):
    """Plants a slow rank and a silent one, and times a console on them."""
    tmux = Tmux(run.folder)
    try:
        console = tmux.watch(run.address)
        console.shows(f"{run.ranks} ranks")
        slow_at = run.plant("slow")
        console.shows("rank 333 held", "train.py:60")
        run.row("slow rank on the screen in", f"{time.time() - slow_at:.1f} s", "1 s must be lost")
        silent_at = run.plant("silent")
        console.shows("1 unreachable")
        run.row(
            "silent rank on the screen in", f"{time.time() - silent_at:.1f} s", "4 s of silence"
        )
        keys = ["g", "Escape"] * 10
        presses = [time_key(console, [key], "Ranks ", key == "Escape") for key in keys]
        beside = f"median {1000 * statistics.median(presses):.0f} ms of {len(presses)}"
        worst = 1000 * max(presses)
        run.row("key press to frame in at most", f"{worst:.0f} ms", beside, "200 ms", worst <= 200)
        ranks = range(1000, 1010)
        opened = [time_key(console, [*str(rank), "Enter"], f"on node{rank // 8}") for rank in ranks]
    finally:
        tmux.stop()
    worst = 1000 * max(opened)
    beside = f"median {1000 * statistics.median(opened):.0f} ms of {len(opened)}"
    run.row("a rank's calls fetched in at most", f"{worst:.0f} ms", beside, "200 ms", worst <= 200)


def long_run(ranks, seconds):
    """Returns the collector's cores, its memory, and how often it fell behind."""
    with run_of(ranks) as run:
        run.row("all starting at once, caught up after", run.catch_up(run.started_at))
        began, behind_at_start = time.time(), run.collector.stderr.count(BEHIND)
        cores, load_cores = run.cores_over(seconds / 5)
        beside = f"the load takes {load_cores:.2f}"
        run.row("100 calls/s each, collector", f"{cores:.2f} cores", beside)
        early_mb = run.memory_mb("VmRSS")
        watch(run)
        time.sleep(max(began + seconds - time.time(), 5))
        behind = run.collector.stderr.count(BEHIND) - behind_at_start
        run.row("times that it then fell 5 s behind", behind, "", "0", behind == 0)
        late_mb = run.memory_mb("VmRSS")
        what = f"memory after {time.time() - began:.0f} s, with a silent rank"
        beside = f"{early_mb:.0f} MB after {seconds / 5:.0f} s"
        run.row(what, f"{late_mb:.0f} MB", beside, "flat", late_mb <= 1.05 * early_mb)

        fault_at = run.plant("skip")
        run.fault_row("skipped key", run.said("rank 77 skipped the all_reduce of 'roi") - fault_at)
        time.sleep(10)
        peak_mb = run.memory_mb("VmHWM")
        run.row("memory at its peak", f"{peak_mb:.0f} MB", "", "4 GB", peak_mb < 4000)
        assert run.errors() == {("skipped", 77)}, run.collector.stderr
        assert "no records came from another member" in run.collector.stderr
        assert "were lost" not in run.collector.stderr
    return cores, peak_mb, behind


def restart_and_cycle(ranks):
    with run_of(ranks) as run:
        time.sleep(RESTART_AFTER_S)
        run.collector.kill()
        restarted_at = time.time()
        run.start_collector()
        run.row("collector restarted, caught up after", run.catch_up(restarted_at))
        fault_at = run.plant("cycle")
        run.fault_row("cycle between groups", run.said("error: ") - fault_at)
        peak_mb = run.memory_mb("VmHWM")
        run.row("peak memory after a restart", f"{peak_mb:.0f} MB", "", "4 GB", peak_mb < 4000)
        errors = run.errors()
        assert all(error[0] == "deadlock" and 77 in error for error in errors), run.collector.stderr
        most = max(len(error) - 1 for error in errors)
        run.row("ranks blamed for the cycle", most, "", "1", most == 1)
        is_said = "did not check the calls that" in run.collector.stderr
        run.row("calls before the restart", "said to be unchecked", "", "said", is_said)


def stuck_rank_and_dead_host(ranks):
    with run_of(ranks) as run:
        run.catch_up(run.started_at)
        fault_at = run.plant("die")
        pending = {"stuck rank": "error: ", "dead host": "node111"}
        limits = {"stuck rank": STALL_AFTER_S, "dead host": UNREACHABLE_AFTER_S}
        while pending:
            said_at = until(lambda: any(t in run.collector.stderr for t in pending.values()), 60)
            for fault in [f for f, text in pending.items() if text in run.collector.stderr]:
                beside = f"after its limit of {limits[fault]} s"
                run.fault_row(fault, said_at - fault_at - limits[fault], beside)
                del pending[fault]
        assert run.errors() == {("stalled", 77)}, run.collector.stderr


def measure(ranks, seconds):
    restart_and_cycle(ranks)
    stuck_rank_and_dead_host(ranks)
    return long_run(ranks, seconds)


def measure_both_sizes():
    *small, small_behind = long_run(SMALL, 60)
    *large, large_behind = measure(LARGE, 600)
    for what, before, after in zip(("CPU", "memory"), small, large, strict=True):
        figure = f"{after / before:.1f} times"
        met = after / before <= LARGE / SMALL
        report(f"{what} from {SMALL} to {LARGE} ranks", figure, "", f"{LARGE // SMALL} times", met)
    return small_behind + large_behind


if __name__ == "__main__":
    behind = measure(*map(int, sys.argv[1:]))[-1] if sys.argv[1:] else measure_both_sizes()
    assert behind == 0, "the collector fell behind"
