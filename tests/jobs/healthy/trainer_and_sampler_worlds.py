"""One script starts a trainer and a sampler. Each has ranks 0 and 1; they share a weight group."""

import os
import subprocess
import sys
import tempfile
from datetime import timedelta

TIMEOUT = timedelta(seconds=float(os.environ.get("CASE_TIMEOUT", "600")))


def launch():
    with tempfile.TemporaryDirectory() as folder:
        workers = [
            subprocess.Popen(
                [sys.executable, __file__, role, folder],
                env={**os.environ, "RANK": str(rank), "WORLD_SIZE": "2"},
            )
            for role in ("trainer", "sampler")
            for rank in range(2)
        ]
        return max(abs(worker.wait()) for worker in workers)


def work(role, folder):
    import torch
    import torch.distributed as dist

    rank = int(os.environ["RANK"])
    dist.init_process_group("gloo", f"file://{folder}/{role}", TIMEOUT, 2, rank)
    place = 1 + rank if role == "sampler" else 0 if rank == 0 else None
    if place is not None:
        updates = dist.ProcessGroupGloo(dist.FileStore(f"{folder}/updates", 3), place, 3, TIMEOUT)

    weights = torch.zeros(64)
    for version in range(1, 7):
        if role == "trainer":
            gradient = torch.ones(64)
            dist.all_reduce(gradient)
            weights += gradient
        if place is not None:
            updates.broadcast(weights, 0).wait()
        assert weights[0] == 2 * version
        if role == "sampler":
            for token in range(2 + version):
                dist.all_gather([torch.empty(5), torch.empty(5)], torch.ones(5))
        else:
            dist.barrier()
    dist.destroy_process_group()


sys.exit(work(*sys.argv[1:]) if sys.argv[1:] else launch())
