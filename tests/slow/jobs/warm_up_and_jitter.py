import random
import time

import torch
import torch.distributed as dist
from setting import device, finish, rank

draws, values = random.Random(rank), torch.ones(16, device=device)
for step in range(60):
    time.sleep(0.7 if rank == 1 and step < 5 else draws.uniform(0.07, 0.13))
    dist.all_reduce(values)
    values.tolist()
finish()
