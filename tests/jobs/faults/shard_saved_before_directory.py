import os
import tempfile
import time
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


def save_checkpoint(directory, network, optimizer):
    if rank == 0:
        # Stands in for the sampling and reporting that rank 0 does first.
        time.sleep(2)
        os.makedirs(directory, exist_ok=True)
        torch.save(network.state_dict(), os.path.join(directory, "model.pt"))
    torch.save(optimizer.state_dict(), os.path.join(directory, f"optimizer_{rank}.pt"))


model = DDP(nn.Linear(8, 2).to(device))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
with tempfile.TemporaryDirectory() as scratch:
    run_directory = [scratch]
    dist.broadcast_object_list(run_directory, src=0)
    for _ in range(5):
        optimizer.zero_grad()
        model(torch.randn(4, 8, device=device)).square().mean().backward()
        optimizer.step()
    save_checkpoint(os.path.join(run_directory[0], "final"), model.module, optimizer)
    dist.barrier()
dist.destroy_process_group()
