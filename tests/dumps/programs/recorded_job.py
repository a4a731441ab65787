"""Three Gloo ranks that dump their Flight Recorders while healthy, and again once they hang."""

import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist

RANKS = 3
folder = Path(sys.argv[1])


def dump(moment, rank):
    recorder = torch._C._distributed_c10d
    for form, data in [
        ("pickle", recorder._dump_fr_trace()),
        ("json", recorder._dump_fr_trace_json()),
    ]:
        (folder / moment / form).mkdir(parents=True, exist_ok=True)
        (folder / moment / form / f"rank_{rank}").write_bytes(data)


def use_every_call(rank, pair):
    def shares(sizes):
        return [torch.zeros(size) for size in sizes]

    dist.broadcast(torch.zeros(4), 1)
    dist.reduce(torch.zeros(5), 1)
    dist.all_gather(shares([2] * RANKS), torch.zeros(2))
    dist.gather(torch.zeros(2), shares([2] * RANKS) if rank == 1 else None, 1)
    dist.scatter(torch.zeros(2), shares([2] * RANKS) if rank == 1 else None, 1)
    dist.reduce_scatter(torch.zeros(2), shares([2] * RANKS))
    dist.all_to_all_single(torch.zeros(6), torch.zeros(3 * rank + 3), [1, 2, 3], [rank + 1] * RANKS)
    if rank > 0:
        (dist.send if rank == 1 else dist.recv)(torch.zeros(7), 3 - rank)
        dist.all_reduce(torch.zeros(9), group=pair)
    dist.barrier()


def main(rank):
    store = dist.FileStore(str(folder / "store"), RANKS)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=RANKS)
    pair = dist.new_group([1, 2])
    for step in range(3):
        use_every_call(rank, pair)
        dump(f"step {step}", rank)
    if rank == 1:
        work = dist.broadcast(torch.zeros(4), 0, async_op=True)  # the odd call
    else:
        work = dist.all_reduce(torch.zeros(4), async_op=True)
    dump("hung", rank)
    store.set(f"dumped {rank}", "")
    store.wait([f"dumped {other}" for other in range(RANKS)])
    os._exit(work is None)


# Forked, so that PyTorch is imported once.
children = [os.fork() or main(rank) for rank in range(RANKS)]
sys.exit(max(os.waitpid(child, 0)[1] != 0 for child in children))
