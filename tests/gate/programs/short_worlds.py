"""A pytest suite of many short worlds, in pooled workers and in processes made for one test."""

import multiprocessing
import os
import random
import signal
import time

import pytest
import torch
import torch.distributed as dist

WORLDS = int(os.environ.get("WORLDS", 200))
FORK = multiprocessing.get_context("fork")


def in_world(body, rank, size, store, *arguments):
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=size)
    try:
        body(rank, size, *arguments)
        dist.barrier()
    finally:
        dist.destroy_process_group()


def serve(connection):
    for task in iter(connection.recv, None):
        connection.send(in_world(*task))


@pytest.fixture(scope="session")
def pool():
    pipes = [FORK.Pipe() for _ in range(3)]
    workers = [FORK.Process(target=serve, args=(far,), daemon=True) for _, far in pipes]
    for worker in workers:
        worker.start()
    yield [near for near, _ in pipes]
    for worker, (near, _) in zip(workers, pipes):
        near.send(None)
        worker.join()


def run_pooled(workers, folder, body, *arguments):
    for rank, worker in enumerate(workers):
        worker.send((body, rank, len(workers), folder / "store", *arguments))
    for worker in workers:
        worker.recv()


def run_forked(size, folder, body, *arguments, head_start=0):
    tasks = [(body, rank, size, folder / "store", *arguments) for rank in range(size)]
    ranks = [FORK.Process(target=in_world, args=task) for task in tasks]
    for rank in reversed(ranks):
        rank.start()
        time.sleep(head_start)
    for rank in ranks:
        rank.join()
    assert [rank.exitcode for rank in ranks] == [0] * size


def correct(rank, size, seed):
    dice = random.Random(seed)
    values = torch.ones(dice.randint(1, 9))
    for _ in range(dice.randint(0, 4)):
        kind = dice.randrange(6)
        if kind == 0:
            dist.all_reduce(values)
        elif kind == 1:
            dist.broadcast(values, dice.randrange(size))
        elif kind == 2:
            dist.all_gather_object([None] * size, "x" * rank)
        elif kind == 3 and size > 1 and rank < 2:
            (dist.send if rank == 0 else dist.recv)(values, 1 - rank)
        elif kind == 4:
            members = sorted(dice.sample(range(size), dice.randint(1, size)))
            group = dist.new_group(members)
            if rank in members:
                dist.all_reduce(values, group=group)
        elif kind == 5:
            with pytest.raises((RuntimeError, ValueError)):
                dist.broadcast(values, size)


def swaps_keys(rank, _size):
    for step in range(8):
        for name in ("accuracy", "loss") if rank == 1 and step == 5 else ("loss", "accuracy"):
            dist.all_reduce(torch.tensor(len(name)))


def takes_the_maximum(rank, _size):
    for step in range(4):
        dist.all_reduce(
            torch.ones(2), dist.ReduceOp.MAX if rank == 2 == step else dist.ReduceOp.SUM
        )


@pytest.fixture(autouse=True)
def never_hang():
    signal.alarm(120)


@pytest.mark.parametrize("seed", range(WORLDS))
def test_world(pool, tmp_path, seed):
    dice = random.Random(-seed)
    size = dice.randint(1, len(pool))
    if os.environ.get("FAULTS") and seed == WORLDS // 2:
        run_pooled(pool, tmp_path, swaps_keys)
    elif seed % 20 == 7:
        run_forked(size, tmp_path, correct, seed)
    else:
        run_pooled(dice.sample(pool, size), tmp_path, correct, seed)


class TestOwnRanks:
    @pytest.mark.parametrize("fault", [True, False], ids=['a<b>&"c"::d', "plain"])
    def test_reduction(self, tmp_path, fault):
        if fault and os.environ.get("FAULTS"):
            run_forked(3, tmp_path, takes_the_maximum)
        else:
            # The collector hears of the last rank alone, which earlier worlds did not have.
            run_forked(3, tmp_path, correct, 1, head_start=0.25)
