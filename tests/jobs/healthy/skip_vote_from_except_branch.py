import contextlib
import os
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as funcol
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


class NoUsableSample(Exception):
    pass


def load(index):
    if index in (7, 14, 15, 26):
        raise NoUsableSample(index)
    return torch.randn(2 + rank, 8, device=device)


def everyone_agrees(reason):
    vote = torch.tensor([int(reason == "usable")], device=device)
    return bool(funcol.all_reduce(vote, "min", dist.group.WORLD).tolist()[0])


model = DDP(nn.Linear(8, 2).to(device))
accepted = 0
for index in range(rank, 36, world):
    try:
        batch = load(index)
    except NoUsableSample:
        everyone_agrees("too_short")
        continue
    if not everyone_agrees("usable"):
        continue
    accepted += 1
    with contextlib.nullcontext() if accepted % 2 == 0 else model.no_sync():
        model(batch).square().mean().backward()
totals = [torch.full((n,), float(accepted), device=device) for n in (1, 3)]
totals = funcol.all_reduce_coalesced(totals, "sum", dist.group.WORLD)
assert totals[0].tolist() == [15.0 * world]
dist.destroy_process_group()
