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


class Heads(nn.Module):
    def __init__(self, tasks):
        super().__init__()
        self.heads = nn.ModuleDict({task: nn.Linear(8, 2) for task in tasks})

    def forward(self, x):
        return sum(head(x).square().mean() for head in self.heads.values())


tasks = ["depth", "normals"] if rank != 1 else ["normals", "depth"]
model = DDP(Heads(tasks).to(device))
for _ in range(3):
    model(torch.randn(4, 8, device=device)).backward()
dist.barrier()
dist.destroy_process_group()
