import math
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


def train_epoch(model, optimizer, scales):
    seen = 0
    for step, scale in enumerate(scales):
        optimizer.zero_grad()
        loss = model(torch.randn(4, 8, device=device)).square().mean() * scale
        if not math.isfinite(loss.item() * scale):
            print(f"rank {rank}: dropping step {step}", flush=True)
            continue
        loss.backward()
        optimizer.step()
        seen += 4
    total = torch.tensor([seen], device=device)
    dist.all_reduce(total)
    return total.item()


model = DDP(nn.Linear(8, 2).to(device))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
scales = [1.0] * 240
scales[139] = math.nan
for start in (0, 120):
    train_epoch(model, optimizer, scales[start + rank : start + 120 : world])
dist.destroy_process_group()
