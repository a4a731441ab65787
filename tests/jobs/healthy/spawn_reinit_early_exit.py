"""mp.spawn, two process-group lifetimes, and a rank that finishes before the others."""

import os
import tempfile
import time
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.multiprocessing as mp

BACKEND = os.environ.get("CASE_BACKEND", "gloo")
TIMEOUT = timedelta(seconds=float(os.environ.get("CASE_TIMEOUT", "600")))
WORLD = 3


def worker(index, folder):
    device = torch.device(index % torch.cuda.device_count() if BACKEND == "nccl" else "cpu")
    if BACKEND == "nccl":
        torch.cuda.set_device(device)

    dist.init_process_group(BACKEND, f"file://{folder}/tune", TIMEOUT, WORLD, index)
    batch_size = torch.tensor(32 + 8 * index, device=device)
    for _ in range(3):
        dist.all_reduce(batch_size, op=dist.ReduceOp.MIN)
    batch_size = batch_size.item()
    dist.destroy_process_group()

    rank = WORLD - 1 - index
    # Without LOCAL_RANK, PyTorch's nccl2 backend would take the device that is numbered `rank`.
    bound = device if BACKEND == "nccl" else None
    dist.init_process_group(
        BACKEND, f"file://{folder}/train", TIMEOUT, WORLD, rank, device_id=bound
    )
    evaluators = dist.new_group([0, 1], timeout=TIMEOUT)
    weights = torch.full((5,), float(index), device=device)
    dist.broadcast(weights, src=0)
    dist.all_reduce(weights)
    dist.barrier()
    if BACKEND == "gloo":
        assert batch_size == 32 and weights.eq(WORLD * (WORLD - 1)).all()
    if rank == 2:
        dist.destroy_process_group()
        return

    for shard in range(4):
        time.sleep(0.6)
        correct = torch.tensor(shard + rank, device=device)
        dist.all_reduce(correct, group=evaluators)
        if BACKEND == "gloo":
            assert correct.item() == 2 * shard + 1
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as rendezvous:
        mp.spawn(worker, args=(rendezvous,), nprocs=WORLD)
