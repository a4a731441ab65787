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


def reduce_mean(value):
    value = value.clone()
    dist.all_reduce(value.div_(world))
    return value


def detection_loss(predictions, labels):
    scores, boxes = predictions[:, 0], predictions[:, 1:]
    positives = labels.nonzero().flatten()
    class_loss = nn.functional.binary_cross_entropy_with_logits(scores, labels)
    if len(positives) > 0:
        weights = scores[positives].detach().sigmoid()
        normaliser = reduce_mean(weights.sum()).clamp(min=1.0)
        box_loss = (boxes[positives].abs().sum(dim=1) * weights).sum() / normaliser
    else:
        box_loss = boxes.sum() * 0.0
    return class_loss + box_loss


model = DDP(nn.Linear(8, 5).to(device))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
objects_per_image = [2, 1, 3, 1, 4, 2, 3, 1, 1, 2, 2, 5, 1, 0, 3, 2, 1, 4, 3, 2, 1]
for objects in objects_per_image[rank::world]:
    labels = (torch.arange(6, device=device) < objects).float()
    optimizer.zero_grad()
    loss = detection_loss(model(torch.randn(6, 8, device=device)), labels)
    loss.backward()
    optimizer.step()
dist.destroy_process_group()
