"""DDP with several buckets, buffers and accumulation, then with rank-dependent heads."""

import contextlib
import os
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP

BACKEND = os.environ.get("CASE_BACKEND", "gloo")
TIMEOUT = timedelta(seconds=float(os.environ.get("CASE_TIMEOUT", "600")))
rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if BACKEND == "nccl" else "cpu")
if BACKEND == "nccl":
    torch.cuda.set_device(device)
dist.init_process_group(BACKEND, timeout=TIMEOUT)


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Linear(32, 32)
        self.heads = nn.ModuleDict({"boxes": nn.Linear(32, 4), "masks": nn.Linear(32, 9)})

    def forward(self, x, task):
        return self.heads[task](self.trunk(x).tanh())


def flat(module):
    return nn.utils.parameters_to_vector(module.parameters()).detach()


torch.manual_seed(rank)
layers = [m for _ in range(4) for m in (nn.Linear(32, 32), nn.BatchNorm1d(32), nn.Tanh())]
backbone = DDP(nn.Sequential(*layers).to(device), bucket_cap_mb=0.004)
detector = DDP(TwoHeads().to(device), bucket_cap_mb=0.001, find_unused_parameters=True)
initial = [flat(backbone), flat(detector)]
optimizer = torch.optim.SGD([*backbone.parameters(), *detector.parameters()], lr=0.1)

for step in range(4):
    for micro in range(3, 0, -1):  # only the last micro-batch synchronises
        with contextlib.nullcontext() if micro == 1 else backbone.no_sync():
            backbone(torch.randn(8, 32, device=device)).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()

for step in range(6):
    x = torch.randn(8, 32, device=device)
    if step < 3 or (step + rank) % 2 == 0:
        detector(x, "boxes").abs().mean().backward()
    else:
        detector(x, "masks").sigmoid().mean().backward()
    optimizer.step()
    optimizer.zero_grad()

for before, model in zip(initial, (backbone, detector)):
    copies = [torch.empty_like(before) for _ in range(world)]
    dist.all_gather(copies, flat(model))
    if BACKEND == "gloo":
        assert all(torch.equal(c, copies[0]) for c in copies)
        assert not torch.equal(copies[0], before)
dist.destroy_process_group()
