"""gloo_rank.py RANK: one of two ranks that reduce until they are ended."""

import sys
import time

import torch
import torch.distributed as dist

dist.init_process_group("gloo", "tcp://node0:29500", rank=int(sys.argv[1]), world_size=2)
for step in range(1_000_000):
    dist.all_reduce(torch.ones(4))
    time.sleep(0.05)
    if step == 10:
        print("training", flush=True)
