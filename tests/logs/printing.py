"""Prints the lines of a made-up job in the forms that PyTorch, NCCL and launchers use."""

from dataclasses import dataclass

RELEASES = ["1.13", "2.1", "2.3", "2.4", "2.5", "2.7"]
SITE = "/env/lib/python3.11/site-packages/torch"
PEER_CLOSED = (
    "RuntimeError: [gloo/transport/tcp/pair.cc:9] Connection closed by peer [192.0.2.7]:4100"
)
GLOO_TIMEOUT = (
    "RuntimeError: [gloo/transport/tcp/unbound_buffer.cc:9] "
    "Timed out waiting 30000ms for recv operation to complete"
)
BANNER = "W0301 08:00:00.100000 90 torch/distributed/run.py:7] Setting OMP_NUM_THREADS environment"


def pid_of(rank):
    return 5000 + rank


@dataclass
class Torch:
    release: str = "2.7"
    time: str = "09:00:00"

    def since(self, release):
        return RELEASES.index(self.release) >= RELEASES.index(release)

    def head(self, rank):
        prefix = f"[rank{rank}]:" if self.since("2.3") else ""
        stamp = f"301 {self.time}.{900 - rank % 900:03}456789" if self.since("2.4") else ""
        return f"{prefix}[E{stamp} ProcessGroupNCCL.cpp:600]"

    def group(self, member, group):
        name = "(default_pg)" if group == 0 else ""
        if self.since("2.5"):
            return f"[PG ID {min(group, 1)} PG GUID {group}{name} Rank {member}]"
        if self.since("2.4"):
            return f"[PG {group} {name} Rank {member}]".replace("  ", " ")
        return f"[PG {min(group, 1)} Rank {member}]"

    def work(self, number, op, size):
        sizes = f"NumelIn={size}, NumelOut={size}, " if self.since("2.1") else ""
        return f"WorkNCCL(SeqNum={number}, OpType={op}, {sizes}Timeout(ms)=600000)"

    def timeout(self, rank, number=412, op="ALLREDUCE", size=5164000, group=0, member=None):
        member = rank if member is None else member
        caught = (
            f"[Rank {member}] Watchdog caught collective operation timeout: "
            f"{self.work(number, op, size)} ran for {600010 + rank} milliseconds before timing out."
        )
        lines = [f"{self.head(rank)} {caught}"]
        head = f"{self.head(rank)} {self.group(member, group)}"
        if self.since("2.7"):
            lines.append(
                f"{head}  failure detected by watchdog at work sequence id: {number} PG status: "
                f"last enqueued work: {number + rank % 3}, last completed work: {number - 1}"
            )
        elif self.since("2.3"):
            lines.append(
                f"{head} Timeout at NCCL work: {number}, last enqueued NCCL work: {number}, "
                f"last completed NCCL work: {number - 1}."
            )
        group_head = f"{self.group(member, group)} Process group" if self.since("2.3") else "NCCL"
        return [
            *lines,
            "terminate called after throwing an instance of 'c10::DistBackendError'",
            f"  what():  {group_head} watchdog thread terminated with exception: {caught}",
        ]

    def timeouts(self, ranks, **call):
        return [line for rank in ranks for line in self.timeout(rank, **call)]

    def dump_signal(self, rank, enqueued, completed, source=" rank 0"):
        return [
            f"{self.head(rank)} {self.group(rank, 0)} Received a dump signal due to a collective "
            f"timeout from {source} and will dump. Last enqueued NCCL work: {enqueued}, "
            f"last completed NCCL work: {completed}.Causes include the GIL and the network."
        ]

    def traceback(self, rank, error, line=41, call=None, prefixed=True):
        lines = [
            "Traceback (most recent call last):",
            f'  File "/srv/fit.py", line {line}, in step',
            "    total = work(batch)",
        ]
        if call:
            lines += [
                f'  File "{SITE}/distributed/distributed_c10d.py", line 9, in {call}',
                "    x",
            ]
        prefix = f"[rank{rank}]: " if self.since("2.3") and prefixed else ""
        return [prefix + each for each in [*lines, error]]

    def agent(self, level, text, host=0):
        if not self.since("2.3"):
            name = {"W": "WARNING", "E": "ERROR"}[level]
            return f"{name}:torch.distributed.elastic.multiprocessing.api:{text}"
        place = "torch/distributed/elastic/multiprocessing/api.py:8"
        return f"{level}0301 {self.time}.500000 {90 + host} {place}] {text}"

    def torchrun(self, ranks, failed, code=-6, host=0, summary=True, gone=()):
        """Its end on one host. `gone` had exited with 0."""
        lines = [
            self.agent("W", f"Sending process {pid_of(rank)} closing signal SIGTERM", host)
            for rank in ranks
            if rank != failed and rank not in gone
        ]
        local = failed - ranks[0]
        text = (
            f"failed (exitcode: {code}) local_rank: {local} (pid: {pid_of(failed)}) of binary: py"
        )
        lines.append(self.agent("E", text, host))
        if not summary:
            return lines
        return [
            *lines,
            "Traceback (most recent call last):",
            f'  File "{SITE}/distributed/launcher/api.py", line 2, in launch_agent',
            "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ",
            "Root Cause (first observed failure):",
            "[0]:",
            f"  host      : gpu-{host}",
            f"  rank      : {failed} (local_rank: {local})",
            f"  exitcode  : {code} (pid: {pid_of(failed)})",
            "  error_file: <N/A>",
        ]


def bare_timeout(rank):
    """PyTorch 2.16's."""
    return (
        f"[rank{rank}]:[E301 09:00:00.123456789 WorkNCCL.cpp:379] [TC][rank={rank}][name=0] "
        "Operation timed out after 600012 ms"
    )


def nccl(rank, text, level="INFO", per_host=4, pids=0):
    pid = pid_of(rank) + pids
    place = "net.cc:9 " if level == "WARN" else ""
    return f"gpu-{rank // per_host}:{pid}:{pid} [{rank % per_host}] {place}NCCL {level} {text}"


def pointer(rank, comm):
    return f"0x55{comm:02x}{rank:04x}0"


def nccl_init(rank, size, member=None, comm=1, **options):
    member = rank if member is None else member
    return nccl(
        rank,
        f"ncclCommInitRank comm {pointer(rank, comm)} rank {member} nranks {size} "
        f"cudaDev {rank % 4} busId 1000 commId 0xabc{comm:x} - Init COMPLETE",
        **options,
    )


def nccl_call(rank, size, op_count, op="AllReduce", count=1024, comm=1, **options):
    return nccl(
        rank,
        f"{op}: opCount {op_count:x} sendbuff 0x7f00 recvbuff 0x7f00 count {count} datatype 7 op 0 "
        f"root 0 comm {pointer(rank, comm)} [nranks={size}] stream 0x5600",
        **options,
    )


def nccl_job(size, calls, counts=True, **options):
    lines = [nccl_init(rank, size, **options) for rank in range(size)]
    return lines + [
        nccl_call(rank, size, call * counts, count=1024 + call % 3, **options)
        for call in range(calls)
        for rank in range(size)
    ]


def ras(*entries, status="MISMATCH"):
    return [
        "Job summary",
        "  Nodes  Processes         GPUs  Processes     GPUs",
        "      2          4            1          8        8",
        "Communicators... (0.00s)",
        "Group     Comms     Nodes     Ranks     Ranks     Ranks    Status  Errors",
        f"    0         1         2         4         8         8   RUNNING  {status}",
        "Warnings",
        f"#0-0 (00c0ffee00c0ffee) {status}",
        *(f"  {entry}" for entry in entries),
    ]


def ras_counts(most, few, rank=5):
    return ras(
        "Communicator ranks have different AllReduce operation counts",
        f"7 ranks have launched up to operation {most}",
        f"Rank {rank} has launched up to operation {few} -- GPU 1 managed by process 77 on node n1",
    )


def py_spy(rank, *frames):
    return [
        f"Process {pid_of(rank)}: python fit.py",
        "Python v3.11.2 (/usr/bin/python3.11)",
        "",
        f'Thread {pid_of(rank)} (idle): "MainThread"',
        *(f"    {frame}" for frame in frames),
        'Thread 9 (idle): "Thread-1"',
        "    wait (threading.py:324)",
    ]
