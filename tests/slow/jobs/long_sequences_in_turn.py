import random
import time

import torch
from setting import device, finish, rank, world
from torch.nn.parallel import DistributedDataParallel


def attend(length):
    time.sleep(length * 1e-4)  # Planted


draws, lost = random.Random(1), 0.0
model = DistributedDataParallel(torch.nn.Linear(8, 1).to(device))
for epoch in range(2):
    for batch in [torch.ones(4, 8, device=device)] * 30:
        is_long = draws.randrange(world + 1) == rank
        time.sleep(0.03)
        attend(1400 if is_long else 400)
        lost += 0.1 * is_long
        loss = model(batch).sum()
        loss.backward()
        loss.item()
finish(lost)
