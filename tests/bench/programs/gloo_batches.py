"""Times batches of one-rank Gloo all_reduce calls under 30 Python frames.

Each line of input asks for a number of batches, and is answered with the best one's nanoseconds of
this thread's CPU per call. At the end it prints what PyTorch's own recorders did.
"""

import json
import sys
import time

import torch
import torch.distributed as dist

BATCH = 100
# With the module, time_batch, and PyTorch's all_reduce and its decorator, these make 30.
LAYERS = 26


def time_batch(tensor, name):
    started = time.thread_time_ns()
    for _step in range(BATCH):
        dist.all_reduce(tensor)
    return (time.thread_time_ns() - started) / BATCH


def descend(layers, tensor):
    return descend(layers - 1, tensor) if layers > 1 else time_batch(tensor, "loss")


dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
loss = torch.zeros(2, 4)
print(json.dumps(BATCH), flush=True)
for line in sys.stdin:
    times = []
    for _batch in range(int(line)):
        times.append(descend(LAYERS, loss))
    print(min(times), flush=True)

entries = json.loads(torch._C._distributed_c10d._dump_fr_trace_json()).get("entries", [])
backend = dist.group.WORLD._get_backend(torch.device("cpu"))
recorded = entries[-1]["record_id"] + 1 if entries else 0
print(json.dumps({"flight_recorded": recorded, "checked": "Wrapper" in type(backend).__name__}))
dist.destroy_process_group()
