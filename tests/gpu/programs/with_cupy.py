"""Sums metrics with CuPy's NCCL binding. With CASE_FAULT, rank 1 once lacks the last key."""

import os
import time
from pathlib import Path

import cupy
import numpy as np
from cupy.cuda import nccl

ID_FILE = Path("nccl-id")

rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
if rank == 0:
    Path("new-id").write_bytes(nccl.get_unique_id())
    Path("new-id").rename(ID_FILE)
while not ID_FILE.exists():
    time.sleep(0.01)
weights = cupy.asarray(np.ones(16, np.float32))
comm = nccl.NcclCommunicator(world, ID_FILE.read_bytes(), rank)
stream = cupy.cuda.Stream.null.ptr
for step in range(6):
    comm.bcast(weights.data.ptr, weights.size, nccl.NCCL_FLOAT32, 0, stream)
    metrics = {name: cupy.asarray(np.ones(1, np.float32)) for name in ("loss", "recall")}
    if os.environ.get("CASE_FAULT") and rank == 1 and step == 3:
        del metrics["recall"]
    for name, value in metrics.items():
        address = value.data.ptr
        comm.allReduce(address, address, 1, nccl.NCCL_FLOAT32, nccl.NCCL_SUM, stream)
        # The faulty job's sums may be anything.
        assert value.get()[0] == world or os.environ.get("CASE_FAULT"), name
comm.destroy()
