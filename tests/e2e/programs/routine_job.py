"""routine_job.py: a Gloo job that repeats its step until a line comes, and then sends one rank
more tokens than that expects."""

import select
import sys
import time

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
told = torch.zeros(1)
for step in range(sys.maxsize):
    time.sleep(0.01)
    sent = [1 + (step + 2 * rank + peer) % 5 for peer in range(world)]
    expected = [1 + (step + 2 * peer + rank) % 5 for peer in range(world)]
    if told and rank == 1:
        expected[2] += 1
    dist.all_to_all_single(torch.zeros(sum(expected)), torch.zeros(sum(sent)), expected, sent)
    if told:
        time.sleep(60)
    told[0] = bool(rank == 0 and select.select([sys.stdin], [], [], 0)[0])
    dist.all_reduce(told)
    if rank == 0 and step % 100 == 0:
        print(f"step {step}.", flush=True)
