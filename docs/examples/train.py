"""A training loop with a classic bug: a rank whose batch has no regions logs one key fewer.

lockstep run -- torchrun --nproc-per-node 3 train.py [gloo|nccl]
"""

import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

# Regions in each rank's batches. Rank 1 draws an empty one in its fourth step.
REGIONS = [[3, 2, 4, 1, 2], [2, 2, 1, 0, 3], [1, 4, 2, 2, 4]]


def average_logs(logs: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    averages = {}
    for name, value in logs.items():
        dist.all_reduce(value)
        averages[name] = value / dist.get_world_size()
    return averages


def train(device: torch.device) -> None:
    layers = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Linear(8, 2))
    model = DistributedDataParallel(layers.to(device))
    for regions in REGIONS[dist.get_rank() % len(REGIONS)]:
        out = model(torch.randn(4, 8, device=device))
        logs = {"loss_seg": out.square().mean(), "loss_aux": out.abs().mean()}
        (logs["loss_seg"] + logs["loss_aux"]).backward()
        if regions > 0:
            logs["roi_acc"] = out[:regions].sigmoid().mean()
        average_logs({name: value.detach() for name, value in logs.items()})


def main(backend: str = "gloo") -> None:
    device = torch.device("cpu")
    if backend == "nccl":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group(backend)
    train(device)
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
