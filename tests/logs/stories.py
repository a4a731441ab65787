"""Logs with known answers. Most stand for one of the ways in which a log misleads."""

import json
from dataclasses import dataclass

from logs.printing import (
    BANNER,
    GLOO_TIMEOUT,
    PEER_CLOSED,
    RELEASES,
    Torch,
    bare_timeout,
    nccl,
    nccl_call,
    nccl_init,
    nccl_job,
    ras,
    ras_counts,
)


@dataclass
class Story:
    lines: list
    culprits: list
    mentions: str = ""
    severity: str = "error"  # Of the first finding. Empty if there is none.


NEW, OLD, LATER = Torch(), Torch("1.13"), Torch(time="09:40:00")
FOUR, EIGHT = range(4), range(8)
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 3.00 GiB."
NO_ID = (
    "torch.distributed.DistBackendError: [{}] is setting up NCCL communicator and retrieving "
    "ncclUniqueId from [0] via c10d key-value store by key '0', but store->get('0') got error: "
    "wait timeout after 600000ms"
)
IB_ERROR = "NET/IB : Got completion from peer 192.0.2.41<4242> with error 12, opcode 0, len 0"
REMOTE = "NCCL error: remote process exited or there was a network error"


def but(ranks, *absent):
    return [rank for rank in ranks if rank not in absent]


def behind(prefix, lines):
    return [prefix + line for line in lines]


def each(ranks, print_lines):
    return [line for rank in ranks for line in print_lines(rank)]


def remote_error(rank):
    work = NEW.work(412, "ALLREDUCE", 5164000)
    head = f"{NEW.head(rank)} [Rank {rank}] Collective {work}"
    return [f"{head} raised the following async exception: {REMOTE}"]


def refusal(rank, own, other, theirs):
    def call(op):
        return f"CollectiveFingerPrint(SequenceNumber=7, OpType={op}, TensorShape=[2, 3], TensorDtypes=Float, x)"  # noqa: E501

    return NEW.traceback(
        rank,
        f"RuntimeError: Detected mismatch between collectives on ranks. Rank {rank} is running "
        f"collective: {call(own)}, but Rank {other} is running collective: {call(theirs)}.",
    )


def ras_json(dead):
    present = [
        {"rank": rank, "host": "192.0.2.1", "pid": 70 + rank, "collective_counts": {"AllReduce": 9}}
        for rank in but(FOUR, dead)
    ]
    missing = [{"rank": dead, "host": "192.0.2.1", "pid": 7, "status": {"considered_dead": True}}]
    communicator = {"hash": "0x1", "size": 4, "ranks": present, "missing_ranks": missing}
    return json.dumps({"nccl_version": "2.28.9", "communicators": [communicator]}, indent=2)


SILENT = NEW.timeouts(but(EIGHT, 5)) + NEW.torchrun(EIGHT, 2)
KILLED = NEW.torchrun(FOUR, 3, -9)
RAY = "\x1b[36m(Trainer pid={}, ip=192.0.2.3)\x1b[0m "

STORIES = {
    **{
        f"silent rank in {release}": Story(
            Torch(release).timeouts(but(EIGHT, 7)) + Torch(release).torchrun(EIGHT, 2),
            [7],
            "all_reduce",
        )
        for release in RELEASES
    },
    **{
        f"odd call in {release}": Story(
            Torch(release).timeouts([0, 1, 3]) + Torch(release).timeout(2, op="BROADCAST"),
            [2],
            "called broadcast, where ranks 0,1,3 called all_reduce (call 412",
        )
        for release in RELEASES
    },
    "silent rank": Story(SILENT, [5], "call 412 of group default"),
    "silent rank in 2.16": Story([*map(bare_timeout, [0, 2, 3]), *NEW.torchrun(FOUR, 0)], [1]),
    "silent rank on the second host": Story(
        behind("0: ", NEW.timeouts(FOUR) + NEW.torchrun(FOUR, 1))
        + behind("1: ", NEW.timeouts([4, 5, 7]) + NEW.torchrun(range(4, 8), 4, host=1)),
        [6],
    ),
    "silent rank of a subgroup": Story(
        each([4, 5, 7], lambda rank: NEW.timeout(rank, 90, group=2, member=rank - 4))
        + NEW.timeouts(FOUR, number=12)
        + NEW.torchrun(EIGHT, 0),
        [6],
    ),
    "excerpt": Story(NEW.timeouts([1, 2, 3]), [], "all_reduce"),
    "launcher ends half before they speak": Story(NEW.timeouts(FOUR) + NEW.torchrun(EIGHT, 1), []),
    "filtered": Story(behind("[rank0]:", NEW.timeout(0)) + NEW.torchrun(range(2), 0), []),
    "one host's file": Story(
        NEW.timeouts([5, 6, 7]) + NEW.torchrun(range(4, 8), 5, host=1), [], "ranks 5-7"
    ),
    "root of a broadcast goes on": Story(
        NEW.timeouts([1, 2, 3], op="BROADCAST") + NEW.torchrun(FOUR, 1), [], "broadcast"
    ),
    "lowest number": Story(
        NEW.timeouts([0, 1, 2], number=3000) + NEW.timeout(3, 411, "BROADCAST"), []
    ),
    "all in one call": Story(NEW.timeouts(FOUR) + NEW.torchrun(FOUR, 2), [], "ranks 0-3"),
    "odd size": Story(NEW.timeouts([0, 1, 2]) + NEW.timeout(3, size=5), [3], "5 elements"),
    "uneven exchange": Story(
        NEW.timeouts([0, 1, 2], op="ALLTOALL_BASE") + NEW.timeout(3, op="ALLTOALL_BASE", size=5), []
    ),
    "even split": Story(NEW.timeouts([0, 1]) + NEW.timeouts([2, 3], op="REDUCE"), [], "reduce"),
    "three of many": Story(NEW.timeouts([0, 100]) + NEW.timeout(200, op="BROADCAST"), []),
    "one number in two groups": Story(
        each([0, 1, 2], lambda rank: NEW.timeout(rank, group=1))
        + NEW.timeout(7, op="BROADCAST", group=2, member=3),
        [],
    ),
    "two groups before 2.2": Story(
        OLD.timeouts([0, 1, 2]) + OLD.timeouts([0, 1, 2], number=9) + OLD.torchrun(FOUR, 0), []
    ),
    "a message beside a collective": Story(NEW.timeouts([0, 1, 2]) + NEW.timeout(3, op="SEND"), []),
    "behind by its counters": Story(
        NEW.timeouts([0, 1], op="BROADCAST") + NEW.dump_signal(3, 411, 411), [3], "never made"
    ),
    "counters of another group": Story(
        NEW.timeouts([0, 1], group=3) + each(FOUR, lambda rank: NEW.dump_signal(rank, 6, 6)), []
    ),
    "it made the call": Story(
        NEW.timeouts([0, 1, 2]) + NEW.dump_signal(3, 412, 411) + NEW.torchrun(FOUR, 0), []
    ),
    "desync report": Story(
        [*OLD.timeout(0), "\t - [2] finished collective #411, but didn't join collective #412"], [2]
    ),
    "exception before the timeouts": Story(
        NEW.traceback(1, OOM) + NEW.timeouts([0, 2]), [1], "OutOfMemoryError at fit.py:41"
    ),
    "exceptions after the timeouts": Story(
        NEW.timeouts(but(FOUR, 0))
        + NEW.traceback(2, "FileNotFoundError: no such checkpoint")
        + NEW.torchrun(FOUR, 2, 1),
        [0],
    ),
    "late straggler": Story(NEW.timeouts([0, 1, 3]) + remote_error(2), [2]),
    "exception hidden by a barrier": Story(
        NEW.traceback(0, GLOO_TIMEOUT, call="all_reduce")
        + NEW.traceback(1, "KeyError: 'label'")
        + ["", "[rank1]: During handling of the above exception, another exception occurred:", ""]
        + NEW.traceback(1, GLOO_TIMEOUT, 60, "barrier"),
        [1],
        "KeyError",
    ),
    "tracebacks in each other": Story(
        [
            line
            for pair in zip(NEW.traceback(0, PEER_CLOSED, 7), NEW.traceback(1, "ValueError: nan"))
            for line in pair
        ],
        [1],
        "ValueError at fit.py:41",
    ),
    "exception without a prefix": Story(
        OLD.traceback(2, "ValueError: nan") + OLD.torchrun(FOUR, 2, 1), [2], "ValueError"
    ),
    "victim without a prefix": Story(OLD.traceback(2, PEER_CLOSED) + OLD.torchrun(FOUR, 2, 1), []),
    "exception in the summary": Story(
        [
            *behind("[rank0]:", ["step 1"]),
            *NEW.torchrun(FOUR, 3, 1),
            "  traceback : Traceback (most recent call last):",
            *behind("  ", OLD.traceback(3, "ValueError: nan")[1:]),
        ],
        [3],
        "ValueError",
    ),
    "local rank of the second host": Story(
        behind("[default1]:", OLD.traceback(5, "ValueError: nan"))
        + OLD.torchrun(range(4, 8), 5, 1),
        [5],
    ),
    "stacked prefixes": Story(behind("[rank1]:", NEW.traceback(9, OOM)), [9]),
    "fault seen by the watchdog": Story(
        [
            f"{NEW.head(2)} {NEW.group(2, 0)} Process group watchdog thread terminated with "
            "exception: CUDA error: an illegal memory access was encountered",
            *NEW.torchrun(FOUR, 2),
        ],
        [2],
        "illegal memory access",
    ),
    "killed": Story(KILLED, [3], "SIGKILL"),
    "killed after a timeout": Story(NEW.timeouts([0, 1]) + KILLED, []),
    "killed before the other host's timeouts": Story(
        behind("b: ", LATER.timeouts(range(4, 8))) + behind("a: ", KILLED), [3], "SIGKILL"
    ),
    "abort without a word": Story(NEW.torchrun(FOUR, 1), [], "SIGABRT"),
    "spawn": Story(
        ["spawn.ProcessExitedException: process 1 terminated with signal SIGSEGV"],  # noqa: E501
        [1],
        "SIGSEGV",
    ),
    "deepspeed names its last rank": Story(
        [
            *(
                f"[2025-03-01 09:00:00,1] [INFO] [launch.py:3:h] Killing subprocess {i}"
                for i in FOUR
            ),
            "[2025-03-01 09:00:00,2] [ERROR] [launch.py:4:h] ['py', '--local_rank=3'] "
            "exits with return code = -9",
        ],
        [],
        "SIGKILL",
    ),
    "srun": Story(
        ["srun: error: gpu-1: task 5: Killed", "srun: error: gpu-0: tasks 0-3: Terminated"], [5]
    ),
    "lightning": Story(["[rank: 2] Child process with PID 77 terminated with code -9."], [2]),
    "left early": Story(
        each([1, 2], lambda rank: NEW.traceback(rank, PEER_CLOSED))
        + NEW.torchrun(range(3), 2, 1, gone=[0]),
        [0],
    ),
    "gloo timeouts": Story(
        each([0, 2], lambda rank: NEW.traceback(rank, GLOO_TIMEOUT, call="all_gather"))
        + NEW.torchrun(range(3), 2, 1),
        [1],
        "all_gather at fit.py:41",
    ),
    "gloo timeouts on two lines": Story(
        NEW.traceback(0, GLOO_TIMEOUT, 7, "all_gather")
        + NEW.traceback(1, GLOO_TIMEOUT, 9, "all_reduce")
        + NEW.torchrun(range(3), 0, 1),
        [],
    ),
    "gloo notices a size": Story(
        [
            "  what():  [enforce fail] op.preamble.length <= op.nbytes. 8 vs 4",
            *NEW.torchrun(FOUR, 1),
        ],
        [],
        "mismatch",
    ),
    "monitored barrier": Story(
        NEW.traceback(
            0, "RuntimeError: [Rank 0]: Ranks 2, 3 failed to pass monitoredBarrier in 9 ms"
        ),
        [2, 3],
    ),
    "fingerprints": Story(
        each([0, 1, 3], lambda rank: refusal(rank, "ALLREDUCE", 2, "BROADCAST")), [2], "broadcast"
    ),
    "no communicator id": Story(NEW.traceback(3, NO_ID.format(3), call="barrier"), [0], "barrier"),
    "no id in a subgroup": Story(NEW.traceback(7, NO_ID.format(3), call="barrier"), []),
    "clients": Story(
        OLD.traceback(
            0,
            "torch.distributed.DistStoreError: Timed out after 901 seconds waiting for clients. "
            "3/4 clients joined.",
        )
        + NEW.torchrun(range(3), 0, 1),
        [],
        "3 of 4",
    ),
    "stuck watchdog": Story(
        [f"{NEW.head(1)} {NEW.group(1, 0)} ProcessGroupNCCL's watchdog got stuck for 480 seconds"],
        [],
        "watchdog",
    ),
    "network": Story(
        [
            nccl(4, "Bootstrap : Using eth0:192.0.2.41<0>"),
            nccl(1, IB_ERROR, "WARN"),
            *remote_error(1),
            *NEW.torchrun(FOUR, 1),
        ],
        [],
        "192.0.2.41 (gpu-1)",
    ),
    "ray folds ranks": Story(
        behind(RAY.format(1), NEW.timeout(0))
        + [f"{RAY.format(2)}{NEW.timeout(2, size=5)[0]} [repeated 3x across cluster]"]
        + behind(RAY.format(3), NEW.timeout(1)),
        [],
    ),
    "nccl's calls": Story(
        nccl_job(4, 20)
        + [nccl_call(rank, 4, 20, "AllGather" if rank == 1 else "AllReduce") for rank in FOUR],
        [1],
        "all_gather",
    ),
    "nccl's calls without a count": Story(
        nccl_job(4, 20, counts=False)
        + [nccl_call(rank, 4, 0, count=7 if rank == 3 else 9) for rank in FOUR],
        [3],
    ),
    "device is not rank": Story(
        [nccl_init(rank, 4, 3 - rank) for rank in FOUR]
        + [nccl_call(rank, 4, 0, count=7 if rank == 0 else 9) for rank in FOUR],
        [3],
    ),
    "nccl's tail is lost": Story(nccl_job(4, 20)[:-1], [], "19 calls", "warning"),
    "nccl's line is lost": Story(nccl_job(4, 20)[:30] + nccl_job(4, 20)[31:], [], severity=""),
    "nccl's groups differ": Story(
        nccl_job(4, 3)
        + [nccl_init(rank, 2, rank % 2, 2 + rank // 2) for rank in FOUR]
        + [nccl_call(rank, 2, 0, count=5 + rank // 2, comm=2 + rank // 2) for rank in FOUR],
        [],
        severity="",
    ),
    "two healthy runs": Story(nccl_job(2, 5) + nccl_job(2, 7, pids=100), [], severity=""),
    "ras once": Story(ras_counts(640, 639), [], "639", "warning"),
    "ras twice": Story(ras_counts(640, 639) * 2, [5], "639", "warning"),
    "ras lists those ahead": Story(ras_counts(640, 641) * 2, [], "", "warning"),
    "ras of a running job": Story(ras_counts(640, 639) + ras_counts(900, 899), [], severity=""),
    "ras misses a rank": Story(
        ras("Missing communicator data from 1 rank", "The missing rank: 6", status="INCOMPLETE"),
        [6],
        severity="warning",
    ),
    "ras in json": Story(ras_json(2).splitlines(), [2]),
    "interrupted": Story(
        [NEW.agent("W", "Received 15 death signal, shutting down workers")]
        + [NEW.agent("W", f"Sending process {pid} closing signal SIGTERM") for pid in FOUR],
        [],
        "SIGTERM",
        "note",
    ),
    "preempted": Story(
        [
            "slurmstepd: error: *** JOB 7 ON gpu-0 CANCELLED AT 2025-03-01T09:00:00 ***",
            *NEW.traceback(1, "OSError: stale file handle"),
            *NEW.torchrun(FOUR, 2, -15),
        ],
        [],
        severity="note",
    ),
    "caught": Story([BANNER, *OLD.traceback(0, "OSError: retrying")], [], "OSError", "warning"),
    "restarted": Story(
        NEW.torchrun(EIGHT, 3, -9, summary=False)
        + LATER.timeouts(but(EIGHT, 6))
        + LATER.torchrun(EIGHT, 1),
        [6],
    ),
    "run again": Story([BANNER, *SILENT, BANNER, *LATER.torchrun(FOUR, 2, -11)], [2], "SIGSEGV"),
    "run again, and well": Story([BANNER, *KILLED, BANNER, "done"], [3], severity="warning"),
    "two runs fill each other's gaps": Story(
        NEW.timeouts([0, 1, 2]) + LATER.timeout(0, op="BROADCAST") + LATER.timeout(3), []
    ),
}
