import time

import torch
import torch.distributed as dist
from setting import device, finish, rank

values, lost = torch.ones(65536, device=device), 0.0
for step in range(40):
    time.sleep(0.05)
    began = time.monotonic()
    dist.all_reduce(values)  # Planted
    lost += (rank == 0) * (time.monotonic() - began)
finish(lost)
