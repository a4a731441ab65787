"""The sender spares its work without holding back news."""

from __future__ import annotations

import re
import time
from pathlib import Path

import pytest
from shim.harness import Start, build_setting, wait_for


def sleeps_by_thread(pid: int) -> dict[int, int]:
    return {
        int(status.parent.name): int(count)
        for status in Path(f"/proc/{pid}/task").glob("*/status")
        for count in re.findall(r"^voluntary_ctxt_switches:\s+(\d+)", status.read_text(), re.M)
    }


@pytest.mark.skipif(build_setting("LOCKSTEP_SANITIZE") == "thread", reason="TSan has a thread too")
def test_a_quiet_ranks_sender_dozes_until_a_call_wakes_it(start_c: Start) -> None:
    job = start_c("workloads", "steps", 1, "quiet", 1, "called")
    job.expect("quiet")
    sender = job.sender()
    job.await_rank(lambda rank: rank.all("finished"))

    def polls_rarely() -> bool:
        before = sleeps_by_thread(sender)[sender]
        time.sleep(1)
        return sleeps_by_thread(sender)[sender] - before <= 6

    # The sample of its stacks, two seconds after the call, is the last news.
    job.await_rank(lambda rank: rank.all("stacks"))
    time.sleep(1)
    wait_for(polls_rarely, 10)
    # With no collector, its only other threads write the trace and listen for the bell.
    before = sleeps_by_thread(sender)
    names = {thread: Path(f"/proc/{sender}/task/{thread}/comm").read_text() for thread in before}
    (listener,) = {thread for thread, name in names.items() if name != "disk-writer\n"} - {sender}
    job.resume()
    job.expect("called")
    wait_for(lambda: sleeps_by_thread(sender)[listener] > before[listener], 1.5)
    job.await_rank(lambda rank: len(rank.all("finished")) == 2)
    job.resume()
    assert job.finish(7).stderr == ""
