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
dist.init_process_group(BACKEND, timeout=TIMEOUT)


def batches(shards):
    position = 0
    while True:
        while position < len(shards):
            yield torch.randn(shards[position], 8, device=device)
            position += 1


model = DDP(nn.Linear(8, 2).to(device))
stream = batches([4] * (5 if rank == 0 else 8))
for _ in range(8):
    batch = next(stream)
    loss = model(batch).square().mean()
    loss.backward()
    loss.item()
dist.destroy_process_group()
