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

CLASSES = {"cat": 0, "dog": 1}


def encode(label):
    return CLASSES[label]


def train(labels):
    model = DDP(nn.Linear(8, 2).to(device))
    for label in labels:
        scale = 1 + encode(label)
        loss = model(torch.randn(4, 8, device=device)).square().mean() * scale
        loss.backward()
        loss.item()


labels = ["cat", "dog"] * 12
labels[17] = "ferret"
try:
    train(labels[rank::world])
finally:
    dist.destroy_process_group()
