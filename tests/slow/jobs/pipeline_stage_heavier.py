import time

import torch
import torch.distributed as dist
from setting import device, finish, rank, world

activations, lost = torch.ones(16, device=device), 0.0
for step in range(24):
    for micro in range(4):
        if rank > 0:
            dist.recv(activations, rank - 1)
            activations.tolist()
        time.sleep(0.02)
        if rank == 1:
            time.sleep(0.04)  # Planted
            lost += 0.04
        if rank < world - 1:
            dist.send(activations, rank + 1)
    dist.broadcast(activations, world - 1)
    activations.tolist()
finish(lost)
