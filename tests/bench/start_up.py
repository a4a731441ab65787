"""What the preload adds to the start of programs that make no collective call."""

import os
import statistics
import subprocess
import tempfile

from bench.support.figures import report
from e2e.product import PYTHON
from shim.harness import SHIM

PROGRAMS = {
    "a shell": (["sh", "-c", ":"], 300),
    "a compiler": (["cc", "-x", "c", "-c", "/dev/null", "-o", "/dev/null"], 40),
    "the launcher": ([PYTHON, "-m", "torch.distributed.run", "--help"], 5),
}


def cpu_ms(command, environment):
    child = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return 1000 * (usage.ru_utime + usage.ru_stime)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as trace:
        preloaded = {**os.environ, "LD_PRELOAD": str(SHIM), "LOCKSTEP_TRACE_DIR": trace}
        for name, (command, runs) in PROGRAMS.items():
            pairs = [(cpu_ms(command, os.environ), cpu_ms(command, preloaded)) for _ in range(runs)]
            plain = [alone for alone, _ in pairs]
            added = statistics.median(with_shim - alone for alone, with_shim in pairs)
            noise = 2 * statistics.stdev(plain)
            beside = f"alone {statistics.median(plain):.2f} ms, noise {noise:.2f} ms"
            report(f"CPU added to {name}", f"{added:.2f} ms", beside, "noise", added <= noise)
