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

BLOCK = 4


def pass_on(outgoing, incoming):
    operations = [
        dist.P2POp(dist.isend, outgoing, (rank + 1) % world),
        dist.P2POp(dist.irecv, incoming, (rank - 1) % world),
    ]
    for request in dist.batch_isend_irecv(operations):
        request.wait()


sequence = torch.randn((20, 19, 20)[rank], 6, device=device)
neighbour_block = torch.zeros(BLOCK, 6, device=device)
score = torch.zeros(1, device=device)
for block in sequence.split(BLOCK):
    pass_on(block.contiguous(), neighbour_block)
    score += (block @ neighbour_block.T).sum()
dist.all_reduce(score)
dist.destroy_process_group()
