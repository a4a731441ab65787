import os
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

control = dist.new_group(backend="gloo", timeout=TIMEOUT)
stop = torch.zeros(1)
pending = dist.irecv(stop, src=0, group=control) if rank else None
model = DDP(nn.Linear(8, 2).to(device))
for _ in range(170):
    model(torch.randn(4, 8, device=device)).square().mean().backward()
    time.sleep(0.1)
if rank == 0:
    for worker in range(1, world):
        dist.send(torch.ones(1), worker, group=control)
else:
    pending.wait()
    assert stop.item() == 1
dist.barrier()
dist.destroy_process_group()
