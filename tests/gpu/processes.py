"""Runs one command at a time. Nothing here waits without a limit, even for a killed process."""

import contextlib
import ctypes
import os
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
DEBUGGER_S = 12
LAST_RECORDS_S = 6
DYING_S = 5


def adopt_orphans():
    """Ranks and senders leave their launcher's session and can outlive it."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def read(path):
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


def descendants():
    """The live ones."""
    children, living = {}, set()
    for process in Path("/proc").glob("[0-9]*"):
        if fields := read(process / "stat").rpartition(")")[2].split():
            state, parent, threads = fields[0], int(fields[1]), int(fields[17])
            children.setdefault(parent, []).append(int(process.name))
            if state != "Z" or threads > 1:
                living.add(int(process.name))
    found = list(children.get(os.getpid(), []))
    for pid in found:
        found += children.get(pid, [])
    return [pid for pid in found if pid in living]


def wait_until(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)


def send(pid, number):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)


def end_all():
    """Kills all that this process has started, again and again since a launcher may start more."""

    def kill():
        left = descendants()
        for pid in left:
            send(pid, signal.SIGKILL)
        return not left

    wait_until(kill, DYING_S)
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def start(command, log, variables):
    with log.open("ab") as output:
        return subprocess.Popen(
            [str(word) for word in command],
            cwd=log.parent,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )


def save_stacks(folder):
    """Python's go to the job's output, and the kernel's and a debugger's to stacks.PID.txt."""
    debugger = shutil.which("gdb") or shutil.which("cuda-gdb")
    debuggers = []
    for pid in descendants():
        process, log = Path(f"/proc/{pid}"), folder / f"stacks.{pid}.txt"
        command = read(process / "cmdline").split("\0")
        lines = [shlex.join(command), read(process / "status")]
        for thread in process.glob("task/*"):
            lines += [f"thread {thread.name} {read(thread / 'comm')}{read(thread / 'stack')}"]
        log.write_text("\n".join(lines))
        if Path(command[0]).name.startswith("python"):
            send(pid, signal.SIGUSR2)
        if debugger:
            backtraces = ["-nx", "-batch", "-ex", "thread apply all bt 40"]
            debuggers.append(([debugger, *backtraces, "-p", pid], log))
    time.sleep(0.5)
    running = [start(command, log, None) for command, log in debuggers]
    wait_until(lambda: all(each.poll() is not None for each in running), DEBUGGER_S)
    for each in running:
        each.kill()


def execute(command, log, variables, seconds, explain_hang=False):
    """Runs in the log's folder. Gives the exit status, or None if the time ran out."""
    with (log.parent / "commands.txt").open("a") as commands:
        added = [f"{k}={v}" for k, v in variables.items() if os.environ.get(k) != v]
        shown = [word for word in added if not word.startswith("LOCKSTEP_KEY=")]
        print(shlex.join([*shown, *map(str, command)]), f">{log.name}", file=commands)
    process = start(command, log, variables)
    try:
        wait_until(lambda: process.poll() is not None, seconds)
        status = process.returncode
        if status is None and explain_hang:
            save_stacks(log.parent)
            process.terminate()  # lockstep then finishes its trace.
            wait_until(lambda: process.poll() is not None, LAST_RECORDS_S)
        return status
    finally:
        end_all()
        process.poll()
