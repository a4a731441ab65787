"""One call on Gloo, and an end that skips all clean-up."""

import os

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
dist.all_reduce(torch.ones(1, 1, 1, 1, 1, 3, dtype=torch.int32))
dist.barrier()
os._exit(6)
