"""Each worker has a thread that waits on a side group for an order from rank 0."""

import os
import threading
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
orders = dist.new_group(backend="gloo", timeout=TIMEOUT)
order = torch.zeros(1)
listener = threading.Thread(target=lambda: dist.recv(order, src=0, group=orders))
if rank != 0:
    listener.start()

for step in range(80):
    time.sleep(3 if (step, rank) == (10, 1) else 0.2)
    gradient = torch.ones(32, device=device)
    dist.all_reduce(gradient)
    assert gradient.tolist()[0] == world

if rank == 0:
    for worker in range(1, world):
        dist.send(torch.ones(1), dst=worker, group=orders)
else:
    listener.join()
    assert order.item() == 1
dist.destroy_process_group()
