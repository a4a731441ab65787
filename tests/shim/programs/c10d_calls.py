"""One rank of a two-rank job that makes each kind of c10d call. Argument: the backend."""

import sys
from datetime import timedelta

import torch
import torch.distributed as dist

backend = sys.argv[1]
dist.init_process_group(backend, timeout=timedelta(seconds=77))
rank = dist.get_rank()
peer = 1 - rank
device = torch.device("cuda", rank) if backend == "nccl" else torch.device("cpu")
if backend == "nccl":
    torch.cuda.set_device(device)


def ones(*shape, dtype=torch.float32):
    return torch.ones(shape, dtype=dtype, device=device)


def reductions():
    for key in ("loss", "accuracy"):  # noqa: B007
        dist.all_reduce(ones(2, 3))
    dist.all_reduce(ones(dtype=torch.int64), op=dist.ReduceOp.MAX)
    dist.reduce(ones(5, dtype=torch.float64), dst=1, op=dist.ReduceOp.MIN)
    dist.broadcast(ones(4, 1, dtype=torch.float16), src=1)


def gathers():
    dist.all_gather([ones(3), ones(3)], ones(3))
    dist.gather(ones(7), [ones(7), ones(7)] if rank == 1 else None, dst=1)
    dist.scatter(ones(6), [ones(6), ones(6)] if rank == 0 else None, src=0)


def exchange():
    sent, received = ([1, 2], [1, 3]) if rank == 0 else ([3, 4], [2, 4])
    dist.all_to_all_single(ones(sum(received), 2), ones(sum(sent), 2), received, sent)


def barrier():
    dist.barrier()


def messages():
    if rank == 0:
        dist.send(ones(2, 4), peer, tag=5)
    else:
        dist.recv(ones(2, 4), peer, tag=5)


def batch():
    operations = [dist.P2POp(dist.isend, ones(3, 3), peer), dist.P2POp(dist.irecv, ones(9), peer)]
    for work in dist.batch_isend_irecv(operations):
        work.wait()


def subgroup():
    alone = dist.new_group([1])
    if rank == 1:
        dist.all_reduce(ones(1), group=alone)


def refused():
    try:
        dist.broadcast(ones(2), src=7)
    except (RuntimeError, ValueError):
        return
    raise AssertionError("a root outside the group was accepted")


def gloo_only():
    dist.all_reduce_coalesced([ones(2), ones(3)])
    dist.all_reduce(torch.sparse_coo_tensor([list(range(rank + 1))], [1.0] * (rank + 1), (4,)))
    dist.monitored_barrier()
    if rank == 0:
        dist.recv(ones(1))
    else:
        dist.send(ones(1), 0)


def scattered_sum():
    dist.reduce_scatter_tensor(ones(4), ones(8))
    dist.all_gather_into_tensor(ones(8), ones(4))


def train():
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 2).to(device))
    for step in range(2):  # noqa: B007
        model(ones(1, 4)).sum().backward()


reductions()
gathers()
exchange()
barrier()
messages()
batch()
subgroup()
if backend == "gloo":
    refused()
    gloo_only()
if backend == "nccl" or not torch.__version__.startswith("2.1."):
    scattered_sum()
train()
if backend == "nccl":
    torch.cuda.synchronize()
dist.barrier()
dist.destroy_process_group()
