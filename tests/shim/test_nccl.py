"""What NCCL's calls leave in the stream."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path

import pytest
from shim.harness import Start, fields, own_frame, read_trace, wait_for


def test_every_collective(start_c: Start) -> None:
    job = start_c("nccl_calls", "collectives").finish()
    assert job.stderr == ""
    first, second = job.ranks()
    for rank in first, second:
        assert fields(rank.calls, "operation", "count", "dtype", "reduction", "root") == [
            ("all_reduce", 1, "int32", "sum", None),
            ("broadcast", 2, "float16", "", 1),
            ("broadcast", 3, "bfloat16", "", 0),
            ("reduce", 4, "float64", "max", 1),
            ("all_gather", 5, "uint8", "", None),
            ("reduce_scatter", 6, "float32", "avg", None),
            ("all_reduce", 0, "int32", "sum", None),
            ("all_to_all", 7, "int64", "", None),
            ("gather", 8, "int8", "", 0),
            ("scatter", 9, "uint32", "", 1),
            ("all_reduce", 10, "float32", "premul_sum", None),
        ]
        matched = [call for call in rank.calls if call["type"] == "COLLECTIVE"]
        assert [call["position"] for call in matched] == list(range(10))
        assert [call["stream"] for call in rank.calls[:4]] == [1, 1, 2, 1]
        assert sorted(rank.all("finished")) == list(range(1, 12))
        assert "// The first call." in own_frame(rank.calls[0]["stack"])["source"]
        assert fields(rank.all("join_end"), "failed") == [(False,)]
        assert fields(rank.all("close"), "aborted") == [(False,)]
        assert rank.all("end") == [{"exit_code": 0}]
    key = first.all("group")[0]["key"]
    assert fields(second.all("group"), "key", "rank", "size") == [(key, 1, 2)]


def test_refused_discarded_and_simulated_calls_take_no_position(start_c: Start) -> None:
    for rank in start_c("nccl_calls", "groups").finish().ranks():
        # A refusal that outlasts a poll is reported and then taken back.
        taken_back = {int(each["sequence"]) for each in rank.all("abandon")}
        kept = [call for call in rank.calls if call["sequence"] not in taken_back]
        assert fields(kept, "type", "count", "position", "launched_with_previous") == [
            ("SEND", 0, 0, False),
            ("RECEIVE", 0, 0, True),
            ("COLLECTIVE", 1, 0, True),
            ("COLLECTIVE", 2, 1, False),
        ]
        assert rank.unfinished() == []


def test_a_send_and_a_receive_for_every_member_are_one_all_to_all(start_c: Start) -> None:
    first, second = start_c("nccl_calls", "exchanges").finish().ranks()
    assert fields([first.calls[0], second.calls[0]], "send_counts", "receive_counts") == [
        (["0", "1"], ["0", "2"]),
        (["2", "3"], ["1", "3"]),
    ]
    for rank in first, second:
        whole, *messages, last = rank.calls
        assert fields([whole], "operation", "type", "count", "dtype") == [
            ("all_to_all", "COLLECTIVE", None, "int32")
        ]
        assert own_frame(whole["stack"])["function"] == "exchange_with"
        # One group mixes types, and the other leaves a member out.
        assert fields(messages, "operation") == [("send",), ("recv",)] * 4
        assert (messages[0]["position"], last["position"], rank.unfinished()) == (0, 1, [])


def test_a_late_refusal_gives_its_position_back(
    start_c: Start, built: Callable[[str], Path]
) -> None:
    job = start_c("lookups", "failures", built("other_nccl"), LOCKSTEP_COMPLETION=0)
    job.await_rank(lambda rank: rank.all("blocked"))
    job.resume()
    rank = job.finish().rank()
    assert rank.all("abandon") == [{"sequence": "1", "reason": "REJECTED"}]
    assert fields(rank.calls, "count", "position") == [(4, 0), (1, 0)]


@pytest.mark.parametrize("scenario", ["children", "nonblocking_children"])
def test_split_and_shrink(start_c: Start, scenario: str) -> None:
    first, excluded, last = start_c("nccl_calls", scenario).finish().ranks()
    assert fields(excluded.calls, "operation", "type", "position") == [
        ("split", "CONTROL", 0),
        ("split", "CONTROL", 1),
    ]
    assert len(excluded.all("group")) == 1
    children = first.all("group")[1:]
    assert fields(children, "rank", "size", "parent") == [(1, 2, 1), (1, 2, 1), (0, 2, 1)]
    assert fields(last.all("group")[1:], "rank") == [(0,), (0,), (1,)]
    assert fields(first.all("group"), "key") == fields(last.all("group"), "key")
    assert len(set(fields(first.all("group"), "key"))) == 4
    for rank in first, last:
        sums = [call for call in rank.calls if call["operation"] == "all_reduce"]
        assert fields(sums, "group", "count") == [(2, 2), (3, 3), (4, 4)]
        # A nonblocking split returns whether or not the other members have come.
        nonblocking = scenario == "nonblocking_children"
        split = "UNOBSERVED" if nonblocking else "OBSERVED"
        assert fields(rank.calls, "completion")[::2] == [(split,), (split,), ("OBSERVED",)]
        assert sorted(rank.all("finished")) == ([2, 4, 5] if nonblocking else [1, 2, 3, 4, 5])
        assert fields(rank.all("join"), "nonblocking") == [(nonblocking,)] * 2
        assert fields(rank.all("join_end"), "group", "failed") == [(1, False), (4, False)]


@pytest.mark.parametrize("scenario", ["late_rank", "nonblocking_late_rank"])
def test_a_call_finishes_only_when_its_kernel_does(start_c: Start, scenario: str) -> None:
    job = start_c("nccl_calls", scenario, GPULESS_BACKGROUND_US=100_000)
    job.expect("held")
    waiting = job.await_rank(lambda rank: len(rank.calls) == 2 and rank.all("stacks"))
    assert waiting.all("finished") == [1]
    job.resume()
    assert [rank.all("finished") for rank in job.finish().ranks()] == [[1, 2], [1, 2]]


def test_a_thread_inside_nccl_is_blocked(start_c: Start) -> None:
    job = start_c("nccl_calls", "late_split")
    job.expect("held")
    waiting = job.await_rank(lambda rank: rank.all("blocked"))
    assert fields(waiting.all("blocked"), "sequence", "thread", "released", "synchronizing") == [
        ("1", 1, False, False)
    ]
    absent = job.await_rank(lambda rank: rank.all("stacks") and not rank.calls)
    main = absent.all("stacks")[-1]["threads"][0]
    assert (main["thread"], main["activity"]) == (1, "read")
    job.resume()
    assert job.finish().ranks()[0].all("finished") == [1]


def test_an_aborted_call_is_not_called_finished(start_c: Start, tmp_path: Path) -> None:
    counts = tmp_path / "counts"
    rank = start_c("nccl_calls", "aborted", GPULESS_COUNT_CALLS=counts).finish().ranks()[0]
    assert fields(rank.all("close"), "aborted") == [(True,)]
    assert rank.unfinished()[-1] == 2
    assert "cuEventRecord" in counts.read_text()
    assert not re.search(r"cuEventDestroy|cuEventQuery main=[1-9]", counts.read_text())


def test_a_green_context_is_left_to_its_thread(start_c: Start, tmp_path: Path) -> None:
    counts = tmp_path / "counts"
    job = start_c("workloads", "steps", 3, GPULESS_GREEN=1, GPULESS_COUNT_CALLS=counts).finish(7)
    assert (len(job.rank().calls), job.rank().unfinished()) == (3, [])
    assert "cuStreamGetGreenCtx" in counts.read_text()
    assert "cuCtxPushCurrent" not in counts.read_text()


def test_events_are_given_up_before_a_device_reset(start_c: Start, tmp_path: Path) -> None:
    counts = tmp_path / "counts"
    rank = start_c("nccl_calls", "reset", GPULESS_COUNT_CALLS=counts).finish().rank()
    assert rank.all("finished") == [1]
    assert "cuEventDestroy_v2 main=2" in counts.read_text()


def test_several_ranks_on_one_thread(start_c: Start) -> None:
    job = start_c("nccl_calls", "ranks_in_one_process").finish()
    rank = job.rank()
    assert fields(rank.all("group"), "rank", "generation") == [(0, 0), (1, 0), (2, 0)] * 2
    assert len(set(fields(rank.all("group"), "key"))) == 2
    assert fields(rank.calls, "launched_with_previous") == [(False,), (True,), (True,)] * 6
    assert len(rank.all("finished")) == 18
    assert job.stderr == ""


def test_graph_capture_and_replay(start_c: Start) -> None:
    job = start_c("nccl_calls", "graph")
    job.expect("capturing")
    job.await_rank(lambda rank: rank.all("group")[0]["rank"] == 0 and rank.all("stacks"))
    job.resume()
    for rank in job.finish().ranks():
        on_parent = [c for c in rank.calls if c["group"] == 1 and c["type"] == "COLLECTIVE"]
        assert fields(on_parent, "operation", "count", "completion") == [
            ("all_reduce", 1, "CAPTURED"),
            ("all_reduce", 2, "CAPTURED"),
            *[("graph_launch", 2, "OBSERVED")] * 3,
        ]
        assert len(rank.all("finished")) == 6
    assert job.stderr == ""


def test_rare_entry_points(start_c: Start, built: Callable[[str], Path]) -> None:
    job = start_c("lookups", "rare_calls", built("other_nccl"), LOCKSTEP_COMPLETION=0).finish()
    rank = job.rank()
    assert fields(rank.calls, "operation", "type") == [
        ("all_gather", "COLLECTIVE"),
        *[(name, "UNMATCHED") for name in ("put_signal", "signal", "wait_signal")],
        *[
            (name, "CONTROL")
            for name in ("window_register", "dev_comm_create", "suspend", "resume")
        ],
    ]
    assert fields(rank.calls[:1], "dtype", "completion") == [("nccl_type_99", "UNOBSERVED")]
    assert rank.all("finished") == [5, 6, 7, 8]
    _, old, new = rank.all("group")
    assert rank.all("group_alias") == [{"key": new["key"], "same_as": old["key"]}]
    assert fields([old, new], "rank", "size", "ambiguous") == [(0, 3, False), (2, 3, False)]
    assert fields([old, new], "awaits_alias") == [(False,), (True,)]
    assert fields(rank.all("close"), "group", "aborted", "operation") == [(1, True, "revoke")]
    assert job.stderr == ""


def test_driver_calls_on_the_jobs_thread(start_c: Start, tmp_path: Path) -> None:
    counts = tmp_path / "counts"
    start_c("workloads", "steps", 500, GPULESS_COUNT_CALLS=counts).finish(7)
    lines = [line.split() for line in counts.read_text().splitlines()]
    on_main = {name: int(main.removeprefix("main=")) for name, main, *_ in lines}
    assert (on_main["cuEventRecord"], on_main["cuStreamIsCapturing"]) == (1000, 501)
    assert on_main["cuStreamGetCtx"] == on_main["cuStreamGetFlags"] == 1
    assert on_main["cuEventCreate"] == on_main["cuEventDestroy_v2"]


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"RANK": 3, "WORLD_SIZE": 4, "SLURM_PROCID": 1, "MASTER_ADDR": "a", "MASTER_PORT": 5},
         (3, 4, "RANK", "a:5")),
        ({"OMPI_COMM_WORLD_RANK": 2, "OMPI_COMM_WORLD_SIZE": 6, "PMIX_NAMESPACE": "n"},
         (2, 6, "OMPI_COMM_WORLD_RANK", "n")),
        ({"RANK": "x", "SLURM_PROCID": 1, "SLURM_NTASKS": 2, "SLURM_JOB_ID": 9},
         (1, 2, "SLURM_PROCID", "slurm-9")),
    ],
)  # fmt: skip
def test_identity(start_c: Start, variables: dict[str, object], expected: tuple[object]) -> None:
    job = start_c("workloads", "steps", "ready", **variables)
    job.expect("ready")
    (process,) = wait_for(lambda: read_trace(job.trace))
    assert fields(process.all("identity")[:1], "rank", "world_size", "source", "job") == [expected]
