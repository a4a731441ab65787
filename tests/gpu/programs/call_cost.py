"""Times one rank's all_reduce under 30 Python frames, and writes cost.json."""

import json
import os
import time
from pathlib import Path

import torch
import torch.distributed as dist

BATCH = 100
# A figure needs over 300, since the pages of lockstep's ring fault when they are first written.
BATCHES = int(os.environ["COST_BATCHES"])
LAYERS = 26


def time_batch(tensor):
    began = time.perf_counter_ns()
    for _ in range(BATCH):
        dist.all_reduce(tensor)
    elapsed = time.perf_counter_ns() - began
    torch.cuda.synchronize()
    return elapsed / BATCH / 1000


def descend(layers, tensor):
    return descend(layers - 1, tensor) if layers > 1 else time_batch(tensor)


def flight_recorder_entries():
    c10d = torch._C._distributed_c10d
    is_nccl2 = dist.group.WORLD._get_backend(values.device).name() == "nccl2"
    dump = c10d._dump_fr_trace_json(backend="nccl2") if is_nccl2 else c10d._dump_nccl_trace_json()
    return len(json.loads(dump).get("entries", []))


torch.cuda.set_device(0)
dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
values = torch.zeros(2, 4, device="cuda")
times = [descend(LAYERS, values) for _ in range(BATCHES)]
cost = {"microseconds": min(times), "calls": BATCH * BATCHES, "flight": flight_recorder_entries()}
Path("cost.json").write_text(json.dumps(cost))
dist.destroy_process_group()
