"""The command line, with no collectives in sight."""

import shutil
import signal

import pytest
from e2e.product import LOCKSTEP, analyze
from shim.harness import BUILD, SHIM, build_setting, rig_libraries


@pytest.mark.parametrize("command", [[], ["run"], ["collect"], ["analyze"]])
def test_help_has_an_example(lockstep, command):
    assert (
        f"\n  lockstep {''.join(command) or 'run'} " in lockstep(*command, "--help").finish().stdout
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["rnu"], "unknown argument rnu\nSee `lockstep --help`."),
        (["run", "--stall", "3s", "--", "true"], "unknown argument --stall\nSee `lockstep run --h"),
        (["run"], "COMMAND is required"),
        (["run", "--stall-after", "15", "--", "true"], "'15' is not a duration; write it like 15s"),
        (["run", "--on-fault", "stop", "--", "true"], "stop not in {report,abort}"),
        (["run", "--ignore", "train.py", "--", "true"], "write it like train.py:22"),
        (["run", "--collector", "node0:7400", "--", "true"], "write it as tcp://HOST:PORT"),
        (["collect", "--listen", "7400"], "write it as tcp://HOST:PORT"),
        (["run", "--idle", "serve.py", "--", "true"], "write it like train.py:22"),
        (["run", "--abort-grace", "long", "--", "true"], "'long' is not a duration"),
        (["collect", "--listen", "tcp://127.0.0.1:70000"], "a port is a number up to 65535"),
        (["run", "--collector", "tcp://127.0.0.1:65536", "--", "true"], "a number up to 65535"),
        (["analyze", "absent"], "absent does not exist; give the folder"),
        (["analyze", "."], "no lockstep trace in .; record one with `lockstep run"),
        (["analyze", ".", "--format", "xml"], "xml not in {text,json,html,perfetto,junit,hosts}"),
    ],
)
def test_a_mistake_is_told_with_its_fix(lockstep, words, message):
    assert message in lockstep(*words).finish(2).stderr


def test_a_taken_port_is_told_with_its_fix(lockstep):
    first = lockstep("collect", "--listen", "tcp://127.0.0.1:*").await_output("collecting on")
    address = first.stderr.split()[-1]
    second = lockstep("collect", "--listen", address).finish(2)
    assert f"cannot listen on {address}: Address already in use; stop the" in second.stderr
    first.signal(signal.SIGTERM).finish()


def test_a_missing_command_exits_as_in_a_shell(lockstep):
    assert (
        "cannot run no-such-program" in lockstep("run", "--", "no-such-program").finish(127).stderr
    )


def test_a_run_with_no_collective_says_so_and_why(lockstep, tmp_path):
    run = lockstep("run", "--", "sh", "-c", "echo --help; exit 7").finish(7)
    assert run.stdout == "--help\n"
    assert "no collective was seen\n  No process loaded PyTorch or NCCL" in run.stderr
    (trace,) = (tmp_path / "lockstep-traces").iterdir()
    assert analyze(trace)["verdict"] == "unknown"


def test_the_jobs_own_preload_is_kept(lockstep):
    run = lockstep("run", "--", "printenv", "LD_PRELOAD", LD_PRELOAD="libdl.so.2").finish()
    assert run.stdout == f"libdl.so.2:{SHIM}\n"


@pytest.mark.skipif(
    build_setting("LOCKSTEP_SANITIZE") == "thread", reason="TSan sees no thread start in printenv"
)
def test_the_shim_goes_ahead_of_a_preloaded_nccl(lockstep):
    nccl = f"{rig_libraries()}/libnccl.so.2"
    run = lockstep("run", "--", "printenv", "LD_PRELOAD", LD_PRELOAD=f"libdl.so.2 {nccl}").finish()
    assert run.stdout == f"libdl.so.2 {SHIM}:{nccl}\n"


def test_the_job_inherits_no_descriptor(lockstep):
    assert lockstep("run", "--", "ls", "/proc/self/fd").finish().stdout.split() == list("0123")


def test_a_task_that_cannot_make_a_key_runs_all_the_same(lockstep, steps, tmp_path):
    task = {"RANK": 0, "WORLD_SIZE": 2, "MASTER_ADDR": "127.0.0.1", "LOCKSTEP_KEY": ""}
    run = lockstep(
        "run", "--trace-dir", "t", "--", *steps, 1, 5, HOME="/proc/none", **task
    ).finish()
    assert "recorded but not checked: cannot make the key" in run.stderr
    assert analyze(tmp_path / "t")["collectives"] == 15


def test_a_trace_folder_that_cannot_be_made_does_not_stop_the_job(lockstep, steps):
    run = lockstep("run", "--trace-dir", "/proc/none", "--", *steps, 3, 5).finish()
    assert run.stdout == "sum 6\n"
    assert "no trace will be kept: cannot make /proc/none" in run.stderr
    assert "no fault in 45 calls by 3 ranks" in run.stderr


def test_it_runs_from_a_folder_with_a_space_in_its_name(start, steps, tmp_path):
    for part in ("bin", "lib"):
        shutil.copytree(BUILD / part, tmp_path / "my tools" / part)
    run = start(tmp_path / "my tools/bin" / LOCKSTEP.name, "run", "--", *steps, 3, 5).finish()
    assert "no fault in 45 calls by 3 ranks" in run.stderr
