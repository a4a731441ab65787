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


class SumOverRanks(torch.autograd.Function):
    @staticmethod
    def forward(ctx, local):
        total = local.clone()
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx, gradient):
        summed = gradient.contiguous().clone()
        dist.all_reduce(summed)
        return summed


def sync_norm(features):
    empty = len(features) == 0
    local = torch.zeros(features.shape[1], device=device) if empty else features.mean(0)
    return features - SumOverRanks.apply(local) / world


class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(8, 6)

    def forward(self, proposals):
        return sync_norm(self.project(proposals))


model = DDP(Head().to(device))
for image in range(rank, 24, world):
    proposals = torch.randn(0 if image == 16 else 4, 8, device=device)
    loss = model(proposals).square().sum()
    loss.backward()
    loss.item()
dist.destroy_process_group()
