"""Jobs that treat their own process awkwardly end the same, and are recorded."""

from __future__ import annotations

import ctypes.util
import os
import shutil
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import pytest
from shim.harness import (
    PROGRAMS,
    SHIM,
    Start,
    build_setting,
    fields,
    is_running,
    output_of,
    read_trace,
    rig_libraries,
    wait_for,
)

needs_plain_build = pytest.mark.skipif(
    bool(build_setting("LOCKSTEP_SANITIZE")), reason="the host is not instrumented"
)


@needs_plain_build
def test_other_programs_are_left_alone(start: Start) -> None:
    script = "cat /proc/$$/maps; ls /proc/$$/task; kill -0 $$; exit 3"
    job = start("sh", "-c", script).finish(3)
    assert "liblockstep.so" in job.stdout and "memfd" not in job.stdout
    assert job.stdout.endswith(f"\n{job.pid}\n")
    assert job.stderr == "" and not job.trace.exists()


def test_forked_children_record_nothing(start_c: Start) -> None:
    (process,) = read_trace(start_c("hosts", "forks").finish().trace)
    assert fields(process.calls, "count") == [(1,), (2,)]
    assert process.all("end") == [{"exit_code": 0}]


def test_exec_ends_the_record_and_the_sender(start_c: Start) -> None:
    job = start_c("hosts", "execs")
    sender = job.sender()
    assert len(job.await_rank(lambda rank: rank.all("end")).calls) == 1
    wait_for(lambda: not is_running(sender))
    job.resume()
    assert job.finish(5).stderr == ""


@pytest.mark.parametrize(
    ("scenario", "status", "ends"),
    [
        ("exits_at_once", 9, [{"exit_code": 9}]),
        # Before Linux 6.15, the kernel forgets the signal once the parent has reaped.
        ("aborts", -signal.SIGABRT, [{"signal": signal.SIGABRT}, {}]),
    ],
)
def test_sudden_ends(start_c: Start, scenario: str, status: int, ends: list[object]) -> None:
    rank = start_c("hosts", scenario).finish(status).rank()
    assert len(rank.calls) == 1 and rank.all("end")[0] in ends


@pytest.mark.skipif(build_setting("LOCKSTEP_SANITIZE") == "thread", reason="TSan has a thread too")
def test_the_shims_thread_keeps_no_process_alive(
    start: Start, built: Callable[[str], Path]
) -> None:
    job = start(built("lookups"), "main_thread_leaves", built("other_nccl")).finish()
    assert job.rank().all("end") == [{"exit_code": 0}]


def test_a_thread_that_calls_during_exit(start_c: Start) -> None:
    job = start_c("hosts", "daemon_thread", GPULESS_NULL=1)
    job.expect("calling")
    job.await_rank(lambda rank: len(rank.calls) > 10)
    job.resume()
    assert job.finish(4).stderr == ""
    assert job.rank().all("end") == [{"exit_code": 4}]


def test_a_thread_for_each_rank(start_c: Start) -> None:
    rank = start_c("hosts", "thread_per_rank").finish().rank()
    assert sorted(fields(rank.groups("NCCL"), "rank")) == [(member,) for member in range(8)]
    assert list(Counter(fields(rank.calls, "group", "thread", "stream")).values()) == [200] * 8
    assert len(rank.all("finished")) == 1600


def test_more_threads_than_slots(start_c: Start) -> None:
    rank = start_c("hosts", "short_lived_threads").finish().rank()
    assert fields(rank.calls, "thread", "position") == [(i + 2, i) for i in range(600)]


@needs_plain_build
def test_threads_of_a_job_built_with_tsan_can_end(start: Start, built: Callable[..., Path]) -> None:
    # TSan cannot start under the wide address randomisation of some kernels.
    if subprocess.run(["setarch", "-R", "true"], check=False).returncode != 0:
        pytest.skip("address randomisation cannot be turned off here")
    command = ["setarch", "-R", built("hosts", "thread"), "short_lived_threads"]
    assert len(start(*command, LD_LIBRARY_PATH=rig_libraries()).finish().rank().calls) == 600


def test_the_job_sees_no_child_descriptor_or_handler_of_ours(start_c: Start) -> None:
    alone = start_c("hosts", "own_signals", GPULESS_NULL=1, LD_PRELOAD=None).finish()
    job = start_c("hosts", "own_signals", GPULESS_NULL=1).finish()
    assert job.stdout == alone.stdout and len(job.rank().calls) == 1


def test_the_sender_takes_nothing_of_the_jobs(start_c: Start) -> None:
    job = start_c("workloads", "steps", "ready")
    job.expect("ready")
    sender = job.sender()
    job.await_rank(lambda rank: True)
    assert os.getsid(sender) == sender
    assert b"LD_" not in Path(f"/proc/{sender}/environ").read_bytes()
    held = {os.readlink(fd) for fd in Path(f"/proc/{sender}/fd").iterdir()}
    assert [fd for fd in range(3) if os.readlink(f"/proc/{job.pid}/fd/{fd}") in held] == [2]
    os.kill(sender, signal.SIGTERM)
    job.resume()
    assert job.finish(7).rank().all("end") == [{"exit_code": 7}]


def test_signals_sent_are_recorded(start_c: Start) -> None:
    job = start_c("hosts", "kills_children").finish()
    first, second = map(int, job.stdout.split())
    (launcher,) = read_trace(job.trace)
    assert fields(launcher.all("signal_sent"), "pid", "signal") == [(first, 15), (second, 9)]


def test_a_stopped_rank_is_reported(start_c: Start) -> None:
    job = start_c("workloads", "steps", 1, "ready")
    job.expect("ready")
    os.kill(job.pid, signal.SIGSTOP)
    job.await_rank(lambda rank: rank.all("run_state") == [{"stopped": True}])
    os.kill(job.pid, signal.SIGCONT)
    job.await_rank(lambda rank: rank.all("run_state")[-1] == {"stopped": False})
    job.resume()
    assert job.finish(7).stdout == "sum 1\n"


@needs_plain_build
@pytest.mark.parametrize("shim_first", [True, False])
def test_jemalloc(start: Start, shim_first: bool) -> None:
    jemalloc = ctypes.util.find_library("jemalloc")
    if not jemalloc:
        pytest.skip("libjemalloc2 is not installed")
    job = start(
        *(sys.executable, PROGRAMS / "ctypes_caller.py"),
        LD_PRELOAD=":".join([str(SHIM), jemalloc][:: 1 if shim_first else -1]),
        LD_LIBRARY_PATH=rig_libraries(),
    ).finish()
    assert (job.stdout, job.stderr, len(job.rank().calls)) == ("done\n", "", 2)


@needs_plain_build
@pytest.mark.parametrize(
    "wrapper", [["-X", "faulthandler"], ["-m", "trace", "--trackcalls"], ["-m", "pdb", "-c", "c"]]
)
def test_pythons_own_tools(start: Start, wrapper: list[str]) -> None:
    program = PROGRAMS / "ctypes_caller.py"
    job = start(sys.executable, *wrapper, program, LD_LIBRARY_PATH=rig_libraries()).finish()
    assert "done\n" in job.stdout and job.stderr == ""
    assert [call["labels"]["name"] for call in job.rank().calls] == ["weights", "biases"]


@needs_plain_build
def test_under_coverage(start: Start, tmp_path: Path) -> None:
    command = [sys.executable, "-m", "coverage", "run", PROGRAMS / "ctypes_caller.py"]
    job = start(*command, LD_LIBRARY_PATH=rig_libraries(), COVERAGE_FILE=tmp_path / "c").finish()
    assert (job.stdout, job.stderr, len(job.rank().calls)) == ("done\n", "", 2)


@needs_plain_build
def test_a_job_with_its_own_zeromq_protobuf_and_libstdcxx(start: Start, tmp_path: Path) -> None:
    own = shutil.copy(output_of("c++", "-print-file-name=libstdc++.so.6"), tmp_path)
    job = start(sys.executable, PROGRAMS / "own_libraries.py", own, LD_LIBRARY_PATH=rig_libraries())
    assert (job.finish().stdout, job.stderr, len(job.rank().calls)) == ("own\ndone\nown\n", "", 2)


@needs_plain_build
@pytest.mark.skipif(not shutil.which("gdb"), reason="gdb is not installed")
def test_under_a_debugger(start: Start, built: Callable[[str], Path]) -> None:
    job = start(
        *("gdb", "-batch", "-nx", "-iex", "set debuginfod enabled off"),
        *("-ex", "break leave", "-ex", "run", "-ex", "continue"),
        *("--args", built("workloads"), "steps", 3),
        LD_LIBRARY_PATH=rig_libraries(),
    ).finish()
    assert "sum 1\n" in job.stdout and "exited with code 07" in job.stdout
    assert job.rank().all("finished") == [1, 2, 3]
