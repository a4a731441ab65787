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

# Stands in for two machines, with two processes on the first and one on the second.
PROCESSES_PER_NODE = 2


def set_up(local_rank, world_size):
    dist.init_process_group(BACKEND, rank=local_rank, world_size=world_size, timeout=TIMEOUT)


set_up(rank % PROCESSES_PER_NODE, world)
model = DDP(nn.Linear(8, 2).to(device))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(4):
    optimizer.zero_grad()
    model(torch.randn(4, 8, device=device)).square().mean().backward()
    optimizer.step()
dist.destroy_process_group()
