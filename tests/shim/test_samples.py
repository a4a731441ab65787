"""What a rank does between its calls is sampled."""

from __future__ import annotations

import sys

import pytest
from shim.harness import PROGRAMS, Process, Start, build_setting, rig_libraries
from sites.conftest import interpreters

PROGRAM = PROGRAMS / "sampled_steps.py"
pytestmark = pytest.mark.skipif(
    bool(build_setting("LOCKSTEP_SANITIZE")), reason="Python is not instrumented"
)


def sampled(rank: Process) -> set[tuple[str, ...]]:
    """Each activity, with the source of its frames."""
    return {
        (each["activity"], *(frame["source"] for frame in stack["frames"]))
        for record in rank.records
        if "samples" in record
        for each, stack in zip(record["samples"]["sums"], record["sampled_stacks"])
    }


@pytest.mark.parametrize("version", interpreters())
def test_lines_and_the_garbage_collector_are_seen(start: Start, version: str) -> None:
    job = start(interpreters()[version], PROGRAM, LD_LIBRARY_PATH=rig_libraries())
    collecting = "CODE" if version.startswith("3.14") else "GC"
    wanted = {("CODE", "time.sleep(0.03)", "load()"), (collecting, "gc.collect()")}
    job.await_rank(lambda rank: wanted <= sampled(rank))
    job.resume()
    assert job.finish().stderr == ""


def test_sampling_can_be_turned_off(start: Start) -> None:
    job = start(sys.executable, PROGRAM, LD_LIBRARY_PATH=rig_libraries(), LOCKSTEP_SAMPLING=0)
    job.await_rank(lambda rank: len(rank.calls) >= 20)
    job.resume()
    assert job.finish().rank().all("samples") == []
