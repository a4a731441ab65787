"""A test that passes, although rank 1 sums two metrics into each other in step 5."""

import torch
import torch.distributed as dist


def test_epoch():
    dist.init_process_group("gloo")
    for step in range(8):
        is_swapped = step == 5 and dist.get_rank() == 1
        for name in ["accuracy", "loss"] if is_swapped else ["loss", "accuracy"]:
            dist.all_reduce(torch.ones(1))
    dist.destroy_process_group()
