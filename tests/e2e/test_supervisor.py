"""The job outlives its collector, and an abort leaves it time to save."""

import os
import resource
import signal
import subprocess

import pytest
from e2e.product import ABORTED, LOCKSTEP, analyze, await_calls, collector_of, free_port
from shim.harness import PATIENCE_S, is_running

GOES_ON = "; the job goes on, and its calls are unchecked"
# Saves for as long as its standard input lasts.
SAVER = """
(trap 'echo saving; cat; echo saved; exit' TERM; echo ready >ready; sleep 600 & wait) <&3 &
until [ -e ready ]; do sleep 0.02; done
exec "$@"
"""


def complaints(run):
    return [line for line in run.stderr.splitlines() if "recording to" not in line]


def in_own_mounts(setup):
    """A prefix that runs a command after `setup`, in a mount namespace of its own."""
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode != 0:
        pytest.skip("cannot make a mount namespace")
    return ["unshare", "-rm", "sh", "-ec", f'{setup}; exec "$@"', "sh"]


@pytest.mark.parametrize(
    ("number", "line"),
    [
        (signal.SIGILL, "died of signal 4 (Illegal instruction)"),
        (signal.SIGKILL, "died of signal 9 (Killed)"),
        (signal.SIGSTOP, "does not answer"),
    ],
)
def test_the_job_outlives_its_collector_at_the_cost_of_a_line(
    lockstep, steps, tmp_path, number, line
):
    options = ["--trace-dir", "t", "--on-fault", "abort"]
    run = lockstep("run", *options, "--", *steps, 3, 9, "pause")
    await_calls(tmp_path / "t", 27)
    collector = collector_of(run)
    resource.prlimit(collector, resource.RLIMIT_CORE, (0, 0))
    os.kill(collector, number)
    assert run.await_output(GOES_ON).finish().stdout.endswith("sum 6\n")
    assert complaints(run) == [f"lockstep: the collector {line}{GOES_ON}"]
    assert not is_running(collector)
    assert analyze(tmp_path / "t")["collectives"] == 81


def test_the_job_outlives_a_collector_without_descriptors(lockstep, steps):
    run = lockstep("run", "--", "sh", "-c", 'echo ready; read line; exec "$@"', "sh", *steps, 3, 9)
    collector = collector_of(run.await_output("ready"))
    resource.prlimit(collector, resource.RLIMIT_CORE, (0, 0))
    resource.prlimit(collector, resource.RLIMIT_NOFILE, (8, 8))
    run.await_output("the collector is out of file descriptors")
    assert run.finish().stdout.endswith("sum 6\n")


def test_the_job_starts_though_its_collector_cannot(start):
    run = start("sh", "-c", 'ulimit -n 8; exec "$0" run -- echo ran', LOCKSTEP).finish()
    assert run.stdout == "ran\n"
    assert run.stderr.count(GOES_ON) == 1


def test_the_collectors_memory_limit_comes_from_the_cgroup(start):
    limit = "mkdir memory; echo 4000000 | tee memory.max >memory/memory.limit_in_bytes"
    prefix = in_own_mounts(f"mount -t tmpfs none /sys/fs/cgroup; (cd /sys/fs/cgroup; {limit})")
    start(*prefix, LOCKSTEP, "run", "--", "cat").await_output("its limit of 1 MB").finish()


def test_the_socket_goes_under_tmpdir_unless_that_will_not_do(lockstep, tmp_path_factory):
    def address(folder):
        return (
            lockstep("run", "--", "printenv", "LOCKSTEP_COLLECTOR", TMPDIR=folder).finish().stdout
        )

    folder = tmp_path_factory.mktemp("tmp")
    assert address(folder).startswith(f"ipc://{folder}/lockstep-")
    (too_long := folder / ("x" * 100)).mkdir()
    for unusable in too_long, folder / "absent":
        assert address(unusable).startswith("ipc:///tmp/lockstep-")


def test_the_job_starts_without_any_temporary_folder(start):
    read_only = "mount --rbind $d $d; mount -o remount,bind,ro $d"
    prefix = in_own_mounts(f"for d in /tmp /dev/shm /var/tmp; do {read_only}; done")
    run = start(*prefix, LOCKSTEP, "run", "--", "echo", "ran", TMPDIR="").finish()
    assert run.stdout == "ran\n"
    assert "recorded but not checked: cannot make a folder in TMPDIR" in run.stderr


@pytest.fixture(params=["own collector", "relay"])
def abort(request, lockstep, steps):
    options = ["--on-fault", "abort"]
    if request.param == "relay":
        address = f"tcp://127.0.0.1:{free_port()}"
        lockstep("collect", "--listen", address).await_output("collecting on")
        options += ["--collector", address]
    job = ["sh", "-c", f"exec 3<&0; {SAVER}", "sh", *steps, 3, 9, "skip"]
    return lambda grace: lockstep("run", *options, "--abort-grace", grace, "--", *job)


def test_an_abort_waits_for_a_process_that_saves_and_no_longer(abort):
    assert abort("1h").await_output("saving").finish(ABORTED).stdout.endswith("saving\nsaved\n")


def test_an_abort_kills_what_is_left_after_the_grace(abort):
    run = abort("1s")
    assert run.process.wait(PATIENCE_S) == ABORTED
    assert "saved" not in run.finish(ABORTED).stdout
