import os
import signal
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


class PreemptedError(Exception):
    pass


def save_on_exception(step):
    progress = [None] * world
    dist.all_gather_object(progress, {"step": step})
    return progress


signals_seen = []
signal.signal(signal.SIGTERM, lambda number, frame: signals_seen.append(number))
model = DDP(nn.Linear(8, 2).to(device))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
try:
    for step in range(12):
        optimizer.zero_grad()
        model(torch.randn(4, 8, device=device)).square().mean().backward()
        if rank == 0 and step == 5:
            # Stands in for the scheduler, whose signal reaches this rank first.
            signal.raise_signal(signal.SIGTERM)
        optimizer.step()
        if signals_seen:
            raise PreemptedError
except PreemptedError:
    save_on_exception(step)
dist.destroy_process_group()
