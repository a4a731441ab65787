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

VALIDATION_LOSS = [(0.9, 0.9, 0.9), (0.7, 0.8, 0.6), (1.1, 0.7, 0.5), (0.4, 0.4, 0.4)]


def validate(epoch):
    local = VALIDATION_LOSS[epoch][rank]
    total = torch.tensor([local], device=device)
    dist.reduce(total, dst=0)
    # Gloo leaves scratch values on the other ranks. This keeps their own, as NCCL does.
    return total.item() / world if rank == 0 else local


def save_best(network):
    dist.barrier()
    return {name: value.cpu() for name, value in network.state_dict().items()}


model = DDP(nn.Linear(8, 2).to(device))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
best = float("inf")
for epoch in range(4):
    for _ in range(3):
        optimizer.zero_grad()
        model(torch.randn(4, 8, device=device)).square().mean().backward()
        optimizer.step()
    loss = validate(epoch)
    if loss < best:
        best = loss
        save_best(model)
dist.destroy_process_group()
