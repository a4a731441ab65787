"""Forked DataLoader workers, a child interpreter, and errors that are handled correctly."""

import os
import subprocess
import sys
from datetime import timedelta

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler

BACKEND = os.environ.get("CASE_BACKEND", "gloo")
TIMEOUT = timedelta(seconds=float(os.environ.get("CASE_TIMEOUT", "600")))
rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if BACKEND == "nccl" else "cpu")
if BACKEND == "nccl":
    torch.cuda.set_device(device)
dist.init_process_group(BACKEND, timeout=TIMEOUT)


def featurize(batch, chunks):
    if chunks == 1 and (batch == 13).any():
        raise torch.OutOfMemoryError("batch does not fit")
    return sum(chunk.sum() for chunk in batch.chunk(chunks))


dataset = list(range(24))
sampler = DistributedSampler(dataset, seed=1)
loader = DataLoader(dataset, 3, sampler=sampler, num_workers=2, multiprocessing_context="fork")
total = 0
for epoch in range(2):
    sampler.set_epoch(epoch)
    for sample_ids in loader:
        try:
            value = featurize(sample_ids.to(device), chunks=1)
        except torch.OutOfMemoryError:
            value = featurize(sample_ids.to(device), chunks=3)
        dist.all_reduce(value)
        total += value.item()
    if rank == 0:
        child = [sys.executable, "-c", "import os; print(os.environ['RANK']); raise SystemExit(3)"]
        result = subprocess.run(child, capture_output=True, text=True)
        assert (result.returncode, result.stdout, result.stderr) == (3, "0\n", "")

score = 2.5 if rank == 1 else torch.tensor(1.5, device=device)
try:
    dist.all_reduce(score)  # a plain float is rejected before anything is sent
except (TypeError, RuntimeError):
    score = torch.tensor(score, device=device)
    dist.all_reduce(score)

if BACKEND == "gloo":
    assert total == 2 * sum(dataset) and score.item() == 1.5 * world + 1
dist.destroy_process_group()
