import torch
import torch.distributed as dist
from setting import device, finish, rank

values, lost = torch.ones(16, device=device), 0.0
for step in range(40):
    extra = 0.15 * (rank == 1 and step >= 10)
    torch.cuda._sleep(int((0.08 + extra) * 1e9))  # The stand-in takes a nanosecond for a cycle.
    lost += extra
    dist.all_reduce(values)
    values.tolist()
finish(lost)
