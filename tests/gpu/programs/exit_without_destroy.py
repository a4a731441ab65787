"""Correct: it exits straight after its last call, so CUDA shuts down while lockstep polls."""

import torch
import torch.distributed as dist

torch.cuda.set_device(0)
dist.init_process_group("nccl")
values = torch.ones(4, device="cuda")
for _ in range(8):
    dist.all_reduce(values)
assert values.tolist() == [dist.get_world_size() ** 8] * 4
