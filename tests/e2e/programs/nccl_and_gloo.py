"""Two ranks. In the fourth step, rank 1 meets on Gloo before it sums on NCCL."""

import torch
import torch.distributed as dist

dist.init_process_group("nccl")
torch.cuda.set_device(dist.get_rank())
on_host = dist.new_group(backend="gloo")
values = torch.ones(4, device="cuda")


def sum_on_device():
    dist.all_reduce(values)  # on NCCL
    values.tolist()


def meet_on_host():
    dist.barrier(group=on_host)  # on Gloo


for step in range(5):
    parts = [sum_on_device, meet_on_host]
    for part in reversed(parts) if dist.get_rank() == 1 and step == 3 else parts:
        part()
