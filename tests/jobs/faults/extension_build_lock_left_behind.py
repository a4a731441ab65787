import os
import tempfile
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.file_baton import FileBaton

BACKEND = os.environ.get("CASE_BACKEND", "gloo")
TIMEOUT = timedelta(seconds=float(os.environ.get("CASE_TIMEOUT", "600")))
rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
device = torch.device("cpu")
if BACKEND == "nccl":
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
dist.init_process_group(BACKEND, timeout=TIMEOUT)


def load_fused_activation(build_directory):
    baton = FileBaton(os.path.join(build_directory, "lock"))
    if baton.try_acquire():
        (Path(build_directory) / "fused.so").touch()
        baton.release()
    else:
        baton.wait()
    return torch.tanh


model = DDP(nn.Linear(8, 2).to(device))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
activation = torch.relu
with tempfile.TemporaryDirectory() as node_cache:
    if rank == 2:
        # Stands in for an earlier run that was killed while it compiled.
        (Path(node_cache) / "lock").touch()
    for step in range(6):
        if step == 3:
            activation = load_fused_activation(node_cache)
        optimizer.zero_grad()
        activation(model(torch.randn(4, 8, device=device))).sum().backward()
        optimizer.step()
dist.destroy_process_group()
