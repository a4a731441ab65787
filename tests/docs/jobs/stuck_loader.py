"""Rank 1 never gets its sixth batch, so the other ranks time out."""

import datetime
import queue

import torch
import torch.distributed as dist

dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=60))
batches = queue.Queue()
for _ in range(5 if dist.get_rank() == 1 else 10):
    batches.put(torch.ones(100))
for step in range(10):
    gradients = batches.get()
    dist.all_reduce(gradients)
dist.destroy_process_group()
