"""FSDP2 over tensor parallelism on a 2x2 mesh, with a distributed checkpoint."""

import copy
import os
import shutil
import tempfile
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

BACKEND = os.environ.get("CASE_BACKEND", "gloo")
TIMEOUT = timedelta(seconds=float(os.environ.get("CASE_TIMEOUT", "600")))
rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if BACKEND == "nccl" else "cpu")
if BACKEND == "nccl":
    torch.cuda.set_device(device)
dist.init_process_group(BACKEND, timeout=TIMEOUT)

mesh = init_device_mesh(device.type, (2, 2), mesh_dim_names=("dp", "tp"))
torch.manual_seed(0)
blocks = [nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8), nn.Tanh()) for _ in range(2)]
model = nn.Sequential(*blocks).to(device)
reference = copy.deepcopy(model)
data = torch.randn(3, 2, 4, 8).to(device)  # step, data-parallel rank, batch, feature
for block in model:
    parallelize_module(block, mesh["tp"], {"0": ColwiseParallel(), "2": RowwiseParallel()})
    fully_shard(block, mesh=mesh["dp"])
fully_shard(model, mesh=mesh["dp"])


def train(net, batches):
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    for batch in batches:
        optimizer.zero_grad()
        net(batch).square().mean().backward()
        optimizer.step()


train(model, data[:, mesh["dp"].get_local_rank()])
folder = os.path.join(tempfile.gettempdir(), f"mesh-checkpoint-{os.environ['MASTER_PORT']}")
dcp.save(model.state_dict(), checkpoint_id=folder)
restored = {name: torch.zeros_like(value) for name, value in model.state_dict().items()}
dcp.load(restored, checkpoint_id=folder)
full = {name: value.full_tensor() for name, value in restored.items()}
if BACKEND == "gloo":
    train(reference, data)
    torch.testing.assert_close(full, dict(reference.state_dict()))
dist.barrier()
if rank == 0:
    shutil.rmtree(folder)
dist.destroy_process_group()
