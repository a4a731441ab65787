"""Rank 0 waits for rank 1 in three ways, on Gloo. Then rank 1 dies, and rank 0's call fails."""

import sys

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank = dist.get_rank()
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 2))


def hold_rank_one():
    if rank == 1:
        sys.stdin.readline()


hold_rank_one()
dist.all_reduce(torch.ones(3))

hold_rank_one()
if rank == 0:
    dist.recv(torch.ones(5), 1)
else:
    dist.send(torch.ones(5), 0)

loss = model(torch.ones(1, 4)).sum()
hold_rank_one()
loss.backward()

hold_rank_one()
if rank == 1:
    raise IndexError("no sample")
dist.all_reduce(torch.ones(7))
