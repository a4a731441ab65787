"""One collector, fed over TCP with CURVE by senders that do not fold, as older ones do not."""

import json
import re
import signal
import sys
import time
from pathlib import Path

from bench.support.commands import commands
from bench.support.figures import report
from bench.support.usage import cpu_ns
from e2e.product import LOCKSTEP
from shim.harness import BUILD

RANKS_PER_REPLICA = 128
CAUSE = "rank 77 skipped the all_reduce of 'roi_acc'"


def measure(replicas, seconds):
    with commands() as (folder, start):
        collector = start(LOCKSTEP, "collect", "--listen", "tcp://127.0.0.1:*", "--trace-dir", "t")
        address = collector.await_output("collecting on").stderr.split()[-1]
        load = start(BUILD / "tests/bin/load", "send", address, replicas, seconds)
        load.await_output("connected")
        began, cpu_before = time.time() + 0.1, cpu_ns(collector.process.pid)
        load.process.stdin.write(b"%d\n" % (began * 1e6))
        load.process.stdin.flush()
        # The culprit reaches its barrier as the others reach their last key.
        fault_at = began + seconds - 0.02
        time.sleep(fault_at - time.time())
        collector.await_output(CAUSE)
        latency = time.time() - fault_at
        cores = (cpu_ns(collector.process.pid) - cpu_before) / 1e9 / (time.time() - began)
        load.await_output("sent")
        status = Path(f"/proc/{collector.process.pid}/status").read_text()
        peak_mb = int(re.search(r"VmHWM:\s+(\d+)", status)[1]) * 1024 / 1e6
        collector.signal(signal.SIGTERM).finish()
        last = json.loads((folder / "t/findings.jsonl").read_text().splitlines()[-1])
        assert (last["id"], last["culprits"]) == (1, [77]), collector.stderr

    what = f"{replicas * RANKS_PER_REPLICA} ranks at 100 calls/s for {seconds} s"
    report(f"{what}, fault named in", f"{latency:.2f} s", "", "1 s", latency <= 1)
    report(f"{what}, collector", f"{peak_mb:.0f} MB", f"{cores:.2f} cores", "1 GB", peak_mb < 1000)


if __name__ == "__main__":
    sizes = [(13, 15), (128, 15)]
    for size in [tuple(map(int, sys.argv[1:]))] if sys.argv[1:] else sizes:
        measure(*size)
