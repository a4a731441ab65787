import os
import shutil
import tempfile
import time
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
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

saving = dist.new_group(backend="gloo", timeout=TIMEOUT)
fence = dist.new_group(backend="gloo", timeout=TIMEOUT)
model = DDP(nn.Linear(8, 2).to(device))
folder = [tempfile.mkdtemp() if rank == 0 else None]
dist.broadcast_object_list(folder, group=fence)
in_flight = None
for step in range(12):
    model(torch.randn(4, 8, device=device)).square().mean().backward()
    if step % 4 == 1:
        if in_flight is not None:
            in_flight.result()
        state = {name: value.cpu() for name, value in model.state_dict().items()}
        state[f"sampler_{rank}"] = torch.arange(3 + rank)
        if rank == step // 4 % world:
            time.sleep(0.2)
        in_flight = dcp.async_save(state, checkpoint_id=f"{folder[0]}/{step}", process_group=saving)
    if step % 4 == 2:
        dist.monitored_barrier(fence, wait_all_ranks=True)
in_flight.result()
dist.monitored_barrier(fence)
if rank == 0:
    shutil.rmtree(folder[0])
dist.destroy_process_group()
