"""In step 10, rank 1 has its losses in another order, so they are summed into each other."""

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
for step in range(20):
    losses = {"box": torch.ones(16), "mask": torch.ones(16)}
    if step == 10 and dist.get_rank() == 1:
        losses = dict(reversed(losses.items()))
    for name, loss in losses.items():
        dist.all_reduce(loss)
dist.destroy_process_group()
