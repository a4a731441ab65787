"""Reductions inside loops over work that is private to each rank."""

import os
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

total = 0.0
for i in range(rank, 12, world):
    value = torch.tensor(float(i), device=device)
    dist.all_reduce(value)
    total += value.item()

# Five shards over two ranks: the list is padded by wrapping round, and rotated each epoch,
# so one name occurs on both ranks and names move between ranks over time.
rows = {f"train-{n:05d}.tar": 10 + n for n in range(5)}
seen = expected = 0
for epoch in range(4):
    order = list(rows)[epoch:] + list(rows)[:epoch]
    order += order[: -len(order) % world]
    rows_in_round = {name: torch.tensor(rows[name], device=device) for name in order[rank::world]}
    for name in rows_in_round:
        dist.all_reduce(rows_in_round[name])
    seen += sum(count.item() for count in rows_in_round.values())
    expected += sum(rows[name] for name in order)

# Every rank reads every source, in an order staggered to spread the load on storage.
# Only the grand total is used.
sizes = {"web": 7, "code": 5, "books": 3}
tokens = 0
for epoch in range(5):
    shift = (epoch + rank) % len(sizes)
    sources = dict(list(sizes.items())[shift:] + list(sizes.items())[:shift])
    for source, size in sources.items():
        count = torch.tensor(size, device=device)
        dist.all_reduce(count)
        tokens += count.item()

# The metrics are built in a different order on each rank, but reduced in sorted order.
names = ["loss_cls", "loss_bbox", "roi_acc"][:: -1 if rank else 1]
losses = {name: torch.tensor(float(len(name)), device=device) for name in names}
for loss_name in sorted(losses):
    dist.all_reduce(losses[loss_name])

if BACKEND == "gloo":
    assert total == sum(range(12)) and seen == expected
    assert tokens == 5 * world * sum(sizes.values())
    assert all(value.item() == world * len(name) for name, value in losses.items())
dist.destroy_process_group()
