"""`JOB` chooses what three ranks do."""

import os
import threading
from pathlib import Path

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank = dist.get_rank()


def recorded():
    pair = dist.new_group([0, 2])
    for size in range(1, 30):
        dist.all_reduce(torch.ones(size, 2, dtype=torch.float64 if size % 2 else torch.int32))
        dist.all_gather([torch.ones(size) for _ in range(3)], torch.ones(size))
        if rank != 1:
            dist.broadcast(torch.ones(size, dtype=torch.bfloat16), 0, group=pair)
            (dist.send if rank == 0 else dist.recv)(torch.ones(size), 2 - rank)
    Path(f"dump_{rank}").write_bytes(torch._C._distributed_c10d._dump_fr_trace())
    Path(f"done_{rank}").touch()
    threading.Event().wait()


def running():
    going = torch.ones(1)
    while going:
        total = torch.ones(64)
        dist.all_reduce(total)
        assert total.sum() == 3 * 64
        going.fill_(not Path("stop").exists())
        dist.all_reduce(going, dist.ReduceOp.MIN)
    Path(f"done_{rank}").touch()


def odd_call():
    if rank == 2:
        dist.barrier()
    dist.all_reduce(torch.ones(4))


def slow_evaluation():
    for _batch in range(10**9 if rank == 0 else 0):
        threading.Event().wait(0.01)
    dist.barrier()


globals()[os.environ["JOB"]]()
