"""Makes a healthy call, after setting up each library whose module is named."""

import contextlib
import importlib
import sys

import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symmetric_memory

dist.init_process_group("gloo")
for name in sys.argv[1:]:
    importlib.import_module(name).Buffer()
with contextlib.suppress(RuntimeError):  # It needs a GPU.
    symmetric_memory.rendezvous(torch.ones(1), dist.group.WORLD)
dist.all_reduce(torch.ones(1))
dist.destroy_process_group()
