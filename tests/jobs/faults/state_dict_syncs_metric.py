import io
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


class Accuracy(nn.Module):
    def __init__(self):
        super().__init__()
        self.counts = torch.zeros(2, device=device)

    def update(self, logits, targets):
        self.counts[0] += (logits.argmax(dim=1) == targets).sum()
        self.counts[1] += len(targets)

    def _save_to_state_dict(self, destination, prefix, keep_vars):
        totals = self.counts.clone()
        dist.all_reduce(totals)
        destination[prefix + "counts"] = totals


network = nn.Linear(8, 2).to(device)
network.accuracy = Accuracy()
model = DDP(network)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(5):
    targets = torch.randint(2, (4,), device=device)
    optimizer.zero_grad()
    logits = model(torch.randn(4, 8, device=device))
    nn.functional.cross_entropy(logits, targets).backward()
    optimizer.step()
    network.accuracy.update(logits, targets)
if rank == 0:
    torch.save(network.state_dict(), io.BytesIO())
dist.barrier()
dist.destroy_process_group()
