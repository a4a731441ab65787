"""paced_training.py RANKS: a steady PyTorch training loop on NCCL, for the stand-in's null mode.

It prints the ranks' process ids. Each line of input, `CALLS RATE`, has every rank make that many
calls at that rate a second (0 for flat out), and is answered with the nanoseconds of CPU that each
rank's thread spent inside them.
"""

import json
import multiprocessing
import os
import sys
import tempfile
import time

import torch
import torch.distributed as dist

LAYERS = 12


def training_calls():
    """Makes one call each time it is resumed. A step has 25."""
    shapes = {"weight": (8, 8), "bias": (8,)}
    gradients = {
        f"layers.{layer}.{kind}": torch.zeros(shape, device="cuda")
        for layer in range(LAYERS)
        for kind, shape in shapes.items()
    }
    loss = torch.zeros(1, device="cuda")
    for _step in range(sys.maxsize):
        for _name, gradient in gradients.items():
            yield timed_all_reduce(gradient)
        yield timed_all_reduce(loss)


def timed_all_reduce(tensor):
    started = time.thread_time_ns()
    dist.all_reduce(tensor)
    return time.thread_time_ns() - started


def make_calls(calls, count, rate):
    started = time.monotonic()
    spent = 0
    for number in range(1, count + 1):
        spent += next(calls)
        if rate:
            time.sleep(max(0, started + number / rate - time.monotonic()))
    return spent


def lead(calls, followers):
    print(json.dumps([os.getpid(), *(each.recv() for each in followers)]), flush=True)
    while line := sys.stdin.readline():  # As the target of a `for`, it would be a label.
        order = [int(word) for word in line.split()]
        for each in followers:
            each.send(order)
        spent = make_calls(calls, *order)
        print(json.dumps([spent, *(each.recv() for each in followers)]), flush=True)
    for each in followers:
        each.send(None)


def follow(calls, leader):
    leader.send(os.getpid())
    for order in iter(leader.recv, None):
        leader.send(make_calls(calls, *order))


def run_rank(rank, ranks, store, pipes):
    torch.cuda.set_device(rank)
    dist.init_process_group("nccl", init_method=f"file://{store}", rank=rank, world_size=ranks)
    if rank == 0:
        lead(training_calls(), [near for near, _ in pipes])
    else:
        follow(training_calls(), pipes[rank - 1][1])
    dist.destroy_process_group()


def main(ranks):
    """Like a launcher, this process only waits."""
    pipes = [multiprocessing.Pipe() for _ in range(ranks - 1)]
    with tempfile.TemporaryDirectory() as folder:
        for rank in range(ranks):
            if os.fork() == 0:
                run_rank(rank, ranks, f"{folder}/store", pipes)
                os._exit(0)
        sys.exit(any(os.wait()[1] for _ in range(ranks)))


main(int(sys.argv[1]))
