"""To signals, `lockstep run` is as transparent as `env`."""

import os
import signal
import sys
from pathlib import Path

import pytest
from e2e.product import LOCKSTEP, collector_of, descendants
from shim.harness import wait_for

LAST = signal.SIGRTMAX
# These cancel each other while they are pending, so they have tests of their own.
JOB_CONTROL = {signal.SIGCONT, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
CATCHABLE = sorted(signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, LAST} - JOB_CONTROL)
LISTENER = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, watched := signal.valid_signals())
print("ready", flush=True)
while (got := signal.sigwait(watched)) != signal.SIGRTMAX:
    print(int(got), flush=True)
"""


def listen(start, *prefix):
    run = start(*prefix, LOCKSTEP, "run", "--", sys.executable, "-c", LISTENER)
    wait_for(lambda: len(descendants(run.await_output("ready").process.pid)) == 3)
    return run


def heard(run):
    return sorted(map(int, run.stdout.split()[1:]))


def is_stopped(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "T"


def test_every_signal_that_can_be_caught_reaches_the_job(start):
    run = listen(start)
    for number in [*CATCHABLE, signal.SIGRTMIN]:
        run.signal(number)
    assert heard(run.signal(LAST).finish()) == sorted([*CATCHABLE, signal.SIGRTMIN])


def test_signals_to_the_process_group_reach_the_job_once(start):
    run = listen(start)
    # Stopped, so that a second signal would come too late to merge with the first.
    run.signal(signal.SIGSTOP)
    sent = [signal.SIGUSR1, signal.SIGALRM, signal.SIGXCPU, signal.SIGRTMIN, signal.SIGRTMIN]
    for number in sent:
        os.killpg(run.process.pid, number)
    wait_for(lambda: heard(run) == sent)
    run.signal(LAST).signal(signal.SIGCONT)
    assert heard(run.finish()) == sorted([*sent, signal.SIGCONT])
    assert "the collector" not in run.stderr


def test_a_job_may_catch_a_signal_that_it_inherited_ignored(start):
    run = listen(start, "nohup").signal(signal.SIGHUP)
    assert heard(run.signal(LAST).finish()) == [signal.SIGHUP]


def test_a_job_that_catches_ctrl_z_goes_on_and_so_does_run(start):
    run = listen(start).signal(signal.SIGTSTP)
    assert heard(run.signal(LAST).finish()) == [signal.SIGTSTP]


def test_run_stops_and_continues_with_its_job(start):
    # The kernel ignores Ctrl-Z in a process group whose parent is in another session.
    shell = "import subprocess, sys, os; subprocess.run(sys.argv[1:], preexec_fn=os.setpgrp)"
    job = ["sh", "-c", "echo $PPID $$ ready; read line; echo done"]
    started = start(sys.executable, "-c", shell, LOCKSTEP, "run", "--", *job).await_output("ready")
    processes = [*map(int, started.stdout.split()[:2]), collector_of(started)]
    os.kill(processes[0], signal.SIGTSTP)
    wait_for(lambda: all(map(is_stopped, processes)))
    os.kill(processes[0], signal.SIGCONT)
    assert started.finish().stdout.endswith("done\n")
    assert "no collective was seen" in started.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGALRM])
def test_a_job_that_dies_of_a_signal_gives_its_exit_code(lockstep, number):
    run = lockstep("run", "--", "sh", "-c", "echo ready; exec sleep 100").await_output("ready")
    run.signal(number).finish(128 + number)


def test_run_dies_of_ctrl_c_if_its_job_does_so_that_a_shell_loop_stops(start, tmp_path_factory):
    temporary = tmp_path_factory.mktemp("tmp")
    sweep = 'for _ in 1 2; do "$0" run -- sh -c "echo ready; exec cat"; done'
    loop = start("env", "--default-signal", "bash", "-c", sweep, LOCKSTEP, TMPDIR=temporary)
    os.killpg(loop.await_output("ready").process.pid, signal.SIGINT)
    assert loop.finish(-signal.SIGINT).stdout == "ready\n"
    assert list(temporary.iterdir()) == []


def test_a_sigint_for_the_job_alone_gives_130(start):
    start("env", "--default-signal", LOCKSTEP, "run", "--", "sh", "-c", "kill -INT $$").finish(130)
