"""What people type is read as they meant it, and nothing of theirs is lost or leaked."""

import signal

from e2e.product import analyze
from shim.harness import SHIM, wait_for


def test_switches_take_words(lockstep, steps, tmp_path):
    for value, calls in ("false", 18), ("On", 0):
        lockstep("run", "--trace-dir", value, "--", *steps, 2, 3, LOCKSTEP_DISABLE=value).finish()
        assert analyze(tmp_path / value)["collectives"] == calls


def test_a_bad_value_costs_one_line_and_gives_the_default(lockstep, steps):
    run = lockstep("run", "--", *steps, 2, 3, LOCKSTEP_DISABLE="maybe", LOCKSTEP_COLLECTOR_MB="4X")
    assert run.finish().stderr.count("LOCKSTEP_DISABLE=maybe is not understood") == 1
    assert run.stderr.count("LOCKSTEP_COLLECTOR_MB=4X is not understood") == 1
    assert "no fault in 18 calls" in run.stderr


def test_a_plain_preload_says_a_bad_value_too(start, steps):
    job = start(*steps, 1, 3, LD_PRELOAD=SHIM, LOCKSTEP_TRACE_DIR="t", LOCKSTEP_TRACE_MB="lots")
    wait_for(lambda: "LOCKSTEP_TRACE_MB=lots is not understood" in job.stderr)
    job.finish()


def test_listening_replaces_only_a_socket_that_was_left_behind(lockstep, tmp_path):
    (tmp_path / "notes").write_text("precious")
    assert "a file is there" in lockstep("collect", "--listen", "ipc://notes").finish(2).stderr
    assert (tmp_path / "notes").read_text() == "precious"

    first = lockstep("collect", "--listen", "ipc://socket").await_output("collecting on")
    assert "listens there" in lockstep("collect", "--listen", "ipc://socket").finish(2).stderr
    first.signal(signal.SIGKILL).finish(-signal.SIGKILL)
    lockstep("collect", "--listen", "ipc://socket").await_output("collecting on")


def test_an_outputs_ending_counts_in_any_case(lockstep, steps, tmp_path):
    lockstep("run", "--trace-dir", "t", "--", *steps, 1, 1).finish()
    for verb, name, start in ("analyze", "R.HTM", "<!"), ("show", "R.JSONL", "{"):
        lockstep(verb, "t", "-o", name).finish()
        assert (tmp_path / name).read_text().startswith(start)


def test_secret_arguments_are_not_kept_and_idle_sites_are(lockstep, steps, tmp_path):
    job = [*steps, 1, 1, "none", 0, "--hf-token", "hunter2", "--epochs", "thirty"]
    lockstep("run", "--trace-dir", "t", "--idle", "serve.py:7", "--", *job).finish()
    trace = b"".join(part.read_bytes() for part in tmp_path.glob("t/*.lockstep"))
    assert b"--hf-token *** --epochs thirty" in trace and b"hunter2" not in trace
    assert b"serve.py:7" in trace
