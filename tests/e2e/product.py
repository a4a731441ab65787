"""Runs the built product as a user would."""

import contextlib
import json
import os
import signal
import socket
import subprocess
from pathlib import Path

from shim.harness import BUILD, KEY, PATIENCE_S, REPO, build_setting, rig_libraries, wait_for

LOCKSTEP = BUILD / "bin/lockstep"
PYTHON = os.environ.get("LOCKSTEP_JOB_PYTHON", REPO / ".venv/bin/python")
STEPS_SOURCE = Path(__file__).parent / "programs/steps.cc"
ABORTED = 86
NOT_PASSED = ("LOCKSTEP_", "PYTEST_CURRENT_TEST")


def compile_for_stand_in(source, folder, *flags):
    program = folder / source.stem
    command = ["c++", "-std=c++20", "-O1", "-g", *flags, source, "-o", program]
    command += ["-isystem", build_setting("LOCKSTEP_NVIDIA_INCLUDE"), f"-L{rig_libraries()}"]
    command += ["-l:libnccl.so.2", "-l:libcudart.so.13", f"-Wl,-rpath-link,{rig_libraries()}"]
    if sanitizers := build_setting("LOCKSTEP_SANITIZE"):
        command.append(f"-fsanitize={sanitizers}")
    subprocess.run(command, check=True)
    return program


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def torchrun(ranks, *script, options=()):
    launcher = [PYTHON, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}", *options]
    return [*launcher, "--master-addr=127.0.0.1", f"--master-port={free_port()}", *script]


def descendants(pid):
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in map(int, listing.read_text().split()):
                found += [child, *descendants(child)]
    return found


def name_of(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text().strip()


def collector_of(command):
    """The child in which a `lockstep run` collects. The kernel cuts its name short."""
    (pid,) = (pid for pid in descendants(command.process.pid) if name_of(pid) == "lockstep-collec")
    return pid


def await_calls(trace, count):
    def has_calls():
        # A file that has only just been made is no trace yet, and gives no report.
        command = [LOCKSTEP, "analyze", "--format", "json", trace]
        report = subprocess.run(command, capture_output=True, timeout=PATIENCE_S).stdout
        return report and json.loads(report)["collectives"] >= count

    wait_for(has_calls)


def line_of(path, text):
    lines = Path(path).read_text().splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if text in line)
    return number


def analyze(*arguments):
    command = [LOCKSTEP, "analyze", "--format", "json", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
    assert done.stderr == ""
    report = json.loads(done.stdout)
    assert done.returncode == (report["verdict"] == "fault")
    return report


class Command:
    """A process whose output goes to files, so that it can be read while it runs."""

    def __init__(self, words, folder, name, variables):
        self.stdout_path = folder / f"{name}.out"
        self.stderr_path = folder / f"{name}.err"
        environment = {
            **{key: value for key, value in os.environ.items() if not key.startswith(NOT_PASSED)},
            "LOCKSTEP_KEY": KEY,
            "OMP_NUM_THREADS": "1",
            "ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0",
            "TSAN_OPTIONS": "die_after_fork=0:atexit_sleep_ms=0:ignore_noninstrumented_modules=1",
            **{key: str(value) for key, value in variables.items()},
        }
        with self.stdout_path.open("wb") as out, self.stderr_path.open("wb") as errors:
            self.process = subprocess.Popen(
                [str(word) for word in words],
                cwd=folder,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=out,
                stderr=errors,
                start_new_session=True,
            )

    @property
    def stdout(self):
        return self.stdout_path.read_text()

    @property
    def stderr(self):
        return self.stderr_path.read_text()

    def await_output(self, text):
        def has_printed():
            has_ended = self.process.poll() is not None
            printed = text in self.stdout + self.stderr
            assert printed or not has_ended, self.stderr
            return printed

        wait_for(has_printed)
        return self

    def type_line(self):
        self.process.stdin.write(b"\n")
        self.process.stdin.flush()
        return self

    def signal(self, number):
        self.process.send_signal(number)
        return self

    def finish(self, status=0):
        """Also ends its standard input, which lets a paused rank go on."""
        self.process.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(PATIENCE_S)
        assert self.process.returncode is not None, f"it has not ended:\n{self.stdout}{self.stderr}"
        assert status in (None, self.process.returncode), self.stderr
        assert "Sanitizer" not in self.stderr
        return self

    def kill(self):
        """torchrun gives each worker its own process group, so this walks the tree."""
        if self.process.poll() is None:
            for pid in [self.process.pid, *descendants(self.process.pid)]:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        self.finish(None)
