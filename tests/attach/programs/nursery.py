"""Imports PyTorch once, then starts a job for each line of its input, as torchrun would.

A line is JSON with `script`, `ranks`, `folder`, `port` and `variables`. The answer is the pid of
the job's launcher.
"""

import json
import os
import runpy
import signal
import sys
import traceback

import torch._dynamo
import torch.distributed.checkpoint
import torch.distributed.fsdp  # noqa: F401


def run_rank(job, rank):
    place = {"RANK": rank, "WORLD_SIZE": job["ranks"], "MASTER_PORT": job["port"]}
    variables = {**place, "LOCAL_RANK": rank, "MASTER_ADDR": "127.0.0.1", **job["variables"]}
    os.environ.update({name: str(value) for name, value in variables.items()})
    sys.argv = [job["script"]]
    try:
        runpy.run_path(job["script"], run_name="__main__")
    except BaseException:
        traceback.print_exc()
    os._exit(0)


def launch(job):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.chdir(job["folder"])
    output = os.open("output.txt", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)
    for rank in range(job["ranks"]):
        if os.fork() == 0:
            run_rank(job, rank)
    for _ in range(job["ranks"]):
        os.wait()
    os._exit(0)


signal.signal(signal.SIGCHLD, signal.SIG_IGN)
for line in sys.stdin:
    if (launcher := os.fork()) == 0:
        launch(json.loads(line))
    print(launcher, flush=True)
