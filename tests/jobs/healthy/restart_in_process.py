"""A transient error on one rank: all ranks abort the group, make a new one and resume."""

import os
import time
from datetime import timedelta

import torch
import torch.distributed as dist
from torch.distributed.distributed_c10d import _abort_process_group

BACKEND = os.environ.get("CASE_BACKEND", "gloo")
TIMEOUT = timedelta(seconds=float(os.environ.get("CASE_TIMEOUT", "600")))
rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
device = torch.device("cpu")
if BACKEND == "nccl":
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
store = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]), timeout=TIMEOUT)
saved = {"step": 0, "total": 0.0}


def reduce_unless_failed(value, attempt):
    work = dist.all_reduce(value, async_op=True)
    while not work.is_completed():
        if store.check([f"failed/{attempt}"]):
            raise RuntimeError("a peer asked for a restart")
        time.sleep(0.01)
    work.wait()


def train(attempt):
    total = saved["total"]
    for step in range(saved["step"], 12):
        if (attempt, step, rank) == (0, 6, 1):
            time.sleep(0.5)
            raise OSError("the object store dropped a connection")
        value = torch.ones(8, device=device)
        reduce_unless_failed(value, attempt)
        total += value.tolist()[0]
        if step % 4 == 3:
            saved.update(step=step + 1, total=total)
    return total


for attempt in range(3):
    dist.init_process_group(
        BACKEND,
        store=dist.PrefixStore(f"attempt/{attempt}", store),
        rank=rank,
        world_size=world,
        timeout=TIMEOUT,
    )
    try:
        total = train(attempt)
        break
    except (OSError, RuntimeError):
        store.set(f"failed/{attempt}", "1")
    _abort_process_group() if BACKEND == "nccl" else dist.destroy_process_group()
assert attempt == 1 and total == 12 * world
dist.destroy_process_group()
