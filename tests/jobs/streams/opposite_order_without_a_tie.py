import os
import time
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

first, second = dist.new_group([0, 1]), dist.new_group([0, 1])
a, b = torch.ones(4, device=device), torch.ones(8, device=device)
for step in range(8):
    if rank == 1 and step == 5:
        time.sleep(3)
    works = [
        dist.all_reduce(a, group=first, async_op=True),
        dist.all_reduce(b, group=second, async_op=True),
    ]
    for work in works[::-1] if rank == 1 else works:
        work.wait()
    a.tolist()
dist.destroy_process_group()
