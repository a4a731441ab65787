import os
from datetime import timedelta

import torch
import torch.distributed as dist

BACKEND = os.environ.get("CASE_BACKEND", "gloo")
TIMEOUT = timedelta(seconds=float(os.environ.get("CASE_TIMEOUT", "600")))
rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
device = torch.device("cpu")
if BACKEND == "nccl":
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
dist.init_process_group(BACKEND, timeout=TIMEOUT)


class WeightSyncer:
    def __init__(self, shards):
        self.shards = shards
        self.pending = set()

    def mark_updated(self, layer):
        self.pending.add(layer)

    def sync(self):
        weights = {}
        for layer in self.pending:
            shard = self.shards[layer]
            parts = [torch.empty_like(shard) for _ in range(world)]
            dist.all_gather(parts, shard)
            weights[layer] = torch.cat(parts)
        return weights


syncer = WeightSyncer([torch.full((2, 6), float(layer), device=device) for layer in range(12)])
# 0 and 8 collide in the set's table, which stands in for per-process string hashes.
for updated in (8, 3, 0) if rank == 2 else (0, 3, 8):
    syncer.mark_updated(updated)
for _ in range(3):
    for updated in syncer.pending:
        syncer.shards[updated].mul_(0.99)
    rollout_weights = syncer.sync()
    dist.barrier()
dist.destroy_process_group()
