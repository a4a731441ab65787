"""One rank of a two-rank NCCL job. Rank 1 waits for a line of input before each part."""

import torch
import torch.distributed as dist

dist.init_process_group("nccl")
rank = dist.get_rank()
torch.cuda.set_device(rank)
first, second = dist.new_group([0, 1]), dist.new_group([0, 1])
options = dist.ProcessGroupNCCL.Options()
options.config.blocking = 0
nonblocking = dist.new_group([0, 1], pg_options=options)


def ones(count):
    return torch.ones(count, device="cuda")


def hold_rank_1():
    torch.cuda.synchronize()
    if rank == 1:
        print("held", flush=True)
        input()


def exchange(sent, received):
    dist.all_to_all_single(ones(sum(received)), ones(sum(sent)), received, sent)


for group in first, second:
    dist.all_reduce(ones(1), group=group)

# Rank 1 has no part in the first.
exchange(*(([3, 0], [3, 0]) if rank == 0 else ([0, 0], [0, 0])))
exchange(*(([0, 2], [0, 0]) if rank == 0 else ([0, 0], [2, 0])))

hold_rank_1()
values = ones(12)
dist.all_reduce(ones(11), group=first, async_op=True).wait()
dist.all_reduce(values, group=second, async_op=True).wait()
values.tolist()

# The first call connects, which the caller polls for.
hold_rank_1()
dist.all_reduce(ones(13), group=nonblocking)
torch.cuda.synchronize()
dist.destroy_process_group()
