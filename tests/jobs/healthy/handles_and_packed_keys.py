import os
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP

BACKEND = os.environ.get("CASE_BACKEND", "gloo")
TIMEOUT = timedelta(seconds=float(os.environ.get("CASE_TIMEOUT", "600")))
rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
device = torch.device("cpu")
if BACKEND == "nccl":
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
dist.init_process_group(BACKEND, timeout=TIMEOUT)

model = DDP(nn.Linear(8, 2).to(device))


def average(tensors):
    handles = []
    for tensor in tensors:
        handles.append(dist.all_reduce(tensor, async_op=True))
    for handle in handles:
        handle.wait()
    for tensor in tensors:
        tensor.div_(world)


def count(batch):
    """The batch's fields differ between ranks, and none of its keys names a part of the tensor."""
    totals = torch.stack([batch["x"].sum(), batch["x"].mean()])
    work = dist.all_reduce(totals, async_op=True)
    work.wait()
    return totals / world


def report(logs):
    """The ranks fill the dict in different orders, and pack it in one."""
    packed = torch.stack([logs[name] for name in sorted(logs)])
    dist.all_reduce(packed)


try:
    import a_package_that_is_absent  # noqa: F401
except ImportError:
    for step in range(12):
        batch = {"x": torch.ones(4, 8, device=device)}
        if (step, rank) == (10, 1):
            batch["weight"] = torch.ones(4, device=device)
        model(batch["x"]).sum().backward()
        count(batch)
        average([torch.ones(4, device=device), torch.ones(2, device=device)])
        names = ["loss", "accuracy"] if rank else ["accuracy", "loss"]
        report({name: torch.ones((), device=device) for name in names})
dist.barrier()
dist.destroy_process_group()
