"""Rank 0 saves a checkpoint of 4 MB in ./checkpoints."""

from pathlib import Path

import torch.distributed as dist

dist.init_process_group("gloo")
dist.barrier()
if dist.get_rank() == 0:
    Path("checkpoints/last.pt").write_bytes(bytes(4_000_000))
dist.barrier()
dist.destroy_process_group()
