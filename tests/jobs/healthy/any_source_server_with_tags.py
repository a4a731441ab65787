import os
from datetime import timedelta

import torch
import torch.distributed as dist

BACKEND = os.environ.get("CASE_BACKEND", "gloo")
TIMEOUT = timedelta(seconds=float(os.environ.get("CASE_TIMEOUT", "600")))
rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
device = torch.device("cpu")
if BACKEND == "nccl":
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
dist.init_process_group(BACKEND, timeout=TIMEOUT)

REQUEST, GRADIENT, STATS, REPLY = range(4)
ROUNDS = {1: 3, 2: 7}


def serve():
    for _ in range(sum(ROUNDS.values())):
        size = torch.zeros(1, dtype=torch.int64)
        worker = dist.recv(size, tag=REQUEST)
        stats, gradient = torch.zeros(2, dtype=torch.float64), torch.zeros(size.item())
        dist.recv(stats, worker, tag=STATS)
        dist.recv(gradient, worker, tag=GRADIENT)
        assert stats.tolist() == [worker, len(gradient)]
        dist.send(gradient * 2, worker, tag=REPLY)


def work():
    for turn in range(ROUNDS[rank]):
        gradient = torch.ones(5 * rank + turn)
        stats = torch.tensor([rank, len(gradient)], dtype=torch.float64)
        reply = torch.zeros_like(gradient)
        dist.send(torch.tensor([len(gradient)]), 0, tag=REQUEST)
        transfers = [dist.isend(gradient, 0, tag=GRADIENT), dist.isend(stats, 0, tag=STATS)]
        dist.recv(reply, 0, tag=REPLY)
        for transfer in transfers:
            transfer.wait()
        assert reply.tolist() == [2.0] * len(gradient)


if rank == 0:
    serve()
else:
    work()
dist.barrier()
dist.destroy_process_group()
