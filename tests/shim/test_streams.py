"""Where calls stand on their streams, and what waits for them. A call is known by its count."""

from __future__ import annotations

import signal
from pathlib import Path

import pytest
from shim.harness import Job, Process, Start, fields


def held_rank(job: Job, token: str, condition, rank: int = 0) -> Process:
    job.expect(token)
    return job.await_rank(lambda each: each.all("group")[0]["rank"] == rank and condition(each))


def knows_start_of(*counts: int):
    def condition(rank: Process) -> bool:
        progress = rank.progress()
        return all(progress.get(count, (None,))[0] is not None for count in counts)

    return condition


def finishes_cleanly(job: Job) -> list[Process]:
    job.resume()
    assert job.finish().stderr == ""
    ranks = job.ranks()
    assert not any(rank.unfinished() or rank.all("abandon") for rank in ranks)
    return ranks


@pytest.mark.parametrize("route", ["runtime", "flags", "driver", "dlsym", "proc_address"])
def test_events_tie_streams_transitively(start_c: Start, route: str) -> None:
    job = start_c("streams", "ties", route)
    rank = held_rank(job, "held", knows_start_of(11, 12, 13, 14))
    assert [rank.progress()[count][1] for count in (11, 12, 13, 14)] == [[], [11], [11, 12], []]
    assert [rank.progress()[count][0] for count in (12, 13, 14)] == [False] * 3
    job.await_rank(lambda each: each.progress().get(11) == (True, []))
    finishes_cleanly(job)


def test_the_legacy_stream_is_tied_to_blocking_streams(start_c: Start) -> None:
    job = start_c("streams", "legacy_stream")
    rank = held_rank(job, "held", knows_start_of(12, 13, 14))
    assert [rank.progress()[count][1] for count in (12, 13, 14)] == [[11], [11, 12], []]
    finishes_cleanly(job)


def test_no_tie_is_stale_or_invented(start_c: Start) -> None:
    job = start_c("streams", "no_ties")
    rank = held_rank(job, "held", knows_start_of(*range(21, 27)))
    assert {count: after for count, (_, after) in rank.progress().items() if after} == {24: [11]}
    streams = [call["stream"] for call in rank.calls if call["count"] in range(21, 27)]
    assert len(set(streams)) == 6
    finishes_cleanly(job)


@pytest.mark.parametrize(
    ("wait", "awaited"),
    [
        ("stream", [12]),
        ("event", [12]),
        ("async_copy", [12]),
        ("copy", [13]),
        ("free", [12, 13]),
        ("device", [12, 13]),
    ],
)
def test_a_host_wait_is_blocked_on_the_calls_ahead(
    start_c: Start, wait: str, awaited: list[int]
) -> None:
    job = start_c("streams", "host_waits", wait)
    # The calls that connect the ranks have smaller counts, and their ends may be reported later.
    rank = held_rank(job, "held", lambda each: min(each.blocked_on(), default=0) > 10)
    assert rank.blocked_on() == awaited
    assert {each["thread"] for each in rank.all("blocked")} == {1}
    finishes_cleanly(job)


def test_a_wait_for_other_work_is_blocked_on_nothing(start_c: Start) -> None:
    job = start_c("streams", "host_waits", "unrelated")
    rank = held_rank(job, "held", lambda each: knows_start_of(13)(each) and each.all("stacks"))
    assert rank.blocked_on() == []


def test_first_use_of_a_peer_blocks_with_its_start_unknown(start_c: Start) -> None:
    job = start_c("streams", "first_use_of_a_peer")
    rank = held_rank(job, "held", lambda each: each.blocked_on() == [11])
    assert 11 not in rank.progress()
    finishes_cleanly(job)


def test_a_start_is_reported_again_when_the_gpu_gets_there(start_c: Start) -> None:
    job = start_c("streams", "busy_device")
    late = held_rank(job, "busy", knows_start_of(11, 12), rank=1)
    assert (late.progress()[11], late.progress()[12]) == ((False, []), (False, []))
    job.await_rank(lambda each: each.pid != late.pid and each.progress().get(11) == (True, []))
    job.resume()
    job.expect("busy again")
    job.await_rank(lambda each: each.pid == late.pid and each.progress().get(12) == (True, []))
    finishes_cleanly(job)


def test_calls_that_flow_cost_no_progress_records(start_c: Start) -> None:
    rank = start_c("workloads", "steps", 500).finish(7).rank()
    times = {each["finished"]: each["time_us"] for each in rank.records if "finished" in each}
    short = {c["sequence"] for c in rank.calls if times[c["sequence"]] - c["time_us"] < 100_000}
    assert len(times) == 500
    assert not short & {int(each["sequence"]) for each in rank.all("stream_progress")}


def test_each_device_has_its_own_default_stream(start_c: Start) -> None:
    job = start_c("streams", "default_streams_of_several_devices")

    def started(rank: Process) -> dict[str, bool]:
        return dict(fields(rank.all("stream_progress"), "sequence", "started"))

    expected = {"1": True, "2": False, "3": True}
    rank = held_rank(job, "busy", lambda each: started(each) == expected and each.all("blocked"))
    assert fields(rank.calls, "stream") == [(1,), (2,), (3,)]
    assert fields(rank.all("blocked"), "sequence") == [("3",)]
    finishes_cleanly(job)


@pytest.mark.parametrize(
    ("who_sees_it", "code", "name"),
    [("unnoticed", 700, "CUDA_ERROR_ILLEGAL_ADDRESS"), ("noticed", 710, "CUDA_ERROR_ASSERT")],
)
def test_a_device_fault(start_c: Start, who_sees_it: str, code: int, name: str) -> None:
    job = start_c("streams", "fault", who_sees_it, GPULESS_FAULT=f"0:2:{code}")
    if who_sees_it == "unnoticed":
        held_rank(job, "faulted", lambda each: each.all("device_fault"))
        job.resume()
    rank = job.finish(-signal.SIGABRT).rank()
    assert rank.all("device_fault") == [{"code": code, "name": name, "device": 0}]
    assert 2 in rank.unfinished()
    assert (rank.all("abandon"), rank.all("limitation"), job.stderr) == ([], [], "")


def test_a_query_that_blocks_holds_up_no_stack_abort_or_exit(start_c: Start) -> None:
    job = start_c("streams", "stuck_in_the_driver", GPULESS_BLOCKING_QUERY=1)
    rank = held_rank(job, "stuck", lambda each: each.all("stacks") and each.blocked_on())
    assert rank.blocked_on() == [11]
    job.resume()
    rank = job.finish(7).rank()
    assert fields(rank.all("close"), "group", "operation") == [(2, "abort")]
    assert 1 in rank.unfinished()


def test_the_gpu_is_polled_only_once_there_is_a_marker(start_c: Start) -> None:
    def threads() -> set[str]:
        return {name.read_text() for name in Path(f"/proc/{job.pid}/task").glob("*/comm")}

    job = start_c("workloads", "steps", "idle", 1, "launched")
    job.expect("idle")
    assert "lockstep-gpu\n" not in threads()
    job.resume()
    held_rank(job, "launched", lambda each: each.all("finished"))
    assert "lockstep-gpu\n" in threads()


@pytest.mark.parametrize(
    "command", [("streams", "no_ties"), ("streams", "host_waits", "free"), ("nccl_calls", "graph")]
)
def test_without_completion_no_cuda_call_is_made(
    start_c: Start, tmp_path: Path, command: tuple[str, ...]
) -> None:
    counts = tmp_path / "counts"
    job = start_c(*command, LOCKSTEP_COMPLETION=0, GPULESS_COUNT_CALLS=counts)
    job.resume()
    assert all(rank.calls for rank in job.finish().ranks())
    assert counts.read_text() == ""
