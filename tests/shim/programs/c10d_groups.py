"""One rank of three, which makes groups in the less usual ways that its PyTorch has."""

import os
import sys

import torch
import torch.distributed as dist

rank = int(os.environ["RANK"])
torch.cuda.set_device(rank)
device = torch.device("cuda", rank)


def init(backend, **options):
    dist.init_process_group(
        backend, init_method=f"file://{sys.argv[1]}.{backend}", rank=rank, world_size=3, **options
    )


def send_from_two_to_zero():
    if rank == 2:
        dist.send(torch.ones(6, device=device), 0)
    if rank == 0:
        dist.recv(torch.ones(6, device=device), 2)
    torch.cuda.synchronize()


def finish():
    dist.barrier()
    torch.cuda.synchronize()
    dist.destroy_process_group()


init("cpu:gloo,cuda:nccl")
ends = dist.new_group([0, 2])
if rank != 1:
    dist.all_reduce(torch.ones(2), group=ends)
    dist.all_reduce(torch.ones(3, device=device), group=ends)
send_from_two_to_zero()
finish()

if hasattr(dist, "split_group"):
    init("nccl", device_id=device)
    half = dist.split_group(split_ranks=[[1, 2]])
    if rank != 0:
        dist.all_reduce(torch.ones(4, device=device), group=half)
    data, graph = torch.ones(5, device=device), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        dist.all_reduce(data)
    graph.replay()
    torch.cuda.synchronize()
    del graph
    finish()

if "nccl-lazy" in dist.Backend.backend_list:
    init("nccl-lazy")
    send_from_two_to_zero()
    finish()
