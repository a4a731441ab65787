"""Point-to-point rings, an uneven all-to-all and object collectives of unequal size."""

import os
import time
from datetime import timedelta

import torch
import torch.distributed as dist

BACKEND = os.environ.get("CASE_BACKEND", "gloo")
TIMEOUT = timedelta(seconds=float(os.environ.get("CASE_TIMEOUT", "600")))
rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if BACKEND == "nccl" else "cpu")
if BACKEND == "nccl":
    torch.cuda.set_device(device)
dist.init_process_group(BACKEND, timeout=TIMEOUT)

right, left = (rank + 1) % world, (rank - 1) % world
dist.barrier()
for batched in (False, True):
    block = torch.full((4,), rank + 1.0, device=device)
    total = block.clone()
    for hop in range(world - 1):
        incoming = torch.empty_like(block)
        if batched:
            ops = [dist.P2POp(dist.irecv, incoming, left), dist.P2POp(dist.isend, block, right)]
            requests = dist.batch_isend_irecv(ops)
        elif rank % 2 == 0:
            requests = [dist.isend(block, right), dist.irecv(incoming, left)]
        else:
            requests = [dist.irecv(incoming, left), dist.isend(block, right)]
        time.sleep(0.3)  # computation overlaps the transfer, with every rank's receive pending
        for request in requests:
            request.wait()
        block = incoming
        total += block
    if BACKEND == "gloo":
        assert total.tolist() == [world * (world + 1) / 2] * 4

for step in range(3):
    send_rows = [(2 * rank + peer * peer + step) % 5 for peer in range(world)]  # some are zero
    recv_rows = [(2 * peer + rank * rank + step) % 5 for peer in range(world)]
    outgoing = torch.full((sum(send_rows), 3), float(rank), device=device)
    arrived = torch.empty(sum(recv_rows), 3, device=device)
    dist.all_to_all_single(arrived, outgoing, recv_rows, send_rows)
    if BACKEND == "gloo":
        assert arrived[:, 0].tolist() == [p for p in range(world) for _ in range(recv_rows[p])]

predictions = [None] * world
dist.all_gather_object(predictions, list(range(100 * rank)))
summary = [{"count": sum(map(len, predictions))}, "best" * 50] if rank == 1 else [None, None]
dist.broadcast_object_list(summary, src=1)
if BACKEND == "gloo":
    assert summary == [{"count": 100 * sum(range(world))}, "best" * 50]
dist.destroy_process_group()
