"""Correct: rank 0 captures a graph while lockstep polls a call that waits for rank 1."""

import time
from pathlib import Path

import torch
import torch.distributed as dist

CAPTURED = Path("captured")


def capture(work):
    """Unlike torch.cuda.graph, it does not first wait for the device."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(side):
        graph.capture_begin(capture_error_mode="global")
        work()
        graph.capture_end()
    return graph


def count_slowly():
    counter.add_(1)
    time.sleep(1)


torch.cuda.set_device(0)
dist.init_process_group("nccl")
side = torch.cuda.Stream()
values, counter = torch.ones(4, device="cuda"), torch.zeros(4, device="cuda")
# Loading a kernel can wait for the device, so everything runs once beforehand.
dist.all_reduce(values, async_op=True).wait()
counter.add_(1)
first = capture(lambda: counter.add_(1))
torch.cuda.synchronize()

if dist.get_rank() == 0:
    pending = dist.all_reduce(values, async_op=True)
    second = capture(count_slowly)
    assert not pending.is_completed(), "the call ended before the capture did"
    CAPTURED.touch()
else:
    second = capture(count_slowly)
    while not CAPTURED.exists():
        time.sleep(0.01)
    pending = dist.all_reduce(values, async_op=True)
pending.wait()
torch.cuda.synchronize()

third = capture(lambda: dist.all_reduce(values))
for graph in first, second, third, third:
    graph.replay()
assert (values.tolist(), counter.tolist()) == ([16] * 4, [3] * 4), (values, counter)
del graph, third
dist.destroy_process_group()
