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


def gather_uneven(values):
    size = torch.tensor([len(values)], device=device)
    sizes = [torch.zeros_like(size) for _ in range(world)]
    dist.all_gather(sizes, size)
    padded = values.new_zeros(int(max(sizes)))
    padded[: len(values)] = values
    parts = [torch.empty_like(padded) for _ in range(world)]
    dist.all_gather(parts, padded)
    return [parts[peer][: int(sizes[peer])] for peer in range(world)]


def load_labels(annotations):
    return torch.as_tensor(annotations, device=device)


images = [[1, 4], [2], [3, 3, 1], [5], [1, 2], [4], [], [2, 2, 5], [1], [3], [4, 1], [2]]
ground_truth = []
for annotations in images[rank::world]:
    ground_truth.extend(gather_uneven(load_labels(annotations)))
dist.barrier()
dist.destroy_process_group()
