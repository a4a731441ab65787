"""What the jobs share. Each writes the seconds that it planted to a file for its rank."""

import os
from pathlib import Path

import torch
import torch.distributed as dist

BACKEND = os.environ.get("CASE_BACKEND", "gloo")
rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
device = torch.device("cpu")
if BACKEND == "nccl":
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
dist.init_process_group(BACKEND)


def finish(lost=0.0):
    Path(f"lost-{rank}").write_text(str(lost))
    dist.destroy_process_group()
