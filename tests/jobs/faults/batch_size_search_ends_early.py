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

ROWS_THAT_FIT = (100, 24, 100)


def trial(network, batch_size):
    if batch_size > ROWS_THAT_FIT[rank]:
        raise torch.cuda.OutOfMemoryError("out of memory")
    for _ in range(2):
        network.zero_grad()
        network(torch.randn(batch_size, 8, device=device)).square().mean().backward()


def find_batch_size(network):
    batch_size = 2
    while True:
        try:
            trial(network, batch_size * 2)
        except torch.cuda.OutOfMemoryError:
            return batch_size
        batch_size *= 2


model = DDP(nn.Linear(8, 2).to(device))
chosen = torch.tensor(find_batch_size(model), device=device)
dist.broadcast(chosen, src=0)
for _ in range(3):
    model(torch.randn(int(chosen), 8, device=device)).square().mean().backward()
dist.destroy_process_group()
