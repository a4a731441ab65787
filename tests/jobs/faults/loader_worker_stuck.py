import os
import threading
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DataLoader, Dataset

BACKEND = os.environ.get("CASE_BACKEND", "gloo")
TIMEOUT = timedelta(seconds=float(os.environ.get("CASE_TIMEOUT", "600")))
rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
device = torch.device("cpu")
if BACKEND == "nccl":
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
dist.init_process_group(BACKEND, timeout=TIMEOUT)


class Images(Dataset):
    decoder_lock = threading.Lock()
    uncached = {13}

    def __len__(self):
        return 18

    def __getitem__(self, index):
        if index in self.uncached:
            with self.decoder_lock:
                return torch.randn(4, 8)
        return torch.ones(4, 8)


model = DDP(nn.Linear(8, 2).to(device))
loader = DataLoader(
    Images(), sampler=range(rank, 18, world), num_workers=1, multiprocessing_context="fork"
)
with Images.decoder_lock:
    batches = iter(loader)
for batch in batches:
    model(batch.to(device)).square().mean().backward()
dist.destroy_process_group()
