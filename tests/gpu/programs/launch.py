"""launch.py RANKS PORT COMMAND...: starts the ranks of a job that does not use PyTorch."""

import os
import subprocess
import sys

import one_gpu

ranks, port, *command = sys.argv[1:]
shared = {**os.environ, "WORLD_SIZE": ranks, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
workers = [
    subprocess.Popen(command, env={**shared, **one_gpu.variables(str(rank)), "RANK": str(rank)})
    for rank in range(int(ranks))
]
for _ in workers:
    if status := os.waitstatus_to_exitcode(os.wait()[1]):
        for worker in workers:
            worker.kill()
        sys.exit(f"launch: a rank ended with {status}")
