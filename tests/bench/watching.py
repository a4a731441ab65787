"""How soon a console shows a fault, and what consoles and metrics cost the collector."""

import json
import re
import statistics
import subprocess
import sys
import time

from bench.support.commands import commands
from bench.support.figures import report
from bench.support.usage import cpu_ns
from cluster.network import network
from console.tmux import Tmux
from e2e.product import LOCKSTEP, PYTHON, line_of
from shim.harness import BUILD, REPO

RANKS_PER_REPLICA = 128
CONSOLES = 8
EXAMPLE = REPO / "docs/examples/train.py"
REAL_RUNS = 5


def measure_real_job():
    """Seconds from the first rank's entry into the unequal call to a console on another host."""
    launcher = [PYTHON, "-m", "torch.distributed.run", "--nnodes=4", "--master-addr=node0"]
    run = [LOCKSTEP, "run", "--trace-dir", "t", "--", *launcher]
    with commands() as (folder, start), network(4, folder) as hosts:
        nodes = [
            start(*host.command(*run, f"--node-rank={rank}", EXAMPLE), GLOO_SOCKET_IFNAME="eth0")
            for rank, host in enumerate(hosts)
        ]
        address = re.search(r"lockstep watch (\S+)", nodes[0].await_output(" watch ").stderr)[1]
        tmux = Tmux(folder)
        try:
            line = line_of(EXAMPLE, "dist.all_reduce(value)")
            console = tmux.watch(address, wrapper=hosts[3].command())
            console.shows("rank 1 on node1", f"'roi_acc' at train.py:{line}")
            shown_at = time.time()
        finally:
            tmux.stop()
        show = [LOCKSTEP, "show", hosts[0].folder / "t", "--format", "jsonl"]
        calls = [json.loads(line) for line in subprocess.check_output(show).splitlines()]
    last_calls = {call["rank"]: call for call in calls}
    return shown_at - min(call["entered_at"] for call in last_calls.values())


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
    times = [measure_real_job() for _ in range(REAL_RUNS)]
    what = "torchrun on four hosts, fault on the screen in at most"
    beside = f"median {statistics.median(times):.2f} s of {REAL_RUNS} runs"
    report(what, f"{max(times):.2f} s", beside, "1 s", max(times) <= 1)
    for size in [tuple(map(int, sys.argv[1:]))] if sys.argv[1:] else [(4, 6), (128, 6)]:
        compare(*size)
