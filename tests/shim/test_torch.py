"""PyTorch's process groups. $LOCKSTEP_TEST_TORCH_PYTHONS adds interpreters, with colons between."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import pytest
from shim.harness import (
    GPULESS,
    PROGRAMS,
    SHIM,
    Job,
    Process,
    Record,
    Start,
    build_setting,
    fields,
    output_of,
    own_frame,
    read_trace,
    rig_libraries,
    unanswered_port,
)

PYTHONS = [sys.executable, *filter(None, os.getenv("LOCKSTEP_TEST_TORCH_PYTHONS", "").split(":"))]
each_python = pytest.mark.parametrize("python", PYTHONS)
SANITIZERS = build_setting("LOCKSTEP_SANITIZE")
pytestmark = pytest.mark.skipif(
    SANITIZERS == "thread", reason="TSan cannot see PyTorch's own synchronisation"
)


def preload(*libraries: object) -> str:
    """Python is not instrumented, so ASan's runtime goes first, and C++'s right after."""
    runtime = [output_of("cc", "-print-file-name=libasan.so"), "libstdc++.so.6"]
    return ":".join(map(str, [*(runtime if "address" in SANITIZERS else []), *libraries]))


def start_ranks(
    start: Start, python: str, size: int, program: str, *arguments: object, **settings: object
) -> list[Job]:
    with unanswered_port() as port:
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "WORLD_SIZE": size}
    libraries = preload(settings.pop("LD_PRELOAD", SHIM))
    command = [GPULESS, "env", f"LD_PRELOAD={libraries}", python, PROGRAMS / program, *arguments]
    environment = {"LD_PRELOAD": None, "GLOO_SOCKET_IFNAME": "lo", **meeting, **settings}
    return [start(*command, RANK=rank, **environment) for rank in range(size)]


def finished(jobs: list[Job]) -> list[Process]:
    assert not any("lockstep:" in job.finish().stderr for job in jobs)
    return [job.rank() for job in jobs]


def calls_in(rank: Process, function: str) -> list[Record]:
    return [call for call in rank.calls if own_frame(call["stack"])["function"] == function]


def assert_agree(ranks: list[Process]) -> None:
    """Each group's members, known by its key, made equal collectives."""
    histories: dict[tuple[str, int, int], list[object]] = {}
    for rank in ranks:
        for group in {group["id"]: group for group in rank.all("group")}.values():
            calls = [
                c for c in rank.calls if (c["group"], c["type"]) == (group["id"], "COLLECTIVE")
            ]
            history = fields(calls, "position", "operation", "count", "dtype", "reduction", "root")
            histories.setdefault((group["key"], group["generation"], group["size"]), []).append(
                history
            )
    for (_, _, size), members in histories.items():
        assert members == members[:1] * size


def assert_common_calls(rank: Process) -> None:
    described = fields(
        calls_in(rank, "reductions"), "operation", "shape", "dtype", "reduction", "root"
    )
    assert described == [
        ("all_reduce", [2, 3], "float32", "sum", None),
        ("all_reduce", [2, 3], "float32", "sum", None),
        ("all_reduce", [], "int64", "max", None),
        ("reduce", [5], "float64", "min", 1),
        ("broadcast", [4, 1], "float16", "", 1),
    ]
    assert fields(rank.calls[:2], "labels") == [({"key": "loss"},), ({"key": "accuracy"},)]
    assert fields(calls_in(rank, "batch"), "type", "shape") == [("SEND", [3, 3]), ("RECEIVE", [9])]
    buckets = [call for call in rank.calls if call["in_backward"]]
    assert fields(buckets, "operation", "count", "thread", "labels") == [
        ("all_reduce", 10, 1, {"step": "0"}),
        ("all_reduce", 10, 1, {"step": "1"}),
    ]
    assert own_frame(buckets[0]["stack"])["source"].endswith(".backward()")
    assert fields(rank.groups("RENDEZVOUS"), "size", "whole_world") == [(2, True)]
    assert fields(rank.all("join_end"), "failed") == [(False,)] * len(rank.all("join"))
    assert rank.all("identity")[-1]["torch_version"].startswith("2.")


@each_python
def test_gloo(start: Start, python: str) -> None:
    first, second = ranks = finished(start_ranks(start, python, 2, "c10d_calls.py", "gloo"))
    assert_agree(ranks)
    for rank in ranks:
        assert_common_calls(rank)
        assert fields(calls_in(rank, "gathers"), "operation", "count", "root") == [
            ("all_gather", 3, None),
            ("gather", 7, 1),
            ("scatter", 6, 0),
        ]
        assert fields(calls_in(rank, "gloo_only")[:3], "operation", "count") == [
            ("all_reduce", 5),
            ("all_reduce", None),
            ("monitored_barrier", None),
        ]
        assert calls_in(rank, "refused") == []
        assert sorted(rank.all("finished")) == [call["sequence"] for call in rank.calls]
        assert rank.all("limitation") == []
    assert fields(calls_in(second, "exchange"), "count", "send_counts", "receive_counts") == [
        (None, ["6", "8"], ["4", "8"])
    ]
    assert fields(calls_in(first, "messages"), "type", "peer", "tag") == [("SEND", 1, 5)]
    assert fields(calls_in(first, "gloo_only")[3:], "type", "peer") == [("RECEIVE", -1)]
    assert fields(second.groups("GLOO"), "name", "whole_world", "members", "timeout_ms")[0] == (
        ("0", True, [], "77000")
    )
    assert fields(second.groups("GLOO")[1:], "name", "rank", "members") == [("1", 0, [1])]


@each_python
def test_nccl(start: Start, python: str) -> None:
    ranks = finished(start_ranks(start, python, 2, "c10d_calls.py", "nccl"))
    assert_agree(ranks)
    for rank in ranks:
        assert_common_calls(rank)
        assert fields(calls_in(rank, "barrier"), "operation", "shown_as") == [
            ("all_reduce", "barrier")
        ]
        shown = [call["shown_as"] or call["operation"] for call in calls_in(rank, "gathers")]
        assert list(dict.fromkeys(shown)) == ["all_gather", "gather", "scatter"]
        assert fields(calls_in(rank, "exchange"), "operation", "type") == [
            ("all_to_all", "COLLECTIVE")
        ]
        assert {call["shown_as"] for call in calls_in(rank, "reductions")} == {""}
        for backend in "NCCL", "TORCH_NCCL":
            labels = fields(rank.groups(backend), "name", "whole_world", "timeout_ms")
            assert labels[0] == ("0", True, "77000")
        made = rank.groups("TORCH_NCCL")[0]
        assert "init_process_group" in own_frame(made["stack"])["source"]
        assert (made["id"],) in fields(rank.all("join"), "group")
        assert set(range(1, 10)) <= set(rank.all("finished"))
        assert rank.all("limitation") == []
    assert fields(ranks[1].groups("NCCL")[-1:], "name", "members") == [("1", [1])]
    assert fields(calls_in(ranks[1], "exchange"), "count", "send_counts", "receive_counts") == [
        (None, ["6", "8"], ["4", "8"])
    ]


def test_ties_waits_and_sparse_exchanges_on_nccl(
    start: Start, built: Callable[[str], Path]
) -> None:
    preload = f"{built('omits_empty_messages')}:{SHIM}"
    early, late = jobs = start_ranks(
        start, sys.executable, 2, "c10d_streams.py", LD_PRELOAD=preload
    )
    late.expect("held")
    early.await_rank(
        lambda rank: (
            rank.progress() == {11: (True, []), 12: (False, [11])} and rank.blocked_on() == [11, 12]
        )
    )
    late.resume()
    late.expect("held")
    polling = early.await_rank(lambda rank: 13 in rank.blocked_on())
    assert 13 not in polling.progress()
    late.resume()
    ranks = finished(jobs)
    assert_agree(ranks)
    assert [rank.unfinished() for rank in ranks] == [[], []]
    assert fields(calls_in(ranks[1], "exchange"), "position", "send_counts", "receive_counts") == [
        (0, ["0", "0"], ["0", "0"]),
        (1, ["0", "0"], ["2", "0"]),
    ]


@each_python
def test_unusual_groups(start: Start, python: str, tmp_path: Path) -> None:
    ranks = finished(start_ranks(start, python, 3, "c10d_groups.py", tmp_path / "store"))
    assert_agree(ranks)
    last = ranks[2]
    groups = {group["id"]: group for group in last.all("group")}
    assert len(set(fields(list(groups.values()), "key"))) == len(groups)
    where = {
        call["count"]: (groups[call["group"]]["backend"], groups[call["group"]]["members"])
        for call in reversed(last.calls)
    }
    assert (where[2], where[3]) == (("GLOO", [0, 2]), ("NCCL", [0, 2]))
    assert where.get(4, ("NCCL", [1, 2])) == ("NCCL", [1, 2])
    for send in calls_in(last, "send_from_two_to_zero"):
        group = groups[send["group"]]
        assert group["members"] == ([0, 2] if group["size"] == 2 else []) and send["peer"] == 0
    if 5 in where:
        graphed = [c for c in last.calls if c["count"] == 5 or c["operation"] == "graph_launch"]
        assert fields(graphed, "count", "completion") == [(5, "CAPTURED"), (1, "OBSERVED")]
        assert graphed[1]["sequence"] in last.all("finished")


def test_the_debug_group_is_a_group_of_its_own(start: Start) -> None:
    jobs = start_ranks(start, sys.executable, 1, "c10d_once.py", TORCH_DISTRIBUTED_DEBUG="DETAIL")
    rank = jobs[0].finish(6).rank()
    assert fields(rank.groups("GLOO"), "name") == [("0",), ("0:debug",)]
    assert len(set(fields(rank.groups("GLOO"), "key"))) == 2
    own = [call for call in rank.calls if call["group"] == rank.groups("GLOO")[0]["id"]]
    assert fields(own, "operation", "dtype") == [("all_reduce", "int32"), ("barrier", "")]
    assert rank.all("end") == [{"exit_code": 6}]


@each_python
def test_waits_and_deaths_on_gloo(start: Start, python: str) -> None:
    waiter, absent = start_ranks(start, python, 2, "c10d_waits.py")

    def blocked_on(rank: Process) -> list[object]:
        calls = {str(call["sequence"]): call for call in rank.calls}
        return [
            calls[each["sequence"]]["count"] for each in rank.all("blocked") if each["thread"] == 1
        ]

    def await_block(count: int) -> None:
        waiter.await_rank(lambda rank: blocked_on(rank)[-1:] == [count] and rank.unfinished())

    for count in 3, 5, 10, 7:
        await_block(count)
        absent.resume()
    (exception,) = absent.finish(1).rank().all("exception")
    assert fields([exception], "type", "message", "calls_in_last_backward") == [
        ("IndexError", "no sample", 1)
    ]
    assert own_frame(exception["last_backward"])["source"] == "loss.backward()"
    victim = waiter.finish(1).rank()
    assert victim.all("abandon") == [{"sequence": str(len(victim.calls)), "reason": "FAILED"}]
    assert victim.all("end") == [{"exit_code": 1}]


def test_nccl_that_no_hook_can_reach(start: Start) -> None:
    # Ahead of the shim, NCCL takes PyTorch's calls as a static copy would.
    libraries = f"{rig_libraries()}/libnccl.so.2:{SHIM}"
    jobs = start_ranks(start, sys.executable, 2, "c10d_calls.py", "nccl", LD_PRELOAD=libraries)
    ranks = finished(jobs)
    assert_agree(ranks)
    for rank in ranks:
        assert_common_calls(rank)
        assert rank.groups("NCCL") == []
        assert {call["completion"] for call in rank.calls} == {"UNOBSERVED"}
        assert "links NCCL statically" in rank.all("limitation")[0]["text"]


def test_spawned_workers(start: Start) -> None:
    job = start(sys.executable, PROGRAMS / "spawned.py", LD_PRELOAD=preload(SHIM)).finish(1)
    assert "lockstep:" not in job.stderr
    processes = {process.pid: process for process in read_trace(job.trace)}
    launcher = processes.pop(job.pid)
    (culprit,) = [process for process in processes.values() if process.all("exception")]
    (victim,) = [process for process in processes.values() if process is not culprit]
    assert fields(culprit.all("identity")[-1:], "rank", "source") == [(1, "spawn")]
    assert fields(culprit.all("exception"), "message") == [("stale lock file",)]
    assert fields(launcher.all("signal_sent"), "pid", "signal") == [(victim.pid, 15)]


def test_unknown_versions(start_c: Start, built: Callable[[str], Path], tmp_path: Path) -> None:
    (tmp_path / "lib").mkdir()
    (tmp_path / "version.py").write_text("__version__ = '9.0.0'\n")
    torch = shutil.copy(
        Path(rig_libraries(), "libcublasLt.so.13"), tmp_path / "lib/libtorch_cpu.so"
    )
    libraries = preload(SHIM, torch, built("future_python"))
    rank = start_c("workloads", "steps", 2, LD_PRELOAD=libraries).finish(7).rank()
    about_python, about_torch = (each["text"] for each in rank.all("limitation"))
    assert "Python 3.99.0" in about_python and "PyTorch 9.0.0" in about_torch
    assert len(rank.calls) == 2
