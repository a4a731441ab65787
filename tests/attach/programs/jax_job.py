"""In step 3, rank 1 waits for a batch that never comes. It starts its own three ranks."""

import queue
import subprocess
import sys

import jax
import numpy as np
from jax.experimental import multihost_utils

if len(sys.argv) == 1:
    for process in [subprocess.Popen([sys.executable, __file__, rank]) for rank in "012"]:
        process.wait()
    sys.exit()

rank = int(sys.argv[1])
jax.distributed.initialize("127.0.0.1:7700", 3, rank, cluster_detection_method="deactivate")
mean = jax.pmap(lambda loss: jax.lax.pmean(loss, "ranks"), axis_name="ranks")
multihost_utils.sync_global_devices("start")
for step in range(9):
    if rank == 1 and step == 3:
        queue.Queue().get()  # Stuck.
    print(float(mean(np.ones(1))[0]))  # Waits.
