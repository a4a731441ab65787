"""A correct job. Its argument is the number of gradients from step 4 on."""

import sys

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
for step in range(6):
    gradients = torch.ones(100 if step < 4 else int(sys.argv[1]))
    dist.all_reduce(gradients)
dist.destroy_process_group()
