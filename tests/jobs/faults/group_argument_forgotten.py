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
model_group = [dist.new_group(ranks, timeout=TIMEOUT) for ranks in ([0, 1], [2, 3])][rank // 2]
data_group = [dist.new_group(ranks, timeout=TIMEOUT) for ranks in ([0, 2], [1, 3])][rank % 2]
head = rank - rank % 2


def rebalance(episodes, group):
    lengths = [None] * dist.get_world_size(group)
    dist.all_gather_object(lengths, len(episodes), group=group)
    pooled = [None] * dist.get_world_size()
    dist.all_gather_object(pooled, episodes)
    return sum(pooled, [])[dist.get_rank(group) :: len(lengths)]


dist.barrier()
for step in range(4):
    batch = [None]
    if rank == head:
        batch = [rebalance([step] * (3 + rank), data_group)]
    dist.broadcast_object_list(batch, src=head, group=model_group)
    dist.all_reduce(torch.ones(32, device=device), group=data_group)
dist.destroy_process_group()
