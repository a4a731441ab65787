"""Every fourth batch of rank 2 comes from a cold cache."""

import time

import torch
import torch.distributed as dist


def batches():
    for index in range(80):
        is_cold = dist.get_rank() == 2 and index % 4 == 3
        time.sleep(0.35 if is_cold else 0.1)
        yield torch.ones(100)


dist.init_process_group("gloo")
for step, batch in enumerate(batches()):
    dist.all_reduce(batch)
dist.destroy_process_group()
