"""Rank 1 is stuck, and rank 0 waits for it in cudaFree, where lockstep's queries may block."""

import time

import torch
import torch.distributed as dist

torch.cuda.set_device(0)
dist.init_process_group("nccl")
values = torch.ones(4, device="cuda")
for step in range(6):
    activations = torch.empty(1 << 24, device="cuda")
    if dist.get_rank() == 1 and step == 4:
        time.sleep(1000)
    dist.all_reduce(values)
    del activations
    torch.cuda.empty_cache()
dist.destroy_process_group()
