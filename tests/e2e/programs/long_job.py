"""long_job.py MODE: a Gloo job that runs until it is stopped, or fails once and restarts."""

import os
import sys

import torch
import torch.distributed as dist

attempt = int(os.environ["TORCHELASTIC_RESTART_COUNT"])
# The launcher's store outlives a restart, so each attempt needs keys of its own.
store = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
dist.init_process_group(
    "gloo", store=dist.PrefixStore(str(attempt), store), rank=rank, world_size=world
)
for step in range(20 if sys.argv[1] == "restart" else sys.maxsize):
    dist.all_reduce(torch.ones(1 + attempt))
    if step == 10 and rank == 1:
        print("training", flush=True)
        if sys.argv[1] == "restart" and attempt == 0:
            raise OSError("the disk hiccuped")
# Without this, PyTorch may abort at exit, if a Gloo thread still holds the last tensor.
dist.destroy_process_group()
