import time

import torch
import torch.distributed as dist
from setting import device, finish, rank, world

shard, lost = torch.ones(16, device=device), 0.0
for step in range(16):
    for micro in range(world):
        time.sleep(0.08)
        if (step + micro) % world == rank:
            time.sleep(0.1)  # Planted
            lost += 0.1
        dist.all_reduce(shard)
        shard.zero_().tolist()
finish(lost)
