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


def reduce_logs(logs):
    names, values = [], []
    for name in sorted(logs):
        names.append(name)
        values.append(logs[name])
    stacked = torch.stack(values)
    dist.all_reduce(stacked)
    return dict(zip(names, stacked.tolist()))


for step in range(8):
    boxes = [] if (rank, step) == (1, 5) else [(0, 0, 4, 4)] * (rank + 1)
    logs = {"loss_cls": torch.ones((), device=device)}
    if len(boxes) > 0:
        logs["loss_box"] = torch.ones((), device=device)
    reduce_logs(logs)
dist.barrier()
dist.destroy_process_group()
