import os
from datetime import timedelta

import torch
import torch.distributed as dist

BACKEND = os.environ.get("CASE_BACKEND", "gloo")
TIMEOUT = timedelta(seconds=float(os.environ.get("CASE_TIMEOUT", "600")))
rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
device = torch.device("cpu")
if BACKEND == "nccl":
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
dist.init_process_group(BACKEND, timeout=TIMEOUT)

WIDTH = 24


def receive_activations():
    activations = torch.empty(WIDTH, device=device)
    dist.recv(activations, rank - 1)
    return activations


def send_activations(activations):
    dist.send(activations, rank + 1)


for step in range(8):
    hidden = torch.ones(WIDTH, device=device) if rank == 0 else receive_activations()
    if rank == 1 and step == 5:
        hidden = torch.cat([torch.zeros(13, device=device), hidden])
    if rank < world - 1:
        send_activations(hidden)
    loss = torch.ones(1, device=device)
    dist.broadcast(loss, world - 1)
    loss.item()
dist.destroy_process_group()
