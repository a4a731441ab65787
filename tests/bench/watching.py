"""How soon a console shows a fault, and what consoles and metrics cost the collector."""

import sys
import time

from bench.support.commands import commands
from bench.support.figures import report
from bench.support.usage import cpu_ns
from console.tmux import Tmux
from e2e.product import LOCKSTEP
from shim.harness import BUILD

RANKS_PER_REPLICA = 128
CONSOLES = 8


def measure(replicas, seconds, consoles, *options):
    """The collector's cores, and the seconds from the fault to its report and to the screen."""
    with commands() as (folder, start):
        collector = start(LOCKSTEP, "collect", "--listen", "tcp://127.0.0.1:*", *options)
        address = collector.await_output("collecting on").stderr.split()[-1]
        load = start(BUILD / "tests/bin/load", "send", address, replicas, seconds)
        tmux = Tmux(folder)
        try:
            screens = [tmux.watch(address) for _ in range(consoles)]
            load.await_output("connected")
            began, cpu_before = time.time() + 0.1, cpu_ns(collector.process.pid)
            load.process.stdin.write(b"%d\n" % (began * 1e6))
            load.process.stdin.flush()
            fault_at = began + seconds - 0.02
            time.sleep(fault_at - time.time())
            collector.await_output("rank 77 skipped")
            reported = time.time() - fault_at
            cores = (cpu_ns(collector.process.pid) - cpu_before) / 1e9 / (time.time() - began)
            for screen in screens[:1]:
                screen.shows("rank 77 on node9", "'roi_acc' at train.py:40")
            return cores, reported, time.time() - fault_at
        finally:
            tmux.stop()


def compare(replicas, seconds):
    what = f"{replicas * RANKS_PER_REPLICA} ranks for {seconds} s"
    alone, _, _ = measure(replicas, seconds, 0)
    _, reported, shown = measure(replicas, seconds, 1)
    beside = f"on stderr in {reported:.2f} s"
    report(f"{what}, fault on the screen in", f"{shown:.2f} s", beside, "1 s", shown <= 1)
    watched, _, _ = measure(replicas, seconds, CONSOLES, "--metrics", "0")
    report(
        f"{what}, collector with {CONSOLES} consoles and metrics",
        f"{watched / alone:.2f} times its CPU",
        f"{watched:.3f} cores, alone {alone:.3f}",
    )


if __name__ == "__main__":
    for size in [tuple(map(int, sys.argv[1:]))] if sys.argv[1:] else [(4, 6), (128, 6)]:
        compare(*size)
