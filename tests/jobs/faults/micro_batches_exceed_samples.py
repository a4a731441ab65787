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

TOKEN_BUDGET = 64


def split_by_tokens(lengths):
    count = torch.tensor(math.ceil(sum(lengths) / TOKEN_BUDGET), device=device)
    dist.all_reduce(count, op=dist.ReduceOp.MAX)
    count = int(count)
    assert count <= len(lengths), f"{count} micro-batches for {len(lengths)} samples"
    return [lengths[start::count] for start in range(count)]


steps = [
    ([30, 20, 40], [25, 35, 30], [10, 50, 45]),
    ([15, 25, 60], [40, 40, 20], [30, 30, 30]),
    ([60, 55, 60, 50], [12, 20], [35, 40, 30, 25]),
    ([20, 20, 40], [45, 15, 30], [25, 25, 50]),
]
model = DDP(nn.Linear(8, 2).to(device))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for lengths_by_rank in steps:
    optimizer.zero_grad()
    for micro_batch in split_by_tokens(lengths_by_rank[rank]):
        model(torch.randn(sum(micro_batch), 8, device=device)).square().mean().backward()
    optimizer.step()
dist.destroy_process_group()
