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


def sanity_check(labels):
    scores = {"accuracy": 0.5}
    if len(set(labels)) > 1:
        scores["auroc"] = 0.7
    scores["loss"] = 2.0
    scores["recall"] = 0.4
    means = {}
    for metric, score in scores.items():
        total = torch.tensor(score, device=device)
        dist.all_reduce(total)
        means[metric] = total.item() / world
    return means


labels = [0, 1, 1, 1, 0, 1, 1, 1]
print(sanity_check(labels[rank::world]), flush=True)
dist.barrier()
model = DDP(nn.Linear(8, 2).to(device))
for _ in range(3):
    model(torch.randn(4, 8, device=device)).square().mean().backward()
dist.destroy_process_group()
