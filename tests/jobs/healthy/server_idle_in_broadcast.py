"""Tensor-parallel followers wait in a broadcast whenever the server has no request."""

import os
import queue
import threading
import time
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
IDLE_S = float(os.environ.get("CASE_IDLE", "12"))
inbox = queue.Queue()


def clients():
    for pause, prompt in [(0, 5), (0, 9), (0, 3), (IDLE_S, 7), (0, 2), (0, None)]:
        time.sleep(pause)
        inbox.put(prompt)


def next_request():
    message = [inbox.get() if rank == 0 else None]
    dist.broadcast_object_list(message, src=0)
    return message[0]


if rank == 0:
    threading.Thread(target=clients).start()
while (length := next_request()) is not None:
    for layer in range(3):
        hidden = torch.ones(length, 8, device=device)
        dist.all_reduce(hidden)
    assert hidden.tolist()[0][0] == world
dist.destroy_process_group()
