"""A plain C++ NCCL program on the GPU stand-in."""

import json
import os
import signal

import pytest
from e2e.product import ABORTED, STEPS_SOURCE, analyze, compile_for_stand_in, descendants, line_of
from shim.harness import GPULESS, SHIM, build_setting, is_running, wait_for

SKIPPED = f"rank 1 skipped the all_reduce at steps.cc:{line_of(STEPS_SOURCE, '// loss')}"


def test_a_skipped_call_gets_its_own_file_and_line(lockstep, steps, tmp_path):
    run = lockstep("run", "--trace-dir", "t", "--on-fault", "abort", "--", *steps, 3, 9, "skip")
    assert f"lockstep: error: {SKIPPED}\n" in run.finish(ABORTED).stderr
    assert "ncclAllReduce(loss, loss + 1" in run.stderr

    (finding,) = analyze(tmp_path / "t")["findings"]
    assert (finding["kind"], finding["culprits"], finding["waiting"]) == ("skipped", [1], [0, 2])
    assert finding["sites"][0]["file"] == str(STEPS_SOURCE)
    assert "Train" in finding["sites"][0]["function"]
    # The trace repeats the live verdict, down to its times.
    assert finding == json.loads((tmp_path / "t/findings.jsonl").read_text().splitlines()[-1])


def test_a_fault_is_reported_while_the_job_hangs_and_abort_leaves_nothing(lockstep, steps):
    run = lockstep("run", "--", *steps, 3, 9, "skip").await_output(SKIPPED)
    assert run.process.poll() is None
    run.signal(signal.SIGTERM).finish(128 + signal.SIGTERM)
    assert "lockstep: 1 error in" in run.stderr

    run = lockstep("run", "--on-fault", "abort", "--stall-after", "1s", "--", *steps, 3, 9, "pause")
    processes = descendants(run.await_output("pausing").process.pid)
    run.await_output("lockstep: 1 error").finish(ABORTED)
    assert len(processes) > 3 and not any(map(is_running, processes))


def test_a_rank_blocked_in_a_system_call_shows_its_native_stack(lockstep, steps, tmp_path):
    run = lockstep("run", "--trace-dir", "t", "--stall-after", "1s", "--", *steps, 3, 9, "pause")
    run.await_output(f"rank 1 is stuck at steps.cc:{line_of(STEPS_SOURCE, '// paused')}")
    assert "is blocked in read" in run.stderr
    assert run.finish().stdout.endswith("sum 6\n")
    (finding,) = analyze(tmp_path / "t")["findings"]
    assert (finding["kind"], finding["culprits"]) == ("stalled", [1])
    assert finding["closed_at"] > finding["detected_at"]


@pytest.mark.skipif(bool(build_setting("LOCKSTEP_SANITIZE")), reason="it is for the plain shim")
def test_a_job_built_with_asan_starts_and_its_own_line_is_cited(lockstep, tmp_path):
    # A kernel with wide address randomisation may put a PIE where ASan wants its heap.
    job = compile_for_stand_in(STEPS_SOURCE, tmp_path, "-fsanitize=address", "-no-pie")
    command = ["run", "--stall-after", "1s", "--", GPULESS, job, 3, 9, "pause"]
    run = lockstep(*command, ASAN_OPTIONS="detect_leaks=0")
    run.await_output("is blocked in read")
    assert f"rank 1 is stuck at steps.cc:{line_of(STEPS_SOURCE, '// paused')}" in run.stderr
    assert run.finish().stdout.endswith("sum 6\n")


@pytest.mark.skipif(bool(build_setting("LOCKSTEP_SANITIZE")), reason="it is for the plain shim")
def test_a_child_forked_as_the_shims_thread_starts_inherits_no_lock(lockstep, tmp_path):
    # GCC's ASan does not protect its own locks from a fork, so it shows such a race most readily.
    source = STEPS_SOURCE.with_name("forks_at_once.cc")
    job = compile_for_stand_in(source, tmp_path, "-fsanitize=address", "-no-pie")
    repeated = ["sh", "-c", 'for _ in $(seq 30); do "$0" || exit; done', job]
    lockstep("run", "--", GPULESS, *repeated, ASAN_OPTIONS="detect_leaks=0").finish()


@pytest.mark.parametrize(("stall", "culprits"), [("1:4", []), ("1:4:alone", [1])])
def test_a_transport_fault(lockstep, steps, tmp_path, stall, culprits):
    options = ["--trace-dir", "t", "--stall-after", "1s", "--on-fault", "abort"]
    lockstep("run", *options, "--", *steps, 3, 9, GPULESS_STALL=stall).finish(ABORTED)
    (finding,) = analyze(tmp_path / "t")["findings"]
    assert (finding["kind"], finding["culprits"]) == ("transport", culprits)
    assert finding["sites"][0]["line"] == line_of(STEPS_SOURCE, "// gradients")


def test_plain_preload_leaves_a_trace_that_is_whole_after_sigkill(start, steps, tmp_path):
    job = start(*steps, 3, 9, "skip", LD_PRELOAD=SHIM, LOCKSTEP_TRACE_DIR="t")
    wait_for(lambda: len(list(tmp_path.glob("t/*"))) > 3 and analyze(tmp_path / "t")["findings"])
    os.killpg(job.process.pid, signal.SIGKILL)
    job.finish(-signal.SIGKILL)
    wait_for(lambda: [each["summary"] for each in analyze(tmp_path / "t")["findings"]] == [SKIPPED])


def test_text_output_to_a_file_and_exit_codes(lockstep, steps, tmp_path):
    lockstep("run", "--trace-dir", "t", "--on-fault", "abort", "--", *steps, 3, 9, "skip").finish(
        86
    )
    assert lockstep("analyze", "t", "-o", "report.txt").finish(1).stdout == ""
    assert (tmp_path / "report.txt").read_text().startswith(f"lockstep: error: {SKIPPED}\n")
    assert "cannot write no/report" in lockstep("analyze", "t", "-o", "no/report").finish(2).stderr
