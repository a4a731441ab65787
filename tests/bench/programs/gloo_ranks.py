"""gloo_ranks.py RANKS STORE: forks ranks, which time batches of all_reduce calls together.

Each line of input asks for a number of calls, and is answered with rank 0's microseconds per call.
"""

import json
import os
import sys
import time

import torch
import torch.distributed as dist

size = int(sys.argv[1])
rank = next((number for number in range(1, size) if os.fork() == 0), 0)
dist.init_process_group("gloo", init_method=f"file://{sys.argv[2]}", rank=rank, world_size=size)
loss = torch.zeros(2, 4)
if rank == 0:
    backend = dist.group.WORLD._get_backend(torch.device("cpu"))
    print(json.dumps({"checked": "Wrapper" in type(backend).__name__}), flush=True)


def ask():
    calls = torch.tensor(int(sys.stdin.readline() or 0) if rank == 0 else 0)
    dist.all_reduce(calls)
    return calls.item()


while calls := ask():
    started = time.perf_counter()
    for _step in range(calls // 2):
        for _name in ("box", "mask"):
            dist.all_reduce(loss)
    if rank == 0:
        print((time.perf_counter() - started) / calls * 1e6, flush=True)
dist.destroy_process_group()
