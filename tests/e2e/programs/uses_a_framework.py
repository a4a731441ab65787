"""Rank 0 alone records a value, through a package that also reduces gradients in a hook."""

import os

import torch
import torch.distributed as dist
import trainer

rank = int(os.environ["RANK"])
torch.cuda.set_device(rank)
dist.init_process_group("nccl")
weight = torch.ones(5, device="cuda", requires_grad=True)
weight.register_hook(trainer.reduce_gradient)
for step in range(6):
    loss = (weight * 2).sum()
    if rank == 0 and step == 4:
        trainer.record("accuracy", loss.detach())
    loss.backward()
torch.cuda.synchronize()
