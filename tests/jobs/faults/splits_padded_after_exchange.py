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


def dispatch(counts, align):
    announced = torch.tensor(counts, device=device)
    expected = torch.empty_like(announced)
    dist.all_to_all_single(expected, announced)
    receive_splits = expected.tolist()
    send_splits = [n if peer == rank else n + -n % align for peer, n in enumerate(counts)]
    tokens = torch.ones(sum(send_splits), device=device)
    routed = torch.empty(sum(receive_splits), device=device)
    dist.all_to_all_single(routed, tokens, receive_splits, send_splits)
    return routed.tolist()


for step in range(8):
    counts = [8 * (1 + (step + rank + 2 * peer) % 4) for peer in range(world)]
    if (step, rank) == (5, 1):
        counts = [43, 8, 43]
    dispatch(counts, align=8)
dist.destroy_process_group()
