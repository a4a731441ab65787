"""A collector apart from the job, and the job's fate when the collector fails."""

import signal

import pytest
from e2e.product import ABORTED, LOCKSTEP, analyze, await_calls, descendants, free_port
from shim.harness import SHIM, is_running, wait_for

CALLS = 3 * 3 * 9


@pytest.fixture
def address():
    return f"tcp://127.0.0.1:{free_port()}"


@pytest.fixture
def collect(lockstep, address):
    def start_collector(*options):
        return lockstep("collect", "--listen", address, *options).await_output("collecting on")

    return start_collector


@pytest.fixture
def job(start, steps, address):
    def start_job(*arguments, **variables):
        return start(*steps, *arguments, LD_PRELOAD=SHIM, LOCKSTEP_COLLECTOR=address, **variables)

    return start_job


def assert_saw_everything(collector, trace):
    await_calls(trace, CALLS)
    collector.signal(signal.SIGTERM).finish()
    assert collector.stderr.endswith(f"lockstep: no fault in {CALLS} calls by 3 ranks\n")
    assert analyze(trace)["limitations"] == []


def test_plain_preload_reports_to_a_collector(collect, job):
    collector = collect()
    job(3, 9, "skip")
    collector.await_output("error: rank 1 skipped the all_reduce")


def test_run_reports_to_a_collector_and_keeps_its_own_trace(
    lockstep, collect, steps, address, tmp_path
):
    collector = collect("--trace-dir", "theirs")
    lockstep("run", "--collector", address, "--trace-dir", "ours", "--", *steps, 3, 9).finish()
    assert_saw_everything(collector, tmp_path / "theirs")
    assert analyze(tmp_path / "ours")["collectives"] == CALLS
    assert analyze(tmp_path / "ours", tmp_path / "theirs")["collectives"] == CALLS


def test_a_collector_told_to_abort_ends_with_the_job(collect, job):
    collector = collect("--on-fault", "abort")
    launcher = job(3, 9, "skip", LOCKSTEP_ON_FAULT="abort", STEPS_LINGER=1)
    collector.finish(ABORTED)
    launcher.finish(-signal.SIGTERM)


def test_a_plain_preload_that_ignores_sigterm_is_killed_after_its_grace(
    collect, start, steps, address
):
    collector = collect("--on-fault", "abort")
    launcher = start(
        *["sh", "-c", 'trap "" TERM; exec "$@"', "sh", *steps, 3, 9, "skip"],
        LD_PRELOAD=SHIM,
        LOCKSTEP_COLLECTOR=address,
        LOCKSTEP_ON_FAULT="abort",
        LOCKSTEP_ABORT_GRACE="200ms",
        STEPS_LINGER=1,
    )
    collector.finish(ABORTED)
    launcher.finish(-signal.SIGKILL)


def test_a_collector_keeps_jobs_apart_and_ends_only_one_that_asks(
    lockstep, collect, job, steps, address, tmp_path
):
    collector = collect("--trace-dir", "t")
    healthy = job(3, 9, "pause", LOCKSTEP_ON_FAULT="abort").await_output("pausing")
    hung = job(3, 9, "skip")
    collector.await_output("error: rank 1 skipped")
    asks = lockstep(
        "run", "--collector", address, "--on-fault", "abort", "--", *steps, 4, 9, "skip"
    )
    assert "error: rank 1 skipped" in asks.finish(ABORTED).stderr
    assert healthy.finish().stdout.endswith("sum 6\n")
    assert sum(map(is_running, descendants(hung.process.pid))) == 3
    collector.signal(signal.SIGTERM).finish()
    findings = analyze(tmp_path / "t")["findings"]
    assert [(each["kind"], each["waiting"], each["attempt"]) for each in findings] == [
        ("skipped", [0, 2], 0),
        ("skipped", [0, 2, 3], 0),
    ]


def test_an_absent_collector_costs_the_job_a_line_per_process(job):
    done = job(3, 9).finish()
    assert done.stdout == "sum 6\n"
    wait_for(lambda: done.stderr.count("\n") >= 3)
    assert all(line.startswith("lockstep: ") for line in done.stderr.splitlines())


def test_a_late_collector_gets_all_that_went_before(collect, job, tmp_path):
    running = job(3, 9, "pause").await_output("pausing")
    collector = collect("--trace-dir", "t")
    await_calls(tmp_path / "t", 3 * 3 * 3)
    assert running.finish().stdout.endswith("sum 6\n")
    assert_saw_everything(collector, tmp_path / "t")


def test_a_restarted_collector_gets_all_that_went_before(collect, job, tmp_path):
    first = collect("--trace-dir", "first")
    running = job(3, 9, "pause").await_output("pausing")
    await_calls(tmp_path / "first", 3 * 3 * 3)
    first.signal(signal.SIGKILL).finish(-signal.SIGKILL)
    second = collect("--trace-dir", "second")
    await_calls(tmp_path / "second", 3 * 3 * 3)
    assert running.finish().stdout.endswith("sum 6\n")
    assert_saw_everything(second, tmp_path / "second")


def test_a_stopped_collector_does_not_hold_the_job_up(collect, job, tmp_path):
    collector = collect("--trace-dir", "t")
    running = job(3, 3000, "pause").await_output("pausing")
    await_calls(tmp_path / "t", 3 * 3 * 3)
    collector.signal(signal.SIGSTOP)
    assert running.finish().stdout.endswith("sum 6\n")
    wait_for(lambda: running.stderr.count("does not answer, so the last calls may go") == 3)
    collector.signal(signal.SIGCONT).signal(signal.SIGTERM).finish()
    assert "lockstep: error" not in collector.stderr


def test_a_job_outlives_the_wrapper_and_its_records_reach_the_trace(lockstep, steps, tmp_path):
    run = lockstep("run", "--trace-dir", "t", "--", *steps, 3, 9, "pause").await_output("pausing")
    run.signal(signal.SIGKILL).finish(-signal.SIGKILL)
    wait_for(lambda: run.stdout.endswith("sum 6\n"))
    await_calls(tmp_path / "t", CALLS)
    assert analyze(tmp_path / "t")["findings"] == []


def test_a_full_disk_costs_only_the_trace(start, steps):
    # The limit is lifted again for the job, so it applies to the collector's files alone.
    job = ["sh", "-c", 'ulimit -S -f unlimited; exec "$@"', "sh", *steps, 3, 3000]
    run = start(
        "sh", "-c", 'ulimit -S -f 16; exec "$@"', "sh", LOCKSTEP, "run", "--", *job
    ).finish()
    assert run.stdout == "sum 6\n"
    assert run.stderr.count("the trace is incomplete: cannot write") == 1
    assert "no fault in 27000 calls" in run.stderr
