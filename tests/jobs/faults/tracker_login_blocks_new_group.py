import os
import queue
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


class Tracker:
    def __init__(self, project):
        self.project = project
        # Stands in for a tracking service that never answers.
        self.replies = queue.Queue()
        self.history = []

    def log_in(self):
        self.session = self.replies.get()


dist.barrier()
tracker = Tracker("pretrain")
if rank == 0:
    tracker.log_in()
data_parallel = dist.new_group(list(range(world)), timeout=TIMEOUT)
model = DDP(nn.Linear(8, 2).to(device), process_group=data_parallel)
for _ in range(4):
    loss = model(torch.randn(4, 8, device=device)).square().mean()
    loss.backward()
    tracker.history.append(loss.item())
dist.destroy_process_group()
