"""Main-process-first setup, root-only code paths and a slow checkpoint on rank 0."""

import contextlib
import os
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

BACKEND = os.environ.get("CASE_BACKEND", "gloo")
TIMEOUT = timedelta(seconds=float(os.environ.get("CASE_TIMEOUT", "600")))
rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if BACKEND == "nccl" else "cpu")
if BACKEND == "nccl":
    torch.cuda.set_device(device)
dist.init_process_group(BACKEND, timeout=TIMEOUT)


@contextlib.contextmanager
def main_process_first():
    if rank != 0:
        dist.barrier()
    yield
    if rank == 0:
        dist.barrier()


def publish(table):
    dist.broadcast(table, src=0)
    return table


def subscribe(rows, columns):
    buffer = torch.empty(rows * columns, device=device)
    dist.broadcast(buffer, src=0)
    return buffer.view(rows, columns)


path = Path(tempfile.gettempdir()) / f"main-first-{os.environ['MASTER_PORT']}.pt"
with main_process_first():
    if rank == 0:
        torch.save(torch.ones(3, 4), path)
    weights = torch.load(path).to(device)

for step in range(30):
    update = (
        publish(torch.full((3, 4), float(step), device=device)) if rank == 0 else subscribe(3, 4)
    )
    dist.all_reduce(update)
    weights += update / world
    if step == 19:
        if rank == 0:
            time.sleep(8)  # slow storage
            torch.save(weights.cpu(), path)
        dist.barrier()
        saved = torch.load(path)

if BACKEND == "gloo":
    assert saved.eq(1 + sum(range(20))).all() and weights.eq(1 + sum(range(30))).all()
if rank == 0:
    path.unlink()
dist.destroy_process_group()
