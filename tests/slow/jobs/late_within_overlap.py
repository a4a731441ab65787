import time

import torch
import torch.distributed as dist
from setting import device, finish, rank

values = torch.ones(16, device=device)
for step in range(50):
    time.sleep(0.07 if rank == 1 else 0.01)
    work = dist.all_reduce(values, async_op=True)
    time.sleep(0.03 if rank == 1 else 0.09)
    work.wait()
    values.tolist()
finish()
