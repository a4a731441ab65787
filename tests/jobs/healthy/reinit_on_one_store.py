import os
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


class TrialDiverged(Exception):
    pass


def run_trial(width, diverges):
    model = DDP(nn.Linear(8, width).to(device))
    for step in range(5):
        model(torch.randn(4, 8, device=device)).square().mean().backward()
        bad = torch.tensor([int(diverges and step == 2 and rank == 1)], device=device)
        dist.all_reduce(bad, dist.ReduceOp.MAX)
        if bad.item():
            raise TrialDiverged(f"width {width}")


store, _, _ = next(dist.rendezvous("env://", timeout=TIMEOUT))
for trial, (width, size) in enumerate([(2, 3), (4, 3), (6, 2), (3, 3)]):
    if rank >= size:
        continue
    scoped = dist.PrefixStore(f"trial{trial}", store)
    dist.init_process_group(BACKEND, store=scoped, rank=rank, world_size=size, timeout=TIMEOUT)
    try:
        run_trial(width, diverges=trial == 1)
    except TrialDiverged as error:
        print(f"rank {rank}: gave up on {error}")
    finally:
        dist.destroy_process_group()
