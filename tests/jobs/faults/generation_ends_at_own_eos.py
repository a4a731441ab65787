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

EOS = 0


@torch.no_grad()
def generate(network, answer):
    hidden, tokens = torch.ones(1, 6, device=device), []
    for position in range(6):
        hidden = network(hidden).tanh()
        tokens.append(answer[position])
        if tokens[-1] == EOS:
            break
    return tokens


mesh = init_device_mesh(device.type, (world,))
model = nn.Sequential(nn.Linear(6, 6), nn.Linear(6, 6)).to(device)
for block in model:
    fully_shard(block, mesh=mesh)
fully_shard(model, mesh=mesh)
answers = [[3, 5, 2, 7, 4, 1] for _ in range(4 * world)]
answers[8] = [3, 5, EOS]
for answer in answers[rank::world]:
    generated = torch.tensor(len(generate(model, answer)), device=device)
    dist.all_reduce(generated)
dist.destroy_process_group()
