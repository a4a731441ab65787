"""Whatever breaks on our side, the job ends the same, and one line says what was lost."""

from __future__ import annotations

import os
import random
import shutil
import signal
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from shim.harness import (
    SHIM,
    Job,
    Start,
    build_setting,
    fields,
    is_running,
    own_frame,
    ranks_in,
    rig_libraries,
    unanswered_port,
    wait_for,
)

Built = Callable[[str], Path]
SANITIZED = bool(build_setting("LOCKSTEP_SANITIZE"))


def assert_unharmed(job: Job, loss: str | None) -> None:
    assert job.finish(7).stdout == "sum 1\n"
    if loss is None:
        assert job.stderr == ""
    else:
        (line,) = job.stderr.splitlines()
        assert line.startswith("lockstep: ") and loss in line


def with_tiny_tmpfs(
    start: Start, built: Built, folder: Path, options: str, **settings: object
) -> Job:
    """Runs a job in a mount namespace of its own."""
    if subprocess.run(["unshare", "-Urm", "true"], capture_output=True).returncode != 0:
        pytest.skip("user namespaces are not allowed here")
    script = f'mount -t tmpfs -o {options} none "$0" && LD_PRELOAD="$1" exec "$2" steps 2000v'
    return start(
        *("unshare", "-Urm", "sh", "-c", script, folder, SHIM, built("workloads")),
        LD_PRELOAD=None,
        LD_LIBRARY_PATH=rig_libraries(),
        GPULESS_NULL=1,
        **settings,
    )


@pytest.mark.parametrize("setting", [{"LOCKSTEP_TRACE_DIR": None}, {"LOCKSTEP_DISABLE": 1}])
def test_switched_off_it_only_forwards(start_c: Start, setting: dict[str, object]) -> None:
    job = start_c("workloads", "steps", 3, "ready", **setting)
    job.expect("ready")
    assert "memfd:lockstep" not in Path(f"/proc/{job.pid}/maps").read_text()
    job.resume()
    assert_unharmed(job, None)
    assert not job.trace.exists()


def test_no_collector_spills_the_trace(start_c: Start, tmp_path: Path) -> None:
    with unanswered_port() as port:
        job = start_c(
            *("workloads", "steps", 3),
            LOCKSTEP_COLLECTOR=f"tcp://127.0.0.1:{port}",
            LOCKSTEP_TRACE_DIR=None,
            LOCKSTEP_SPILL_DIR=tmp_path / "spill",
        )
        assert_unharmed(job, "cannot be reached")
    (rank,) = ranks_in(tmp_path / "spill")
    assert (len(rank.calls), rank.all("end")) == (3, [{"exit_code": 7}])


def test_malformed_collector_address(start_c: Start) -> None:
    job = start_c("workloads", "steps", 3, LOCKSTEP_COLLECTOR="no address")
    assert_unharmed(job, "tcp://HOST:PORT")
    assert len(job.rank().calls) == 3


def test_sender_killed(start_c: Start) -> None:
    job = start_c("workloads", "steps", 3, "ready", 50000)
    job.expect("ready")
    job.await_rank(lambda rank: rank.calls)
    sender = job.sender()
    os.kill(sender, signal.SIGKILL)
    wait_for(lambda: not is_running(sender))
    job.resume()
    assert_unharmed(job, "its sender has died")


def test_sender_missing(start_c: Start, tmp_path: Path) -> None:
    (tmp_path / "lib").mkdir()
    alone = shutil.copy(SHIM, tmp_path / "lib")
    assert_unharmed(start_c("workloads", "steps", 3, LD_PRELOAD=alone), "lockstep-sender: No such")


@pytest.mark.parametrize(("options", "loss"), [("size=8k", "No space"), ("ro", "Read-only")])
def test_disk_full_or_read_only(
    start: Start, built: Built, tmp_path: Path, options: str, loss: str
) -> None:
    job = with_tiny_tmpfs(start, built, tmp_path, options, trace=tmp_path / "trace").finish(7)
    (line,) = job.stderr.splitlines()
    assert "its trace cannot be written" in line and loss in line


def test_tiny_dev_shm(start: Start, built: Built) -> None:
    job = with_tiny_tmpfs(start, built, Path("/dev/shm"), "size=4k").finish(7)
    assert (job.stderr, len(job.rank().calls)) == ("", 2000)


def test_file_size_limit(start: Start, built: Built) -> None:
    script = 'ulimit -f 2000 && LD_PRELOAD="$0" exec "$1" steps 3'
    job = start(
        *("sh", "-c", script, SHIM, built("workloads")),
        LD_PRELOAD=None,
        LD_LIBRARY_PATH=rig_libraries(),
        GPULESS_NULL=1,
    )
    (line,) = job.finish(7).stderr.splitlines()
    assert "cannot make its ring" in line


def test_no_descriptors_to_arm(start_c: Start) -> None:
    job = start_c("workloads", "no_descriptors_to_arm", GPULESS_NULL=1).finish()
    (line,) = job.stderr.splitlines()
    assert job.stdout == "done\n" and "Too many open files" in line


@pytest.mark.skipif(SANITIZED, reason="UBSan needs a descriptor to check a virtual call")
def test_no_descriptors_later(start_c: Start) -> None:
    job = start_c("workloads", "no_descriptors_later")
    assert_unharmed(job, None)
    assert len(job.rank().calls) == 1


def test_overrun_keeps_the_newest_calls_and_all_definitions(start_c: Start) -> None:
    job = start_c("workloads", "flood", GPULESS_NULL=1, LOCKSTEP_COMPLETION=0)
    job.expect("ready")
    job.await_rank(lambda rank: rank.calls)
    sender = job.sender()
    os.kill(sender, signal.SIGSTOP)
    try:
        job.resume()
        job.expect("flooded")
    finally:
        os.kill(sender, signal.SIGCONT)
    job.resume()
    (line,) = job.finish().stderr.splitlines()
    assert "gap" in line
    rank = job.rank()
    lost = sum(int(gap["calls"]) for gap in rank.all("gap"))
    assert lost > 0 and lost + len(rank.calls) == 100002
    assert fields(rank.calls[-2:], "group", "position", "sequence") == [
        (2, 99999, 100001),
        (1, 1, 100002),
    ]
    assert len(rank.groups("NCCL")) == 2
    assert own_frame(rank.calls[1]["stack"])["function"] == "sum"


@pytest.mark.parametrize(
    "function",
    [
        "cuStreamIsCapturing",
        "cuStreamGetCtx",
        "cuCtxPushCurrent",
        "cuEventCreate",
        "cuEventRecord",
        "cuEventQuery",
        "cuThreadExchangeStreamCaptureMode",
    ],
)
def test_a_cuda_call_of_ours_fails(start_c: Start, function: str) -> None:
    job = start_c("workloads", "steps", 3, GPULESS_FAIL=function)
    assert_unharmed(job, f"{function} failed with CUDA error 999")
    rank = job.rank()
    assert (len(rank.calls), rank.all("finished"), rank.unfinished()) == (3, [], [])
    assert function in rank.all("limitation")[0]["text"]


def private_kilobytes(pid: int) -> int:
    status = dict(
        line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines()
    )
    return int(status["RssAnon"].split()[0])


def test_memory_and_disk_stay_bounded_when_no_call_repeats(start_c: Start) -> None:
    rounds = 8 if SANITIZED else 16
    job = start_c(
        *("workloads", "steps", "ready", *["20000v", "ready"] * rounds),
        GPULESS_NULL=1,
        LOCKSTEP_COMPLETION=0,
        LOCKSTEP_TRACE_MB=3,
    )
    job.expect("ready")
    before = private_kilobytes(job.pid)
    for _ in range(rounds):
        job.resume()
        job.expect("ready")
        wait_for(lambda: sender_is_idle(job))
    grown = private_kilobytes(job.pid) - before + private_kilobytes(job.sender())
    job.resume()
    job.finish(7)
    assert SANITIZED or grown < 16_000
    assert sum(part.stat().st_size for part in job.trace.iterdir()) <= 3_000_000
    rank = job.rank()
    assert rank.calls[0]["sequence"] > 1
    assert fields(rank.calls[-1:], "count", "position") == [(20000 * rounds, 20000 * rounds - 1)]
    assert own_frame(rank.calls[0]["stack"])["function"] == "sum"


def sender_is_idle(job: Job) -> bool:
    def written() -> list[tuple[str, int]]:
        return sorted((part.name, part.stat().st_size) for part in job.trace.iterdir())

    try:
        before = written()
        time.sleep(0.1)
        return written() == before
    except FileNotFoundError:
        return False


def test_seeded_kills_lose_no_entered_call(start_c: Start, tmp_path: Path, built: Built) -> None:
    built("workloads")

    def kill_once(seed: int) -> None:
        counter = tmp_path / f"counter{seed}"
        counter.write_bytes(bytes(8))
        job = start_c(
            "workloads", "until_killed", counter, trace=tmp_path / f"kill{seed}", GPULESS_NULL=1
        )
        job.expect("running")
        time.sleep(random.Random(seed).uniform(0, 0.003))
        rank = job.kill().rank()
        returned = int.from_bytes(counter.read_bytes(), "little")
        assert returned <= len(rank.calls) <= returned + 1, f"seed {seed}"
        assert rank.all("gap") == [] and rank.all("end") in ([{"signal": 9}], [{}])

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(kill_once, range(20 if SANITIZED else 200)))


def test_an_absent_collector_is_named_once_and_holds_no_sender(start_c: Start) -> None:
    with unanswered_port() as port:
        job = start_c(
            "workloads", "steps", 1, "ready", LOCKSTEP_COLLECTOR=f"tcp://127.0.0.1:{port}"
        )
        job.expect("ready")
        sender = job.sender()
        assert "cannot be reached" in job.next_warning()
        assert job.kill().stderr == ""
        wait_for(lambda: not is_running(sender), seconds=5)
