"""many_runs.py FOLDER...: runs each folder's train.py on three ranks, into FOLDER/trace.

PyTorch is imported once. A forked rank starts its own record, where its environment says.
"""

import multiprocessing
import os
import runpy
import sys

import torch.distributed as dist

RANKS = 3


def main(folder, rank):
    os.environ["LOCKSTEP_TRACE_DIR"] = f"{folder}/trace"
    dist.init_process_group(
        "gloo", init_method=f"file://{folder}/store", rank=rank, world_size=RANKS
    )
    runpy.run_path(f"{folder}/train.py", {"rank": rank})
    dist.destroy_process_group()


for folder in sys.argv[1:]:
    fork = multiprocessing.get_context("fork")
    ranks = [fork.Process(target=main, args=(folder, rank)) for rank in range(RANKS)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
        assert process.exitcode == 0
