"""An assertion fails in a kernel on rank 1, after the next call has been launched."""

import torch
import torch.distributed as dist

VOCABULARY = 100
SPIN_CYCLES = 500_000_000

torch.cuda.set_device(0)
dist.init_process_group("nccl")
values = torch.ones(4, device="cuda")
for step in range(6):
    tokens = torch.tensor([1000 if dist.get_rank() == 1 and step == 3 else 0], device="cuda")
    torch.cuda._sleep(SPIN_CYCLES)  # So that the host runs ahead, as it does in training.
    torch._assert_async(tokens < VOCABULARY)
    dist.all_reduce(values)
    values.tolist()
dist.destroy_process_group()
