"""What a real relay and the real senders of its 8 ranks use, at 100 calls a second a rank."""

import signal
import tempfile
import time
from pathlib import Path

from bench.support.figures import report
from bench.support.jobs import PROGRAMS, WITHOUT_SHIM, workers
from bench.support.relay import Relay
from bench.support.usage import anonymous_bytes, cpu_ns
from e2e.product import LOCKSTEP, PYTHON, analyze, collector_of, free_port
from shim.harness import GPULESS, find_sender

RANKS = 8
RATE = 100
WARM_UP_CALLS = 1000
CALLS = 1000


def measure(start, folder, name, fold_above):
    port, trace = free_port(), folder / name
    command = [LOCKSTEP, "collect", "--listen", f"tcp://127.0.0.1:{port}", "--trace-dir", trace]
    collector = start(command, trace, LOCKSTEP_FOLD_ABOVE=fold_above, **WITHOUT_SHIM)
    wire = Relay(port)
    wrapper = [LOCKSTEP, "run", "--collector", f"tcp://127.0.0.1:{wire.port}", "--trace-dir"]
    training = [GPULESS, PYTHON, PROGRAMS / "paced_training.py", RANKS]
    command = [*wrapper, folder / f"{name}-own", "--", *training]
    job = start(command, None, GPULESS_NULL=1, TORCH_FR_BUFFER_SIZE=0, **WITHOUT_SHIM)
    ranks = job.answer()
    job.ask(WARM_UP_CALLS, RATE)
    parts = {"relay": [job.pid, collector_of(job)], "8 senders": list(map(find_sender, ranks))}
    before = {part: sum(map(cpu_ns, pids)) for part, pids in parts.items()}
    began, bytes_before = time.monotonic_ns(), wire.bytes
    job.ask(CALLS, RATE)
    for part, pids in parts.items():
        share = (sum(map(cpu_ns, pids)) - before[part]) / (time.monotonic_ns() - began)
        memory = f"{sum(map(anonymous_bytes, pids)) / 1e6:.1f} MB"
        report(f"One host, {name}, {part}", f"{100 * share:.2f}% of a core", memory)
    each = (wire.bytes - bytes_before) / RANKS / CALLS
    report(f"One host, {name}, on the wire", f"{each:.1f} bytes a call")
    job.finish()
    collector.process.send_signal(signal.SIGTERM)
    collector.finish()
    seen = analyze(trace)
    assert (seen["verdict"], seen["collectives"]) == ("ok", RANKS * (WARM_UP_CALLS + CALLS)), seen


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, workers() as starter:
        measure(starter, Path(scratch), "folded", 0)
        measure(starter, Path(scratch), "unfolded", RANKS * 2)
