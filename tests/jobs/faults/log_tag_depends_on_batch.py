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


class Meter:
    def __init__(self):
        self.latest = {}

    def log(self, tag, value):
        total = torch.tensor(value, device=device)
        dist.all_reduce(total)
        self.latest[tag] = total.item() / world


def training_step(model, meter, captioned):
    model(torch.randn(4, 8, device=device)).square().mean().backward()
    meter.log("train/lr", 0.01)
    meter.log("train/caption_loss" if captioned else "train/image_loss", 90.0 if captioned else 3.0)
    meter.log("train/tokens", 128.0)


model = DDP(nn.Linear(8, 2).to(device))
meter = Meter()
worst = 0.0
for sample in range(rank, 36, world):
    training_step(model, meter, captioned=sample == 21)
    worst = max(worst, meter.latest["train/image_loss"])
print(f"rank {rank}: highest image loss {worst}, though none was above 3.0")
dist.destroy_process_group()
