"""`run --guard`. The programs check what their calls return, and exit 0 if that is right."""

import os
import signal

import pytest
from e2e.product import PYTHON, analyze, collector_of, descendants, free_port, name_of
from shim.conftest import built  # noqa: F401
from shim.harness import GPULESS, REPO, build_setting

TORCH_PROGRAM = REPO / "tests/gpu/programs/guarded_calls.py"
RUN = ("run", "--guard", "--trace-dir", "trace", "--")


@pytest.fixture
def guarded(built):  # noqa: F811
    return [GPULESS, built("guarded")]


@pytest.mark.skipif(bool(build_setting("LOCKSTEP_SANITIZE")), reason="Python is not instrumented")
@pytest.mark.parametrize("backend", ["gloo", "nccl"])
def test_pytorch_gets_exceptions_for_wrong_calls_only(lockstep, tmp_path, backend):
    stand_in = [GPULESS] if backend == "nccl" else []
    job = lockstep(*RUN, *stand_in, PYTHON, TORCH_PROGRAM, CASE_BACKEND=backend).finish()
    assert job.stdout.count("has passed all") == 3
    assert "unguarded" not in job.stderr
    first = analyze(tmp_path / "trace")["findings"][0]
    assert (first["kind"], first["culprits"]) == ("mismatch", [1])


@pytest.mark.parametrize("scenario", ["mismatch", "late", "late_during_launch", "one_thread"])
def test_a_c_caller_gets_an_error(lockstep, guarded, tmp_path, scenario):
    job = lockstep(*RUN, *guarded, scenario).finish()
    assert "lockstep guard: a collective was stopped" in job.stderr
    assert "unguarded" not in job.stderr
    assert [each["kind"] for each in analyze(tmp_path / "trace")["findings"]] == ["mismatch"]


def test_a_program_that_needs_calls_to_return_at_once_runs(lockstep, guarded, tmp_path):
    assert "guard" not in lockstep(*RUN, *guarded, "dependent").finish().stderr
    assert analyze(tmp_path / "trace")["findings"] == []


def test_a_collective_that_is_made_by_hand_is_not_stopped(lockstep, guarded):
    job = lockstep(*RUN, *guarded, "unusual").finish()
    assert "goes on unguarded: members make a group's collectives in different ways" in job.stderr


def test_the_job_outlives_its_guard(lockstep, guarded):
    job = lockstep(*RUN, *guarded, "paused").await_output("paused")
    os.kill(collector_of(job), signal.SIGKILL)
    assert job.type_line().finish().stderr.count("goes on unguarded") == 2


def test_nodes_are_guarded_together_and_outlive_their_collector(lockstep, guarded):
    address = f"tcp://127.0.0.1:{free_port()}"
    collector = lockstep("collect", "--listen", address).await_output(address)
    run = ("run", "--guard", "--collector", address, "--")
    nodes = [lockstep(*run, *guarded, "node", rank, "id").await_output("the id") for rank in (0, 1)]
    nodes[0].await_output("paused")
    assert not any("unguarded" in node.stderr for node in nodes)
    collector.kill()
    nodes[0].type_line()
    for node in nodes:
        assert "unguarded: the collector's node cannot be reached" in node.finish().stderr


@pytest.mark.parametrize("options", [(), ("--guard",), ("--guard=strict",)])
def test_only_the_flag_adds_a_guard(lockstep, guarded, options):
    job = lockstep("run", *options, "--", *guarded, "paused", LOCKSTEP_GUARD_SOCKET="stale")
    job.await_output("paused")
    threads = [
        name_of(f"{pid}/task/{thread}")
        for pid in descendants(job.process.pid)
        for thread in os.listdir(f"/proc/{pid}/task")
    ]
    assert threads.count("lockstep-guard") == (2 if options else 0)
    assert "guard" not in job.type_line().finish().stderr


def test_an_unknown_mode_is_refused(lockstep):
    assert "--guard=strict" in lockstep("run", "--guard=loose", "--", "true").finish(2).stderr
