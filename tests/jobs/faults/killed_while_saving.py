import os
import signal
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP

BACKEND = os.environ.get("CASE_BACKEND", "gloo")
TIMEOUT = timedelta(seconds=float(os.environ.get("CASE_TIMEOUT", "600")))
rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
device = torch.device("cpu")
if BACKEND == "nccl":
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
dist.init_process_group(BACKEND, timeout=TIMEOUT)


def write_checkpoint(shards, step):
    if step == 5:
        # Stands in for the kernel's out-of-memory killer.
        os.kill(os.getpid(), signal.SIGKILL)
    return [shard.cpu() for shard in shards]


def save(step):
    shard = torch.ones(16, device=device)
    shards = [torch.empty_like(shard) for _ in range(world)] if rank == 0 else None
    dist.gather(shard, shards, dst=0)
    if rank == 0:
        shards[-1].tolist()
        write_checkpoint(shards, step)
    dist.barrier()


model = DDP(nn.Linear(8, 2).to(device))
for step in range(9):
    model(torch.randn(4, 8, device=device)).square().mean().backward()
    if step % 3 == 2:
        save(step)
dist.destroy_process_group()
