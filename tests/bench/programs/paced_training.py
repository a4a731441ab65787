"""paced_training.py RANKS: a steady PyTorch training loop on NCCL, for the stand-in's null mode.

It prints the ranks' process ids. Each line of input, `CALLS RATE`, has every rank make that many
calls at that rate a second (0 for flat out), and is answered with the nanoseconds of CPU that each
rank's thread spent inside them.
"""

import json
import multiprocessing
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


def run_rank(rank, ranks, store, orders):
    torch.cuda.set_device(rank)
    dist.init_process_group("nccl", init_method=f"file://{store}", rank=rank, world_size=ranks)
    calls = training_calls()
    for count, rate in iter(orders.recv, None):
        started = time.monotonic()
        spent = 0
        for number in range(1, count + 1):
            spent += next(calls)
            if rate:
                time.sleep(max(0, started + number / rate - time.monotonic()))
        orders.send(spent)
    dist.destroy_process_group()


def main(count, folder):
    forking = multiprocessing.get_context("fork")
    ranks = {}
    for rank in range(count):
        ours, theirs = forking.Pipe()
        ranks[ours] = forking.Process(target=run_rank, args=(rank, count, f"{folder}/s", theirs))
        ranks[ours].start()
        theirs.close()
    print(json.dumps([process.pid for process in ranks.values()]), flush=True)
    for line in sys.stdin:
        for orders in ranks:
            orders.send([int(word) for word in line.split()])
        print(json.dumps([orders.recv() for orders in ranks]), flush=True)
    for orders in ranks:
        orders.send(None)
    for process in ranks.values():
        process.join()


with tempfile.TemporaryDirectory() as store_folder:
    main(int(sys.argv[1]), store_folder)
