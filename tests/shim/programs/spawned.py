"""mp.spawn starts two workers. One loads data in forked workers; the other dies before joining."""

import multiprocessing
import time

import torch
import torch.multiprocessing as mp


def work(index, loaded):
    if index == 1:
        loaded.wait()
        raise AssertionError("stale lock file")
    loader = torch.utils.data.DataLoader(range(4), num_workers=2, multiprocessing_context="fork")
    assert len(list(loader)) == 4
    loaded.set()
    time.sleep(600)


if __name__ == "__main__":
    mp.spawn(work, args=(multiprocessing.get_context("spawn").Event(),), nprocs=2)
