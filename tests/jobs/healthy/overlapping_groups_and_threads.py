"""Asynchronous reductions on overlapping pairs, next to a metrics thread on its own group."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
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

# Pair n joins rank n and its right-hand neighbour.
pairs = [dist.new_group(sorted([n, (n + 1) % world]), timeout=TIMEOUT) for n in range(world)]
metrics_group = dist.new_group(timeout=TIMEOUT)


def report_metrics():
    results = []
    for tick in range(12):
        time.sleep(0.02 * (1 + rank))
        counter = torch.full((2,), tick + rank, device=device)
        dist.all_reduce(counter, op=dist.ReduceOp.MAX, group=metrics_group)
        results.append(counter[0].item())
    return results


with ThreadPoolExecutor(1) as pool:
    reporter = pool.submit(report_metrics)
    for step in range(4):
        pending = []
        for n in (rank, (rank - 1) % world):  # every rank starts with a different pair
            value = torch.full((3 + n,), float(rank + step), device=device)
            pending.append((n, value, dist.all_reduce(value, group=pairs[n], async_op=True)))
            time.sleep(0.15)
        for n, value, work in reversed(pending):
            work.wait()
            if BACKEND == "gloo":
                assert value.eq(n + (n + 1) % world + 2 * step).all()
        dist.barrier()
    reported = reporter.result()

if BACKEND == "gloo":
    assert reported == [tick + world - 1 for tick in range(12)]
dist.destroy_process_group()
