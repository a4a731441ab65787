"""Uneven numbers of batches per rank under the Join context manager."""

import copy
import os
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.join import Join
from torch.nn.parallel import DistributedDataParallel as DDP

BACKEND = os.environ.get("CASE_BACKEND", "gloo")
TIMEOUT = timedelta(seconds=float(os.environ.get("CASE_TIMEOUT", "600")))
rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if BACKEND == "nccl" else "cpu")
if BACKEND == "nccl":
    torch.cuda.set_device(device)
dist.init_process_group(BACKEND, timeout=TIMEOUT)


def batches(owner):
    generator = torch.Generator().manual_seed(owner)
    return [torch.randn(4, 16, generator=generator).to(device) for _ in range(3 + 2 * owner)]


torch.manual_seed(0)
net = nn.Sequential(nn.Linear(16, 32), nn.Tanh(), nn.Linear(32, 2)).to(device)
reference = copy.deepcopy(net)
model = DDP(net, bucket_cap_mb=0.0002)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for epoch in range(2):
    with Join([model]):
        for batch in batches(rank):
            optimizer.zero_grad()
            model(batch).square().mean().backward()
            optimizer.step()

if BACKEND == "gloo":
    optimizer = torch.optim.SGD(reference.parameters(), lr=0.1)
    data = [batches(owner) for owner in range(world)]
    for step in list(range(len(data[-1]))) * 2:
        optimizer.zero_grad()
        losses = [reference(d[step]).square().mean() for d in data if step < len(d)]
        (sum(losses) / world).backward()
        optimizer.step()
    torch.testing.assert_close(net.state_dict(), reference.state_dict())
dist.destroy_process_group()
