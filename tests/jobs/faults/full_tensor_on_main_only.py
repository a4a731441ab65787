import os
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

BACKEND = os.environ.get("CASE_BACKEND", "gloo")
TIMEOUT = timedelta(seconds=float(os.environ.get("CASE_TIMEOUT", "600")))
rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
device = torch.device("cpu")
if BACKEND == "nccl":
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
dist.init_process_group(BACKEND, timeout=TIMEOUT)


def export_weights(model):
    weights = {}
    for name, shard in model.state_dict().items():
        weights[name] = shard.full_tensor().cpu()
    return weights


mesh = init_device_mesh(device.type, (world,))
model = nn.Sequential(nn.Linear(8, 16), nn.Linear(16, 4)).to(device)
for layer in model:
    fully_shard(layer, mesh=mesh)
fully_shard(model, mesh=mesh)
for step in range(10):
    model(torch.randn(4, 8, device=device)).square().mean().backward()
    model.zero_grad()
    if step == 6 and rank == 0:
        export_weights(model)
dist.destroy_process_group()
