"""Runs programs under the shim, and reads what they recorded."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import re
import select
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

REPO = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("LOCKSTEP_BUILD_DIR", REPO / "build")).resolve()
# So that no test makes a key in the real home.
KEY = "5e" * 32
SHIM = BUILD / "lib/liblockstep.so"
PROGRAMS = Path(__file__).parent / "programs"
GPULESS = REPO / "tests/gpuless/gpuless"
PATIENCE_S = int(os.environ.get("LOCKSTEP_TEST_PATIENCE_S", "120"))

Record = dict[str, Any]
T = TypeVar("T")


def output_of(*command: object) -> str:
    return subprocess.check_output([str(word) for word in command], text=True).strip()


@functools.cache
def build_setting(name: str) -> str:
    found = re.search(rf"^{name}:\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.M)
    return found[1] if found else ""


@functools.cache
def rig_libraries() -> str:
    return output_of(GPULESS, "--libdir")


def wait_for(condition: Callable[[], T | None], seconds: float = PATIENCE_S) -> T:
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.02)
    return value


@contextlib.contextmanager
def unanswered_port() -> Iterator[int]:
    """A loopback port that is ours and refuses connections."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def is_running(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def find_sender(rank_pid: int) -> int | None:
    for entry in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if entry.read_bytes().endswith(b"/lockstep-sender\0%d\0" % rank_pid):
                return int(entry.parent.name)
    return None


@dataclass
class Process:
    """One process's records. A call has its kind's fields, with numbers as numbers."""

    pid: int
    records: list[Record] = field(default_factory=list)

    def all(self, name: str) -> list[Any]:
        return [record[name] for record in self.records if name in record]

    def groups(self, backend: str) -> list[Record]:
        by_id = {group["id"]: group for group in self.all("group")}
        return [group for group in by_id.values() if group["backend"] == backend]

    @functools.cached_property
    def calls(self) -> list[Record]:
        return [_flatten(record) for record in self.records if "call" in record]

    def unfinished(self) -> list[int]:
        ended = {*self.all("finished"), *(int(each["sequence"]) for each in self.all("abandon"))}
        return [
            call["sequence"]
            for call in self.calls
            if call["completion"] == "OBSERVED" and call["sequence"] not in ended
        ]

    def count_of(self, sequence: str) -> int:
        return next(call["count"] or 0 for call in self.calls if call["sequence"] == int(sequence))

    def progress(self) -> dict[int, tuple[bool | None, list[int]]]:
        """Whether each launch had started and what it was behind, with calls named by count."""
        return {
            self.count_of(each["sequence"]): (
                each.get("started"),
                sorted(map(self.count_of, each["after"])),
            )
            for each in self.all("stream_progress")
            if int(each["sequence"]) not in self.all("finished")
        }

    def blocked_on(self) -> list[int]:
        """The counts of the unfinished calls that a thread is blocked on."""
        released = {each["sequence"]: each["released"] for each in self.all("blocked")}
        return sorted(
            self.count_of(sequence)
            for sequence in released
            if not released[sequence] and int(sequence) not in self.all("finished")
        )


def _flatten(record: Record) -> Record:
    call = {"root": None, **record["call"], **record["call"]["channel"], **record}
    call["count"] = int(call["count"]) if "count" in call else None
    call["shape"] = [int(size) for size in call["shape"]["sizes"]] if "shape" in call else None
    call["labels"] = {each["name"]: each.get("text", each.get("number")) for each in call["labels"]}
    return call


def fields(records: Sequence[Record], *names: str) -> list[tuple[Any, ...]]:
    return [tuple(record[name] for name in names) for record in records]


def own_frame(stack: Record) -> Record:
    """The innermost frame in a test's program."""
    frames: list[Record] = stack["frames"]
    return next(frame for frame in frames if Path(frame["file"]).parent == PROGRAMS)


def read_trace(folder: Path) -> list[Process]:
    processes: dict[int, Process] = {}
    for line in output_of(BUILD / "tests/bin/dump_trace", *folder.glob("*.lockstep")).splitlines():
        record = json.loads(line)
        assert "unreadable_batch" not in record
        processes.setdefault(record["pid"], Process(record["pid"])).records.append(record)
    return list(processes.values())


def ranks_in(folder: Path) -> list[Process]:
    """The processes that have a group, by their rank in the first."""
    ranks = [process for process in read_trace(folder) if process.all("group")]
    return sorted(ranks, key=lambda process: process.all("group")[0]["rank"])


class Job:
    """A program under the shim. A setting of None is left unset."""

    def __init__(self, command: Sequence[object], trace: Path, **settings: object) -> None:
        self.trace = trace
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("LOCKSTEP_", "GPULESS_", "PYTEST_CURRENT_TEST"))
        }
        environment = {
            **inherited,
            "LD_PRELOAD": SHIM,
            "LOCKSTEP_KEY": KEY,
            "LOCKSTEP_TRACE_DIR": trace,
            # The stand-in, which is not instrumented, keeps its memory until exit.
            "ASAN_OPTIONS": "detect_leaks=0",
            "TSAN_OPTIONS": "die_after_fork=0:atexit_sleep_ms=0:ignore_noninstrumented_modules=1",
            **settings,
        }
        self.process = subprocess.Popen(
            [str(word) for word in command],
            env={name: str(value) for name, value in environment.items() if value is not None},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        self.pid = self.process.pid
        self.stdout = ""
        self.stderr = ""

    def expect(self, token: str) -> None:
        assert self._line(self.process.stdout) == token, self.kill().stderr

    def next_warning(self) -> str:
        return self._line(self.process.stderr)

    def resume(self) -> None:
        assert self.process.stdin
        self.process.stdin.write(b"\n")

    def sender(self) -> int:
        return wait_for(lambda: find_sender(self.pid))

    def finish(self, status: int | None = 0) -> Job:
        """Senders hold the job's stderr, so its traces are whole once that has ended."""
        out, errors = self.process.communicate(timeout=PATIENCE_S)
        self.stdout, self.stderr = out.decode(), errors.decode()
        assert status in (None, self.process.returncode), self.stderr
        assert "Sanitizer" not in self.stderr and "runtime error" not in self.stderr, self.stderr
        return self

    def kill(self) -> Job:
        if self.process.returncode is None:
            os.killpg(self.pid, signal.SIGKILL)
        return self.finish(None)

    def ranks(self) -> list[Process]:
        return ranks_in(self.trace)

    def rank(self) -> Process:
        (only,) = self.ranks()
        return only

    def await_rank(self, condition: Callable[[Process], object]) -> Process:
        return wait_for(lambda: next(filter(condition, self.ranks()), None))

    @staticmethod
    def _line(pipe: Any) -> str:
        assert select.select([pipe], [], [], PATIENCE_S)[0], "the job printed nothing"
        return str(pipe.readline().decode().rstrip("\n"))


Start = Callable[..., Job]
