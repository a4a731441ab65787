"""CPU and CUDA driver calls that lockstep adds to ncclAllReduce from C++, on the GPU stand-in."""

import json
import statistics
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from bench.support.figures import report, spread
from bench.support.jobs import PROGRAMS, WITHOUT_SHIM
from e2e.product import analyze
from shim.harness import GPULESS, Job, build_setting, rig_libraries

ROUNDS = 3
BATCHES = 20


def compile_program(folder):
    program = folder / "nccl_cost"
    command = ["c++", "-std=c++20", "-O2", "-g1", PROGRAMS / "nccl_cost.cc", "-o", program]
    command += ["-isystem", build_setting("LOCKSTEP_NVIDIA_INCLUDE"), f"-L{rig_libraries()}"]
    command += ["-lbenchmark", "-l:libnccl.so.2", "-l:libcudart.so.13", "-l:libcuda.so.1"]
    subprocess.run([*command, f"-Wl,-rpath-link,{rig_libraries()}"], check=True)
    return program


class Run:
    """One process that runs one benchmark, in batches."""

    def __init__(self, program, benchmark, batches=BATCHES, **settings):
        trace = Path(tempfile.mkdtemp(dir=program.parent))
        command = [GPULESS, program, f"--benchmark_filter=^{benchmark}/", "--benchmark_format=json"]
        command.append(f"--benchmark_repetitions={batches}")
        self.job = Job(command, trace, GPULESS_NULL=1, **settings).finish()
        assert "lockstep:" not in self.job.stderr, self.job.stderr
        rows = json.loads(self.job.stdout)["benchmarks"]
        self.batches = [row for row in rows if row["run_type"] == "iteration"]
        self.calls = sum(batch["iterations"] for batch in self.batches)
        self.best_ns = min(batch["cpu_time"] for batch in self.batches)
        if "LD_PRELOAD" not in settings and "all_reduce" in benchmark:
            assert analyze(trace)["collectives"] == self.calls

    def check_record(self, completion):
        rank = self.job.rank()
        assert len(rank.calls) == self.calls
        assert {call["completion"] for call in rank.calls} == {completion}
        assert not rank.unfinished() and not rank.all("abandon")
        functions = [frame["function"] for frame in rank.calls[-1]["stack"]["frames"]]
        assert any("Descend<22>" in function for function in functions), functions


def report_time(program):
    rounds = [
        {
            "bare": Run(program, "all_reduce", **WITHOUT_SHIM),
            "on": Run(program, "all_reduce"),
            "off": Run(program, "all_reduce", LOCKSTEP_COMPLETION=0),
            "backtrace": Run(program, "backtrace", **WITHOUT_SHIM),
            "driver": Run(program, "driver_calls", **WITHOUT_SHIM),
        }
        for _ in range(ROUNDS)
    ]
    Run(program, "all_reduce", 2).check_record("OBSERVED")
    Run(program, "all_reduce", 2, LOCKSTEP_COMPLETION=0).check_record("UNOBSERVED")
    times = {name: [runs[name].best_ns for runs in rounds] for name in rounds[0]}
    bare, peer, driver = (statistics.median(times[of]) for of in ("bare", "backtrace", "driver"))
    frames = rounds[0]["backtrace"].batches[0]["frames"]
    report("ncclAllReduce in null mode, bare", f"{bare:.0f} ns")
    report(f"backtrace() of {frames:.0f} frames", f"{peer:.0f} ns", spread(times["backtrace"], 0))
    report("The stand-in's cuStreamIsCapturing and two cuEventRecord", f"{driver:.0f} ns")
    for name, what in ("on", "on, the stand-in's driver included"), ("off", "off"):
        added = [each - bare for each in times[name]]
        ours = statistics.median(added)
        report(
            f"Added to ncclAllReduce with its native stack, completion {what}",
            f"{ours:.0f} ns",
            f"processes {spread(added, 0)}; backtrace() {peer:.0f} ns; ratio {ours / peer:.3f}",
            "at most 0.1",
            ours <= peer / 10,
        )


def report_hook_time(program):
    bare = Run(program, "free_nothing", **WITHOUT_SHIM).best_ns
    for when, settings in ("before", {"WITHOUT_COMMUNICATOR": 1}), ("after", {}):
        hooked = Run(program, "free_nothing", **settings).best_ns
        report(
            f"Added to a hooked CUDA call {when} the first communicator",
            f"{hooked - bare:.1f} ns",
            f"the stand-in's cudaFree(nullptr) takes {bare:.1f} ns",
        )


def report_driver_calls(program, what, benchmark, **settings):
    """The program's own calls go through the runtime, so all that are counted are lockstep's."""
    listing = Path(tempfile.mkdtemp(dir=program.parent)) / "calls"
    listing.touch()
    run = Run(program, benchmark, GPULESS_COUNT_CALLS=listing, **settings)
    counts = Counter()
    for line in listing.read_text().splitlines():
        function, on_main, *_ = line.split()
        counts[function] += int(on_main.removeprefix("main="))
    each = ", ".join(f"{function} {count}" for function, count in counts.most_common() if count)
    report(
        f"Driver calls on the job's thread per NCCL call, {what}",
        f"{sum(counts.values()) / run.calls:.2f}",
        f"in {run.calls} calls, start and end included: {each or 'none'}",
    )


def main():
    with tempfile.TemporaryDirectory() as folder:
        program = compile_program(Path(folder))
        report_time(program)
        report_hook_time(program)
        report_driver_calls(program, "own stream", "all_reduce")
        report_driver_calls(program, "legacy stream", "legacy_all_reduce")
        report_driver_calls(program, "side stream tied by two events", "side_all_reduce")
        report_driver_calls(program, "completion off", "all_reduce", LOCKSTEP_COMPLETION=0)


if __name__ == "__main__":
    main()
