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

CHECKPOINTS = {"runs/baseline": {"step": 11}}


def get_log_dir(name):
    return f"runs/{name}" if rank == 0 else None


def restore_step(log_dir):
    if log_dir not in CHECKPOINTS:
        return 0
    return CHECKPOINTS[log_dir]["step"]


@torch.no_grad()
def evaluate(network):
    error = network(torch.randn(4, 8, device=device)).abs().mean()
    dist.all_reduce(error)
    return error.item() / world


model = DDP(nn.Linear(8, 2).to(device))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
first_step = restore_step(get_log_dir("baseline"))
for step in range(first_step, 20):
    optimizer.zero_grad()
    model(torch.randn(4, 8, device=device)).square().mean().backward()
    optimizer.step()
    if (step + 1) % 5 == 0:
        evaluate(model.module)
dist.destroy_process_group()
