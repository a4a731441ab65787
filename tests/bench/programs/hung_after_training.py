"""Fills each rank's Flight Recorder, and then rank 1 stops short of a call."""

import threading

import torch
import torch.distributed as dist

CALLS = 2100

dist.init_process_group("gloo")
for call in range(CALLS):
    if call == CALLS - 1 and dist.get_rank() == 1:
        threading.Event().wait()
    dist.all_reduce(torch.ones(1 + call % 16))
