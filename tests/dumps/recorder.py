"""Runs a made-up job in virtual time, and writes the dumps that PyTorch's recorders would."""

import json
import math
import pickle
from dataclasses import dataclass, field, replace

EPOCH_S = 1_800_000_000
TIMEOUT_MS = 600_000
NEVER = math.inf


@dataclass(frozen=True)
class Dialect:
    backend: str
    hooked: bool  # Recorded by the hooks of PyTorch 2.15 on.

    @property
    def on_device(self):
        return self.backend != "gloo"

    @property
    def is_old_gloo(self):
        """It names no group's members, records no messages, and retires what never completes."""
        return not self.on_device and not self.hooked


NCCL, NCCL2 = Dialect("nccl", False), Dialect("nccl2", True)
OLD_GLOO, GLOO = Dialect("gloo", False), Dialect("gloo", True)
DIALECTS = [NCCL, NCCL2, OLD_GLOO, GLOO]


@dataclass(frozen=True)
class Call:
    operation: str
    group: int = 0
    line: int = 10
    size: int = 4
    dtype: str = "Float"
    pair: tuple = ()  # For "send": the global ranks of its sender and its receiver.


@dataclass
class Made:
    call: Call
    created: float
    finished: float


@dataclass
class Job:
    """Every rank makes its part of one sequence of calls, so nothing can deadlock by itself."""

    dialect: Dialect
    groups: list  # Their members. The first is the world.
    made: dict = field(default_factory=dict)

    def __post_init__(self):
        self.made = {rank: [] for rank in self.groups[0]}
        self.host = dict.fromkeys(self.made, 0.0)
        self.device = dict.fromkeys(self.made, 0.0)

    def run(self, call, delay=lambda rank: 0.001, **changed):
        """`rank3={"size": 2}` changes that rank's arguments."""
        members = call.pair or self.groups[call.group]
        for rank in members:
            self.host[rank] += delay(rank)
        ready = {rank: max(self.host[rank], self.device[rank]) for rank in members}
        for rank in members:
            needed = [members[0], rank] if call.operation == "broadcast" else members
            finished = max(ready[other] for other in needed) + 0.002
            own = replace(call, **changed.get(f"rank{rank}", {}))
            self.made[rank].append(Made(own, self.host[rank], finished))
            self.device[rank] = finished
            if not self.dialect.on_device:
                self.host[rank] = finished
        return self

    def repeat(self, calls, steps):
        for call in calls * steps:
            self.run(call)
        return self

    def synchronise(self):
        self.host = {rank: max(time, self.device[rank]) for rank, time in self.host.items()}

    def post(self, rank, call, finishes=False):
        """One rank's call, outside the common sequence."""
        self.host[rank] += 0.001
        finished = self.host[rank] + 0.01 if finishes else NEVER
        self.made[rank].append(Made(call, self.host[rank], finished))

    def stop(self, rank):
        self.host[rank] = NEVER

    def name(self, rank, call):
        if not call.pair:
            return f"{self.dialect.backend}:{call.operation}"
        sender, receiver = (self.groups[call.group].index(end) for end in call.pair)
        ends = (
            f"send {sender}->{receiver}" if rank == call.pair[0] else f"recv {receiver}<-{sender}"
        )
        return f"{self.dialect.backend}:{ends}"

    def entry(self, rank, made, finished):
        call = made.call
        completed = finished and not self.dialect.is_old_gloo
        return {
            "frames": [{"name": "train", "filename": "/job/train.py", "line": call.line}],
            "process_group": (str(call.group), "undefined" if call.group else "default_pg"),
            "profiling_name": self.name(rank, call),
            "is_p2p": bool(call.pair),
            "input_sizes": [[call.size]],
            "input_dtypes": [call.dtype],
            "output_sizes": [[call.size]],
            "output_dtypes": [call.dtype],
            "state": "completed" if completed else "scheduled",
            "retired": finished,
            "timeout_ms": TIMEOUT_MS,
            "thread_id": str(1000 + rank),
            "time_created_ns": nanoseconds(made.created + rank * 1e-6),
            "time_discovered_completed_ns": nanoseconds(made.finished) if completed else None,
        }

    def dump(self, rank, at=1e6, ring=2000, pending_only=False, stacks=True, lag=0.0):
        """`lag` is how late the recorder learns of a completion."""
        own = [group for group, members in enumerate(self.groups) if rank in members]
        entries, statuses = [], {}
        counts = {group: [0, 0] for group in own}
        for made in self.made[rank]:
            call = made.call
            if made.created > at or (call.pair and self.dialect.is_old_gloo):
                continue
            count = counts[call.group]
            count[bool(call.pair)] += 1
            operations = sum(count) - self.dialect.hooked
            finished = made.finished + lag <= at
            entries.append(
                self.entry(rank, made, finished)
                | {"record_id": len(entries), "pg_id": own.index(call.group), "op_id": operations}
                | {"collective_seq_id": count[0], "p2p_seq_id": count[1]}
            )
            status = statuses.setdefault(str(own.index(call.group)), {COMPLETED: -1})
            status[ENQUEUED] = operations if self.dialect.hooked else count[bool(call.pair)]
            if finished:
                status[COMPLETED] = status[ENQUEUED]
        config = {str(group): describe(group, self.groups[group]) for group in own}
        if self.dialect.is_old_gloo:
            config = {"": {"name": "", "desc": "", "ranks": str(self.groups[0])}}
        entries = entries[-ring:]
        if pending_only:
            entries = [entry for entry in entries if entry["state"] != "completed"]
        if not stacks:
            entries = [{key: entry[key] for key in entry if key != "frames"} for entry in entries]
        return {"version": "2.10", "pg_config": config, "pg_status": statuses, "entries": entries}

    def write(self, folder, as_json=False, **options):
        for rank in self.made:
            save(folder / f"rank_{rank}", self.dump(rank, **options), as_json)
        return folder


ENQUEUED, COMPLETED = "last_enqueued_collective", "last_completed_collective"


def nanoseconds(seconds):
    return EPOCH_S * 10**9 + round(seconds * 1e9)


def describe(group, members):
    return {
        "name": str(group),
        "desc": "undefined" if group else "default_pg",
        "ranks": str(members),
    }


def to_json(dump):
    """PyTorch's own form: no frames, 0 for no time, statuses as strings, and no empty list."""
    statuses = {
        group: {key: str(value) for key, value in status.items()}
        for group, status in dump["pg_status"].items()
    }
    entries = [
        {key: 0 if value is None else value for key, value in entry.items() if key != "frames"}
        for entry in dump["entries"]
    ]
    converted = dump | {"pg_status": statuses, "entries": entries}
    if not entries:
        del converted["entries"]
    return json.dumps(converted, sort_keys=True, separators=(",", ":")).encode()


def save(path, dump, as_json=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(to_json(dump) if as_json else pickle.dumps(dump, 2))


def mismatched_job(culprit=1, ranks=4, dialect=NCCL):
    """The culprit passes another size to the seventh call."""
    job = Job(dialect, [list(range(ranks))]).repeat([Call("all_reduce")], 6)
    return job.run(Call("all_reduce"), **{f"rank{culprit}": {"size": 8}})
